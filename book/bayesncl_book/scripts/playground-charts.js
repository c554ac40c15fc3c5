// What the playground draws. A run is { name, colour, step, gates, course }, and `course` holds its scores by epoch.

// By the worker's code for an entry: 1 if its gate is open, plus 2 if its feature fires.
const GATE_STATES = [
  ["closed, silent", [127, 127, 127, 150]], ["open, silent", [127, 127, 127, 30]],
  ["closed, fires: blocked", [213, 94, 0, 255]], ["open, fires", [86, 180, 233, 255]],
];
const RUN_PANEL_HEIGHT = 170, WORKING_FROM = 50;

const onePlace = (x) => (Number.isFinite(x) ? x.toFixed(1) : "–");
const grouped = (count) => count.toLocaleString("en-GB");
const rareCount = ({ usable, dead }, features) => features - usable - dead;

function drawCourse(parent, runs, labelling, score, { steps, least, title }) {
  const along = (run, kind) => run.course.map((scores) => [scores.step, scores[kind][score]]);
  // The axis is the true labels' in either case, so that what a shuffle takes away can be seen.
  const values = runs.flatMap((run) => [...along(run, "real"), ...along(run, "shuffled")].map(([, value]) => value || 0));
  const axes = chart(parent, {
    x: [0, steps], y: [0, Math.max(least, 1.05 * Math.max(...values))], xticks: ticksOf([0, steps], false, 4),
    title: labelling === "real" ? title : `${title}, labels shuffled`,
    xlabel: "training step (dashed: chance)", ylabel: "percent", height: RUN_PANEL_HEIGHT,
  });
  for (const run of runs) {
    axes.line(along(run, "chance"), run.colour, DASHED);
    axes.line(along(run, labelling), run.colour);
    axes.dots(along(run, labelling).slice(-1), run.colour);
  }
}

function drawDimensions(parent, run, labelling, images) {
  const scores = run.course.at(-1), axes = chart(parent, {
    x: [0.7, 1.6 * images], xlog: true, y: [0, 100], yticks: [0, 50, 100], height: RUN_PANEL_HEIGHT,
    title: `This run's features${labelling === "real" ? "" : ", labels shuffled"}`,
    xlabel: "support: test images on which it is active", ylabel: "its SC (%)",
  });
  axes.bar(0.7, WORKING_FROM - 0.5, 0, 100, "var(--faint)", { opacity: 0.6 });
  axes.text(2.4, 3, `${scores ? rareCount(scores, run.settings.dimensions) : ""} rare`);
  // Rare features often have the same support and SC, so a dot's area counts those that it stands for.
  const alike = new Map();
  scores?.support.forEach((count, k) => {
    const key = `${count} ${scores[labelling].each[k]}`;
    alike.set(key, (alike.get(key) ?? 0) + 1);
  });
  for (const [key, count] of alike) axes.dots([key.split(" ").map(Number)], run.colour, 2.6 * Math.sqrt(count), { opacity: 0.55 });
}

function gatesPanel(parent) {
  add(parent, "b", {}, "This run's gates");
  const canvas = add(parent, "canvas", { role: "img", "aria-label": "A grid of gates, by test image and feature" });
  add(parent, "small", {}, "A row is a test image; a column is a feature.");
  legend(parent, GATE_STATES.map(([label, [r, g, b, a]]) => [label, `rgb(${r} ${g} ${b} / ${a / 255})`]).reverse());
  return canvas;
}

function paintGates(canvas, { gates, settings: { dimensions } }) {
  if (!gates) return;
  const image = new ImageData(dimensions, gates.length / dimensions);
  gates.forEach((state, i) => image.data.set(GATE_STATES[state][1], 4 * i));
  [canvas.width, canvas.height] = [image.width, image.height];
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function drawRuns(parent, runs, labelling, steps, features) {
  const table = add(parent, "table"), head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
  for (const text of ["run", "SC", "chance", "purity", "working", "rare", "open", "passed"]) add(head, "th", { scope: "col" }, text);
  for (const run of runs) {
    const row = add(body, "tr"), name = add(row, "th", { scope: "row" }), last = run.course.at(-1);
    add(name, "i", { style: `background:${run.colour}` });
    name.append(run.name);
    if (run.step < steps) add(name, "small", {}, ` (${run.stopped ? "stopped, " : ""}at step ${grouped(last?.step ?? 0)})`);
    const cells = !last ? Array(7).fill("–") : [
      ...[last[labelling].consistency, last.chance.consistency, last[labelling].purity].map(onePlace),
      last.usable, rareCount(last, features), ...[last.gatesOpen, last.passed].map((share) => `${Math.round(100 * share)}%`),
    ];
    for (const text of cells) add(row, "td", {}, text);
  }
}

function scoresInWords(scores, labelling, features) {
  if (!scores.support.length) return "No feature fires on any image, so there is no score.";
  const { consistency, purity } = scores[labelling];
  return `${labelling === "real" ? "" : "With shuffled labels, "}SC is ${onePlace(consistency)}% (chance ${onePlace(scores.chance.consistency)}%)`
    + (scores.usable ? ` and purity ${onePlace(purity)}% (chance ${onePlace(scores.chance.purity)}%). ` : ". ")
    + `Features: ${scores.usable} working, ${rareCount(scores, features)} rare, ${scores.dead} dead.`;
}
