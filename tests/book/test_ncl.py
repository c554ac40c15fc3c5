import pytest
import torch

from bayesncl_book import infonce, ncl
from bayesncl_book.ncl import rotation_explorer
from bayesncl_lite import UserError
from bayesncl_lite.losses import unit

MODEL = ncl.ten_pictures()


def test_the_spectral_loss_is_a_symmetric_factorisation():
    features, root = torch.rand(10, 3, dtype=torch.float64), MODEL.marginal.sqrt()[:, None]
    table, factor = MODEL.joint / (root * root.T), root * features
    error = (table - factor @ factor.T).square().sum()
    torch.testing.assert_close(ncl.spectral_loss(features, MODEL), error - table.square().sum())


@pytest.mark.parametrize("seed", range(3))
def test_eq_2_is_recovered_up_to_permutation(seed):
    target = ncl.optimum(MODEL)
    torch.testing.assert_close(ncl.matched(ncl.fit(MODEL, seed=seed), target), target, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("blur", "non_negative"), [(0.0, False), (0.6, True)])
def test_without_the_constraint_or_a_clear_picture_other_features_do_as_well(blur, non_negative):
    model = ncl.ten_pictures(blur)
    found, target = ncl.fit(model, non_negative), ncl.optimum(model)
    torch.testing.assert_close(ncl.spectral_loss(found, model), ncl.spectral_loss(target, model))
    assert (ncl.matched(found, target) - target).abs().max() > 0.01


def test_eq_2_does_not_minimise_info_nce():
    found = ncl.fit(MODEL, spectral=False)
    assert ncl.limit_info_nce(found, MODEL) < ncl.limit_info_nce(ncl.optimum(MODEL), MODEL) - 0.05


def test_the_limit_is_that_of_info_nce_with_many_negatives():
    model = ncl.LatentClasses(
        torch.tensor([0.3, 0.7]).double(), torch.tensor([[0.75, 0.25], [0.25, 0.75]]).double()
    )
    z = unit(ncl.optimum(model))
    finite = infonce.expected_loss(z @ z.T / 0.2, model.joint, 2000) - torch.tensor(2000.0).log()
    assert finite.item() == pytest.approx(ncl.limit_info_nce(z, model).item(), abs=2e-3)


def test_a_third_of_a_turn_permutes_the_axes():
    torch.testing.assert_close(ncl.turn(120), torch.eye(3, dtype=torch.float64).roll(1, dims=1))


@pytest.mark.parametrize(
    ("prior", "likelihood", "cause"),
    [
        ([1.0], [[0.5, 0.5]], "need a prior"),
        ([0.5, 0.6], [[1.0, 1.0]], "the prior"),
        ([0.5, 0.5], [[1.0, 0.9]], "each column"),
        ([0.5, 0.5], [[1.0, 1.0], [0.0, 0.0]], "positive probability"),
    ],
)
def test_a_table_that_is_no_distribution_is_refused(prior, likelihood, cause):
    with pytest.raises(UserError, match=cause):
        ncl.LatentClasses(torch.tensor(prior), torch.tensor(likelihood))


def test_the_finding_follows_the_fit(monkeypatch):
    assert ncl.findings()[0].holds
    monkeypatch.setattr(ncl, "optimum", lambda model: model.posterior)
    assert not ncl.findings()[0].holds


def test_the_explorer_holds_the_loss_while_consistency_falls():
    clear, *_, blurred = rotation_explorer().data["states"]
    assert len({state["loss"] for state in clear}) == 1
    assert all(any(state["outside"]) for state in clear[1:-1])
    assert all(state["consistency"] < clear[0]["consistency"] - 15 for state in clear[1:-1])
    assert clear[-1]["consistency"] == clear[0]["consistency"]
    assert not any(blurred[1]["outside"])
