
// For explorers that show test pictures: the reader's choices, groups of buttons, and strips of pictures.

/** What the reader has chosen. It outlives a redrawing, as does the sheet of pictures. */
function choices(stage, { url }, first) {
  if (!stage.chosen) {
    stage.chosen = { ...first, enlarged: {} };
    // A browser limits the length of a style, and a blob's address is short.
    const bytes = Uint8Array.from(atob(url.split(",")[1]), (byte) => byte.charCodeAt(0));
    stage.style.setProperty("--sheet", `url(${URL.createObjectURL(new Blob([bytes], { type: "image/webp" }))})`);
  }
  return stage.chosen;
}

/** Redraw with a new choice, and give the focus back to the control that `selector` finds. */
function choose(stage, name, value, selector = `[name=${name}][aria-pressed=true]`) {
  stage.chosen[name] = value;
  stage.dispatchEvent(new Event("redraw"));
  stage.querySelector(selector).focus({ preventScroll: true });
}

/** A labelled checkbox. It returns the label. */
function checkbox(parent, attributes, checked, change) {
  const label = add(parent, "label", { class: "sheet-switch" });
  const box = add(label, "input", { type: "checkbox", autocomplete: "off", ...attributes });
  box.checked = checked;
  box.addEventListener("change", () => change(box.checked));
  keepPlainKeys(box);
  return label;
}

/** A button for each item. The group is one stop for Tab, and the arrow keys move within it. */
function buttons(stage, parent, name, items, paint) {
  const group = add(parent, "div", { class: `sheet-buttons sheet-${name}s`, role: "group", "aria-label": `Choose a ${name}` });
  const at = stage.chosen[name];
  items.forEach((item, i) => {
    const button = add(group, "button", { type: "button", name, value: i, "aria-pressed": i === at, tabindex: i === (at ?? 0) ? 0 : -1 });
    button.addEventListener("click", () => choose(stage, name, i));
    paint(button, item, i);
  });
  group.addEventListener("keydown", (event) => {
    const line = [...group.children].filter((button) => button.offsetTop === group.firstChild.offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -line, ArrowDown: line, " ": 0, Enter: 0 }[event.key];
    if (step === undefined || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation(); // or JupyterLab changes cell, and the book's theme changes page
    choose(stage, name, Math.max(0, Math.min(items.length - 1, +event.target.value + step)));
  });
}

/** The picture at `place` on the sheet. */
function tile(parent, { columns, lines }, place, name) {
  const x = (100 * (place % columns)) / (columns - 1), y = (100 * Math.floor(place / columns)) / Math.max(lines - 1, 1);
  const style = `background-size:${100 * columns}% ${100 * lines}%;background-position:${x}% ${y}%`;
  return add(parent, "i", { class: "sheet-tile", role: "img", "aria-label": name, style });
}

/** The pictures at `places` on the sheet, each over its class. Pressing the strip enlarges it. */
function strip(parent, sheet, places, subject, labels = sheet.labels) {
  const names = places.map((place) => sheet.classes[labels[place]]);
  const { enlarged } = parent.closest(".explorer-stage").chosen, label = `${subject}: ${names.join(", ")}. Enlarge`;
  const button = add(parent, "button", { type: "button", class: "sheet-strip", "aria-expanded": enlarged[subject] ?? false, "aria-label": label });
  button.addEventListener("click", () => {
    enlarged[subject] = !enlarged[subject];
    button.setAttribute("aria-expanded", enlarged[subject]);
  });
  keepPlainKeys(button);
  places.forEach((place, i) => {
    const figure = add(button, "small");
    tile(figure, sheet, place, names[i]);
    figure.append(names[i]);
  });
}
