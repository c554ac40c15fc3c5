import itertools

import pytest
import torch

from bayesncl_book import conflict
from bayesncl_book.conflict import conflict_explorer
from bayesncl_book.infonce import anchor_loss
from bayesncl_lite import UserError


def test_eq_4_against_autograd_over_every_small_batch(monkeypatch):
    monkeypatch.setattr(conflict, "NEGATIVES", 3)
    levels = conflict.SKY_STRENGTH * torch.tensor([0, 0.6, 1.4], dtype=torch.float64)
    kinds = torch.tensor(list(itertools.product([1, 2], [1, 2], *[range(3)] * 3)))  # anchor, partner, crowd
    chance = levels.new_tensor([0.3, 0.35, 0.35])[kinds[:, 2:]].prod(dim=1) / 4
    objects = levels.new_tensor([1, 1, 0, 0, 0]) * conflict.OBJECT_MATCH**0.5
    z = torch.stack([levels[kinds], objects.expand(kinds.shape)], dim=-1).requires_grad_()
    anchor_loss(z[:, 0], z[:, 1:], conflict.TEMPERATURE).sum().backward()

    sky = conflict.sky_gradient(0.7, view_noise=0.4)
    assert sky.mean == pytest.approx((chance @ z.grad[:, 0, 0]).item())
    assert sky.spread == pytest.approx((chance @ (z.grad[:, 0, 0] - sky.mean) ** 2).sqrt().item())


def test_proposition_4_2_fails_when_views_agree():
    everywhere = conflict.sky_gradient(1.0)
    assert abs(everywhere.mean) < 1e-12 and everywhere.spread < 1e-12
    assert conflict.sky_gradient(0.6).gradient.max() < 1e-12  # the push never wins


def test_proposition_4_2_holds_when_views_disagree():
    rare, common = conflict.sky_gradient(0.05, 0.3), conflict.sky_gradient(0.95, 0.3)
    assert abs(common.mean) < 0.05 * abs(rare.mean)
    assert common.spread > rare.spread


@pytest.mark.parametrize("view_noise", [0.01, 0.1, 0.3, 0.5])
def test_proposition_4_2_needs_a_feature_that_is_common_across_the_batch(view_noise):
    common, two_classes = conflict.sky_gradient(1.0, view_noise), conflict.sky_gradient(0.2, view_noise)
    assert common.uncancelled < 0.15 and abs(common.mean) < 0.3 * common.spread
    assert two_classes.uncancelled > 0.4 and two_classes.mean < -two_classes.spread


def test_definition_4_1_needs_two_classes():
    labels = torch.tensor([0, 0, 1, 1, 2, 2])
    features = torch.tensor([[1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0], [1, 0, 1, 0, 1, 0]]).T.float()
    assert conflict.activation_rates(features, labels).T.tolist() == [[1, 0, 0], [1, 1, 0], [0.5, 0.5, 0.5]]
    assert conflict.conflicting(features, labels).tolist() == [False, True, False]


@pytest.mark.parametrize("arguments", [(1.1, 0), (0.5, -0.1), (float("nan"), 0)])
def test_a_share_out_of_range_is_refused(arguments):
    with pytest.raises(UserError, match="between 0 and 1"):
        conflict.sky_gradient(*arguments)


def test_the_findings_follow_the_model(monkeypatch):
    assert [finding.holds for finding in conflict.findings()] == [True, False]
    exact = conflict.sky_gradient
    monkeypatch.setattr(conflict, "sky_gradient", lambda share, view_noise: exact(1.0, view_noise))
    assert conflict.findings()[1].holds


def test_the_explorers_histograms_have_the_stated_means():
    data = conflict_explorer().data
    for state in itertools.chain(*data["states"]):
        mean = torch.tensor(state["histogram"]) @ torch.tensor(data["centres"])
        assert mean.item() == pytest.approx(state["mean"], abs=0.025)
