// SC and purity, as the package's metrics.py and scoring/controls.py define them.

const ACTIVE = 1e-5, PURITY_IMAGES = 50;
const CHUNK = 128; // images at a time: small enough to stay in cache

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** The percentage of the images at `rows` that their commonest class holds. */
function topShare(rows, labels) {
  const counts = new Int32Array(256);
  for (let i = 0; i < rows.length; i++) counts[labels[rows[i]]]++;
  return (100 * Math.max(...counts)) / rows.length;
}

/** For each dimension, the images on which it is `active`, and the `strongest` of them if there are enough. */
function activity(trainer, h) {
  const count = trainer.settings.dimensions, values = new Float32Array(count * h.rows); // [K, images]
  let open = 0, firing = 0, blocked = 0;
  for (let from = 0; from < h.rows; from += CHUNK) {
    const rows = Math.min(CHUNK, h.rows - from);
    const { g, z, mask } = trainer.encode(matrix(rows, h.columns, h.data.subarray(from * h.columns, (from + rows) * h.columns)));
    for (let k = 0; k < count; k++) for (let i = 0; i < rows; i++) values[k * h.rows + from + i] = g.data[i * count + k];
    for (let i = 0; i < mask.length; i++) {
      open += mask[i];
      if (z.data[i] <= ACTIVE) continue;
      firing++;
      blocked += 1 - mask[i];
    }
  }
  const dimensions = Array.from({ length: count }, (_, k) => {
    const own = values.subarray(k * h.rows, (k + 1) * h.rows), active = [], strongest = [];
    for (let row = 0; row < h.rows; row++) {
      if (own[row] <= ACTIVE) continue;
      active.push(row);
      let place = strongest.length; // kept in order, and most rows are too weak to enter
      while (place > 0 && own[strongest[place - 1]] < own[row]) place--;
      if (place < PURITY_IMAGES) strongest.splice(place, 0, row);
      if (strongest.length > PURITY_IMAGES) strongest.pop();
    }
    return { active, strongest };
  });
  return [dimensions.filter(({ active }) => active.length), open / values.length, 1 - blocked / Math.max(firing, 1)];
}

/** Scores by the true `labels`, by the first of the `shuffles` of them, and on average over all shuffles. */
function score(trainer, h, labels, shuffles) {
  const [live, gatesOpen, passed] = activity(trainer, h), usable = live.filter(({ active }) => active.length >= PURITY_IMAGES);
  const [real, ...shuffled] = [labels, ...shuffles].map((classes) => {
    const each = live.map(({ active }) => topShare(active, classes));
    return { each, consistency: mean(each), purity: mean(usable.map(({ strongest }) => topShare(strongest, classes))) };
  });
  const support = live.map(({ active }) => active.length), chance = (name) => mean(shuffled.map((scores) => scores[name]));
  return {
    real, shuffled: shuffled[0], chance: { consistency: chance("consistency"), purity: chance("purity") },
    support, gatesOpen, passed, usable: usable.length,
    dead: trainer.settings.dimensions - live.length,
  };
}
