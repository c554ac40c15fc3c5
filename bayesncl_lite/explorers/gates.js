// Two pictures and their similarity, the open count at every prior, and a row of gates.

const PAINTS = {
  tree: ["#1d6b3a", "#2f8f4e"], house: ["#f3d9a4", "#d9482b"], flower: ["#ed66a8", "#fcdb2e"],
  car: ["#e62924", "#cfe9fb"], boat: ["#b5622d", "#fcdb2e"], cat: ["#fa851a", "#fde8c8"],
  balloon: ["#8c40b3", "#fcdb2e"], bird: ["#fcc419", "#e8590c"], plane: ["#f4f6f8", "#e62924"],
};
const DARK_PAINT = "#4a342a";
const percent = (share) => `${Math.round(100 * share)}%`;

function sprite(parent, name, data, x, y, size) {
  const group = add(parent, "g", { transform: `translate(${x} ${y}) scale(${size / 100})` });
  for (const [part, points] of data.shapes[name]) {
    const [left, top, right, bottom] = points, radii = `${(right - left) / 2} ${(bottom - top) / 2}`;
    const middle = (top + bottom) / 2;
    const d = points.length === 4
      ? `M${left} ${middle}A${radii} 0 0 0 ${right} ${middle}A${radii} 0 0 0 ${left} ${middle}`
      : `M${points.join(" ")}Z`;
    const outline = name === "plane" ? { stroke: "#6b7785", "stroke-width": 1.2 } : {};
    add(group, "path", { d, fill: PAINTS[name][part] ?? DARK_PAINT, ...outline });
  }
}

/** A background between two heights of a 100 x 100 picture. */
function band(parent, name, data, top, bottom) {
  const [first, second] = data.backgrounds[name], at = (share) => top + share * (bottom - top);
  const fill = `color-mix(in srgb, ${first} 60%, ${second})`;
  add(parent, "rect", { x: 0, y: top, width: 100, height: bottom - top, style: `fill:${fill}` });
  const marks = {
    sky: [[10, 0.24], [68, 0.8]].map(([x, y]) => `M${x} ${at(y)}a4 4 0 0 1 3-7a6 6 0 0 1 11-1a4 4 0 0 1 2 8z`),
    grass: [[8, 0.85], [30, 0.45], [52, 0.9], [70, 0.5], [88, 0.8]].map(([x, y]) => `M${x} ${at(y)}l-2-5l3 3l1-5l1 5l3-3l-2 5z`),
    water: [[8, 0.35], [40, 0.7], [70, 0.4]].map(([x, y]) => `M${x} ${at(y)}q5-3 10 0t10 0v1.5q-5 3-10 0t-10 0z`),
  };
  add(parent, "path", { d: marks[name].join(""), fill: name === "grass" ? "#1f5c24" : "#fff", opacity: 0.75 });
}

const canvas = (parent, label) => add(parent, "svg", { viewBox: "0 0 100 100", role: "img", "aria-label": label });
const layer = (svg, open) => add(svg, "g", open ? {} : { class: "gates-faded" });

/** The picture as the loss sees it: a thing whose gate is closed fades out. */
function scene(parent, flier, data, isOpen) {
  const left = [flier, ...data.shared].filter(isOpen);
  const svg = canvas(parent, `The ${flier}'s picture. Its gates let through: ${left.join(", ") || "nothing"}.`);
  band(layer(svg, isOpen("sky")), "sky", data, 0, 68);
  band(layer(svg, isOpen("water")), "water", data, 68, 82);
  band(layer(svg, isOpen("grass")), "grass", data, 82, 100);
  sprite(layer(svg, isOpen("tree")), "tree", data, flier === "bird" ? 0 : 64, 58, 36);
  sprite(layer(svg, isOpen(flier)), flier, data, flier === "bird" ? 38 : 32, 8, 50);
}

const meter = (parent, share) => add(add(parent, "div", { class: "gates-meter" }), "i", { style: `width:${percent(share)}` });

