function draw(stage, value, data, index) {
  const colours = { NCL: "var(--blue)", BayesNCL: "var(--vermilion)" };
  const models = Object.entries(data.models), at = index.min_support, least = value.min_support;
  const [left, right] = panels(stage, 2);

  const most = Math.max(...models.flatMap(([, model]) => model.features.map(([support]) => support)));
  const scatter = chart(left, {
    x: [0.8, 1.2 * most], xlog: true, y: [0, 100], height: 250,
    title: "Each feature", xlabel: "images on which it fires", ylabel: "its SC (%)",
  });
  const top = 1.1 * Math.max(...models.flatMap(([, model]) => model.consistency));
  const means = chart(right, {
    x: [1, data.stops.at(-1)], xlog: true, y: [0, top], height: 250,
    title: "Mean of those counted", xlabel: "minimum number of images", ylabel: "SC (%)",
  });
  for (const [name, model] of models) {
    scatter.dots(model.features.filter(([n]) => n < least), "var(--grey)", 2.5, { opacity: 0.25 });
    scatter.dots(model.features.filter(([n]) => n >= least), colours[name], 2.5, { opacity: 0.65 });
    means.line(data.stops.map((stop, i) => [stop, model.consistency[i]]), colours[name]);
    means.line(data.stops.map((stop, i) => [stop, model.shuffled[i]]), colours[name], DASHED);
    means.dots([[least, model.consistency[at]]], colours[name], 5);
  }
  scatter.line([[0.9 * least, 0], [0.9 * least, 100]], "currentColor", DASHED);
  legend(stage, [...models.map(([name]) => [name, colours[name]]), ["dashed: labels shuffled", "transparent"]]);

  const percent = (x) => (x === null ? "none" : `${x.toFixed(1)}%`);
  return models
    .map(([name, model]) =>
      `${name}: SC ${percent(model.consistency[at])} over ${Math.round(model.kept[at])} features, ` +
      `against ${percent(model.shuffled[at])} by chance.`)
    .join(" ");
}
