"""The verdicts on latent distribution matching, by the rule of `studies.claims`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from bayesncl_book.studies import records
from bayesncl_book.studies.claims import NO_LOSS, Claim, Verdict, assess, describe_scale, judge
from bayesncl_lite.config import MATCHING_OBJECTIVES
from bayesncl_lite.parts.objectives import parts
from bayesncl_lite.scoring.paired import Term, effects

SOURCE = "Mikulasch and Zenke"
FACTORS = ("space", "estimator", "mutual information")
PROBE = "linear_top1"
TASK_NAMES = {"dots": "generated 10 x 10 videos", "swirl": "a generated two-dimensional system"}


def paper_table(dataset: str = "cifar10") -> pd.Series:
    """The source's probe accuracy by objective.

    The table has two rows for each space and estimator, and which of them has the mutual-information term is
    known only for `plane-logdet`: the second. The other five pairs are taken to be in the same order.
    """
    rows = pd.read_csv(records.SHIPPED / "paper/ldm.csv").query("dataset == @dataset")
    names = rows.space + "-" + rows.estimator + rows.row.map({1: "", 2: "-mi"})
    return rows[PROBE].set_axis(names)


def factor_sizes(scores: pd.Series) -> pd.Series:
    """For each factor, the mean absolute gap between two objectives that differ in that factor alone.

    `scores` holds the twelve by name. Noise between runs adds the same amount to every factor's size.
    """
    gaps: dict[str, list[float]] = {factor: [] for factor in FACTORS}
    for first, second in combinations(MATCHING_OBJECTIVES, 2):
        differing = [f for f, a, b in zip(FACTORS, parts(first), parts(second), strict=True) if a != b]
        if len(differing) == 1:
            gaps[differing[0]].append(abs(scores[first] - scores[second]))
    return pd.Series({factor: np.mean(values) for factor, values in gaps.items()})


def sizes_by_seed(rows: pd.DataFrame, column: str = PROBE) -> pd.DataFrame:
    """`factor_sizes` for each seed that has all twelve objectives, from rows of one scale."""
    sizes = {
        seed: factor_sizes(group.set_index("arm")[column])
        for seed, group in rows.groupby("seed")
        if set(MATCHING_OBJECTIVES) <= set(group.arm)
    }
    return pd.DataFrame(list(sizes.values()), index=list(sizes), columns=list(FACTORS), dtype=float)


def _matters_more(factor: str, rows: pd.DataFrame) -> Verdict:
    sizes, paper = sizes_by_seed(rows), factor_sizes(paper_table())
    return judge(
        SOURCE,
        f"CIFAR-10: the {factor} matters more to the probe than the mutual-information term",
        sizes[factor] - sizes["mutual information"],
        describe_scale(rows),
        paper[factor] - paper["mutual information"],
    )


def _no_systematic_difference(rows: pd.DataFrame) -> Verdict:
    """The mean over the six pairs, signed against the claim, with the margin of every "costs no accuracy".

    The source's figure is left out, since the signs in its table are partly assumed.
    """
    terms = tuple(((1 if parts(name)[2] else -1) / 6, name, PROBE) for name in MATCHING_OBJECTIVES)
    gains = effects(rows, terms)
    change, losses = ("adding", gains) if gains.mean() < 0 else ("dropping", -gains)
    statement = (
        "CIFAR-10: the mutual-information term makes no systematic difference, "
        f"so {change} it costs at most a point of probe accuracy (added after the runs)"
    )
    return judge(SOURCE, statement, losses, describe_scale(rows), floor=NO_LOSS)


def factor_verdicts(read: Callable[[str], pd.DataFrame] = records.read) -> list[Verdict]:
    """Do the estimator and the space matter more than the mutual-information term? Does it matter at all?"""
    rows = read("ldm")
    rows = rows[rows.dataset == "cifar10"]
    verdicts = []
    for group in [group for _, group in rows.groupby("scale")] or [rows]:
        verdicts += [_matters_more(factor, group) for factor in ("estimator", "space")]
        verdicts.append(_no_systematic_difference(group))
    terms = tuple((1.0, name, PROBE) for name in MATCHING_OBJECTIVES)
    return [replace(verdict, study="ldm", dataset="cifar10", terms=terms) for verdict in verdicts]


def _under_logdet(statement: str, first: str, second: str, column: str, floor: float = 0) -> Claim:
    terms = ((1, f"{first}sphere-logdet-mi", column), (-1, f"{second}sphere-logdet-mi", column))
    return Claim("ours", f"under the log-determinant, {statement}", "ldm", "cifar10", terms, floor)


TIE_BACK = [
    _under_logdet("non-negativity raises held-out SC", "ncl-", "", "consistency_held_out"),
    _under_logdet("non-negativity costs no probe accuracy", "ncl-", "", PROBE, NO_LOSS),
    _under_logdet("the gate raises held-out SC", "bayesncl-", "ncl-", "consistency_held_out"),
    _under_logdet("the gate costs no probe accuracy", "bayesncl-", "ncl-", PROBE, NO_LOSS),
]


def tie_back_verdicts(read: Callable[[str], pd.DataFrame] = records.read) -> list[Verdict]:
    """What the sign constraint and the gate do when the entropy estimator is not InfoNCE's."""
    return [verdict for claim in TIE_BACK for verdict in assess(claim, read)]


RECOVERED = 0.95  # the R² that counts as recovery; the source's own figures are not available


def prediction_verdicts(read: Callable[[str], pd.DataFrame] = records.read) -> list[Verdict]:
    """The claims about predictive models, from the records of `prediction_study`."""
    rows = read("prediction")

    def verdict(task: str, statement: str, *terms: Term, floor: float = 0.0) -> Verdict:
        ours = effects(rows[rows.dataset == task], terms)
        judged = judge(SOURCE, statement, ours, TASK_NAMES[task], floor=floor)
        return replace(judged, study="prediction", dataset=task, terms=terms)

    def recovers(task: str, what: str, arm: str) -> Verdict:
        statement = f"with the {arm} entropy, {what} is recovered by an affine map (R² above {RECOVERED})"
        return verdict(task, statement, (1, arm, "r2"), floor=RECOVERED)

    return [
        recovers("dots", "a dot's position", "knn"),
        recovers("dots", "a dot's position", "stop-gradient"),
        verdict(
            "dots",
            "the cosine between the two entropy gradients rises during training",
            (1, "stop-gradient", "cosine"),
            (-1, "stop-gradient", "cosine_untrained"),
        ),
        recovers("swirl", "a nonlinear system's state", "knn"),
        verdict(
            "swirl",
            "the knn entropy recovers a nonlinear system's state better than the stop-gradient does",
            (1, "knn", "r2"),
            (-1, "stop-gradient", "r2"),
        ),
    ]


def verdicts(read: Callable[[str], pd.DataFrame] = records.read) -> list[Verdict]:
    """Every row that this part of the book adds to the verdict page."""
    return factor_verdicts(read) + tie_back_verdicts(read) + prediction_verdicts(read)
