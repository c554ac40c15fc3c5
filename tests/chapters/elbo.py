import math

import pytest


def check(v):
    assert 0.2 < v.all_open < 0.35 and v.sky_closed > 0.9
    assert v.sky_posterior < 0.8 < v.bird_posterior
    assert v.gap > 0

    evidence, bound, *changed = v.objectives.values()
    assert bound < evidence < min(changed)  # each change breaks the inequality
    assert v.shortfall > 1e-3 and v.other_mask > 0.5

    gate_gap, prior_gap = v.gaps
    assert gate_gap > 10 * prior_gap > 0
    assert prior_gap < 0.5  # "almost the prior"

    exact, estimated = v.gradients
    assert all(0 < estimated[k] / exact[k] < 1 for k in (0, 1))  # the right way, and short
    assert estimated[2] == 0 < exact[2]

    assert v.best_gap > 1e-3 and v.best_error < 0.05
    heavy, one, lighter, papers = v.tempered
    assert [heavy, one, papers] == pytest.approx([0.8, v.sky_posterior, 0], abs=0.01)
    assert papers + 0.01 < lighter < one - 0.01
    assert [v.one_draw, v.logistic] == pytest.approx([1 - 1 / math.e, 0.5], abs=0.01)
