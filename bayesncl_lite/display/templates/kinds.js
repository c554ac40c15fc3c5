// The kinds' cards: naming a kind, opening it, moving its cut-off and taking pictures out.
const cards = [...document.querySelectorAll("[data-kind]")];
const control = (card, name) => card.querySelector(`[name="${name}"]`);
const fromTemplate = id => document.getElementById(id).content.firstElementChild.cloneNode(true);

function drawCard(card) {
  const kind = card.dataset.kind, { rows, strengths } = data.kinds[kind];
  const { aboveCutOff, exceptions } = decisionOn(kind), kept = new Set(keptRows(kind)), byHand = new Map(exceptions);
  card.classList.toggle("named", labelOf(kind) !== "");
  card.querySelector(".count").textContent = (kept.size < rows.length ? number(kept.size) + " of " : "") + counted(rows.length, noun);
  for (const tile of card.querySelectorAll("[data-row]")) {
    const row = Number(tile.dataset.row);
    tile.classList.toggle("out", !kept.has(row));
    tile.classList.toggle("by-hand", byHand.has(data.files[row]));
    if (tile.matches("figure")) tile.firstChild.ariaPressed = !kept.has(row);
  }
  const slider = control(card, "cutoff");
  if (slider) {
    slider.value = aboveCutOff;
    const words = aboveCutOff ? "strength ≥ " + strengths[slider.value - 1] : "above all";
    slider.ariaValueText = counted(aboveCutOff, noun) + ", " + words;
    card.querySelector(".cut-off output").value = words;
  }
}

function drawProgress() {
  const classes = [...namedClasses()].sort((a, b) => b[1].length - a[1].length);
  const labelled = classes.reduce((sum, [, rows]) => sum + rows.length, 0);
  const inClasses = classes.length ? ", in " + counted(classes.length, "class", "classes") : "";
  document.getElementById("progress").value = `${number(labelled)} of ${counted(data.files.length, noun)} labelled${inClasses}`;
  document.querySelector("progress").value = labelled;
  const chips = classes.map(([name, rows]) => element("span", {}, element("bdi", {}, name), " ", element("b", {}, number(rows.length))));
  document.getElementById("named-classes").replaceChildren(...chips);
}

function drawAll() {
  loadDecisions();
  for (const card of cards) {
    control(card, "name").value = decisionOn(card.dataset.kind).name;
    drawCard(card);
  }
  drawProgress();
}

function change(card, decision) {
  decide(card.dataset.kind, decision);
  drawCard(card);
  drawProgress();
}

function member(card, row, place) {
  const button = element("button", { type: "button", name: "stray", tabIndex: place ? -1 : 0 }, picture(row));
  button.ariaLabel = "Take out " + data.files[row];
  const cut = element("button", { type: "button", className: "cut-here", tabIndex: -1, onclick: () => change(card, { aboveCutOff: place + 1 }) }, "cut after this");
  const label = data.classes[data.labels[row]];
  const made = figure(row, button, cut, ...(label === undefined ? [] : [element("bdi", {}, label)]));
  made.dataset.row = row;
  button.onclick = () => {
    const decision = decisionOn(card.dataset.kind), exceptions = new Map(decision.exceptions), keep = made.matches(".out");
    if (keep === (place < decision.aboveCutOff)) exceptions.delete(data.files[row]);
    else exceptions.set(data.files[row], keep);
    change(card, { exceptions: [...exceptions] });
  };
  return made;
}

function setOpen(card, isOpen) {
  card.classList.toggle("open", isOpen);
  Object.assign(control(card, "open"), { ariaExpanded: isOpen, textContent: isOpen ? "Close" : "Open" });
  for (const part of card.querySelectorAll(".cut-off, .members")) part.remove();
  if (!isOpen) return;
  const { rows } = data.kinds[card.dataset.kind], cutOff = fromTemplate("cut-off"), members = fromTemplate("members");
  const slider = control(cutOff, "cutoff"), grid = members.querySelector(".grid");
  slider.max = rows.length;
  slider.oninput = () => change(card, { aboveCutOff: slider.valueAsNumber });
  rows.forEach((row, place) => grid.append(member(card, row, place)));
  grid.onkeydown = moveInGrid;
  card.querySelector("header").append(cutOff);
  card.append(members);
  drawCard(card);
}

// One kind is open at a time.
function toggle(card) {
  const wasOpen = card.matches(".open");
  for (const other of document.querySelectorAll(".kind.open")) setOpen(other, false);
  setOpen(card, !wasOpen);
  control(card, "open").focus({ preventScroll: true });
  card.scrollIntoView({ block: wasOpen ? "nearest" : "start" });
}

// The grid is one stop for Tab, and the arrows move within it.
function moveInGrid(event) {
  const grid = event.currentTarget, buttons = [...grid.querySelectorAll('[name="stray"]')];
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const next = buttons[buttons.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  for (const button of buttons) button.tabIndex = button === next ? 0 : -1;
  next.focus();
}

function goToNext(card) {
  const next = card.nextElementSibling;
  if (!next) return control(document, "export").focus();
  if (card.matches(".open")) toggle(next);
  else next.scrollIntoView({ block: "nearest" });
  control(next, "name").focus({ preventScroll: true });
}

for (const card of cards) {
  const name = control(card, "name");
  name.oninput = () => change(card, { name: name.value });
  name.onfocus = () => {
    const known = new Set([...namedClasses().keys(), ...data.classes]);
    document.getElementById("suggestions").replaceChildren(...[...known].map(value => element("option", { value })));
  };
  control(card, "open").onclick = card.querySelector(".mosaic").onclick = () => toggle(card);
  card.onkeydown = event => {
    if (event.key === "Escape" && card.matches(".open")) toggle(card);
    if (event.key === "Enter" && event.target === name && !event.isComposing) {
      event.preventDefault();
      goToNext(card);
    }
  };
}
addEventListener("storage", event => event.key === storageKey && drawAll()); // the same report in another tab
drawAll();
