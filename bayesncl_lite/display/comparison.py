"""A comparison's tables and plot."""

import html
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import plots
from ..config import Config
from ..data.pictures import data_url
from ..scoring.names import LABELS
from ..scoring.paired import above, effects, interval, mean_and_spread
from ..system import UserError
from ..system.files import replacing

SCORES = (
    *("consistency", "consistency_shuffled", "consistency_held_out", "purity", "usable"),
    *("density", "retrieval_p5", "knn_top1"),
)
PLOTTED = ("consistency", "purity", "usable", "retrieval_p5")
KEY = "Shuffled is SC's chance level. Where an interval holds zero, these runs have not shown a difference."


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` found. It shows itself as two tables and, in a notebook, a plot."""

    rows: pd.DataFrame  # a row for each run: arm, seed, every setting and every score
    baseline: str

    def differences(self, baseline: str | None = None) -> pd.DataFrame:
        """By arm and score: the `mean` of the arm minus `baseline` at equal seeds, and its 95% interval.

        Collapsed runs are left out. An arm that was scored on other images has NaN.
        """
        baseline, arms = baseline or self.baseline, list(self.rows.arm.unique())
        if baseline not in arms:
            raise UserError(f"baseline must be one of {', '.join(arms)}; got {baseline!r}")
        found = [
            (arm, score, *interval(self._paired(arm, baseline, score)))
            for arm in arms
            for score in LABELS
            if arm != baseline and score in self.rows and not hasattr(Config, score)
        ]
        return pd.DataFrame(found, columns=["arm", "score", "mean", "low", "high"]).set_index(
            ["arm", "score"]
        )

    def _paired(self, arm: str, baseline: str, score: str) -> pd.Series:
        found = effects(self.rows[~_collapsed(self.rows)], above(arm, baseline, score)).dropna()
        return found if self._same_images(arm, baseline) else found.iloc[:0]

    def _same_images(self, *arms: str) -> bool:
        tested = self.rows[self.rows.arm.isin(arms)].filter(["test_fingerprint", "test_images"])
        return bool((tested.nunique() <= 1).all())

    def plot(self) -> Figure:
        """A dot for each run, and a tick at each arm's mean. Crosses are SC with shuffled labels."""
        with matplotlib.rc_context(plots.STYLE | {"text.parse_math": False}):
            figure = Figure(figsize=(7, 1.1 + 0.3 * self.rows.arm.nunique()))
            for axis, score in zip(figure.subplots(1, len(PLOTTED), sharey=True), PLOTTED, strict=True):
                seeds_by_arm(axis, self.rows, score)
            labels = [
                "a run",
                "mean",
                "with shuffled labels",
                *["collapsed"] * _collapsed(self.rows).any().item(),
            ]
            figure.legend(figure.axes[0].lines[: len(labels)], labels, loc="outside upper center", ncols=4)
        return figure

    def save_plot(self, path: Path) -> None:
        with replacing(path) as file:
            self.plot().savefig(file, format="png", dpi=150, metadata={"Software": "bayesncl"})

    def _tables(self) -> dict[str, pd.DataFrame]:
        def spread(values: pd.Series, runs: int) -> str:
            text = mean_and_spread(values, LABELS[str(values.name)].places).replace("\n", " ")
            return text + f" ({values.count()})" * bool(0 < values.count() < runs)

        def ends(arm: str, score: str) -> str:
            values = interval(found := self._paired(arm, self.baseline, score))
            mean, low, high = (f"{value:+z.{LABELS[score].places}f}" for value in values)
            fewer = f" ({len(found)})" * (len(found) < len(self._paired(arm, self.baseline, "density")))
            return mean + f" [{low}, {high}]" * math.isfinite(values[1]) + fewer if len(found) else "–"

        means, paired, scores = {}, {}, [score for score in SCORES if score in self.rows]
        for arm, rows in self.rows.groupby("arm", sort=False):
            sound = rows[~_collapsed(rows)]
            runs = f"{len(sound)}" + f" of {len(rows)}" * (len(sound) < len(rows))
            means[arm] = {"runs": runs, **{LABELS[s].heading: spread(sound[s], len(sound)) for s in scores}}
            if arm != self.baseline:
                paired[arm] = {"pairs": str(len(self._paired(str(arm), self.baseline, "density")))}
                paired[arm] |= {LABELS[s].heading: ends(str(arm), s) for s in scores if s != "density"}
        several = self.rows.seed.nunique() > 1
        titles = (
            "Mean ± standard deviation over the runs" if several else "One seed",
            f"Minus {self.baseline}, seed by seed"
            + (" [95% interval]" if several else "; one seed gives no interval"),
        )
        return {
            title: pd.DataFrame(table).T
            for title, table in zip(titles, (means, paired), strict=True)
            if table
        }

    def _notes(self) -> list[str]:
        notes = [
            f"{arm}: {len(rows)} of {(self.rows.arm == arm).sum()} runs collapsed, and no mean holds them. "
            "An arm that collapses is not to be judged by its other runs."
            for arm, rows in self.rows[_collapsed(self.rows)].groupby("arm", sort=False)
        ]
        notes += [
            f"{arm} was scored on other images than {self.baseline}, so no difference is given."
            for arm in self.rows.arm.unique()
            if not self._same_images(arm, self.baseline)
        ]
        partly = any(re.search(r"\(\d+\)", table.to_string(index=False)) for table in self._tables().values())
        return [*notes, KEY + " In brackets is the number of runs, where some have no such score." * partly]

    def __repr__(self) -> str:
        tables = (f"{title}:\n{table.to_string(line_width=120)}" for title, table in self._tables().items())
        return "\n\n".join([*tables, *self._notes()])

    def _repr_html_(self) -> str:
        self.plot().savefig(drawing := io.BytesIO(), format="png", dpi=150)
        tables = (
            f"<p>{html.escape(title)}:</p>" + table.to_html(border=0) + "<br>"
            for title, table in self._tables().items()
        )
        looks = 'alt="A dot for each run, by arm" style="width: 48em; max-width: 100%"'
        picture = f'<img src="{data_url(drawing.getvalue())}" {looks}>'
        figure = f'<figure style="margin: 0">{picture}<figcaption>Every run, by arm.</figcaption></figure>'
        notes = (f"<p>{html.escape(note)}</p>" for note in self._notes())
        return f"<div>{''.join([*tables, *notes])}{figure}</div>"


def _collapsed(rows: pd.DataFrame) -> pd.Series:
    return rows.get("collapsed", pd.Series(0, rows.index)) == 1


def seeds_by_arm(axis: Axes, rows: pd.DataFrame, column: str) -> None:
    """A line of dots for each arm, with a tick at their mean. SC gets its shuffled level as crosses."""
    arms = dict(list(rows.groupby("arm", sort=False)))
    for place, (arm, group) in enumerate(arms.items()):
        heights = place + 0.16 * (np.arange(len(group)) - (len(group) - 1) / 2)
        broken, values = _collapsed(group).to_numpy(), group.reindex(columns=[column])[column]
        colour = plots.arm_colour(str(arm), group.method.iloc[0])
        axis.plot(values[~broken], heights[~broken], "o", color=colour, markersize=4)
        axis.plot(values[~broken].mean(), place, "|", color="black", markersize=13)
        if column == "consistency":
            axis.plot(group.consistency_shuffled, heights, "x", color=plots.GREY, markersize=4)
        axis.plot(
            values[broken].fillna(0), heights[broken], "v", color="black", fillstyle="none", markersize=6
        )
    axis.set(
        yticks=range(len(arms)),
        yticklabels=list(arms),
        xlabel=LABELS[column].axis if column in LABELS else column,
    )
    axis.set_ylim(max(len(arms), 1) - 0.5, -0.5)
    axis.grid(axis="y", alpha=0.25)
