// Each feature at its largest activation, a cut-off that sweeps across them, and the SC of those that still fire.

function draw(stage, value, data, index) {
  const colours = { NCL: "var(--blue)", BayesNCL: "var(--vermilion)" };
  const models = Object.entries(data.models), at = index.cutoff, cutoff = value.cutoff;
  const [left, right] = panels(stage, 2);

  const scatter = chart(left, {
    x: [5e-6, 2], xlog: true, xticks: [[1e-5, "0.00001"], 1e-3, 0.1], y: [0, 104], height: 230,
    title: "Each feature", xlabel: "its largest activation", ylabel: "its SC (%)",
  });
  scatter.bar(5e-6, cutoff, 0, 104, "var(--faint)", { opacity: 0.6 });
  const means = chart(right, {
    x: [7e-6, 1.5 * data.stops.at(-1)], xlog: true, xticks: [[1e-5, "0.00001"], [1e-4, "0.0001"], 1e-3, 0.01],
    y: [0, 1.15 * Math.max(...models.flatMap(([, model]) => model.consistency))], height: 230,
    title: "Mean of those that fire", xlabel: "cut-off", ylabel: "SC (%)",
  });
  for (const [name, model] of models) {
    // A feature that has stopped firing has no SC, so it stays where it stood at the paper's cut-off.
    const dots = (scores) => model.largest.map((largest, k) => [largest, scores[k]]);
    const silenced = dots(model.each[0]).filter((_, k) => model.each[at][k] === null);
    scatter.dots(silenced, "var(--grey)", 2.5, { opacity: 0.35, "data-silenced": name });
    scatter.dots(dots(model.each[at]), colours[name], 2.8, { opacity: 0.6, "data-firing": name });

    const along = (values) => data.stops.map((stop, i) => [stop, values[i]]);
    means.line(along(model.consistency), colours[name]);
    means.line(along(model.shuffled), colours[name], DASHED);
    means.dots([along(model.consistency)[at]], colours[name], 5);
  }
  scatter.line([[cutoff, 0], [cutoff, 104]], "currentColor", { "stroke-width": 1.3 });
  legend(stage, [
    ...models.map(([name]) => [name, colours[name]]),
    ["no longer fires", "var(--grey)"],
    ["dashed: labels shuffled", "transparent"],
  ]);

  const { NCL: ncl, BayesNCL: gated } = data.models;
  const points = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: "negative" });
  const lead = (score) => points.format(gated[score][at] - ncl[score][at]).replace("-", "−");
  const counts = (model) => `${Math.round(model.working[at])} working and ${Math.round(model.rare[at])} rare`;
  return `The gain is ${lead("consistency")} points, and ${lead("shuffled")} with shuffled labels (${data.seeds}). `
    + `BayesNCL's features are ${counts(gated)}, and NCL's ${counts(ncl)}.`;
}
