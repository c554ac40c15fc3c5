// The playground's controls. The worker trains; this thread only draws what it sends.

const GATE_KINDS = { none: "none (NCL)", learned: "learned (BayesNCL)", random: "random (never learns)" };
const TENTHS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
const GATE_SLIDERS = [
  { name: "prior", label: "prior p", stops: TENTHS },
  { name: "kl_weight", label: "KL weight λ", stops: [0, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2] },
  { name: "gate_start", label: "start: chance of open", stops: TENTHS },
];
// Each step's controls, where they differ from the paper's settings. One without `gate` leaves the run alone.
const GUIDE = [
  ["Train NCL", { gate: "none" }, "First, the model with no gate. Press Train, and note where SC ends."],
  ["Add the gate", { gate: "learned" }, "A new run from the same seed, now with the paper's gate. Press Train, and watch the strip of rare features."],
  ["Shuffle the labels", { shuffle: true }, "Nothing to train here. Every test image now has another's label. Which score still tells the runs of steps 1 and 2 apart?"],
  ["Freeze the gate", { gate: "random" }, "This gate keeps its random weights. If the gain needs a gate that learns, it will go. Press Train."],
  ["Start it open", { gate: "learned", gate_start: 0.8 }, "The paper's gate starts about half closed. This one starts open, and may close what it likes. Press Train."],
];
const UNGUIDED = {
  none: "There is no gate. Move a slider to add one.",
  learned: "A learned gate follows p and λ during its run. At the paper's λ the pull is weak: try 0.001, and a low p.",
  random: "A random gate never learns, so p and λ do not act on it.",
};

