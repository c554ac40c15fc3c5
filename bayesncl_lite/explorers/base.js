// Sliders, drawing helpers and the widget entry point. Each explorer's own script adds draw().

const SVG_TAGS = new Set(["svg", "g", "line", "rect", "circle", "path", "text", "title", "image"]);

/** Append an HTML or SVG element. Text is always set as text, never parsed. */
function add(parent, tag, attributes = {}, text = "") {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function number(x) {
  if (x !== 0 && Math.abs(x) < 1e-3) return Number(x.toPrecision(3)).toExponential();
  return String(Number(x.toPrecision(4)));
}

/** `count` elements side by side, or stacked on a narrow screen. */
function panels(parent, count) {
  const row = add(parent, "div", { class: "explorer-panels" });
  return Array.from({ length: count }, () => add(row, "div"));
}

/** entries: [[label, colour], ...] */
function legend(parent, entries) {
  const row = add(parent, "div", { class: "explorer-legend" });
  for (const [label, colour] of entries) {
    const entry = add(row, "span");
    add(entry, "i", { style: `background:${colour}` });
    entry.append(label);
  }
}

function ticksOf([low, high], log, room) {
  if (log) {
    const first = Math.ceil(Math.log10(low) - 1e-9), last = Math.floor(Math.log10(high) + 1e-9);
    return Array.from({ length: last - first + 1 }, (_, i) => 10 ** (first + i));
  }
  const rough = (high - low) / room, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.999);
  const first = Math.ceil(low / step - 1e-9), last = Math.floor(high / step + 1e-9);
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}

/**
 * Axes as wide as `parent`, drawn in real pixels so that text stays legible on a phone.
 * x, y: [low, high]. xticks, yticks: numbers or [number, label] pairs. The returned marks take data units.
 */
