function draw(stage, value, data, index) {
  const colours = { NCL: "var(--blue)", BayesNCL: "var(--vermilion)" };
  const models = Object.entries(data.models), at = index.step, sides = panels(stage, 2);

  models.forEach(([name, model], side) => {
    const scatter = chart(sides[side], {
      x: [0.8, 2 * data.images], xlog: true, y: [0, 100], height: 200,
      title: name, xlabel: "test images on which a feature fires", ylabel: "its SC (%)",
    });
    scatter.bar(0.8, data.working - 0.5, 0, 100, "var(--faint)", { opacity: 0.6 });
    scatter.dots(model.features[at].filter(([support]) => support > 0), colours[name], 2.8, { opacity: 0.5 });
  });

  const course = chart(stage, {
    x: [0, 1.08 * data.steps.at(-1)], y: [0, 1.1 * Math.max(...models.flatMap(([, model]) => model.consistency))],
    height: 180, xlabel: "training step", ylabel: "mean SC (%)",
  });
  for (const [name, model] of models) {
    const along = (values) => data.steps.map((step, i) => [step, values[i]]);
    course.line(along(model.consistency), colours[name]);
    course.line(along(model.consistency_shuffled), colours[name], DASHED);
    course.dots([along(model.consistency)[at]], colours[name], 5);
  }
  legend(stage, [
    ...models.map(([name]) => [name, colours[name]]),
    [`rare: under ${data.working} images`, "var(--faint)"],
    ["dashed: labels shuffled", "transparent"],
  ]);

  return "One seed. " + models
    .map(([name, model]) =>
      `${name} has ${model.working[at]} working features, ${model.rare[at]} rare and ${model.dead[at]} dead, ` +
      `and an SC of ${model.consistency[at].toFixed(1)}%.`)
    .join(" ");
}
