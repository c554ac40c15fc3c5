"""The rule that turns records into verdicts. `catalogue.py` lists the claims.

A claim is about one number, its *effect*: usually one arm's score minus another's. The effect is computed
seed by seed, and gets a 95% Student interval over seeds.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from bayesncl_book.studies import records
from bayesncl_book.studies.grids import declared
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.scoring.paired import Term, effects, interval

REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE, NOT_RUN = "reproduced", "not reproduced", "inconclusive", "not run"
# The refinement, which came after the first results.
DIRECTION_ONLY, TOO_SHORT, UNINFORMATIVE = "direction only", "not tested at this length", "uninformative"
MIN_STEPS = 1_000  # before this, the prior has hardly moved the gates
CEILING = 99.5  # accuracies above this cannot be told apart
MIN_SEEDS = 3
NO_LOSS = -1.0  # "loses no accuracy" allows one percentage point
BY_BATCH = "batch_statistics."  # starts the columns that are scored as the authors score


@dataclass(frozen=True)
class Claim:
    """That the weighted sum of `terms` exceeds `floor`."""

    source: str
    statement: str
    study: str
    dataset: str
    terms: tuple[Term, ...]
    floor: float = 0.0
    paper_terms: tuple[Term, ...] | None = None  # where the paper's arms have other names or sizes
    scale: str = ""  # the one scale at which it is asked; empty is any
    paper_study: str = ""  # where the paper's figures are filed under another study


@dataclass(frozen=True)
class Verdict:
    """One row of the verdict page. `paper` is NaN where the source gives no figure."""

    source: str
    statement: str
    paper: float
    ours: float
    low: float
    high: float
    seeds: int
    scale: str
    verdict: str  # by the rule that was committed first
    study: str = ""  # the records behind it
    caveat: str = ""  # TOO_SHORT or UNINFORMATIVE
    share: float = math.nan  # ours over the paper's, where the paper reports a gain
    floor: float = 0.0  # the margin that the effect must exceed
    dataset: str = ""
    terms: tuple[Term, ...] = ()  # the arms and columns behind it
    means: tuple[float, ...] = ()  # of each term, over the seeds that have them all
    scale_key: str = ""  # what its rows have in the column `scale`
    seed_list: tuple[int, ...] = ()
    train_seconds: float = 0.0  # of all the runs behind it
    hardware: tuple[str, ...] = ()  # that those runs trained on

    @property
    def preset(self) -> str:
        return self.scale.split(",")[0].split(" ")[0]

    @property
    def refined(self) -> str:
        """The verdict that the pages show."""
        small = self.verdict == REPRODUCED and math.isfinite(self.share) and self.high < self.paper / 2
        return self.caveat or (DIRECTION_ONLY if small else self.verdict)


def judge(
    source: str,
    statement: str,
    effects: Iterable[float],
    scale: str,
    paper: float = math.nan,
    floor: float = 0.0,
) -> Verdict:
    """Apply the rule to one effect for each seed."""
    sample = list(effects)
    mean, low, high = interval(sample)
    # An interval that holds zero still counts against a gain if it leaves out even half of the paper's.
    too_small = paper / 2 if floor == 0 and paper > 0 else floor
    if len(sample) < MIN_SEEDS:
        verdict = INCONCLUSIVE if sample else NOT_RUN
    elif low > floor:
        verdict = REPRODUCED
    elif high <= too_small:
        verdict = NOT_REPRODUCED
    else:
        verdict = INCONCLUSIVE
    share = mean / paper if floor == 0 and paper > 0 else math.nan
    scale = scale if sample else ""
    figures = paper, mean, low, high, len(sample)
    return Verdict(source, statement, *figures, scale, verdict, share=share, floor=floor)


def steps_of(rows: pd.DataFrame) -> int:
    """The training steps of the longest run."""
    return (rows.epochs * (rows.train_images // rows.batch_size)).max()


def commonest(rows: pd.DataFrame) -> float:
    """The largest share of the test images on which a feature of these runs is active, before the gate."""
    rows = rows.dropna(subset="dim_support_ungated")
    return (unpacked(rows.dim_support_ungated).max(axis=1) / rows.test_images).max()


def describe_scale(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    scale = rows.scale.iloc[0]
    # The name of a `paper-` preset alone would promise the paper's network.
    for kind in ("small", "narrow"):
        if scale.startswith("paper-") and all(kind in str(name) for name in rows.get("backbone", [""])):
            scale += f", {kind} backbone"
    return f"{scale}, {rows.epochs.max()} epochs"


def _can_test(claim: Claim, scale: str) -> bool:
    """Whether the study has the claim's arms at this scale. With a frozen backbone, all probe alike."""
    preset = scale.split()[0]
    arms, columns = ({term[place] for term in claim.terms} for place in (1, 2))
    shared_probe = preset == "heads" and "linear_top1" in columns
    return (
        claim.scale in ("", preset) and arms <= declared(claim.study, preset).arms.keys() and not shared_probe
    )


