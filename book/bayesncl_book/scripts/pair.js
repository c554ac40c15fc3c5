// A bird and a plane, their similarity, the features that make it, and the bird's nearest pictures.

const two = (x) => x.toFixed(2);
const WAYS = { plain: "no gate", gate: "gate", ipw: "IPW" };
const SAID = { plain: "with no gate", gate: "after the gate", ipw: "by IPW" };
const listed = (words) => new Intl.ListFormat("en-GB").format(words);

function meter(parent, share) {
  add(add(parent, "div", { class: "pair-meter" }), "i", { style: `width:${100 * share}%` });
}

/** What the gate does to a feature on the two pictures. */
function fate({ open: [onBird, onPlane] }) {
  if (onBird && onPlane) return "passes its gate";
  if (!onBird && !onPlane) return "blocked on both";
  return `blocked on the ${onBird ? "plane" : "bird"}`;
}

function drawFeature(stage, parent, data, feature, i, part) {
  const { chosen } = stage, isOn = !(chosen.off & (1 << i)), gated = data.ways[chosen.measure] === "gate";
  const blocked = gated && feature.open.includes(0);
  const row = add(parent, "div", { class: `pair-row${isOn && !blocked ? "" : " pair-off"}` }), words = add(row, "div");
  const flip = () => choose(stage, "off", chosen.off ^ (1 << i), `[name=feature][value="${feature.k}"]`);
  checkbox(words, { name: "feature", value: feature.k }, isOn, flip).append(`#${feature.k} ${isOn ? `adds ${two(part)}` : "is off"}`);
  meter(words, part);
  if (feature.name) add(words, "small", {}, `“${feature.name}”*`);
  if (gated) add(words, "small", { class: blocked ? "pair-blocked" : "" }, fate(feature));
  strip(row, data.sheet, feature.top, `The pictures that excite #${feature.k} most`);
}

/** Why these pictures are the bird's nearest. `before` is the outcome with every feature on. */
function whyNearest(now, before, off) {
  const birds = `Birds: ${now.birds} of ${now.nearest.length}`;
  if (!off.length) return `${birds}. They match this bird mostly on #${now.match}.`;
  const reason = now.match === before.match ? `They still match it mostly on #${now.match}.`
    : `The earlier ones matched it mostly on #${before.match}. The features that are left now choose them, above all #${now.match}.`;
  return `${birds} with ${listed(off)} off, and ${before.birds} before. ${reason}`;
}

function draw(stage, value, data, index) {
  const chosen = choices(stage, data.sheet, { pair: data.first_shown, measure: Math.max(data.ways.indexOf("gate"), 0) });
  // Another pair, or another model, has other features to switch.
  const shown = `${index.prior} ${chosen.pair}`;
  if (chosen.shown !== shown) Object.assign(chosen, { shown, off: 0 });
  const { features, others, outcomes } = data.states[index.prior ?? 0][chosen.pair];
  const byWay = outcomes.map((each) => each[chosen.off]), now = byWay[chosen.measure];
  const photograph = (parent, src, alt) => add(parent, "img", { class: "sheet-photograph", src, alt });

  const body = add(stage, "div", { class: "pair-body" }), left = add(body, "div"), right = add(body, "div");
  buttons(stage, left, "pair", data.pairs, (button, both, i) => {
    button.setAttribute("aria-label", `pair ${i + 1}`);
    for (const src of both) photograph(button, src, "");
  });
  const [bird, plane] = data.pairs[chosen.pair], top = add(left, "div", { class: "pair-top" });
  photograph(top, bird, "A bird in the sky");
  const score = add(top, "div", { class: "pair-score" }, "similarity");
  add(score, "b", {}, two(now.similarity));
  meter(score, now.similarity);
  add(score, "small", {}, `all pairs: ${two(now.mean)}`);
  photograph(top, plane, "A plane in the sky");
  if (data.ways.length > 1) {
    buttons(stage, left, "measure", data.ways, (button, way, i) => {
      add(button, "b", {}, `${WAYS[way]} ${two(byWay[i].similarity)}`);
      add(button, "small", {}, `all pairs: ${two(byWay[i].mean)}`);
    });
  }

  add(right, "small", { class: "pair-heading" }, "The features that they share most, with each one's top pictures. Untick one to switch it off.");
  features.forEach((feature, i) => drawFeature(stage, right, data, feature, i, now.parts[i]));
  const rest = Math.max(now.parts.reduce((sum, part) => sum - part, now.similarity), 0);
  let note = others.count ? `Other shared features: ${others.count}, adding ${two(rest)}.` : "They share no other feature.";
  if (others.count && data.ways[chosen.measure] === "gate") note += ` The gate blocks ${others.blocked} of them.`;
  if (features.some(({ name }) => name)) note += " *Model-labelled from its pictures.";
  add(right, "small", { class: "pair-heading" }, note);

  const off = features.filter((_, i) => chosen.off & (1 << i)).map(({ k }) => `#${k}`);
  const nearest = add(body, "div", { class: "pair-nearest" });
  add(nearest, "small", { class: "pair-heading" }, now.nearest.length ? "The test pictures nearest to this bird. Press to enlarge." : "This bird has no feature left.");
  if (now.nearest.length) {
    strip(nearest, data.sheet, now.nearest, "The pictures nearest to this bird");
    add(nearest, "small", { class: "pair-heading pair-why" }, whyNearest(now, outcomes[chosen.measure][0], off));
  }

  let setting = value.prior ? `At p = ${value.prior}` : "In NCL";
  if (off.length) setting += `, with ${listed(off)} off`;
  return `${setting}, this pair's similarity is ${two(now.similarity)} ${SAID[data.ways[chosen.measure]]}. `
    + `The mean of all ${data.all_pairs.toLocaleString("en-GB")} pairs is ${two(now.mean)}.`;
}
