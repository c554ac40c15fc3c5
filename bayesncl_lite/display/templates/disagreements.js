// The pictures whose label disagrees with their kind, a page at a time.
const disagreements = document.getElementById("disagreements");

function showMoreDisagreements() {
  const grid = disagreements.querySelector(".grid"), shown = grid.children.length;
  for (const [row, usual] of data.disagreements.slice(shown, shown + data.pageSize)) {
    const own = element("span", {}, "labelled ", element("bdi", {}, element("b", {}, data.classes[data.labels[row]])));
    const other = element("span", {}, "its kind is mostly ", element("bdi", {}, element("b", {}, data.classes[usual])));
    grid.append(figure(row, picture(row), own, other));
  }
  control(disagreements, "more").hidden = grid.children.length === data.disagreements.length;
}

if (disagreements) {
  control(disagreements, "more").onclick = showMoreDisagreements;
  showMoreDisagreements();
}
