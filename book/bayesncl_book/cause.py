"""What becomes of the features: by how common they are, by their gates' start, and over training."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book import resnet, tables
from bayesncl_book.figures import seeds_along
from bayesncl_book.notebook import explorer
from bayesncl_book.settings import FROZEN, SC, SHUFFLED
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.plots import arm_colour
from bayesncl_lite.scoring.controls import MIN_SUPPORT

OVER_TIME = {SC: "SC (%)", "working": "working", "rare": "rare", "dead": "dead"}


def against_kept(runs: pd.DataFrame) -> Figure:
    """Retrieval and detection of `resnet.runs`, against the number of features kept."""
    figure, axes = plt.subplots(1, 2, figsize=(7, 2.8), sharey=True)
    for axis, score in zip(axes, ("retrieval", "detection"), strict=True):
        axis.axvspan(resnet.TABLE_11[0], resnet.TABLE_11[-1], color="grey", alpha=0.12, linewidth=0)
        for arm, values in resnet.by_kept(runs, score).items():
            axis.plot(values, "o-", color=arm_colour(str(arm)), markersize=3, label=arm)
        axis.set(title=f"{score} (%)", xlabel="features kept", xticks=range(0, 257, 64))
    axes[0].set(ylim=(0, None))
    axes[0].legend(loc="lower right")
    return figure


def _quarters(values: pd.Series) -> pd.Series:
    return pd.qcut(values.rank(method="first"), 4, labels=False).rename("quarter")


def passing(rows: pd.DataFrame) -> pd.Series:
    """The percent of activations that pass the gate, for each quarter of the features from rarest up.

    It takes the features that are working before the gate, and is a mean over the runs.
    """
    found = []
    for _, run in rows.iterrows():
        before, after = unpacked(run[["dim_support_ungated", "dim_support"]])
        each = pd.DataFrame({"before": before, "after": after})[before >= MIN_SUPPORT]
        found.append((100 * each.after / each.before).groupby(_quarters(each.before)).mean())
    return pd.concat(found, axis=1).mean(axis=1)


def fates(rows: pd.DataFrame) -> pd.DataFrame:
    """For each run and each quarter of its features, from most closed at the start to most open.

    `open` is their share of open gates at the start, and `working` the share that end working, in percent.
    """
    found = []
    for _, run in rows.iterrows():
        opened, support = unpacked(run[["dim_open_at_start", "dim_support"]])
        each = 100 * pd.DataFrame({"open": opened, "working": support >= MIN_SUPPORT}, dtype=float)
        found.append(
            each.groupby(_quarters(each.open)).mean().reset_index().assign(arm=run.arm, seed=run.seed)
        )
    return pd.concat(found, ignore_index=True)


def draw_fates(found: pd.DataFrame) -> Figure:
    figure, axis = plt.subplots(figsize=(5.2, 3.1))
    places = found.groupby("quarter").open.transform("mean")
    for arm, runs in found.groupby("arm", sort=False):
        seeds_along(axis, places[runs.index], runs.working, arm_colour(str(arm)), str(arm))
    axis.set(xlim=(0, 100), ylim=(0, 105), ylabel="features that end working (%)")
    axis.set(xlabel="images on which the untrained gate is open (%)")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def course(run: pd.Series) -> pd.DataFrame:
    """A run's SC and shuffled SC by step, with its numbers of working, rare and dead features."""
    steps, sc, shuffled = unpacked(run[[f"course.{name}" for name in ("step", SC, SHUFFLED)]])
    support = unpacked(run[[f"dim_support.{point}" for point in range(1, len(steps) + 1)]])  # [steps, K]
    counts = {
        "working": (support >= MIN_SUPPORT).sum(axis=1),
        "rare": ((support > 0) & (support < MIN_SUPPORT)).sum(axis=1),
        "dead": (support == 0).sum(axis=1),
    }
    return pd.DataFrame({SC: sc, SHUFFLED: shuffled, **counts}, pd.Index(steps.astype(int), name="step"))


def mean_course(rows: pd.DataFrame, arm: str) -> pd.DataFrame:
    return pd.concat(course(run) for _, run in rows[rows.arm == arm].iterrows()).groupby("step").mean()


def lead(rows: pd.DataFrame, arm: str = "BayesNCL") -> pd.DataFrame:
    """The arm's course minus NCL's, as a mean over the seeds that have both."""
    both = tables.at_shared_seeds(rows, arm, "NCL")
    return mean_course(both, arm) - mean_course(both, "NCL")


def over_time(groups: Mapping[str, pd.DataFrame]) -> Figure:
    """SC beside the counts of features: a row of panels for each titled group, and a line for each run."""
    figure = plt.figure(figsize=(7, 0.5 + 1.9 * len(groups)))
    keys = {}
    parts = figure.subfigures(len(groups), squeeze=False)[:, 0]
    for part, (title, rows) in zip(parts, groups.items(), strict=True):
        part.suptitle(title, x=0.01, ha="left", fontsize=10, fontweight="bold")
        panels = part.subplots(1, len(OVER_TIME), sharex=True)
        for _, run in rows.iterrows():
            curve, colour = course(run), arm_colour(run.arm)
            for axis, name in zip(panels, OVER_TIME, strict=True):
                (keys[run.arm],) = axis.plot(curve.index / 1000, curve[name], color=colour, linewidth=1)
        for axis, label in zip(panels, OVER_TIME.values(), strict=True):
            axis.set(title=label, xlim=(0, None), ylim=(0, 1.1 * max(1, axis.dataLim.ymax)))
    figure.supxlabel("training step (thousands)", fontsize=10)
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3)
    return figure


def training_explorer() -> Explorer:
    """The frozen network's first seed, as the study `dynamics` followed it."""
    rows = tables.rows_of("dynamics", scale=FROZEN.scale).groupby("arm", sort=False).head(1).set_index("arm")
    steps, models = course(rows.iloc[0]).index.tolist(), {}
    for arm, run in rows.iterrows():
        features = [
            unpacked(run[[f"dim_support.{point}", f"dim_consistency.{point}"]]).T  # [K, 2]
            for point in range(1, len(steps) + 1)
        ]
        models[arm] = {"features": features, **course(run).to_dict("list")}
    slider = Slider("step", "Training step", steps, steps[0], [f"{step:,}" for step in steps])
    data = {"models": models, "steps": steps, "images": np.max(rows.test_images), "working": MIN_SUPPORT}
    return explorer("training", [slider], data)
