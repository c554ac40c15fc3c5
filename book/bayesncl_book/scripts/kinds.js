// The same pictures at each power, in a box for each kind. They glide from their old box to their new one.

function glide(stage, tiles) {
  const origin = stage.getBoundingClientRect(), before = stage.positions ?? new Map();
  stage.positions = new Map();
  for (const [place, node] of tiles) {
    const { x, y } = node.getBoundingClientRect();
    stage.positions.set(place, [x - origin.x, y - origin.y]);
  }
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const [place, [oldX, oldY]] of before) {
    const [x, y] = stage.positions.get(place);
    tiles.get(place).animate({ translate: [`${oldX - x}px ${oldY - y}px`, "0 0"] }, { duration: 600, easing: "ease-in-out" });
  }
}

function draw(stage, value, data, index) {
  choices(stage, data.sheet, {});
  const { groups, count, f1, chance } = data.states[index.power];
  const boxes = add(stage, "div", { class: "kinds-boxes" }), tiles = new Map();
  for (const places of groups) {
    const box = add(boxes, "div", { class: "kinds-box" });
    for (const place of places) {
      const name = data.sheet.classes[data.sheet.labels[place]];
      tiles.set(place, tile(box, data.sheet, place, name));
      tiles.get(place).title = name;
    }
  }
  if (stage.power !== value.power) glide(stage, tiles);
  stage.power = value.power;
  const kinds = count === 1 ? "1 kind" : `${count} kinds`;
  return `At power ${value.power}, the ${data.sheet.classes.length} classes fall into ${kinds}. `
    + `Kind F1 is ${f1.toFixed(0)}%, and ${chance.toFixed(0)}% with shuffled labels.`;
}
