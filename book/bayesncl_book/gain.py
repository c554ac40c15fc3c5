"""The gate's gain in SC: the book's answer in words and as a figure, and the figures of its chapter.

`python -m bayesncl_book.gain FILE.svg` saves the README's figure, and prints its text.
"""

import math
import sys
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book import argument, cause
from bayesncl_book.notebook import explorer
from bayesncl_book.studies import faint, records
from bayesncl_book.studies.catalogue import HELD_OUT, NAMES
from bayesncl_book.studies.claims import BY_BATCH
from bayesncl_book.studies.grids import PAIR
from bayesncl_book.studies.measures import unpacked
from bayesncl_book.tables import at_shared_seeds, listed, rows_of, scored, styled_table
from bayesncl_lite import plots
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.plots import arm_colour
from bayesncl_lite.scoring.paired import above, effects
from bayesncl_lite.scoring.table import SCORES

# Where the headline's columns start, in widths of the figure. The bars lie between the gain and the next.
COLUMNS, BARS = (0.03, 0.385, 0.465, 0.675, 0.77, 0.855, 0.93), (0.525, 0.135)
BESIDE = {
    "consistency": "SC (%)",
    "consistency_shuffled": "SC with shuffled labels (%)",
    "detection": "detection (%)",
    "retrieval_p5": "retrieval precision (%)",
    "usable": "usable dimensions",
    "near_silent": "rare dimensions",
    "active_ratio": "share of live dimensions",
}


def pair(study: str, scale: str) -> pd.DataFrame:
    """A study's NCL and BayesNCL on CIFAR-100, at the seeds that have both."""
    return at_shared_seeds(rows_of(study, "cifar100", scale), *PAIR)


def on_the_papers_network() -> pd.DataFrame:
    """Row M's scores by arm, with batch statistics."""
    return scored(argument.OURS["M"].rows(), BY_BATCH).groupby("arm").mean(numeric_only=True)


def beside_the_paper() -> Any:
    """Row M's scores beside the paper's on CIFAR-100, as a table for a page."""
    ours, columns = on_the_papers_network(), {}
    for arm in PAIR:
        columns[f"our {arm}"] = [ours.loc[arm, score] for score in BESIDE]
    for arm in PAIR:
        names = [{"retrieval_p5": "retrieval_p5_d64"}.get(score, score) for score in BESIDE]
        columns[f"the paper's {arm}"] = [records.paper_value("main", "cifar100", arm, x) for x in names]
    table = styled_table(pd.DataFrame(columns, index=list(BESIDE.values())))
    for places, scores in ((1, BESIDE), (0, ("usable", "near_silent")), (2, ("active_ratio",))):
        table.format(precision=places, na_rep="–", subset=([BESIDE[x] for x in scores], slice(None)))
    return table.set_caption("ResNet-18 on CIFAR-100. Ours is one seed, with batch statistics.")


