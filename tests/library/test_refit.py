import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book.models import load_or_train
from bayesncl_lite.refit import refit_gate
from bayesncl_lite.runs.encoding import encode


def share_open(run, model):
    return encode(model, run.data.test.images).mask.mean().item()


def test_only_the_last_layer_of_a_copy_changes(tiny_run):
    before = {name: value.clone() for name, value in tiny_run.model.state_dict().items()}
    after = refit_gate(tiny_run, steps=3).state_dict()
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        "head.gate.2.weight",
        "head.gate.2.bias",
    }
    torch.testing.assert_close(dict(tiny_run.model.state_dict()), before, rtol=0, atol=0)


def test_a_heavy_prior_decides_the_gates(tiny_run):
    low, high = (share_open(tiny_run, refit_gate(tiny_run, prior, 0.1)) for prior in (0.05, 0.95))
    assert low < 0.2 and high > 0.8


def test_start_open_opens_the_gates():
    run = load_or_train(data="scenes", method="bayesncl", test_size=200)
    assert share_open(run, run.model) < 0.8
    assert share_open(run, refit_gate(run, start_open=True, steps=0)) > 0.98


def test_a_refit_repeats_and_leaves_the_random_state_alone(tiny_run):
    state = torch.get_rng_state()
    first, second = (refit_gate(tiny_run, 0.3, steps=3).state_dict() for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_bad_input_is_refused(tiny_run, tmp_path):
    with pytest.raises(bl.UserError, match="prior must be"):
        refit_gate(tiny_run, prior=1.5)
    with pytest.raises(bl.UserError, match="steps must be"):
        refit_gate(tiny_run, steps=-1)
    with pytest.raises(bl.UserError, match="this run is ncl"):
        refit_gate(bl.train(tiny_run.config, method="ncl", epochs=0, out=tmp_path, progress=False))


def test_a_refit_uses_the_runs_own_gate_and_objective(tiny_run):
    def refitted(**settings):
        run = bl.load(tiny_run.folder)
        run.model.config = run.config = run.config.replace(**settings)
        return refit_gate(run, steps=3).head.gate[2].bias

    variants = ({}, {"gate": "soft"}, {"renormalise": False}, {"objective": "sphere-logdet"})
    assert len(torch.stack([refitted(**settings) for settings in variants]).unique(dim=0)) == 4


def test_a_run_may_be_given_by_its_name():
    assert bl.refit.refit_gate("scenes-bayesncl", prior=0.3, steps=1).head.prior == 0.3
