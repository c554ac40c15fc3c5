import math

import pytest


def check(v):
    fitted, shown = v.under_explorer
    assert fitted == pytest.approx(shown, abs=0.01) and min(fitted) < 0.9

    _, priors, _, paper, corrected, best = zip(*v.one_gate, strict=True)
    assert all(paper) and list(corrected) == [alpha < 0.5 for alpha in best] == [False, True, False, True]
    assert best[:2] == pytest.approx(priors[:2], abs=1e-3)  # back to the prior

    assert [s > 0 for s in v.slope] == [True] * 3 + [False] * 9 and max(v.plain_slope) < 0
    assert v.toy["as in the paper"][:3] == ["sky", "grass", "water"]
    assert v.toy["no KL term"] == v.toy["as in the paper"] and v.toy["no renormalising"] == []
    assert v.slope[0] > 1000 * 3e-5 * math.log(4) and len(set(map(tuple, v.masks_at_paper_weight))) == 1

    with_kl, without_kl, plain = (v.passed[k] for k in ("as in the paper", "no KL term", "no renormalising"))
    assert abs(with_kl - without_kl) < 5 and plain > max(99, with_kl + 8, without_kl + 8)
    assert v.open_share["before refitting"] < v.open_share["as in the paper"] and v.closed_on_active < 0.1

    trained_count = len(v.toy["as in the paper"])
    assert 0 < v.best_count < trained_count and v.by_count[trained_count] > v.by_count[0]
