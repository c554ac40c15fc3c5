"""The appendix's table of the gain: a lettered row for each setting, the paper's first.

The gain is BayesNCL's SC minus NCL's, with batch norm in training mode, as the authors score.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bayesncl_book import settings, tables
from bayesncl_book.settings import SC, SHUFFLED, Setting
from bayesncl_book.studies import records
from bayesncl_book.studies.claims import BY_BATCH, as_the_authors_score
from bayesncl_book.studies.grids import OPEN, PAIR
from bayesncl_lite.scoring.paired import Term, above, effects, interval

STORED, FEWER = "†", "‡"
HEADINGS = ["setting", "seeds", "gain", "with shuffled labels", "started open", "active: NCL", "active: gate"]
NOTES = {
    STORED: f"{STORED} With stored statistics: these runs were not scored the authors' way.",
    FEWER: f"{FEWER} From fewer seeds than its row.",
    "–": "A dash: not measured.",
}


PAPERS = {
    "A": Setting("the paper: ResNet-18, CIFAR-100", "main"),
    "B": Setting("the paper: ResNet-18, ImageNet-100", "imagenet100", dataset="imagenet100"),
}
OURS = {
    letter: replace(setting, name=name)
    for letter, setting, name in (
        ("C", settings.FROZEN, "the frozen network"),
        ("D", settings.OPEN_START, "as C, with a backbone for each seed"),
        ("E", settings.SHORTER, "as C, 10,000 steps"),
        ("F", settings.TINY_IMAGENET, "as E, wider, on Tiny ImageNet"),
        ("G", settings.SMALL_CENTRED, "as I, centred"),
        ("H", settings.UNCENTRED, "as E, uncentred"),
        ("I", settings.SMALL, "the small network"),
        ("J", settings.PRETRAINED, "the pretrained network, 380 steps"),
        ("K", settings.PRETRAINED_CENTRED, "as J, centred"),
        ("L", settings.DINOV2, "DINOv2, centred, 10,000 steps"),
        ("M", settings.PAPERS_NETWORK, "the paper's network, run by us"),
        ("N", settings.NARROW, "as I, on a narrow ResNet-18"),
    )
}


@dataclass(frozen=True)
class Entry:
    """A cell: a mean over seeds, with its 95% interval."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    stored: bool = False  # the runs lack batch statistics
    fewer: bool = False  # it has fewer seeds than the gain

    def text(self, places: int = 1) -> str:
        if math.isnan(self.mean):
            return "–"
        number = f"{self.mean:z.{places}f}".replace("-", "−")
        if self.stored:
            number += STORED
        return number + FEWER if self.fewer else number


@dataclass(frozen=True)
class Line:
    """A row of the table. A gain needs both arms at a seed, and an active ratio only its own."""

    name: str
    seeds: str
    gain: Entry
    shuffled: Entry
    opened: Entry
    active: tuple[Entry, ...]  # the active ratio of NCL and of BayesNCL

    def cells(self) -> list[str]:
        gains = (self.gain, self.shuffled, self.opened)
        return [
            self.name,
            self.seeds,
            *(each.text() for each in gains),
            *(each.text(2) for each in self.active),
        ]


def _papers(setting: Setting) -> Line:
    def values(score: str) -> list[float]:
        return [records.paper_value(setting.study, setting.dataset, arm, score) for arm in PAIR]

    ncl, gated = values(SC)
    return Line(
        setting.name, "", Entry(gated - ncl), Entry(), Entry(), tuple(map(Entry, values("active_ratio")))
    )


def _ours(setting: Setting) -> Line:
    rows = setting.rows()
    seeds = len(effects(rows, above("BayesNCL", "NCL")))

    def entry(terms: tuple[Term, ...]) -> Entry:
        scored = as_the_authors_score(terms, rows)
        values = effects(rows, scored)
        return Entry(
            *interval(values), stored=not scored[0][2].startswith(BY_BATCH), fewer=len(values) < seeds
        )

    return Line(
        setting.name,
        str(seeds) if len(rows) else "not run",
        entry(above("BayesNCL", "NCL")),
        entry(above("BayesNCL", "NCL", SHUFFLED)),
        entry(above(OPEN, "NCL")),
        tuple(entry(((1, arm, "active_ratio"),)) for arm in PAIR),
    )


def lines() -> dict[str, Line]:
    """The table's rows by their letters."""
    papers = {letter: _papers(setting) for letter, setting in PAPERS.items()}
    return papers | {letter: _ours(setting) for letter, setting in OURS.items()}


def notes(found: dict[str, Line]) -> str:
    """What the marks in these rows' cells mean."""
    cells = "".join(cell for line in found.values() for cell in line.cells())
    return " ".join(note for mark, note in NOTES.items() if mark in cells)


def table() -> Any:
    """The table for a page, with the gain's interval."""
    found, cells = lines(), {}
    for letter, line in found.items():
        cells[letter] = dict(zip(HEADINGS, line.cells(), strict=True))
        if math.isfinite(line.gain.low):
            cells[letter]["gain"] += f" [{line.gain.low:z.1f},\u00a0{line.gain.high:z.1f}]".replace("-", "−")
    caption = (
        "Gains in SC over NCL, in points, with 95% intervals. Active is the share of features that are not "
        f"dead. Unless a row says otherwise, ours are on CIFAR-100 for 39,000 steps. {notes(found)}"
    )
    styled = tables.styled_table(pd.DataFrame.from_dict(cells, orient="index"))
    return styled.set_table_styles(tables.LEFT).set_caption(caption)
