"""The figures that set the gate's gain in SC beside its chance level and beside the paper's.

`python -m bayesncl_book.gain FILE.svg` saves the headline, as the README shows it.
"""

import sys
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bayesncl_book.notebook import explorer
from bayesncl_book.studies import faint, records
from bayesncl_book.studies.catalogue import NAMES
from bayesncl_book.studies.grids import OPEN, PAIR, TRIO
from bayesncl_book.studies.measures import unpacked
from bayesncl_book.tables import rows_of, scored
from bayesncl_lite import plots
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.plots import arm_colour
from bayesncl_lite.scoring.paired import above, effects
from bayesncl_lite.scoring.table import SCORES

COUNTS = {"near_silent": "rare dimensions", "faint": "faint dimensions", "dead": "dead dimensions"}


def pair(study: str, scale: str) -> pd.DataFrame:
    """A study's NCL and BayesNCL on CIFAR-100, at the seeds that have both."""
    rows = rows_of(study, "cifar100", scale)
    rows = rows[rows.arm.isin(list(PAIR))]
    return rows[rows.groupby("seed").arm.transform("size") == len(PAIR)]


def headline_rows() -> dict[str, pd.DataFrame]:
    """The long runs on CIFAR-100, by what they train. The paper's network joins them once it has rows."""
    groups = {
        "frozen": pair("main", "heads"),
        "end to end": pair("end_to_end", "paper-cifar"),
        "frozen, with a\nbackbone for each of": rows_of("start"),
        "ResNet-18": rows_of("resnet18", scale="paper-cifar"),
    }
    return {name: rows for name, rows in groups.items() if len(rows)}


def in_five_sentences() -> str:
    """The book's answer in Markdown, for the welcome page and the README."""
    frozen, _, start, *_ = headline_rows().values()

    def rise(rows: pd.DataFrame, kind: str = "", mode: str = "", arm: str = "BayesNCL") -> str:
        return f"{effects(rows, above(arm, 'NCL', f'{mode}consistency{kind}')).mean():z.1f}"

    paper = np.diff([records.paper_value("main", "cifar100", arm, "consistency") for arm in PAIR])[0]
    usable, tiny = start.groupby("arm").usable.mean(), rows_of("tiny_imagenet")
    return f"""
1. [The gain appears](gain.ipynb): on a small frozen backbone the gate adds {rise(frozen)} points over five
   seeds, or {rise(frozen, mode="batch_statistics.")} with batch norm set as the authors set it, where the
   paper has {paper:.1f}.
2. Most of it is chance: with the labels shuffled the gate still adds {rise(frozen, "_shuffled")}, because
   SC rewards features that are rarely active.
3. [Its cause](cause.ipynb) is that the gate starts half closed, which starves features: in three more
   seeds, starting it open takes the gain from {rise(start)} to {rise(start, arm=OPEN)}.
4. The paper's gate leaves fewer usable features ({usable["BayesNCL"]:.0f} against {usable["NCL"]:.0f}) and
   no purer ones, but among the common features [a real gain remains](remains.ipynb), of
   {rise(frozen, "_supported")} points, which a random gate does not give.
5. [On Tiny ImageNet](imagenet.ipynb) the gate adds {rise(tiny)}, or {rise(tiny, "_shuffled")} with
   shuffled labels, but our networks are far smaller than the paper's, and we have not run its ImageNet-100.
"""


def headline() -> Figure:
    """SC in the paper and in our runs, in both modes of batch norm, with the part that is chance."""
    figure, axes = plt.subplots(1, 2, figsize=(7, 4.2), sharex=True, sharey=True)
    paper = pd.DataFrame({"arm": list(PAIR)})
    paper["batch_statistics.consistency"] = [
        records.paper_value("main", "cifar100", arm, "consistency") for arm in PAIR
    ]
    groups = {"the paper": paper}
    for name, rows in headline_rows().items():
        seeds = rows.seed.nunique()
        groups[f"ours, {name}\n{seeds} seed{'s' * (seeds > 1)}"] = rows
    modes = {"": "stored statistics", "batch_statistics.": "batch statistics,\nas the authors score"}
    for axis, (prefix, title) in zip(axes, modes.items(), strict=True):
        top, middles = 0.0, []
        for rows in groups.values():
            for place, (arm, runs) in enumerate(scored(rows, prefix).groupby("arm", sort=False)):
                if "consistency" in runs:
                    _bar(axis, top + place, runs, arm_colour(str(arm)))
            middles.append(top + place / 2)
            top += place + 1.7
        axis.set(title=title, yticks=middles, yticklabels=list(groups))
    axes[0].set(ylim=(top - 0.9, -0.8), xlim=(0, 1.15 * axes[0].get_xlim()[1]))
    axes[0].text(0.5, 0.5, "not reported", color=plots.GREY, va="center")
    figure.supxlabel("semantic consistency on CIFAR-100 (%)", fontsize=10, x=0.6)
    keys = [Patch(color=arm_colour(arm), label=arm) for arm in TRIO]
    keys.append(Patch(color=plots.GREY, alpha=0.35, label="pale: also with shuffled labels"))
    figure.legend(handles=keys, loc="outside upper center", ncols=4, columnspacing=1.2)
    return figure


