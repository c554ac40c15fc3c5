import itertools
import math

import pytest
import torch

from bayesncl_book import gating
from bayesncl_lite.explorers import factors


@pytest.mark.parametrize(("prevalence", "prior"), [(1.0, 0.8), (0.9, 0.8), (0.5, 0.1), (0.99, 0.1)])
def test_the_best_gate_has_a_closed_form_and_is_never_below_the_prior(prevalence, prior):
    logit = math.log(prior / (1 - prior)) + gating.GAIN * prevalence * (1 - prevalence) / 0.5
    best = gating.best_alpha(prevalence, prior, 0.5)
    assert best == pytest.approx(1 / (1 + math.exp(-logit)), abs=1e-3)
    assert best > prior - 1e-3


def test_a_feature_in_every_picture_is_closed_only_by_a_sparse_prior():
    assert gating.said_to_close(1.0, 0.8, 3e-5) and gating.best_alpha(1.0, 0.8, 3e-5) > 0.5
    assert gating.said_to_close(1.0, 0.1, 3e-5) and gating.best_alpha(1.0, 0.1, 3e-5) < 0.5
    assert not gating.said_to_close(0.5, 0.8, 3e-5)


def test_theorem_4_5s_condition_is_too_weak_under_a_sparse_prior_too():
    case = (0.93, 0.4, 1.0, 10.0)
    assert gating.said_to_close(*case) and gating.best_alpha(*case) > 0.55 and not gating.closes(*case)


def test_the_corrected_condition_says_exactly_when_the_best_gate_is_closed():
    cases = list(itertools.product((0.02, 0.5, 0.93, 1.0), (0.05, 0.4, 0.6, 0.8), (3e-5, 0.3, 2.0)))
    closed = [gating.closes(*case) for case in cases]
    assert closed == [gating.best_alpha(*case) < 0.5 for case in cases] and any(closed) and not all(closed)


def test_blank_share_counts_pictures_with_nothing_left():
    only_sky = torch.eye(len(factors.NAMES))[0]
    assert gating.blank_share(only_sky) == pytest.approx(0.05, abs=1 / factors.PICTURES)


def test_closing_the_background_removes_false_positives():
    everything = torch.ones(len(factors.NAMES))
    no_sky, no_background = (everything * (torch.arange(len(everything)) >= n) for n in (1, 3))
    before, after = gating.false_positives(everything), gating.false_positives(no_sky)
    assert before.min() > 0 and after.mean() < before.mean()
    assert (after > before + 1e-6).any()  # renormalising raises some pairs
    assert not gating.false_positives(no_background).any()


def test_pair_similarities_by_hand():
    labels, backgrounds = torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
    features = torch.cat([torch.eye(2)[labels], 2 * torch.eye(2)[backgrounds]], dim=1)
    assert gating.pair_similarities(features, labels, backgrounds) == pytest.approx(
        {"same background only": 0.8, "same object only": 0.2, "neither": 0.0}
    )


def test_information_matches_the_joint_entropy_by_enumeration():
    z = (torch.tensor(list(itertools.product(range(10), repeat=3))) + 0.5) / 10
    counts = (z * (z > 1 - torch.tensor(gating.OPEN_RATES))).unique(dim=0, return_counts=True)[1]
    assert gating.information(10) == pytest.approx(torch.special.entr(counts / 1000).sum().item(), rel=1e-5)


@pytest.mark.parametrize("levels", [10, 100, 1000])
def test_theorem_4_9_needs_a_finite_precision(levels):
    rates = torch.tensor(gating.OPEN_RATES)
    stated, mended = (gating.information_bound(rates, capacity) for capacity in (0.0, math.log(levels)))
    assert stated < gating.information(levels) <= mended


def test_findings():
    verdicts = {finding.source: finding.holds for finding in gating.findings()}
    assert verdicts == {"Theorem 4.5": False, "Theorem 4.7": False, "Theorem 4.9": False}