def assess(claim: Claim, read: Callable[[str], pd.DataFrame] = records.read) -> list[Verdict]:
    """A verdict for each scale at which the claim's study has rows; one `not run` if there is none."""
    terms = claim.paper_terms or claim.terms
    filed = claim.paper_study or claim.study
    paper = sum(weight * records.paper_value(filed, claim.dataset, *where) for weight, *where in terms)
    rows = read(claim.study)
    rows = rows[rows.dataset == claim.dataset]
    groups = [group for scale, group in rows.groupby("scale") if _can_test(claim, str(scale))]
    groups = [group for group in groups if effects(group, claim.terms).count()]
    return [_verdict(claim, group, paper) for group in groups or [rows[:0]]]


def _verdict(claim: Claim, rows: pd.DataFrame, paper: float) -> Verdict:
    terms = claim.terms
    if claim.source != "ours":
        terms = as_the_authors_score(terms, rows)
    sample = effects(rows, terms)
    if all(column == "linear_top1" for *_, column in terms):
        sample = sample.dropna()  # a probe always has a score, so a blank is a run that was not probed
    runs = rows[rows.arm.isin([arm for _, arm, _ in terms]) & rows.seed.isin(sample.index)]
    runs = runs.reindex(columns=["train_seconds", "hardware"])
    means = tuple(effects(rows, ((1, arm, column),))[sample.index].mean() for _, arm, column in terms)
    return dataclasses.replace(
        judge(claim.source, claim.statement, sample, describe_scale(rows), paper, claim.floor),
        study=claim.study,
        dataset=claim.dataset,
        terms=terms,
        means=means if len(sample) else (),
        scale_key=rows.scale.iloc[0] if len(rows) else "",
        seed_list=tuple(sorted(map(int, sample.index))),
        train_seconds=float(runs.train_seconds.sum()),
        hardware=tuple(sorted(runs.hardware.dropna().unique())),
        caveat=_caveat(claim, rows),
    )


def by_batch(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    return tuple((weight, arm, BY_BATCH + column) for weight, arm, column in terms)


def as_the_authors_score(terms: tuple[Term, ...], rows: pd.DataFrame) -> tuple[Term, ...]:
    """The terms with batch statistics, unless that loses a seed: some rows hold only the other mode."""
    complete = effects(rows, by_batch(terms)).count() == len(effects(rows, terms))
    return by_batch(terms) if complete and len(rows) else terms


def _caveat(claim: Claim, rows: pd.DataFrame) -> str:
    """Why a test of one of the paper's claims says nothing, whichever way it came out."""
    if claim.source == "ours" or rows.empty:
        return ""
    if all(column in rows and rows[column].min() > CEILING for _, _, column in claim.terms):
        return UNINFORMATIVE
    # Below a prevalence of one half, Theorem 4.5 makes a commoner feature more worth keeping, not less.
    if [column for *_, column in claim.terms] == ["prevalence_pass"] and commonest(rows) < 0.5:
        return UNINFORMATIVE
    if "train_images" in rows and steps_of(rows) < MIN_STEPS:
        return TOO_SHORT
    return ""