def _bar(axis: Axes, place: float, runs: pd.DataFrame, colour: str) -> None:
    sc = runs.consistency
    axis.barh(place, sc.mean(), 0.9, color=colour)
    axis.text(sc.max() + 0.6, place, f"{sc.mean():.1f}", va="center", fontsize=9)
    if "consistency_shuffled" in runs:
        axis.barh(place, runs.consistency_shuffled.mean(), 0.9, color="white", alpha=0.6)
        axis.plot(sc, [place] * len(sc), "k.", markersize=4)


def course(rows: pd.DataFrame, scores: Sequence[str]) -> Figure:
    """Scores against the training step, with a line for each run."""
    figure, axes = plt.subplots(-(-len(scores) // 3), 3, figsize=(7, 0.9 + 0.55 * len(scores)), sharex=True)
    for axis, name in zip(axes.flat, scores, strict=True):
        for arm, runs in rows.groupby("arm", sort=False):
            steps, values = (unpacked(runs[f"course.{column}"]).T for column in ("step", name))
            axis.plot(steps / 1000, values, color=arm_colour(str(arm)))[0].set_label(arm)
        axis.set(title=COUNTS.get(name) or SCORES[name].axis, ylim=(0, None))
    figure.supxlabel("training step (thousands)", fontsize=10)
    figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def against_faint(ours: pd.DataFrame) -> Figure:
    """SC against the implied faint share: the paper's models on two data sets, and our CIFAR-100 runs."""
    figure, axes = plt.subplots(1, 2, figsize=(7, 3.4), sharex=True, sharey=True)
    for axis, dataset in zip(axes, ("cifar100", "imagenet100"), strict=True):
        models = faint.comparable_models(dataset)
        line, colours = faint.line_through(models), [arm_colour(arm) for arm in models.arm]
        axis.axline(
            (0, line.intercept),
            slope=line.slope,
            color=plots.GREY,
            linewidth=1,
            label="fitted to the paper's",
        )
        axis.scatter(models.faint, models.consistency, 18, colours, label="a model of the paper's")
        axis.set(title=NAMES[dataset], xlabel="implied faint dimensions (%)")
    ours = faint.with_faint_share(ours[["arm", *faint.COLUMNS]])
    edges = [arm_colour(arm) for arm in ours.arm]
    axes[0].scatter(
        ours.faint,
        ours.consistency,
        42,
        marker="s",
        facecolors="none",
        edgecolors=edges,
        label="a run of ours",
    )
    axes[0].set(ylabel=SCORES["consistency"].axis, ylim=(0, None))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


FOLLOWED = ("consistency", "consistency_shuffled", "consistency_held_out", "near_silent", "dead")


def training_explorer(scale: str = "heads") -> Explorer:
    """The first seed of the study `dynamics`."""
    rows = rows_of("dynamics", scale=scale).groupby("arm", sort=False).head(1).set_index("arm")
    steps = unpacked(rows["course.step"])[0].astype(int).tolist()
    models = {
        arm: {
            "dimensions": [
                unpacked(row[[f"dim_support.{point}", f"dim_consistency.{point}"]]).T  # [K, 2]
                for point in range(1, len(steps) + 1)
            ],
            **{name: unpacked([row[f"course.{name}"]])[0] for name in FOLLOWED},
        }
        for arm, row in rows.iterrows()
    }
    hint = "A dot is one dimension. Its SC is the share of its images that belong to one class."
    slider = Slider("step", "Training step", steps, steps[0], [f"{step:,}" for step in steps], hint)
    return explorer(
        "training", [slider], {"models": models, "steps": steps, "images": np.max(rows.test_images)}
    )


if __name__ == "__main__":
    plt.style.use([plots.STYLE, {"svg.fonttype": "none", "svg.hashsalt": "headline"}])
    headline().savefig(sys.argv[1], facecolor="white", metadata={"Date": None})
