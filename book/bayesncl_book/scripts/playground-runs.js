// The playground's runs: their names, their colours, and where the finished ones are kept.

const RUN_COLOURS = ["blue", "vermilion", "orange", "green", "pink", "sky"].map((name) => `var(--${name})`);

/** `chosen` holds the controls' values. A name leaves out what is the paper's, and what does not act. */
function nameOfRun(chosen, paper) {
  const { gate, prior, kl_weight, gate_start, seed } = chosen, differs = (name) => chosen[name] !== paper[name];
  return [
    { none: "NCL", learned: "BayesNCL", random: "random gate" }[gate],
    gate !== "none" && differs("gate_start") && `start ${gate_start}`,
    gate === "learned" && differs("prior") && `p ${prior}`,
    gate === "learned" && differs("kl_weight") && `λ ${number(kl_weight)}`,
    seed && `seed ${seed}`,
  ].filter(Boolean).join(", ");
}

/** Each run with a colour: the book's for its method if that is free. A stopped run is grey. */
function coloured(runs, paper) {
  const taken = new Set();
  return runs.map((run, i) => {
    if (run.stopped) return { ...run, colour: "var(--grey)" };
    const { gate, gate_start } = run.chosen;
    const usual = RUN_COLOURS[{ none: 0, learned: gate_start > paper.gate_start ? 3 : 1, random: 2 }[gate]];
    const colour = [usual, ...[...RUN_COLOURS].reverse()].find((free) => !taken.has(free)) ?? `hsl(${137 * i} 55% 50%)`;
    taken.add(colour);
    return { ...run, colour };
  });
}

/** What the charts and the table need of a finished run. Equal settings give equal runs, and so one key. */
function summaryOf({ name, chosen, step, changed, course }) {
  const text = JSON.stringify({ key: changed ? `${name} ${Date.now()}` : name, name, chosen, step, course },
    (field, value) => (field === "each" || field === "support" ? undefined : value));
  return JSON.parse(text);
}

/** Finished runs, kept in the browser's storage and in the widget's `runs`, which a notebook saves. */
class FinishedRuns {
  constructor(model, storageKey) {
    Object.assign(this, { model, storageKey, all: [] });
    this.change(model.get("runs"));
  }

  stored() {
    try {
      return JSON.parse(localStorage.getItem(this.storageKey)) ?? [];
    } catch {
      return []; // the browser forbids storage, which `change` reports
    }
  }

  /** Add some runs and remove others. Storage is read each time, since another tab may have added to it. */
  change(added, removed = []) {
    const byKey = new Map([...this.stored(), ...this.all].map((run) => [run.key, run]));
    for (const { key } of [...added, ...removed]) byKey.delete(key);
    this.all = [...byKey.values(), ...added];
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.all));
      this.isStored = true;
    } catch {
      this.isStored = false;
    }
    this.model.set("runs", this.all);
    this.model.save_changes();
  }
}
