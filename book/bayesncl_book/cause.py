"""What becomes of the dimensions: by how open their gates were at the start, and over training."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book import argument, tables
from bayesncl_book.figures import seeds_along
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.plots import arm_colour
from bayesncl_lite.scoring.controls import MIN_SUPPORT

OVER_TIME = {"consistency": "SC (%)", "usable": "usable", "near_silent": "rare", "dead": "dead"}


def fates(rows: pd.DataFrame) -> pd.DataFrame:
    """For each run and each quarter of its dimensions, from most closed at the start to most open.

    `open` is their mean share of open gates at the start, and `usable` the share that end usable, in percent.
    """
    found = []
    for _, run in rows.iterrows():
        opened, support = unpacked(run[["dim_open_at_start", "dim_support"]])
        each = 100 * pd.DataFrame({"open": opened, "usable": support >= MIN_SUPPORT}, dtype=float)
        quarters = pd.qcut(each.open.rank(method="first"), 4, labels=False).rename("quarter")
        found.append(each.groupby(quarters).mean().reset_index().assign(arm=run.arm, seed=run.seed))
    return pd.concat(found, ignore_index=True)


def draw_fates(found: pd.DataFrame) -> Figure:
    figure, axis = plt.subplots(figsize=(5.2, 3.1))
    places = found.groupby("quarter").open.transform("mean")
    for arm, runs in found.groupby("arm", sort=False):
        seeds_along(axis, places[runs.index], runs.usable, arm_colour(str(arm)), str(arm))
    axis.set(xlim=(0, 100), ylim=(0, 105), ylabel="dimensions that end usable (%)")
    axis.set(xlabel="images on which the paper's gate starts open (%)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def course(run: pd.Series) -> pd.DataFrame:
    """A run's `course.` columns and its count of usable dimensions, by step.

    A run that lacks each dimension's support along the way has that count for its last step only.
    """
    found = pd.DataFrame(
        {name: unpacked([cell])[0] for name, cell in run.filter(like="course.").dropna().items()}
    )
    found = found.rename(columns=lambda name: name.removeprefix("course.")).set_index("step")
    supports = [run.get(f"dim_support.{point}") for point in range(1, len(found))] + [run.dim_support]
    usable = [(unpacked([cell]) >= MIN_SUPPORT).sum() if isinstance(cell, str) else None for cell in supports]
    return found.assign(usable=pd.Series(usable, found.index, float))


def points(rows: pd.DataFrame) -> pd.DataFrame:
    """The courses of all runs, one below the other."""
    return pd.concat(course(run) for _, run in rows.iterrows())


def mean_course(rows: pd.DataFrame, arm: str) -> pd.DataFrame:
    return points(rows[rows.arm == arm]).groupby("step").mean()


def lead(rows: pd.DataFrame, arm: str) -> pd.DataFrame:
    """The arm's course minus NCL's, as a mean over the seeds that have both."""
    both = tables.at_shared_seeds(rows, arm, "NCL")
    return mean_course(both, arm) - mean_course(both, "NCL")


def peak_and_end(rows: pd.DataFrame, arm: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By seed: the arm's `lead` at the step where that in SC is largest, and at the last step."""
    seeds = tables.at_shared_seeds(rows, arm, "NCL").groupby("seed")
    leads = {seed: lead(runs, arm).reset_index() for seed, runs in seeds}
    peaks = {seed: each.loc[each.consistency.idxmax()] for seed, each in leads.items()}
    return pd.DataFrame(peaks).T, pd.DataFrame({seed: each.iloc[-1] for seed, each in leads.items()}).T


def courses_to_draw() -> dict[str, pd.DataFrame]:
    """Centred and uncentred features, frozen, and then the uncentred backbones that train."""
    groups = {
        "frozen, centred": tables.rows_of("dynamics", scale="heads"),
        "frozen, uncentred (row H)": argument.OURS["H"].rows(),
    }
    for letter in "IMN":
        setting = argument.OURS[letter]
        groups[f"{setting.name} (row {letter})"] = setting.rows()
    return groups


def over_time(groups: Mapping[str, pd.DataFrame]) -> Figure:
    """SC beside the counts of dimensions: a row of panels for each titled group, and a line for each run."""
    figure = plt.figure(figsize=(7, 0.5 + 1.9 * len(groups)))
    keys = {}
    parts = figure.subfigures(len(groups), squeeze=False)[:, 0]
    for part, (title, rows) in zip(parts, groups.items(), strict=True):
        part.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold")
        panels = part.subplots(1, len(OVER_TIME), sharex=True)
        for _, run in rows.iterrows():
            curve, colour = course(run), arm_colour(run.arm)
            for axis, name in zip(panels, OVER_TIME, strict=True):
                style = {"color": colour, "linewidth": 1, "markersize": 3, "markevery": [-1]}
                (keys[run.arm],) = axis.plot(curve.index / 1000, curve[name], "o-", **style)
        for axis, label in zip(panels, OVER_TIME.values(), strict=True):
            axis.set(title=label, xlim=(0, None), ylim=(0, 1.1 * max(1, axis.dataLim.ymax)))
    figure.supxlabel("training step (thousands)", fontsize=10)
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3)
    return figure
