import itertools
import math
from types import SimpleNamespace

import pytest
import torch

from bayesncl_book import elbo
from bayesncl_book.elbo import CHANCES, PRIORS, elbo_explorer
from bayesncl_lite import UserError, losses

BIRD = elbo.MaskModel.of_row(elbo.sky_batch(), 0)


def test_evidence_matches_a_naive_loop():
    total = 0.0
    for mask in map(torch.tensor, itertools.product((0, 1), repeat=3)):
        scores = (torch.cosine_similarity(BIRD.anchor * mask, BIRD.candidates * mask) / 0.2).exp()
        total += math.prod(0.3 if on else 0.7 for on in mask) * (scores[0] / scores.sum()).item()
    assert BIRD.log_evidence(0.3).item() == pytest.approx(math.log(total))


def test_likelihood_is_a_row_of_info_nce():
    z, mask = torch.rand(8, 5), torch.tensor([[1.0, 0, 1, 1, 0]])
    rows = torch.cat([elbo.MaskModel.of_row(z, row).log_likelihood(mask) for row in range(8)])
    torch.testing.assert_close(-rows.mean(), losses.info_nce(*(z * mask).chunk(2), 0.2))


def test_the_bound_holds_and_its_gap_is_the_kl_to_the_posterior():
    for model, alpha, prior in elbo.random_cases(20, dimensions=6):
        assert model.gap(alpha, prior) > 0
        torch.testing.assert_close(
            model.elbo(alpha, prior) + model.gap(alpha, prior), model.log_evidence(prior)
        )


def test_the_bound_is_tight_for_one_gate():
    model = elbo.MaskModel(torch.ones(1).double(), torch.tensor([[1.0], [0.0]]).double())
    torch.testing.assert_close(model.elbo(model.posterior(0.4)[1:], 0.4), model.log_evidence(0.4))


@pytest.mark.parametrize("kl_weight", [1.0, 3e-5])
def test_the_trained_objective_is_not_a_bound(kl_weight):
    alpha = torch.tensor([0.49, 0.51, 0.5], dtype=torch.float64)
    assert BIRD.trained_objective(alpha, 0.5, kl_weight) > BIRD.log_evidence(0.5) + 0.5


@pytest.mark.parametrize("prior", [0.3, 0.8])
def test_no_point_of_a_grid_beats_either_maximiser(prior):
    grid = torch.cartesian_prod(*[torch.tensor([0.02, 0.3, 0.5, 0.51, 0.8, 0.98]).double()] * 3)
    bound, trained = BIRD.best_for_bound(prior), BIRD.best_for_training(prior)
    assert BIRD.elbo(bound, prior) >= max(BIRD.elbo(alpha, prior) for alpha in grid)
    assert BIRD.trained_objective(trained, prior) >= max(BIRD.trained_objective(a, prior) for a in grid)
    assert torch.func.grad(BIRD.elbo)(bound, prior).abs().max() < 1e-4


def test_the_maximisers_agree_when_the_mask_does_not_matter():
    flat = elbo.MaskModel(torch.ones(3).double(), torch.ones(4, 3).double())
    shortfall, differs = elbo.compare_maximisers([flat, BIRD])
    assert shortfall[0].abs() < 1e-9 and not differs[0] and shortfall[1] > 1e-3


def test_sampled_gaps_are_near_the_exact_ones(monkeypatch):
    monkeypatch.setattr(elbo, "DRAWS", 20_000)
    torch.manual_seed(0)
    z, alpha = elbo.sky_batch(), torch.tensor([0.3, 0.9, 0.8], dtype=torch.float64)
    models = [elbo.MaskModel.of_row(z, row) for row in range(3)]
    guesses = alpha, torch.full_like(alpha, 0.8)
    exact = [sum(model.gap(guess, 0.8).item() for model in models) / 3 for guess in guesses]
    found = elbo.sampled_gaps(SimpleNamespace(z=z, alpha=alpha.expand(6, -1)), 0.8, 0.2)
    assert found == pytest.approx(exact, abs=0.02)


def test_findings():
    assert {f.source: f.holds for f in elbo.findings()} == {"Eq. 8": True, "Eq. 8, as trained": False}


def test_explorer_shows_the_model():
    data = elbo_explorer().data
    bound, *q = data["states"][PRIORS.index(0.8)][CHANCES.index(0.9)][CHANCES.index(0.3)]
    assert bound == pytest.approx(BIRD.elbo(torch.tensor([0.3, 0.9, 0.8]).double(), 0.8).item(), abs=1e-3)
    assert q == pytest.approx([0.07, 0.63, 0.03, 0.27])
    assert (torch.tensor(data["states"])[..., 0].amax(dim=(1, 2)) < torch.tensor(data["evidence"])).all()


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="1 to 12 gates"):
        elbo.all_masks(256)
