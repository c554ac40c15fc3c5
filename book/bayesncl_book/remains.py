"""The figures that compare the models at equal density, and with an equal number of dimensions."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book.figures import seeds_along
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.plots import arm_colour
from bayesncl_lite.scoring.table import SCORES


def against_density(rows: pd.DataFrame, scores: Sequence[str]) -> Figure:
    """A line for each run as its smallest entries are dropped. The large dot is the run as it was trained."""
    figure, axes = plt.subplots(1, len(scores), figsize=(7, 2.9))
    for axis, name in zip(axes, scores, strict=True):
        for arm, runs in rows.groupby("arm", sort=False):
            colour = arm_colour(arm, runs.method.iloc[0])
            for _, run in runs.iterrows():
                density, values = unpacked(run[["curve.density", f"curve.{name}"]])
                axis.plot([*density, run.density], [*values, run[name]], ".-", color=colour)
            axis.plot(runs.density, runs[name], "o", markersize=8, color=colour, label=arm)
        axis.set(xscale="log", xlabel="density", ylabel=SCORES[name].axis, ylim=(0, 1.1 * axis.dataLim.ymax))
        axis.set_xticks([0.005, 0.02, 0.08], ["0.5%", "2%", "8%"])
        axis.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def against_kept(groups: Mapping[str, pd.DataFrame]) -> Figure:
    """Retrieval against the number of dimensions kept, with a panel for each titled group of records."""
    figure, axes = plt.subplots(1, len(groups), figsize=(7, 3), sharex=True, sharey=True)
    lines = (
        ("NCL", "NCL", "", "-"),
        ("thinned NCL", "NCL", "matched.", "--"),
        ("BayesNCL", "BayesNCL", "", "-"),
    )
    for axis, (title, rows) in zip(axes, groups.items(), strict=True):
        for label, arm, prefix, style in lines:
            runs = rows[rows.arm == arm].filter(regex=f"^{prefix}retrieval_p5_d").dropna(axis=1)
            dots = runs.rename(columns=lambda name: int(name.rpartition("_d")[2])).melt()
            if len(dots):
                seeds_along(axis, dots.variable, dots.value, arm_colour(arm), label, style)
        axis.set(title=title, xscale="log", xlabel="dimensions kept")
        axis.set_xticks([16, 64, 256], ["16", "64", "256"])
        axis.minorticks_off()
    axes[0].set(ylabel=SCORES["retrieval_p5"].axis, ylim=(0, None))
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