function render({ model, el }) {
  const { settings: paper, steps, images, worker: source, encoded, storageKey } = model.get("data");
  const root = add(el, "div", { class: "explorer", "data-explorer": "playground" });
  const guide = add(root, "div", { class: "playground-guide", role: "group", "aria-label": "Guided steps" });
  const advice = add(root, "p", { class: "playground-advice", "aria-live": "polite" });
  const sliders = add(root, "div", { class: "explorer-controls playground-sliders" });
  const choices = add(root, "div", { class: "playground-row" }), bar = add(root, "div", { class: "playground-row" });
  const notice = add(root, "p", { class: "playground-notice", role: "status" });
  const output = add(root, "output"), stage = add(root, "div", { class: "explorer-stage" });

  const papers = { prior: paper.prior, kl_weight: paper.kl_weight, gate_start: paper.gate_start };
  const value = { ...papers, gate: "none", seed: 0, shuffle: false };
  const finished = new FinishedRuns(model, storageKey);
  // `stub` is the last run that was stopped early, and `cleared` what Clear runs last took away.
  let run, stub, cleared = [], training = false, guided = 0, failure = "", canvas;
  let stepWaits = false; // a guided step was chosen during another run
  const isUnderWay = () => !run.ended && (training || run.step > 0);

  function button(parent, name, text, action) {
    const node = add(parent, "button", { type: "button", name }, text);
    node.addEventListener("click", () => { action(); show(); });
    return node;
  }
  function control(label, tag, attributes, changes) {
    const node = add(label, tag, { autocomplete: "off", ...attributes }); // or Back restores it, and not the run
    const moved = () => { set(changes(node)); show(); };
    if (attributes.type === "range") onSlide(node, moved);
    else node.addEventListener("change", moved);
    return node;
  }

  const stepButtons = GUIDE.map(([title, changes], i) => button(guide, `step-${i + 1}`, `${i + 1}. ${title}`, () => {
    Object.assign(value, changes.gate ? { ...papers, shuffle: false, ...changes } : changes);
    guided = i;
    if (changes.gate) stepWaits = run.name !== nameOfRun(value, paper);
    if (changes.gate && stepWaits && !isUnderWay()) begin();
  }));
  const ranges = GATE_SLIDERS.map(({ name, label, stops }) => {
    const box = add(sliders, "label"), shown = add(add(box, "span", {}, `${label} `), "b");
    const attributes = { type: "range", name, min: 0, max: stops.length - 1, "aria-label": label };
    // These settings are a gate's, so moving one brings a gate in.
    const input = control(box, "input", attributes, (node) => ({ [name]: stops[node.value], gate: value.gate === "none" ? "learned" : value.gate }));
    const style = `--at:${stops.indexOf(paper[name]) / attributes.max}`;
    add(add(box, "small", { class: "explorer-mark", style }), "span", {}, `paper: ${number(paper[name])}`);
    return { name, stops, input, shown };
  });
  const gate = control(add(choices, "label", {}, "gate "), "select", { name: "gate" }, (node) => ({ gate: node.value }));
  for (const [kind, text] of Object.entries(GATE_KINDS)) add(gate, "option", { value: kind }, text);
  const seed = control(add(choices, "label", {}, "seed "), "input", { type: "number", name: "seed", min: 0, max: 9999, required: "" },
    (node) => (node.validity.valid ? { seed: node.valueAsNumber } : {}));
  const shuffle = control(add(choices, "label"), "input", { type: "checkbox", name: "shuffle" }, (node) => ({ shuffle: node.checked }));
  shuffle.after(" shuffle the labels");
  const train = button(bar, "train", "Train", () => {
    if (run.ended) begin();
    training = !training;
    tell();
  });
  button(bar, "reset", "Reset", begin);
  const clear = button(bar, "clear", "Clear runs", () => {
    const restored = cleared;
    [cleared, stub] = [restored.length ? [] : finished.all, undefined];
    finished.change(restored, cleared);
    if (run.ended) begin();
  });
  const progress = add(bar, "progress", { max: steps, "aria-label": "training steps" });
  keepPlainKeys(root);

  const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" })), worker = new Worker(address);
  worker.onerror = (event) => {
    failure = `This browser could not run the training: ${event.message ?? "its worker did not start"}.`;
    show();
  };
  worker.onmessage = ({ data: { id, scores, ...news } }) => {
    if (id !== run.id) return;
    Object.assign(run, news);
    if (scores) run.course.push({ step: news.step, ...scores });
    if (scores && news.step === steps) return finish();
    (scores ? drawCharts : drawProgress)();
  };

  function tell() {
    worker.postMessage({ id: run.id, settings: run.settings, training, encoded: run.id ? undefined : encoded });
  }

  /** New weights, at the controls' settings. */
  function begin() {
    const stopped = run && !run.ended && run.step > 0;
    if (stopped) stub = { ...run, stopped };
    const { gate, shuffle: _, ...numbers } = value;
    const method = gate === "none" ? "ncl" : "bayesncl", gate_lr_ratio = gate === "random" ? 0 : paper.gate_lr_ratio;
    run = {
      id: run ? run.id + 1 : 0, name: nameOfRun(value, paper), chosen: { ...value }, step: 0, course: [],
      settings: { ...paper, ...numbers, method, gate_lr_ratio }, stoppedAnother: stopped,
    };
    training = stepWaits = false;
    tell();
  }

  function finish() {
    const summary = summaryOf(run);
    [run.ended, run.key, training, cleared] = [true, summary.key, false, []];
    finished.change([summary]);
    show();
  }

  /** Whether the controls ask for another run: a guided step's, or one from other initial weights. */
  function isWaiting() {
    const fixed = value.gate === "none" ? ["gate", "seed"] : ["gate", "seed", "gate_start"];
    return stepWaits || fixed.some((name) => value[name] !== run.chosen[name]);
  }

  /** No control ends a run that is under way: p and λ act on a learned gate at once, and the rest wait. */
  function set(changes) {
    const changed = Object.keys(changes).some((name) => changes[name] !== value[name] && name !== "shuffle");
    Object.assign(value, changes);
    if (!changed) return;
    [guided, stepWaits] = [undefined, false];
    if (!isUnderWay()) return begin();
    const { prior, kl_weight } = value;
    if (isWaiting() || value.gate !== "learned") return;
    if (prior === run.settings.prior && kl_weight === run.settings.kl_weight) return;
    run.settings = { ...run.settings, prior, kl_weight };
    [run.name, run.changed] = [`${nameOfRun(value, paper)} (changed in training)`, true];
    tell();
  }

  /** What the reader could not tell from the charts. */
  function noticeInWords() {
    const next = nameOfRun(value, paper);
    if (isWaiting() && run.ended) return `Train starts the next run: ${next}.`;
    if (isWaiting()) return `That needs a new run, so this one goes on unchanged. Reset stops it, and sets up ${next}.`;
    if (stub && run.stoppedAnother && !run.step) return `${stub.name} was stopped before its end.`;
    if (GUIDE[guided]?.[1].shuffle && finished.all.length < 2) return "This step needs the finished runs of steps 1 and 2.";
    if (finished.all.length && !finished.isStored) return "This browser lets the page store nothing, so a reload may lose the runs.";
    return "";
  }

  function show() {
    for (const { name, stops, input, shown } of ranges) {
      input.value = stops.indexOf(value[name]);
      input.setAttribute("aria-valuetext", (shown.textContent = number(value[name])));
    }
    [gate.value, seed.value, shuffle.checked] = [value.gate, value.seed, value.shuffle];
    stepButtons.forEach((node, i) => node.setAttribute("aria-pressed", i === guided));
    sliders.classList.toggle("playground-idle", value.gate === "none");
    advice.textContent = GUIDE[guided]?.[2] ?? UNGUIDED[value.gate];
    clear.textContent = cleared.length ? "Undo clear" : "Clear runs";
    drawCharts();
  }

  const labelling = () => (value.shuffle ? "shuffled" : "real");

  function drawCharts() {
    const earlier = finished.all.filter(({ key }) => key !== run.key);
    const runs = coloured([...earlier, ...(stub ? [stub] : []), run], paper);
    stage.style.minHeight = `${stage.offsetHeight}px`; // so that the page does not jump while the stage is empty
    stage.replaceChildren();
    const [consistency, dimensions] = panels(stage, 2);
    drawRuns(stage, runs, labelling(), steps, paper.dimensions);
    const [purity, gates] = panels(stage, 2);
    drawCourse(consistency, runs, labelling(), "consistency", { steps, least: 15, title: "SC" });
    drawDimensions(dimensions, runs.at(-1), labelling(), images);
    drawCourse(purity, runs, labelling(), "purity", { steps, least: 20, title: "Purity" });
    canvas = gatesPanel(add(gates, "div", { class: "playground-gates" }));
    stage.style.minHeight = "";
    drawProgress();
  }

  /** What changes between two epochs. */
  function drawProgress() {
    const state = failure ? "failed" : run.ended ? "done" : training ? "training" : run.step ? "paused" : "ready";
    root.dataset.state = state;
    train.textContent = { done: isWaiting() ? "Train" : "Train again", training: "Pause", paused: "Resume" }[state] ?? "Train";
    progress.value = run.step;
    if (notice.textContent !== noticeInWords()) notice.textContent = noticeInWords(); // or it is read out again
    paintGates(canvas, run);

    const scores = run.course.at(-1), at = `step ${grouped(run.step)} of ${grouped(steps)}, loss ${run.loss?.toFixed(2)}`;
    const status = !run.step ? "untrained" : { done: `finished at ${at}`, paused: `paused at ${at}` }[state] ?? at;
    const next = run.ended && !isWaiting() && GUIDE[guided + 1] ? ` Next: step ${guided + 2}.` : "";
    output.setAttribute("aria-live", training ? "off" : "polite"); // several sentences a second would be noise
    output.textContent = failure || `${run.name}: ${status}. ${scores ? scoresInWords(scores, labelling(), paper.dimensions) : ""}${next}`;
  }

  let width = stage.clientWidth;
  const observer = new ResizeObserver(() => {
    if (width !== stage.clientWidth) requestAnimationFrame(drawCharts);
    width = stage.clientWidth;
  });
  observer.observe(stage);
  begin();
  show();
  return () => {
    observer.disconnect();
    worker.terminate();
    URL.revokeObjectURL(address);
  };
}

export default { render };
