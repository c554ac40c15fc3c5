import pytest
import torch

from bayesncl_lite import UserError, gates, losses
from bayesncl_lite.explorers import factors

K = len(factors.NAMES)


def test_things_have_their_stated_prevalence():
    shares = (factors.pictures() > 0).float().mean(dim=0)
    assert shares.tolist() == pytest.approx(list(factors.PREVALENCE.values()), abs=1 / factors.PICTURES)


def test_a_batch_of_settings_matches_plain_training_of_each():
    priors, weights, steps = torch.tensor([0.3, 0.9]), torch.tensor([0.01, 0.1]), 12
    fit = factors.fit_gates(priors, weights, steps=steps)
    z = factors.pictures()
    for row, (prior, weight) in enumerate(zip(priors.tolist(), weights.tolist(), strict=True)):
        logits = torch.full((K,), factors.START, requires_grad=True)
        optimizer, history = torch.optim.SGD([logits], factors.LEARNING_RATE), []
        for _ in range(steps):
            optimizer.zero_grad()
            alpha = logits.sigmoid()
            g = z * gates.straight_through(alpha)
            (losses.info_nce(g, g, 0.2) + weight * losses.bernoulli_kl(alpha[None], prior)).backward()
            optimizer.step()
            history.append(logits.detach().sigmoid())
            assert logits.abs().min() > 1e-4  # no rounding can put a gate on the other side of its threshold
        torch.testing.assert_close(fit.alpha[row], torch.stack(history[9:]).mean(dim=0))


def test_renormalising_makes_the_slopes_of_open_gates_cancel():
    mask = (torch.arange(K) % 3 != 1).float()
    slopes = factors.slope(mask)
    assert slopes.sum().abs() < 1e-5 and slopes.argmax() == 0 and slopes[0] > 0.1
    assert factors.slope(mask, renormalise=False).sum() < -1
    assert not slopes[mask == 0].any()


def test_the_two_contrasts_agree_on_unit_rows():
    g = losses.unit(torch.rand(10, 4))
    torch.testing.assert_close(factors.contrast(g, renormalise=False), factors.contrast(g))


def test_gates_close_without_the_kl_but_not_without_renormalising():
    assert "sky" in factors.fit_gates(0.8, 0.0, steps=100).closed
    assert factors.fit_gates(0.8, 3e-5, renormalise=False, steps=100).closed == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((1.0, 0.1), "prior"),
        ((float("nan"), 0.1), "prior"),
        ((0.5, -1.0), "kl_weight"),
        ((0.5, 0.1, True, 0), "steps"),
    ],
)
def test_bad_settings_are_refused(arguments, cause):
    with pytest.raises(UserError, match=cause):
        factors.fit_gates(*arguments)


def test_an_unknown_thing_is_refused():
    with pytest.raises(UserError, match="unknown thing 'dog'"):
        factors.picture("sky", "dog")
