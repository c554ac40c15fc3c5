"""Records as figures. Every seed is drawn."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesncl_lite import plots
from bayesncl_lite.display.comparison import seeds_by_arm
from bayesncl_lite.scoring.table import SCORES


def arms(groups: Mapping[str, pd.DataFrame], columns: Sequence[str]) -> Figure:
    """`seeds_by_arm` with a row of panels for each titled group of records, and a panel for each column."""
    height = sum(0.85 + 0.26 * rows.arm.nunique() for rows in groups.values())
    figure, axes = plt.subplots(len(groups), len(columns), figsize=(7, height), sharey="row", squeeze=False)
    for panels, (title, rows) in zip(axes, groups.items(), strict=True):
        for axis, column in zip(panels, columns, strict=True):
            seeds_by_arm(axis, rows, column)
        panels[0].set_title(title, loc="left")
    return figure


def seeds_along(
    axis: Axes, x: pd.Series, y: pd.Series, colour: str, label: str = "", style: str = "-"
) -> None:
    """A dot for each seed, and a line through the means."""
    axis.plot(x, y, "o", color=colour, markersize=3, alpha=0.6)
    axis.plot(y.groupby(x).mean(), style, color=colour, label=label)


def sweep(rows: pd.DataFrame, setting: str, label: str, columns: Sequence[str], log: bool = False) -> Figure:
    """Scores against a setting. A method that was run at one value only is a level line."""
    figure, axes = plt.subplots(1, len(columns), figsize=(7, 2.7))
    values = sorted(rows[setting].unique())
    for axis, column in zip(axes, columns, strict=True):
        for method, group in rows.groupby("method", sort=False):
            if group[setting].nunique() == 1:
                group = pd.concat([group.assign(**{setting: end}) for end in (values[0], values[-1])])
            seeds_along(axis, group[setting], group[column], plots.colour(method), plots.METHOD_NAMES[method])
            if column == "consistency":
                axis.plot(group.groupby(setting).consistency_shuffled.mean(), ":", color=plots.colour(method))
        axis.set(xlabel=label, ylabel=SCORES[column].axis, xscale="log" if log else "linear")
        if log and values[0] == 0:
            axis.set_xscale("symlog", linthresh=values[1])
        shown = values[::2] if len(values) > 3 else values
        axis.set_xticks(shown, [f"{value:g}" for value in shown])
        axis.minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