function score(parent, label, value, ungated) {
  const box = add(parent, "div", { class: "gates-score" }, label);
  add(box, "b", {}, value.toFixed(2));
  meter(box, value);
  add(box, "small", {}, `no gates: ${ungated.toFixed(2)}`);
}

/** The open count at every stop of the prior, laid out as the slider is. */
function curve(parent, counts, total, priors, at) {
  const named = priors.map((prior, i) => [i, String(prior)]);
  const xticks = named.filter(([i]) => i === 0 || i === priors.length - 1 || [0.5, 0.8].includes(priors[i]));
  const axes = chart(parent, {
    x: [-0.5, priors.length - 0.5], y: [0, total], xticks, yticks: [0, total / 2, total],
    xlabel: "prior p", ylabel: "gates open", height: 148,
  });
  axes.line(counts.map((count, i) => [i, count]), "var(--grey)", { "stroke-linejoin": "round" });
  axes.dots([[at, counts[at]]], "var(--vermilion)", 6);
}

function layout(stage, count, caveat, order) {
  const top = add(stage, "div", { class: "gates-top" });
  const pair = add(top, "div", { class: "gates-pair" }), side = add(top, "div", { class: "gates-curve" });
  const heading = add(stage, "div", { class: "gates-heading" });
  add(heading, "b", {}, count);
  add(heading, "span", {}, caveat);
  const row = add(stage, "div", { class: "gates-things" });
  add(stage, "small", { class: "gates-key" }, order);
  return [pair, side, row];
}

function gate(row, open, title, name, prevalence, paint) {
  const thing = add(row, "div", { class: `gates-thing${open ? "" : " closed"}`, title });
  paint(thing);
  if (!open) add(thing, "b", {}, "closed");
  add(thing, "span", {}, name);
  add(thing, "small", {}, percent(prevalence));
  return thing;
}

const caveat = (weight) => (weight === 3e-5 ? "at the paper's λ" : `at λ = ${number(weight)}, not the paper's 3e-5`);

function draw(stage, value, data, { kl_weight: w, prior: p }) {
  const { names } = data, mask = data.mask[w][p], similarity = data.similarity[w][p];
  const isOpen = (name) => mask[names.indexOf(name)] === 1;
  const counts = data.mask[w].map((gates) => gates.filter(Boolean).length);
  const count = `${counts[p]} of ${names.length} gates open`;
  const [pair, side, row] = layout(stage, count, caveat(value.kl_weight), "A gate for each feature, with the share of pictures that have it.");

  scene(pair, "bird", data, isOpen);
  score(pair, "similarity", similarity, data.ungated_similarity);
  scene(pair, "plane", data, isOpen);
  curve(side, counts, names.length, data.priors, p);
  names.forEach((name, k) => {
    const share = data.time_open[w][p][k], title = `${name}: open on ${percent(share)} of the last training steps`;
    gate(row, isOpen(name), title, name, data.prevalence[k], (thing) => {
      const group = layer(canvas(thing, `${name}, ${isOpen(name) ? "open" : "closed"}`), isOpen(name));
      if (name in data.backgrounds) band(group, name, data, 0, 100);
      else sprite(group, name, data, 9, 9, 82);
    });
  });

  const left = data.shared.filter(isOpen).map((name) => `the ${name}`);
  const verdict = !isOpen("bird") && !isOpen("plane") ? "even the bird and the plane are gone"
    : left.length ? `the two pictures still share ${new Intl.ListFormat("en-GB").format(left)}`
    : "the two pictures share nothing";
  const paper = data.mask[data.paper_index].map((gates) => gates.filter(Boolean).length);
  const [least, most] = [Math.min(...paper), Math.max(...paper)];
  const atPaper = `this small example keeps ${least === most ? most : `${least} to ${most}`} gates open whatever the prior`;
  const note = value.kl_weight === 0 ? "With λ = 0 the contrastive loss alone closes these gates." : `At the paper's λ, ${atPaper}.`;
  stage.querySelector(".gates-key").append(` ${note}`);
  return `At p = ${value.prior}, ${count} let ${percent(data.passed[w][p])} of the active features through, `
    + `and ${verdict} (similarity ${similarity.toFixed(2)}).`;
}
