import pandas as pd
import pytest

from bayesncl_book.matching import claims, findings
from bayesncl_book.studies import records
from bayesncl_book.studies.matching import ARMS
from bayesncl_lite.config import MATCHING_OBJECTIVES
from bayesncl_lite.parts.objectives import parts


def additive_rows(space, estimator, mutual_information):
    """Three seeds in which the sphere, the log-determinant and the term each add a fixed amount."""

    def score(arm):
        where, how, term = parts(ARMS[arm]["objective"])
        return 50 + space * (where == "sphere") + estimator * (how == "logdet") + mutual_information * term

    common = {"scale": "lite", "dataset": "cifar10", "epochs": 3}
    return pd.DataFrame(
        {**common, "arm": arm, "seed": seed, "linear_top1": score(arm) + seed}
        for seed in range(3)
        for arm in ARMS
    )


def test_factor_sizes_of_an_additive_table():
    sizes = claims.sizes_by_seed(additive_rows(space=-2, estimator=6, mutual_information=1))
    assert sizes.to_numpy().tolist() == [[2, 4, 1]] * 3  # two of the three pairs of estimators differ


def test_the_rule_can_go_either_way():
    verdicts = claims.factor_verdicts(lambda _: additive_rows(space=1, estimator=6, mutual_information=2))
    assert [(v.verdict, v.ours) for v in verdicts[:2]] == [("reproduced", 2), ("not reproduced", -1)]


@pytest.mark.parametrize(
    ("gain", "change", "verdict"),
    [(0.5, "dropping", "reproduced"), (2, "dropping", "not reproduced"), (-2, "adding", "not reproduced")],
)
def test_a_systematic_difference_counts_in_either_direction(gain, change, verdict):
    row = claims.factor_verdicts(lambda _: additive_rows(3, 6, gain))[2]
    assert (row.verdict, row.ours) == (verdict, pytest.approx(-abs(gain)))
    assert change in row.statement and "added after the runs" in row.statement


def test_a_seed_that_lacks_an_objective_is_left_out():
    verdicts = claims.factor_verdicts(lambda _: additive_rows(3, 6, 1).iloc[1:])
    assert {(v.verdict, v.seeds) for v in verdicts} == {("inconclusive", 2)}


def test_without_records_nothing_is_claimed(tmp_path):
    verdicts = claims.verdicts(lambda study: records.read_file(tmp_path / study))
    assert [v.verdict for v in verdicts] == ["not run"] * 12


def test_tie_back_claims_name_real_arms():
    assert {arm for claim in claims.TIE_BACK for _, arm, _ in claim.terms} <= set(ARMS)


def test_the_sources_table():
    assert list(claims.paper_table().index) == list(MATCHING_OBJECTIVES)
    assert claims.paper_table("cifar100").idxmax() == "plane-logdet"
    assert claims.factor_sizes(claims.paper_table()).tolist() == pytest.approx([1.15, 0.5, 0.25])


def test_the_committed_prediction_records_support_the_chapter():
    assert {(v.verdict, v.seeds) for v in claims.prediction_verdicts()} == {("reproduced", 5)}


def test_findings_hold_and_can_fail(monkeypatch):
    assert [finding.holds for finding in findings.findings()] == [True] * 6
    monkeypatch.setattr(findings, "info_nce", lambda z1, z2, _: (z1 - z2).square().mean())
    assert sum(not finding.holds for finding in findings.findings()) == 1
