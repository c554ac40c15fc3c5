// Two explorers: a picture beside its gates and features, and a feature beside its pictures.

const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en-GB")} ${noun}${count === 1 ? "" : "s"}`;
const KINDS = {
  passes: "fires and passes", blocked: "fires and is blocked", closed: "silent, gate closed", open: "silent, gate open",
  leftover: "leftover",
};

function sharesByPrior(parent, data, at) {
  const axes = chart(parent, {
    x: [-0.3, data.priors.length - 0.7], y: [0, 100], xticks: data.priors.map((prior, i) => [i, String(prior)]),
    yticks: [0, 50, 100], xlabel: "prior p", ylabel: "%", title: "Over all test pictures", height: 160,
  });
  const lines = [["gates open", "var(--grey)"], ["active features let through", "var(--blue)"]];
  lines.forEach(([, colour], which) => {
    const points = data.by_prior.map(({ shares }, i) => [i, 100 * shares[which]]);
    axes.line(points, colour);
    axes.dots([points[at]], colour, 5);
  });
  legend(parent, lines.map(([name, colour], which) => [`${name}: ${percent(data.by_prior[at].shares[which])}`, colour]));
}

function drawPicture(stage, value, data, index) {
  const chosen = choices(stage, data.sheet, { picture: 0 });
  const { classes } = data.sheet, [label, url] = data.pictures[chosen.picture], name = classes[label];
  const { mask, firing, leftovers, listed } = data.by_prior[index.prior].states[chosen.picture];
  const kinds = [...mask].map((gate) => (gate === "1" ? "open" : "closed"));
  for (const k of firing) kinds[k] = mask[k] === "1" ? "passes" : "blocked";
  for (const k of leftovers) kinds[k] = "leftover";
  const count = (kind) => kinds.filter((each) => each === kind).length;

  buttons(stage, stage, "picture", data.pictures, (button, [each, src]) => add(button, "img", { class: "sheet-photograph", src, alt: classes[each] }));
  const body = add(stage, "div", { class: "pictures-body" }), pair = add(body, "div", { class: "pictures-pair" });
  const side = add(body, "div", { class: "pictures-side" }), below = add(body, "div", { class: "pictures-below" });
  add(pair, "img", { class: "sheet-photograph", src: url, alt: `The chosen picture: ${name}` });
  const gates = add(pair, "div", { class: "pictures-gates", role: "img", "aria-label": `Its ${mask.length} gates` });
  kinds.forEach((kind, k) => add(gates, "i", { class: `pictures-${kind}`, title: `#${k}: ${KINDS[kind]}` }));
  const key = add(pair, "div", { class: "pictures-key" });
  for (const [kind, words] of Object.entries(KINDS)) {
    const entry = add(key, "span");
    add(entry, "i", { class: `pictures-${kind}` });
    entry.append(`${words}: ${count(kind)}`);
  }
  sharesByPrior(side, data, index.prior);

  add(below, "small", {}, "Every blocked feature, then the strongest that pass. Each has its value, and the test pictures that excite it most. Press them to enlarge.");
  const list = add(below, "div", { class: "pictures-features" });
  for (const [k, z, top] of listed) {
    const feature = add(list, "div", { "data-dimension": k, "data-fate": kinds[k] }), caption = add(feature, "span");
    add(caption, "i", { class: `pictures-${kinds[k]}` });
    caption.append(`#${k} · ${z < 0.005 ? "<0.01" : z.toFixed(2)} `);
    if (kinds[k] === "blocked") add(caption, "b", {}, "blocked");
    strip(feature, data.sheet, top, `The pictures that excite #${k} most`);
  }
  const rest = firing.length - listed.length;
  if (rest) add(below, "small", {}, `Not listed: ${counted(rest, "weaker feature")} whose gate is open. `);
  if (leftovers.length) {
    add(below, "small", { class: "pictures-leftovers" }, `Left out: ${counted(leftovers.length, "leftover")}. `
      + "Their values are small, their gates never open, and they have no pictures of their own.");
  }

  const through = firing.length ? `, so ${percent(count("passes") / firing.length)} are let through` : "";
  return `At p = ${value.prior}, the ${name} has ${count("closed") + count("blocked") + leftovers.length} of its ${mask.length} gates closed. `
    + `They block ${count("blocked")} of the ${counted(firing.length, "firing feature")}${through}.`
    + (leftovers.length ? ` They also block ${counted(leftovers.length, "leftover")}.` : "");
}

function drawDimensions(stage, _, data) {
  const chosen = choices(stage, data.sheet, { model: data.order.indexOf("BayesNCL"), dimension: null, shuffle: false });
  if (chosen.model !== (chosen.drawn ?? chosen.model)) chosen.dimension = null;
  const title = data.order[(chosen.drawn = chosen.model)], { dimensions, detector } = data.models[title];
  const read = (from, key) => from[chosen.shuffle ? `${key}_shuffled` : key];
  const score = (dimension) => `${Math.round(read(dimension, "sc"))}%`;

  const bar = add(stage, "div", { class: "pictures-bar" });
  if (data.order.length > 1) buttons(stage, bar, "model", data.order, (button, name) => button.append(name));
  const shuffle = (checked) => choose(stage, "shuffle", checked, "[name=shuffle]");
  checkbox(bar, { name: "shuffle" }, chosen.shuffle, shuffle).append("Shuffle the labels");

  add(stage, "small", {}, "A square for each feature that ever fires, filled up to its SC. A full square scores 100%.");
  buttons(stage, stage, "dimension", dimensions, (button, dimension) => {
    button.setAttribute("aria-label", `feature ${dimension.k}, SC ${score(dimension)}`);
    button.style.setProperty("--sc", `${read(dimension, "sc")}%`);
  });

  const cards = panels(stage, 2);
  const headings = ["Your choice", `The best with ${data.min_support} pictures or more`];
  [dimensions[chosen.dimension], dimensions[detector]].forEach((dimension, i) => {
    const card = add(cards[i], "div", { class: "pictures-card" });
    add(card, "small", {}, headings[i]);
    if (!dimension) return add(card, "b", {}, "Click the first square.");
    add(card, "b", {}, `#${dimension.k}: SC ${score(dimension)}`);
    add(card, "span", {}, `Active on ${counted(dimension.support, "picture")}. Commonest label: ${data.sheet.classes[read(dimension, "top_class")]}.`);
    const labels = chosen.shuffle ? data.labels_shuffled : data.sheet.labels;
    strip(card, data.sheet, dimension.top, `The pictures that excite #${dimension.k} most`, labels);
  });

  const mean = dimensions.reduce((sum, dimension) => sum + read(dimension, "sc"), 0) / dimensions.length;
  const alone = dimensions.filter(({ support }) => support === 1).length, mine = dimensions[chosen.dimension];
  return `${title}, with ${chosen.shuffle ? "shuffled" : "the true"} labels: the mean SC of ${dimensions.length} features is ${mean.toFixed(1)}%. `
    + `It has ${counted(alone, "feature")} with a single picture.`
    + (mine ? ` #${mine.k} scores ${score(mine)} on ${counted(mine.support, "picture")}.` : "");
}

function draw(stage, value, data, index) {
  return (data.models ? drawDimensions : drawPicture)(stage, value, data, index);
}
