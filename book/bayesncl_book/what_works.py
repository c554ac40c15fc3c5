"""The rows of the study `kinds`, as the figure, the table and the differences of the chapter "What works"."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book.studies import records
from bayesncl_book.studies.kinds import grid, running
from bayesncl_book.studies.kinds.folders import SHAPES
from bayesncl_lite import plots
from bayesncl_lite.scoring.paired import interval
from bayesncl_lite.scoring.table import SCORES

VARIANTS = (grid.POWER_0, grid.POWER_1, grid.GATED)  # of other methods; the text gives their scores


def rows() -> pd.DataFrame:
    """A row for each method, folder and seed, scored on the test splits."""
    return records.read(running.NAME)


def means(score: str) -> pd.Series:
    """By method, over all folders and seeds."""
    return rows().groupby("method")[score].mean()


def by_seed(score: str, where: str = "seed >= 0") -> pd.DataFrame:
    """[seeds, methods]: means over the folders that the query `where` selects."""
    return rows().query(where).pivot_table(score, "seed", "method")


def lead(over: str, score: str = "kind_f1", where: str = "seed >= 0", method: str = grid.IPW) -> pd.Series:
    """By seed, one method's score minus another's on the same folders."""
    scores = by_seed(score, where)
    return scores[method] - scores[over]


def ranking() -> Figure:
    """Each method's mean, with its 95% interval over the seeds and its chance level."""
    order = means("kind_f1").drop(list(VARIANTS)).sort_values().index
    figure, axes = plt.subplots(1, 2, figsize=(7, 3), sharey=True)
    for axis, score in zip(axes, ("kind_f1", "detection"), strict=True):
        for method in order:
            mean, low, high = interval(by_seed(score)[method])
            colour = plots.GREEN if method == grid.IPW else plots.BLUE
            is_told = method in (grid.TOLD, grid.TOLD_TUNED)
            axis.plot([low, high], [method] * 2, color=colour)
            axis.plot(mean, method, "o", color=colour, markerfacecolor="white" if is_told else colour)
            axis.annotate(f"{mean:.1f}", (high, method), (5, -3), textcoords="offset points", fontsize=9)
        axis.plot(means(f"{score}_shuffled")[order], order, "x", color=plots.GREY)
        axis.set(xlabel=SCORES[score].axis, xlim=(0, 75))
        axis.grid(axis="y", alpha=0.25)
    return figure


def by_shape(methods: tuple[str, ...]) -> pd.DataFrame:
    """Kind F1 for each shape of folder, with the number of kinds that IPW found."""
    found, order = rows(), [str(shape) for shape in SHAPES]
    table = found.pivot_table("kind_f1", "scale", "method").loc[order, list(methods)].round(1)
    table["IPW's kinds"] = found[found.method == grid.IPW].groupby("scale").kinds.mean().round().astype(int)
    return table.rename_axis(index=None, columns="images in classes")
