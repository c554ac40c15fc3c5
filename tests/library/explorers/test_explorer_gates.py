import dataclasses

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book import gating as gates_images
from bayesncl_lite.explorers import factors, gates
from bayesncl_lite.metrics import share_passed
from bayesncl_lite.refit import refit_gate
from bayesncl_lite.runs.encoding import encode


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


def test_a_state_of_the_image_view_is_a_refit(tiny_run):
    data = gates_images.image_gate_explorer(tiny_run, steps=3).data
    mask = encode(refit_gate(tiny_run, 0.1, 1e-3, steps=3), tiny_run.data.test.images).mask
    assert data["open_count"][-1][0] == pytest.approx(mask.sum(dim=1).mean().item(), abs=0.05)
    z, shown = tiny_run.encode().z, data["shown"]
    assert data["all_passed"][-1][0] == pytest.approx(share_passed(z, mask).item(), abs=0.005)
    assert data["open_on_picture"][-1][0] == mask[z[:, shown].argmax(dim=0), shown].tolist()
    assert data["open_count"][-1][0] < data["open_count"][-1][-1]
    assert data["prevalence"] == sorted(data["prevalence"], reverse=True)


def test_the_image_view_needs_known_backgrounds(tiny_run):
    run, test = bl.load(tiny_run.folder), tiny_run.data.test
    for backgrounds, cause in ((None, "known backgrounds"), (torch.ones_like(test.labels), "in the sky")):
        run.data = dataclasses.replace(tiny_run.data, test=dataclasses.replace(test, backgrounds=backgrounds))
        with pytest.raises(bl.UserError, match=cause):
            gates_images.image_gate_explorer(run)
