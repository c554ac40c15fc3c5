// The report's data, and the pictures, which get their source only as they come into view.
const data = JSON.parse(document.getElementById("data").textContent);
const thumbnails = document.getElementById("thumbnails").textContent.split("\n");
for (const image of document.querySelectorAll("img[data-row][src]")) thumbnails[image.dataset.row] = image.getAttribute("src");

const noun = document.getElementById("kinds").dataset.noun;
const number = count => count.toLocaleString("en");
const counted = (count, one, many = one + "s") => number(count) + " " + (count === 1 ? one : many);

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const loader = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    loader.unobserve(target);
    for (const image of target.querySelectorAll("img[data-row]:not([src])")) {
      if (thumbnails[image.dataset.row]) image.src = thumbnails[image.dataset.row];
    }
  }
}, { rootMargin: "1500px" });
for (const holder of document.querySelectorAll(".mosaic, .strongest")) loader.observe(holder);

function picture(row) {
  if (thumbnails[row]) return element("img", { src: thumbnails[row], alt: data.files[row], loading: "lazy" });
  return element("bdi", { className: "no-picture" }, noun === "picture" ? "no thumbnail" : data.files[row]);
}

// The file's name is selected by one click, so that it can be copied.
function figure(row, content, ...notes) {
  const file = element("bdi", { className: "file" }, data.files[row]);
  return element("figure", {}, content, element("figcaption", {}, ...notes, file));
}
