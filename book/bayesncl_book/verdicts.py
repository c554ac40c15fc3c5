"""The table of the page for a talk: the paper's main claims, with its scores beside ours."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayesncl_book import cause, tables
from bayesncl_book.settings import PAPERS_NETWORK
from bayesncl_book.studies import records
from bayesncl_book.studies.catalogue import MAIN_CLAIMS
from bayesncl_book.studies.claims import UNINFORMATIVE, Claim, assess
from bayesncl_book.studies.grids import PAIR

MEASURES = {  # what a claim's column holds, and the form of its figures
    "consistency": ("SC", "{:.1f}%"),
    "retrieval_p5": ("neighbours of the same class", "{:.1f}%"),
    "gv.af_gv.mean": ("rank correlation", "{:.2f}"),
    "prevalence_pass": ("activations passed, by quarter of the features", "{:.1f}%"),
    "linear_top1": ("accuracy of a classifier on the backbone", "{:.1f}%"),
}


def table() -> Any:
    """A row for each of `MAIN_CLAIMS`. It shows scores, and leaves their differences to the appendix."""
    styled = tables.with_tinted_verdicts(pd.DataFrame(map(_row, MAIN_CLAIMS)))
    return styled.format(str, subset=["the paper", "our run"])


def _row(claim: Claim) -> dict[str, str]:
    verdict, column = assess(claim)[0], claim.terms[0][2]
    measure, form = MEASURES[column]
    filed = {arm: name for _, arm, name in claim.paper_terms or claim.terms}
    arms = [arm for arm in PAIR if arm in filed]
    theirs = [(arm, records.paper_value(claim.paper_study, claim.dataset, arm, filed[arm])) for arm in arms]
    means = dict(zip((arm for _, arm, _ in claim.terms), verdict.means, strict=False))  # empty if not run
    ours = [(arm, means[arm]) for arm in arms if arm in means]
    if column == "prevalence_pass":  # judged by a rank correlation, which hides how small the effect is
        passed = cause.passing(PAPERS_NETWORK.rows().query("arm == 'BayesNCL'"))
        ours = [("least&nbsp;common", passed.iloc[0]), ("commonest", passed.iloc[-1])]
    reading = tables.verdict_text(verdict).splitlines()[0]
    return {
        "claim": claim.statement,
        "measure": measure,
        "the paper": _lines(theirs, form),
        "our run": _lines(ours, form),
        "verdict": "no feature is common enough to tell" if reading == UNINFORMATIVE else reading,
    }


def _lines(scores: Iterable[tuple[str, float]], form: str) -> str:
    lines = [f"{name}&nbsp;{form.format(score)}" for name, score in scores if pd.notna(score)]
    return "<br>".join(lines) or "–"
