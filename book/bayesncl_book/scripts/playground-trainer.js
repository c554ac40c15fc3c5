// The package's GatedHead, Learner and LARS, with the gradients written out. Settings keep their Python names.
// tests/book/test_playground.py compares the two, step by step.

const FLOOR = 0.01; // the KL term clamps probabilities to [FLOOR, 1 - FLOOR]
const USUAL_STEPS = 50; // steps over which the usual size of a gradient is averaged
const SKIP_COST = 10; // a skipped spike is paid off in this many steps

const logit = (p) => Math.log(p / (1 - p));
const clamped = (p) => Math.min(Math.max(p, FLOOR), 1 - FLOOR);

function norm(values, from = 0, to = values.length) {
  let sum = 0;
  for (let i = from; i < to; i++) sum += values[i] * values[i];
  return Math.sqrt(sum);
}

/** Scale each row to length one, in place, and return the divisors. A zero row stays zero. */
function scaleToUnit({ rows, columns, data }) {
  return Float64Array.from({ length: rows }, (_, row) => {
    const from = row * columns, length = norm(data, from, from + columns), divisor = length > 1e-12 ? length : 1;
    for (let i = from; i < from + columns; i++) data[i] /= divisor;
    return divisor;
  });
}

/** Turn the gradient of `unit` rows into that of the rows before they were scaled, in place. */
function throughUnit({ rows, columns, data }, unit, divisors) {
  for (let row = 0, from = 0; row < rows; row++, from += columns) {
    let along = 0;
    for (let i = from; i < from + columns; i++) along += data[i] * unit.data[i];
    for (let i = from; i < from + columns; i++) data[i] = (data[i] - along * unit.data[i]) / divisors[row];
  }
}

/** The normal distribution function is Abramowitz and Stegun's 26.2.17, whose error is under 1e-7. */
function geluSlope(u) {
  const density = 0.3989422804014327 * Math.exp(-0.5 * u * u), t = 1 / (1 + 0.2316419 * Math.abs(u));
  const tail = density * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
  return 0.5 + Math.sign(u) * (0.5 - tail) + u * density;
}

/** A function that gives uniform numbers in [0, 1): mulberry32, started apart for each seed and stream. */
function generator(seed, stream) {
  let state = Math.imul(seed + 1, 0x9e3779b1) ^ Math.imul(stream + 1, 0x85ebca6b);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let t = Math.imul(state ^ (state >>> 15), state | 1);
    t ^= t + Math.imul(t ^ (t >>> 7), t | 61);
    return ((t ^ (t >>> 14)) >>> 0) / 2 ** 32;
  };
}

function permutation(count, random) {
  const order = Int32Array.from({ length: count }, (_, i) => i);
  for (let i = count - 1; i > 0; i--) {
    const j = Math.floor(random() * (i + 1));
    [order[i], order[j]] = [order[j], order[i]];
  }
  return order;
}

class Linear {
  /** It starts as PyTorch's does. */
  constructor(inputs, outputs, random) {
    const drawn = (length) => Float64Array.from({ length }, () => (2 * random() - 1) / Math.sqrt(inputs));
    const parameter = (length, limited) => ({ data: drawn(length), velocity: new Float64Array(length), limited });
    this.weight = { rows: outputs, columns: inputs, ...parameter(outputs * inputs, true) };
    this.bias = parameter(outputs, false);
  }

  forward(x) {
    const y = product(x, transposed(this.weight)), { data, columns } = y, bias = this.bias.data;
    for (let from = 0; from < data.length; from += columns) for (let j = 0; j < columns; j++) data[from + j] += bias[j];
    return y;
  }

  /** Set the parameters' gradients, from the input x and the gradient dy of the output. */
  backward(x, dy) {
    this.weight.grad = product(dy, x, true).data;
    const { data, columns } = dy, sums = (this.bias.grad = new Float64Array(columns));
    for (let from = 0; from < data.length; from += columns) for (let j = 0; j < columns; j++) sums[j] += data[from + j];
  }
}

function rectified({ rows, columns, data }) {
  const out = new Float64Array(data.length);
  for (let i = 0; i < data.length; i++) out[i] = (data[i] + Math.abs(data[i])) / 2; // no branch to mispredict
  return matrix(rows, columns, out);
}

/** Linear, ReLU, Linear. */
class Mlp {
  constructor(width, { hidden, dimensions }, random) {
    this.first = new Linear(width, hidden, random);
    this.last = new Linear(hidden, dimensions, random);
    this.parameters = [this.first.weight, this.first.bias, this.last.weight, this.last.bias];
  }

  forward(x) {
    this.x = x;
    this.hidden = rectified(this.first.forward(x));
    return this.last.forward(this.hidden);
  }

  /** Of the last `forward`. */
  backward(dy) {
    this.last.backward(this.hidden, dy);
    const dh = product(dy, this.last.weight), hidden = this.hidden.data;
    for (let i = 0; i < hidden.length; i++) dh.data[i] *= Math.sign(hidden[i]);
    this.first.backward(this.x, dh);
  }
}

/** InfoNCE of unit rows g [2N, K], and its gradient. Row i pairs with row i + N. */
function partnerLoss(g, temperature) {
  const n = g.rows, p = product(g, transposed(g)).data;
  let loss = 0;
  for (let i = 0; i < n; i++) {
    const from = i * n, partner = from + ((i + n / 2) % n);
    let sum = 0;
    for (let j = 0; j < n; j++) sum += p[from + j] = j === i ? 0 : Math.exp((p[from + j] - 1) / temperature);
    for (let j = 0; j < n; j++) p[from + j] /= sum;
    loss -= Math.log(p[partner]) / n;
    p[partner] -= 1;
  }
  const both = transposed(matrix(n, n, p)); // a row is in its own softmax and in every other's
  for (let i = 0; i < p.length; i++) both.data[i] = (both.data[i] + p[i]) / (n * temperature);
  return [loss, product(both, g)];
}