function chart(parent, { x, y, xlabel = "", ylabel = "", title = "", height = 210, xlog, ylog, xticks, yticks }) {
  const width = Math.max(parent.clientWidth, 220);
  const left = 50, right = width - 12, top = title ? 26 : 10, bottom = height - (xlabel ? 38 : 22);
  const scale = ([low, high], from, to, log) => {
    const warp = log ? Math.log : (v) => v;
    return (v) => from + ((warp(v) - warp(low)) / (warp(high) - warp(low))) * (to - from);
  };
  const X = scale(x, left, right, xlog), Y = scale(y, bottom, top, ylog);
  const svg = add(parent, "svg", { width, height, role: "img", "aria-label": title || `${ylabel} against ${xlabel}` });
  const write = (px, py, text, more) => add(svg, "text", { x: px, y: py, "text-anchor": "middle", ...more }, text);
  const labelled = (tick) => (Array.isArray(tick) ? tick : [tick, number(tick)]);

  for (const [v, text] of (yticks ?? ticksOf(y, ylog, 5)).map(labelled)) {
    add(svg, "line", { x1: left, x2: right, y1: Y(v), y2: Y(v), stroke: "var(--faint)" });
    write(left - 5, Y(v) + 4, text, { ...TICK, "text-anchor": "end" });
  }
  for (const [v, text] of (xticks ?? ticksOf(x, xlog, width / 65)).map(labelled)) write(X(v), bottom + 15, text, TICK);
  write((left + right) / 2, height - 6, xlabel);
  write(0, 0, ylabel, { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` });
  write(width / 2, 14, title, { "font-weight": 600 });

  const known = (points) => points.filter((point) => point.every(Number.isFinite));
  return {
    svg, X, Y,
    line(points, colour, more) {
      const d = known(points).map(([a, b], i) => `${i ? "L" : "M"}${X(a)} ${Y(b)}`).join("");
      return add(svg, "path", { d, fill: "none", stroke: colour, "stroke-width": 2, ...more });
    },
    dots(points, colour, r = 3.5, more = {}) {
      for (const [a, b] of known(points)) add(svg, "circle", { cx: X(a), cy: Y(b), r, fill: colour, ...more });
    },
    bar(x0, x1, y0, y1, colour, more) {
      const box = { x: Math.min(X(x0), X(x1)), y: Math.min(Y(y0), Y(y1)) };
      const size = { width: Math.abs(X(x1) - X(x0)), height: Math.abs(Y(y1) - Y(y0)) };
      return add(svg, "rect", { ...box, ...size, fill: colour, ...more });
    },
    text: (a, b, text, more) => write(X(a), Y(b), text, more),
  };
}

const TICK = { class: "explorer-tick" };
const DASHED = { "stroke-dasharray": "4 4", "stroke-width": 1.3 };

/** JupyterLab and the book's theme would take plain keys to change cell or page. Their shortcuts stay theirs. */
function keepPlainKeys(element) {
  element.addEventListener("keydown", (event) => {
    const shortcut = event.ctrlKey || event.metaKey || event.altKey || event.key === "Escape";
    if (!shortcut && !(event.shiftKey && event.key === "Enter")) event.stopPropagation();
  });
}

/** Call `moved` when a slider moves. A thumb jumps to a finger at once, so a touch waits until it is no scroll. */
function onSlide(input, moved) {
  let touch;
  function accept() {
    const changed = touch && touch.value !== input.value;
    touch = undefined;
    if (changed) moved();
  }
  input.addEventListener("pointerdown", ({ pointerType, clientX, clientY }) => {
    touch = pointerType === "touch" ? { value: input.value, clientX, clientY } : undefined;
  });
  input.addEventListener("pointermove", ({ clientX, clientY }) => {
    if (touch && Math.abs(clientX - touch.clientX) > Math.max(8, Math.abs(clientY - touch.clientY))) accept();
  });
  input.addEventListener("pointerup", accept);
  input.addEventListener("pointercancel", () => {
    if (touch) input.value = touch.value;
    touch = undefined;
  });
  input.addEventListener("input", () => touch || moved());
}

function render({ model, el }) {
  const root = add(el, "div", { class: "explorer", "data-explorer": model.get("name") });
  const controls = add(root, "div", { class: "explorer-controls" });
  const stage = add(root, "div", { class: "explorer-stage" });
  const output = add(root, "output", { "aria-live": "polite" });

  const sliders = model.get("sliders").map((slider) => {
    const label = add(controls, "label");
    const shown = add(add(label, "span", {}, `${slider.label} `), "b");
    const range = { type: "range", name: slider.name, min: 0, max: slider.stops.length - 1, step: 1 };
    // After Back, a browser would restore the thumb and not the drawing.
    const input = add(label, "input", { ...range, "aria-label": slider.label, autocomplete: "off" });
    onSlide(input, () => {
      model.set(slider.name, slider.stops[input.valueAsNumber]);
      model.save_changes();
    });
    keepPlainKeys(input);
    if (Number.isFinite(slider.paper)) {
      const style = `--at:${slider.stops.indexOf(slider.paper) / range.max}`;
      add(add(label, "small", { class: "explorer-mark", style }), "span", {}, `paper: ${number(slider.paper)}`);
    }
    if (slider.hint) {
      add(label, "small", { class: "explorer-hint" }, slider.hint);
      input.setAttribute("aria-description", slider.hint);
    }
    model.on(`change:${slider.name}`, update);
    return { ...slider, input, shown };
  });

  function update() {
    const value = {}, index = {};
    for (const { name, stops, texts, input, shown } of sliders) {
      const distances = stops.map((stop) => Math.abs(stop - model.get(name)));
      input.value = index[name] = distances.indexOf(Math.min(...distances));
      value[name] = stops[index[name]];
      shown.textContent = texts?.[index[name]] ?? number(value[name]);
      input.setAttribute("aria-valuetext", shown.textContent);
    }
    root.classList.toggle("narrow", root.clientWidth < 648);
    // Holding the height while the stage is empty keeps the page from jumping.
    root.style.minHeight = `${root.offsetHeight}px`;
    stage.replaceChildren();
    output.textContent = draw(stage, value, model.get("data"), index);
    root.style.minHeight = "";
    output.style.minHeight = `${output.offsetHeight}px`; // a shorter sentence does not pull the drawing up
  }

  // A finger cannot hover, so a tap shows what a tooltip says.
  stage.addEventListener("click", ({ target, clientY }) => {
    stage.querySelector(".explorer-tip")?.remove();
    const text = target.closest("[title]")?.title ?? target.querySelector(":scope > title")?.textContent;
    const style = `top:${clientY - root.getBoundingClientRect().top + 16}px`;
    if (text) add(stage, "small", { class: "explorer-tip", role: "status", style }, text);
  });
  stage.addEventListener("redraw", update);

  let width = root.clientWidth;
  const observer = new ResizeObserver(() => {
    if (width === root.clientWidth) return;
    width = root.clientWidth;
    requestAnimationFrame(() => {
      output.style.minHeight = "";
      update();
    });
  });
  observer.observe(root);
  model.on("change:data", update);
  update();
  return () => observer.disconnect();
}

export default { render };
