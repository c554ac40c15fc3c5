// The table of labels, in the form that `--labels` reads back.

// The rule of `escape_formula` in system/formats.py: a spreadsheet must not run a cell.
function csvCell(text) {
  const escaped = /^[ ']*[=+\-@\t\r]/.test(text) ? "'" + text : text;
  return '"' + escaped.replaceAll('"', '""') + '"';
}

function labelledFiles() {
  const labelled = [...namedClasses()].flatMap(([label, rows]) => rows.map(row => [data.files[row], label]));
  return labelled.sort(([a], [b]) => (a > b) - (a < b));
}

// A sandbox, such as JupyterLab's viewer, drops a download without any error.
function canDownload() {
  const frame = window.frameElement;
  return frame?.hasAttribute("sandbox") ? frame.sandbox.contains("allow-downloads") : hasStorage;
}

const copyDialog = document.getElementById("copy-labels"), copyText = copyDialog.querySelector("textarea");
const exported = document.getElementById("exported");

control(document, "export").onclick = () => {
  const labelled = labelledFiles();
  if (!labelled.length) {
    exported.textContent = "There is nothing to export yet. Name a kind first.";
    return;
  }
  const csv = [["file", "label"], ...labelled].map(cells => cells.map(csvCell).join(",") + "\n").join("");
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  element("a", { href, download: "labels.csv" }).click();
  if (canDownload()) {
    exported.textContent = `Exported ${counted(labelled.length, "label")} as labels.csv, in the form that --labels reads.`;
  } else {
    copyText.value = csv;
    control(copyDialog, "copy").textContent = "Copy";
    copyDialog.showModal();
  }
};
control(copyDialog, "copy").onclick = ({ target }) => {
  copyText.select();
  target.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C"; // a sandbox has no navigator.clipboard
};
control(copyDialog, "close").onclick = () => copyDialog.close();
for (const type of ["input", "pointerdown"]) addEventListener(type, () => exported.replaceChildren());