class Trainer {
  constructor(width, settings, stepsPerEpoch) {
    this.settings = settings;
    this.totalSteps = settings.epochs * stepsPerEpoch;
    this.warmupSteps = Math.min(Math.round(settings.warmup_epochs * stepsPerEpoch), Math.floor(this.totalSteps / 2));
    this.usualSize = 0;
    this.debt = 0; // steps that recent skips have yet to pay off
    // Each network has its own stream, so that at one seed every method has the same projector.
    this.projector = new Mlp(width, settings, generator(settings.seed, 0));
    if (settings.method === "bayesncl") {
      this.gate = new Mlp(width, settings, generator(settings.seed, 1));
      this.gate.last.bias.data.forEach((bias, k, all) => (all[k] = bias + logit(settings.gate_start)));
    }
  }

  /** Every stage, for features h [N, D]. */
  encode(h) {
    const u = this.projector.forward(h), z = rectified(u), zLengths = scaleToUnit(z);
    const logits = this.gate?.forward(h), mask = new Uint8Array(z.data.length).fill(1);
    const g = matrix(z.rows, z.columns, z.data.slice());
    if (logits) for (let i = 0; i < mask.length; i++) g.data[i] *= mask[i] = +(logits.data[i] > 0);
    return { u, z, zLengths, logits, mask, g, gLengths: scaleToUnit(g) };
  }

  /** Take step number `index` on the features [2N, D] of two views. */
  step(views, index) {
    const { temperature, kl_weight, learning_rate, gate_lr_ratio } = this.settings;
    const encoding = this.encode(views), { u, z, mask, g } = encoding;
    const [contrastive, gradient] = partnerLoss(g, temperature), d = gradient.data;
    throughUnit(gradient, g, encoding.gLengths); // now of z * mask
    const kl = this.gate ? this.throughGate(encoding, d) : 0;
    for (let i = 0; i < d.length; i++) d[i] *= mask[i];
    throughUnit(gradient, z, encoding.zLengths);
    for (let i = 0; i < d.length; i++) d[i] *= geluSlope(u.data[i]);
    this.projector.backward(gradient);

    const groups = [[this.projector, 1], ...(this.gate && gate_lr_ratio ? [[this.gate, gate_lr_ratio]] : [])];
    const skipped = this.isSpike(groups.flatMap(([network]) => network.parameters));
    for (const [network, ratio] of skipped ? [] : groups) {
      for (const parameter of network.parameters) this.update(parameter, this.rate(index, learning_rate * ratio));
    }
    return { loss: contrastive + kl_weight * kl, kl, skipped };
  }

  /** Return the KL term, and give the gate its gradients: straight through the mask, and from that term. */
  throughGate({ z, logits }, dMasked) {
    const prior = clamped(this.settings.prior), priorLogit = logit(prior), edge = logit(1 - FLOOR);
    const weight = this.settings.kl_weight / z.rows, gradient = matrix(z.rows, z.columns);
    let kl = 0;
    for (let i = 0; i < dMasked.length; i++) {
      const raw = logits.data[i], within = Math.min(Math.max(raw, -edge), edge);
      const alpha = 1 / (1 + Math.exp(-raw)), a = clamped(alpha), slope = within - priorLogit;
      kl += a * slope + Math.log((1 - a) / (1 - prior));
      gradient.data[i] = (dMasked[i] * z.data[i] + (raw === within ? weight * slope : 0)) * alpha * (1 - alpha);
    }
    if (this.settings.gate_lr_ratio) this.gate.backward(gradient);
    return kl / z.rows;
  }

  /** A line up to `peak`, then half a cosine down to zero. */
  rate(index, peak) {
    const start = this.settings.warmup_start, warmup = this.warmupSteps;
    if (index < warmup) return start + ((peak - start) * index) / warmup;
    return (peak * (1 + Math.cos((Math.PI * (index - warmup)) / (this.totalSteps - warmup)))) / 2;
  }

  /** Whether the gradient is not finite, or a single spike over `spike_limit` times the usual size. */
  isSpike(parameters) {
    const size = Math.hypot(...parameters.map(({ grad }) => norm(grad))), usual = this.usualSize;
    const finite = Number.isFinite(size), limit = (this.settings.spike_limit * usual) || Infinity;
    const spike = finite && size > limit, lasting = spike && this.debt > SKIP_COST, single = spike && !lasting;
    if (finite) this.usualSize = usual && !lasting ? usual + (Math.min(size, limit) - usual) / USUAL_STEPS : size;
    this.debt = Math.max(0, this.debt + (single ? SKIP_COST : 0) - 1);
    return !finite || single;
  }

  /** LARS: a weight's step is limited to a share `trust` of its norm. Biases are neither limited nor decayed. */
  update({ data, grad, velocity, limited }, rate) {
    const { momentum, trust, weight_decay } = this.settings, size = norm(data), decay = limited ? weight_decay : 0;
    const scale = limited && size ? Math.min(1, (trust * size) / (norm(grad) + decay * size + 1e-8) / rate) : 1;
    for (let i = 0; i < data.length; i++) {
      velocity[i] = momentum * velocity[i] + scale * (grad[i] + decay * data[i]);
      data[i] -= rate * velocity[i];
    }
  }
}
