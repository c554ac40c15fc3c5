"""A comparison's tables and plot."""

import html
import io
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import plots
from ..config import Config
from ..readers.pictures import data_url
from ..scoring.paired import above, effects, interval, mean_and_spread
from ..scoring.table import SCORES
from ..system import UserError
from ..system.files import replacing

PLOTTED = ("detection", "consistency", "purity", "retrieval_p5")
FLOOR = "untrained head"
KEY = (
    "Detection is how well a class's best feature ranks it, and kind F1 how well one kind matches it. "
    "Shuffled labels give the chance level. "
    "Where an interval holds zero, these runs have not shown a difference."
)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` found. It shows itself as two tables and, in a notebook, a plot."""

    rows: pd.DataFrame  # a row for each run: arm, seed, every setting and every score
    baseline: str
    floor: pd.DataFrame | None = None  # by seed, the scores of an untrained head on the baseline's backbone
    density: float | None = None  # at which the arms were held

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
            for score in SCORES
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
        """A dot for each run, and a tick at each arm's mean. Crosses are scores with shuffled labels."""
        with matplotlib.rc_context(plots.STYLE | {"text.parse_math": False}):
            figure = Figure(figsize=(7, 1.1 + 0.3 * self.rows.arm.nunique()))
            plotted = [score for score in PLOTTED if score in self.rows]
            for axis, score in zip(figure.subplots(1, len(plotted), sharey=True), plotted, strict=True):
                seeds_by_arm(axis, self.rows, score)
                axis.set_xlabel(textwrap.fill(axis.get_xlabel(), 15))  # long names leave narrow panels
            labels = ["a run", "mean", "with shuffled labels"]
            if _collapsed(self.rows).any():
                labels.append("collapsed")
            figure.legend(figure.axes[0].lines[: len(labels)], labels, loc="outside upper center", ncols=4)
        return figure

    def save_plot(self, path: Path) -> None:
        with replacing(path) as file:
            self.plot().savefig(file, format="png", dpi=150, metadata={"Software": "bayesncl"})

    def _tables(self) -> dict[str, pd.DataFrame]:
        """Each has a column for each arm, and a row for each score."""
        shown = {name: score for name, score in SCORES.items() if score.compared and name in self.rows}
        arms = {str(arm): rows for arm, rows in self.rows.groupby("arm", sort=False)}
        floor = {} if self.floor is None else {FLOOR: self.floor}
        means = {}
        for arm, rows in (arms | {name: rows for name, rows in floor.items() if name not in arms}).items():
            healthy = rows[~_collapsed(rows)].reindex(columns=list(shown))
            means[arm] = {
                "runs": str(len(rows)) if len(healthy) == len(rows) else f"{len(healthy)} of {len(rows)}"
            }
            means[arm] |= {
                score.heading: _summary(healthy[name], score.places) for name, score in shown.items()
            }
        paired = {}
        for arm in (arm for arm in arms if arm != self.baseline):
            pairs = len(self._paired(arm, self.baseline, "density"))
            paired[arm] = {"pairs": str(pairs)}
            for name, score in shown.items():
                paired[arm][score.heading] = _mean_and_interval(
                    self._paired(arm, self.baseline, name), score.places, pairs
                )
        minus = f"Minus {self.baseline}, seed by seed"
        if self.rows.seed.nunique() > 1:
            tables = {"Mean ± standard deviation over the runs": means, f"{minus} [95% interval]": paired}
        else:
            tables = {"One seed": means, f"{minus}; one seed gives no interval": paired}
        return {heading: pd.DataFrame(table) for heading, table in tables.items() if table}

    def _notes(self) -> list[str]:
        notes = [
            f"{arm}: {len(rows)} of {(self.rows.arm == arm).sum()} runs collapsed, and are left out of "
            "every mean. The means of the rest make the arm look better than it is."
            for arm, rows in self.rows[_collapsed(self.rows)].groupby("arm", sort=False)
        ]
        notes += [
            f"{arm} was scored on other images than {self.baseline}, so no difference is given."
            for arm in self.rows.arm.unique()
            if not self._same_images(arm, self.baseline)
        ]
        if self.density is not None:
            notes.append(f"Each run's smallest entries were dropped, down to a density of {self.density:g}.")
            sparser = self.rows.arm[self.rows.density < 0.95 * self.density].unique()
            notes += [f"{arm} is sparser than that, so it is not held at that density." for arm in sparser]
        if any(re.search(r"\(\d+\)", table.to_string(header=False)) for table in self._tables().values()):
            notes.append("In brackets is the number of runs, where some have no such score.")
        return [*notes, KEY]

    def __repr__(self) -> str:
        tables = (
            f"{heading}:\n{table.to_string(line_width=120)}" for heading, table in self._tables().items()
        )
        return "\n\n".join([*tables, *self._notes()])

    def _repr_html_(self) -> str:
        drawing = io.BytesIO()
        self.plot().savefig(drawing, format="png", dpi=150)
        tables = (
            f"<p>{html.escape(heading)}:</p>" + table.to_html(border=0) + "<br>"
            for heading, table in self._tables().items()
        )
        looks = 'alt="A dot for each run, by arm" style="width: 48em; max-width: 100%"'
        picture = f'<img src="{data_url(drawing.getvalue())}" {looks}>'
        figure = f'<figure style="margin: 0">{picture}<figcaption>Every run, by arm.</figcaption></figure>'
        notes = (f"<p>{html.escape(note)}</p>" for note in self._notes())
        return f"<div>{''.join([*tables, *notes])}{figure}</div>"


def _collapsed(rows: pd.DataFrame) -> pd.Series:
    return rows.get("collapsed", pd.Series(0, rows.index)) == 1


def _summary(values: pd.Series, places: int) -> str:
    text = mean_and_spread(values, places).replace("\n", " ")
    return f"{text} ({values.count()})" if 0 < values.count() < len(values) else text


def _mean_and_interval(differences: pd.Series, places: int, pairs: int) -> str:
    if differences.empty:
        return "–"
    mean, low, high = (f"{value:+z.{places}f}" for value in interval(differences))
    text = f"{mean} [{low}, {high}]" if len(differences) > 1 else mean
    return f"{text} ({len(differences)})" if len(differences) < pairs else text


def seeds_by_arm(axis: Axes, rows: pd.DataFrame, column: str) -> None:
    """A line of dots for each arm, with a tick at their mean. Crosses mark a chance level."""
    arms = dict(list(rows.groupby("arm", sort=False)))
    for place, (arm, group) in enumerate(arms.items()):
        heights = place + 0.16 * (np.arange(len(group)) - (len(group) - 1) / 2)
        broken, values = _collapsed(group).to_numpy(), group.reindex(columns=[column])[column]
        colour = plots.arm_colour(str(arm), group.method.iloc[0])
        axis.plot(values[~broken], heights[~broken], "o", color=colour, markersize=4)
        axis.plot(values[~broken].mean(), place, "|", color="black", markersize=13)
        if column in ("consistency", "detection") and f"{column}_shuffled" in group:
            axis.plot(group[f"{column}_shuffled"], heights, "x", color=plots.GREY, markersize=4)
        axis.plot(
            values[broken].fillna(0), heights[broken], "v", color="black", fillstyle="none", markersize=6
        )
    axis.set(
        yticks=range(len(arms)),
        yticklabels=list(arms),
        xlabel=SCORES[column].axis if column in SCORES else column,
    )
    axis.set_ylim(max(len(arms), 1) - 0.5, -0.5)
    axis.grid(axis="y", alpha=0.25)
