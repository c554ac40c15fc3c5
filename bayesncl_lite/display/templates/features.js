// The table of features: sorting, the filter by class, and the names of a histogram's bars.
const table = document.getElementById("dimensions"), filter = document.getElementById("filter");
const firstOrder = [...table.tBodies[0].rows], undoSorting = document.getElementById("first-order");

function arrange(rows) {
  for (const heading of table.querySelectorAll("[aria-sort]")) heading.removeAttribute("aria-sort");
  for (const row of rows) table.tBodies[0].append(row);
  undoSorting.hidden = rows === firstOrder;
  if (table.getBoundingClientRect().top < 0) undoSorting.parentElement.scrollIntoView();
}

function sortBy(heading) {
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  arrange([...firstOrder].sort((first, second) => {
    const cell = first.cells[heading.cellIndex];
    const a = cell.dataset.value, b = second.cells[heading.cellIndex].dataset.value;
    if (a === "" || b === "") return (a === "") - (b === ""); // rows without a value stay last
    return sign * (cell.matches(".number") ? a - b : a.localeCompare(b, "en", { numeric: true }));
  }));
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

const purities = new Map([...table.querySelectorAll("td.purity")].map(cell => [cell, [cell.dataset.value, cell.lastChild.textContent]]));

function filterByClass() {
  const chosen = filter.selectedIndex - 1;
  for (const [cell, original] of purities) {
    const row = cell.parentElement, share = JSON.parse(row.dataset.shares)[chosen];
    row.hidden = chosen >= 0 && share === undefined;
    const [value, name] = typeof share === "number" ? [share, filter.value] : original;
    cell.dataset.value = value;
    cell.firstChild.textContent = value === "" ? "–" : Number(value).toFixed(1);
    cell.lastChild.textContent = name;
  }
  const listed = firstOrder.filter(row => !row.hidden).length;
  document.getElementById("listed").value = chosen < 0 ? "" : `${listed} of ${firstOrder.length} features favour it`;
}

function nameBar(event) {
  const chart = event.target.closest("svg[data-counts]");
  if (!chart) return;
  const counts = chart.dataset.counts.split(" "), box = chart.getBoundingClientRect();
  const bar = Math.max(0, Math.min(counts.length - 1, Math.floor(counts.length * (event.clientX - box.left) / box.width)));
  for (const output of table.querySelectorAll("output:not(:empty)")) output.value = "";
  chart.parentElement.querySelector("output").value = `${data.classes[bar]}: ${counts[bar]}`;
}

for (const button of table.querySelectorAll("th button")) button.onclick = () => sortBy(button.parentElement);
undoSorting.onclick = () => arrange(firstOrder);
filter?.addEventListener("change", filterByClass);
table.onpointermove = table.onpointerdown = nameBar;
