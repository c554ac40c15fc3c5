"""The book's argument as one table: a row for each setting, the paper's first.

The gain is BayesNCL's SC minus NCL's, with batch norm in training mode, as the authors score.
"""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesncl_book import tables
from bayesncl_book.studies import records
from bayesncl_book.studies.claims import BY_BATCH, as_the_authors_score
from bayesncl_book.studies.grids import OPEN, PAIR
from bayesncl_lite.scoring.paired import Term, above, effects, interval

SC, STORED, FEWER = "consistency", "†", "‡"
NEAR = 0.05  # a live share this close to the paper's matches it
HEADINGS = ["setting", "seeds", "gain", "with shuffled labels", "started open", "live: NCL", "live: gate"]
NOTES = {
    STORED: f"{STORED} With stored statistics: these runs were not scored the authors' way.",
    FEWER: f"{FEWER} From fewer seeds than its row.",
    "–": "A dash: not measured.",
}


@dataclass(frozen=True)
class Setting:
    name: str
    study: str
    scale: str = "heads"
    dataset: str = "cifar100"
    suffix: str = ""  # of its arms' names

    def rows(self) -> pd.DataFrame:
        """Its runs, with the arms named NCL, BayesNCL and `starts open`."""
        rows = tables.rows_of(self.study, self.dataset, self.scale)
        names = {arm + self.suffix: arm for arm in (*PAIR, OPEN)}
        rows = rows[rows.arm.isin(names)]
        return rows.assign(arm=rows.arm.map(names))


PAPERS = {
    "A": Setting("the paper: ResNet-18, CIFAR-100", "main"),
    "B": Setting("the paper: ResNet-18, ImageNet-100", "imagenet100", dataset="imagenet100"),
}
OURS = {
    "C": Setting("frozen, centred", "main"),
    "D": Setting("frozen, centred, a backbone a seed", "start"),
    "E": Setting("frozen, centred, 10,000 steps", "mechanism"),
    "F": Setting("as E, wider, on Tiny ImageNet", "tiny_imagenet", dataset="tiny-imagenet"),
    "G": Setting("end to end, centred", "end_to_end", "paper-cifar"),
    "H": Setting("frozen, uncentred, 10,000 steps", "mechanism", suffix=" uncentred"),
    "I": Setting("end to end, uncentred", "lasting", "paper-cifar"),
    "J": Setting("pretrained ResNet-18, 380 steps", "pretrained", "lite"),
    "K": Setting("as J, centred", "pretrained", "lite", suffix=" standardised"),
    "L": Setting("DINOv2, centred, 10,000 steps", "dinov2"),
    "M": Setting("the paper's ResNet-18, run by us", "resnet18", "paper-cifar"),
    "N": Setting("as I, on a narrow ResNet-18", "depth", "paper-cifar"),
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
    """A row of the table. A gain needs both arms at a seed, and a live share only its own."""

    name: str
    seeds: str
    gain: Entry
    shuffled: Entry
    opened: Entry
    live: tuple[Entry, ...]  # the share of dimensions that are ever active, in NCL and in BayesNCL

    def cells(self) -> list[str]:
        gains = (self.gain, self.shuffled, self.opened)
        return [
            self.name,
            self.seeds,
            *(each.text() for each in gains),
            *(each.text(2) for each in self.live),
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
        entry(above("BayesNCL", "NCL", f"{SC}_shuffled")),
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
        "Gains in SC over NCL, in points, with 95% intervals. Live is the share of dimensions that are ever "
        f"active. Unless a row says otherwise, ours are on CIFAR-100 for 39,000 steps. {notes(found)}"
    )
    return tables.styled_table(pd.DataFrame.from_dict(cells, orient="index")).set_caption(caption)


def like_the_paper(found: dict[str, Line]) -> str:
    """Which of our rows have both of the paper's live shares on CIFAR-100, as a clause."""
    wanted = [each.mean for each in found["A"].live]
    near = [
        letter
        for letter in OURS
        if all(abs(each.mean - share) <= NEAR for each, share in zip(found[letter].live, wanted, strict=True))
    ]
    shares = f"the paper's shares of live dimensions, {wanted[0]:.2f} and {wanted[1]:.2f}, to within {NEAR}"
    if near:
        return f"of our rows only {' and '.join(near)} can match {shares}"
    return f"no row of ours matches {shares}"
