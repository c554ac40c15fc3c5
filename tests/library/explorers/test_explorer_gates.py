import pytest

from bayesncl_lite.explorers import factors, gates
from bayesncl_lite.metrics import share_passed


def test_sliders_have_the_papers_setting_and_python_reads_them():
    explorer = gates.gate_explorer()
    stops = {slider["name"]: slider["stops"] for slider in explorer.sliders}
    assert len(stops["prior"]) >= 19 and 0.8 in stops["prior"] and 3e-5 in stops["kl_weight"]
    with pytest.warns(UserWarning, match="no stop at 0.79, so it is now 0.8") as caught:
        explorer.prior = 0.79
    assert caught[0].filename == __file__
    assert explorer.prior == 0.8
    assert len(explorer.to_html()) < 300_000


def test_a_state_is_what_training_at_that_setting_gives():
    data, fit = gates.gate_explorer().data, factors.fit_gates(0.85, 0.1)
    w, p = gates.KL_WEIGHTS.index(0.1), gates.PRIORS.index(0.85)
    assert data["mask"][w][p] == fit.mask.tolist()
    shared = len(set(gates.SHARED) - set(fit.closed))
    assert data["passed"][w][p] == pytest.approx(share_passed(factors.pictures(), fit.mask).item(), abs=0.005)
    assert 0 < shared < len(gates.SHARED)
    assert data["similarity"][w][p] == pytest.approx(shared / (shared + 1), abs=1e-4)
