"""The settings in which the book compares NCL with BayesNCL, under the names that its prose gives them."""

from dataclasses import dataclass

import pandas as pd

from bayesncl_book import tables
from bayesncl_book.studies.claims import BY_BATCH
from bayesncl_book.studies.grids import OPEN, PAIR
from bayesncl_lite.scoring.paired import above, effects

SC, SHUFFLED, HELD_OUT = "consistency", "consistency_shuffled", "consistency_held_out"
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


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
        rows = rows[rows.arm.isin(names)].copy()
        return rows.assign(arm=rows.arm.map(names))

    def scored(self) -> pd.DataFrame:
        """Its runs with batch statistics, as the authors score, for every score that the study has so."""
        return tables.scored(self.rows(), BY_BATCH)

    def pair(self) -> pd.DataFrame:
        """`scored` for NCL and BayesNCL, at the seeds that have both."""
        return tables.at_shared_seeds(self.scored(), *PAIR)

    def means(self) -> pd.DataFrame:
        """The means of `pair` over its seeds: a row for NCL, and then one for BayesNCL."""
        return self.pair().groupby("arm").mean(numeric_only=True).loc[list(PAIR)]

    def lead(self, score: str = SC, arm: str = "BayesNCL") -> pd.Series:
        """The arm's score minus NCL's, by seed."""
        return effects(self.scored(), above(arm, "NCL", score))


PAPERS_NETWORK = Setting("the paper's network", "resnet18", "paper-cifar")
FROZEN = Setting("the frozen network", "main")
SMALL = Setting("the small network", "lasting", "paper-cifar")
PRETRAINED = Setting("the pretrained network", "pretrained", "lite")

# The frozen network's three studies with an open start.
OPEN_START = Setting("39,000 steps", "start")
SHORTER = Setting("10,000 steps", "mechanism")
TINY_IMAGENET = Setting("Tiny ImageNet", "tiny_imagenet", dataset="tiny-imagenet")

# Variants that get a sentence each.
UNCENTRED = Setting("frozen and uncentred", "mechanism", suffix=" uncentred")
SMALL_CENTRED = Setting("small and centred", "end_to_end", "paper-cifar")
PRETRAINED_CENTRED = Setting("pretrained and centred", "pretrained", "lite", suffix=" standardised")
NARROW = Setting("a narrow ResNet-18", "depth", "paper-cifar")
DINOV2 = Setting("DINOv2", "dinov2")


def seeds_in_words(count: int) -> str:
    """As in "one seed", "three seeds" and "12 seeds"."""
    number = _NUMBERS[count] if count < len(_NUMBERS) else count
    return f"{number} seed" if count == 1 else f"{number} seeds"


def points(value: float) -> str:
    """A difference for a sentence, with a true minus sign."""
    return f"{value:z.1f}".replace("-", "−")
