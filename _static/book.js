// Keep punctuation with its formula. On a narrow screen: say what scrolls, keep row names in view,
// enlarge figures, and label the cells of verdict tables.
addEventListener("DOMContentLoaded", () => {
  const article = document.querySelector("article.bd-article");
  if (!article) return;

  // A line may break after a formula, so its punctuation moves inside it.
  for (const formula of article.querySelectorAll("span.math")) {
    const next = formula.nextSibling;
    const marks = next?.nodeType === Node.TEXT_NODE && next.data.match(/^[.,;:?)]+/)?.[0];
    if (!marks) continue;
    next.deleteData(0, marks.length);
    formula.append(marks);
    formula.style.whiteSpace = "nowrap";
  }

  function markWhatScrolls() {
    const boxes = [...article.querySelectorAll(".math, .text_html, .pst-scrollable-table-container, figure")];
    const scrolled = boxes.map((box) => box.scrollLeft);
    // Measured unmarked: the mark wraps row names, so a table could fit with it and not without, for ever.
    for (const box of boxes) box.classList.remove("scrolls");
    const wide = boxes.map((box) => {
      if (!box.matches("span")) return box.scrollWidth > box.clientWidth + 1;
      const room = box.closest("p, li, td, th, div").clientWidth;
      return box.querySelector("mjx-math")?.getBoundingClientRect().width > room + 1;
    });
    boxes.forEach((box, i) => box.classList.toggle("scrolls", wide[i]));
    for (const table of article.querySelectorAll(".scrolls table")) {
      // Under a name that spans rows, a row's first cell is in the second column.
      let spanned = 0;
      for (const { cells: [first] } of table.rows) {
        if (spanned-- > 0 || !first) continue;
        spanned = first.rowSpan - 1;
        first.classList.toggle("row-name", first.colSpan === 1);
      }
    }
    boxes.forEach((box, i) => { if (scrolled[i]) box.scrollLeft = scrolled[i]; });
  }
  // The article changes size when formulas are typeset, a solution opens or the screen turns.
  new ResizeObserver(() => requestAnimationFrame(markWhatScrolls)).observe(article);
  addEventListener("load", () => window.MathJax?.startup?.promise?.then(markWhatScrolls));

  for (const image of article.querySelectorAll("figure img")) {
    image.addEventListener("click", () => image.closest("figure").classList.toggle("enlarged"));
  }
  for (const table of article.querySelectorAll("table.verdicts")) {
    for (const cell of table.querySelectorAll("td")) {
      cell.dataset.heading = table.tHead.rows[0].cells[cell.cellIndex].textContent;
    }
  }
});
