// One section shows at a time. The script follows links itself, since in JupyterLab a link would reload the page.
function show(target) {
  const current = target.closest("main > section");
  for (const section of current.parentElement.children) section.classList.toggle("current", section === current);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.getAttribute("href") === "#" + current.id ? "true" : null;
  if (target === current) return;
  target.hidden = false; // a row that the filter by class has hidden
  target.scrollIntoView({ block: "center" });
  target.focus({ preventScroll: true });
}

addEventListener("click", event => {
  const address = event.target.closest('a[href^="#"]')?.getAttribute("href");
  if (!address) return;
  event.preventDefault();
  show(document.getElementById(address.slice(1)));
});
show(document.getElementById("kinds"));