def in_five_sentences() -> str:
    """The book's answer in Markdown, for the README and the verdicts."""
    row, resnet = argument.lines(), on_the_papers_network()
    uncentred = argument.OURS["H"].rows()
    early = {arm: unpacked(runs["course.dead"])[:, 0].mean() for arm, runs in uncentred.groupby("arm")}
    peak, end = cause.peak_and_end(argument.OURS["I"].rows(), "BayesNCL")
    best = effects(argument.OURS["J"].rows(), above("BayesNCL", "NCL", HELD_OUT)).mean()
    models = faint.line_through(faint.comparable_models("cifar100"))

    def both(score: str, places: int = 1) -> str:
        return "from {:.{n}f} to {:.{n}f}".format(*resnet[score][list(PAIR)], n=places)

    return f"""
1. [The gain appears](gain.ipynb). In one seed of the paper's own ResNet-18 and recipe, on half of its
   training images (row M), the gate adds {row["M"].gain.text()} points of SC, where the paper has
   {row["A"].gain.text()}. In five seeds on a small frozen backbone with centred features (row C) it adds
   {row["C"].gain.text()}. All are scored with batch statistics, as the authors score. In rows H, I and L we
   cannot tell the gain from zero.
2. In rows C to G and M most of it is chance, because SC rewards features that are rarely active: with
   shuffled labels the gate still adds {row["M"].shuffled.text()} in row M and {row["C"].shuffled.text()} in
   row C. In row M the gate takes the number of rare features {both("near_silent", 0)}. It takes
   [detection](metric.ipynb#Detection) {both("detection")}; luck cannot raise that score. In
   [the paper's own {models.models:.0f} models](gain.ipynb#The-paper's-own-tables), SC follows the implied
   share of faint features, with a correlation of {models.correlation:.2f}.
3. On frozen, centred features and at the paper's p and λ,
   [its cause](cause.ipynb) is that the gate starts half closed, which starves
   features. Starting it open removes over half of the gain in rows E and F; in row D it takes
   {row["D"].gain.text()} to {row["D"].opened.text()}, and three seeds do not settle that test.
4. [On uncentred features](cause.ipynb#On-uncentred-features), as a ResNet's are, we have not shown the cause.
   On frozen ones (row H) the mechanism is reversed: early in training NCL has {early["NCL"]:.0f} dead
   features and the gate {early["BayesNCL"]:.0f}. When that small backbone trains too (row I), the gain peaks
   early and fades: with stored statistics, from {listed(peak.consistency)} to {listed(end.consistency)}. In
   row M it lasts, and the features that are lost are more often those whose gates start open.
5. For the paper: in row M the gate raises [the paper's score of retrieval](remains.ipynb#Retrieval)
   {both("retrieval_p5")}, and [purity](metric.ipynb#Purity) {both("purity")}. And on a
   [pretrained ResNet](remains.ipynb#With-strong-features) (row J), where NCL collapses, it adds
   {best:.1f} points of held-out SC, which luck cannot raise either.

Row M is the closest to the paper: {argument.like_the_paper(row)}. But one seed settles none of its
differences, and its open start has not been run. One seed of a narrow ResNet (row N) keeps nearly every
feature alive. There the gain is {row["N"].gain.text()}, with shuffled labels {row["N"].shuffled.text()}, and
started open {row["N"].opened.text()}; that seed settles nothing either.
"""


def headline() -> Figure:
    """The argument's table as a picture, with a bar for each gain."""
    lines = argument.lines()
    figure, axis = plt.subplots(figsize=(7.6, 1.2 + 0.26 * len(lines)))
    axis.set(xlim=(0, 1), ylim=(len(lines) + 1.3, -1.9))
    axis.set_axis_off()
    headings = [
        "setting",
        "seeds",
        "gain in SC\n(pale: shuffled)",
        "shuffled\nlabels",
        "started\nopen",
    ]
    for left, heading in zip(COLUMNS, [*headings, "live:\nNCL", "live:\ngate"], strict=True):
        axis.text(left, -0.7, heading, va="bottom", fontsize=9, fontweight="bold")
    unit = BARS[1] / np.nanmax([line.gain.mean for line in lines.values()])
    for place, (letter, line) in enumerate(lines.items()):
        axis.text(0, place, letter, va="center", fontsize=9, fontweight="bold")
        for left, cell in zip(COLUMNS, line.cells(), strict=True):
            axis.text(left, place, cell, va="center", fontsize=9)
        colour = plots.GREY if letter in argument.PAPERS else plots.VERMILION
        if math.isfinite(line.gain.mean):
            axis.barh(place, unit * line.gain.mean, 0.6, BARS[0], color=colour)
        if line.shuffled.mean > 0:
            axis.barh(place, unit * line.shuffled.mean, 0.62, BARS[0], color="white", alpha=0.6)
    for rule in (0, len(argument.PAPERS), len(lines)):
        axis.axhline(rule - 0.5, color=plots.GREY, linewidth=0.6)
    usual = (
        "Unless a row says otherwise, ours are on CIFAR-100 for 39,000 steps. Live: dimensions ever active."
    )
    axis.text(0, len(lines) - 0.2, f"{usual}\n{argument.notes(lines)}", va="top", fontsize=8)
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
    print(in_five_sentences().replace("](", "](book/"))
