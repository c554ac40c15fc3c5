const MASK_NAMES = ["neither", "bird", "sky", "both"];

function draw(stage, value, data, index) {
  const [left, right] = panels(stage, 2), stacked = right.offsetTop > left.offsetTop;
  const heights = stacked ? [220, 135] : [280, 280]; // so that a phone has room for both beside the sliders
  const row = data.states[index.prior][index.bird], [bound, ...q] = row[index.sky];
  const evidence = data.evidence[index.prior], posterior = data.posterior[index.prior];
  // One axis for every state, or the guess would seem to move the evidence.
  const floor = Math.floor(Math.min(...data.states.flat(2).map(([elbo]) => elbo)));

  // The evidence moves by a tenth of what the bound does, so the axis is logarithmic in the distance below zero.
  const curve = chart(left, {
    x: [0, 1], y: [-floor, 0.8], ylog: true, yticks: [0.8, 1, 1.5, 2, 3, 4, 6].map((v) => [v, `−${v}`]),
    xlabel: "q(sky gate open)", ylabel: "nats (log scale)", title: "The bound and the evidence", height: heights[0],
  });
  curve.line([[0, -evidence], [1, -evidence]], "var(--blue)");
  curve.line(row.map(([elbo], i) => [data.chances[i], -elbo]), "var(--vermilion)");
  curve.line([[value.sky, -bound], [value.sky, -evidence]], "currentColor", DASHED);
  curve.dots([[value.sky, -bound]], "var(--vermilion)", 5);
  legend(left, [["log evidence", "var(--blue)"], ["ELBO", "var(--vermilion)"]]);

  const bars = chart(right, {
    x: [-0.5, 3.5], y: [0, 1], yticks: [0, 0.5, 1], xticks: MASK_NAMES.map((name, i) => [i, name]),
    xlabel: "gates that are open", ylabel: "probability", title: "The guess and the posterior", height: heights[1],
  });
  MASK_NAMES.forEach((_, i) => {
    bars.bar(i - 0.32, i - 0.02, 0, posterior[i], "var(--blue)");
    bars.bar(i + 0.02, i + 0.32, 0, q[i], "var(--vermilion)");
  });
  legend(right, [["posterior", "var(--blue)"], ["q", "var(--vermilion)"]]);

  const best = Math.max(...data.states[index.prior].flat().map(([elbo]) => elbo));
  return `With p = ${value.prior} the log evidence is ${evidence.toFixed(2)}. At q = (${value.sky}, ${value.bird}) the ELBO is `
    + `${bound.toFixed(2)}, a gap of ${(evidence - bound).toFixed(2)} nats. The smallest gap these sliders reach is ${(evidence - best).toFixed(2)}.`;
}
