import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from bayesncl_book import infonce
from bayesncl_book.infonce import infonce_explorer
from bayesncl_lite import UserError, losses

JOINT = torch.tensor([[6, 2, 1], [2, 4, 1], [1, 1, 2]], dtype=torch.float64) / 20


def unit_rows(*shape):
    return F.normalize(torch.randn(*shape, dtype=torch.float64), dim=-1)


def test_push_minus_pull_is_the_gradient():
    anchors, candidates = unit_rows(5, 8).requires_grad_(), unit_rows(5, 7, 8)
    infonce.anchor_loss(anchors, candidates, 0.2).sum().backward()
    _, pull, push = infonce.forces(anchors, candidates, 0.2)
    torch.testing.assert_close(push - pull, anchors.grad)


def test_a_batch_is_its_anchors_one_by_one():
    z = unit_rows(6, 4)
    line_ups = [[(i + 3) % 6] + [j for j in range(6) if j % 3 != i % 3] for i in range(6)]
    candidates = z[torch.tensor(line_ups)]
    torch.testing.assert_close(
        infonce.anchor_loss(z, candidates, 0.3).mean(), losses.info_nce(*z.chunk(2), 0.3)
    )
    torch.testing.assert_close(infonce.batch_forces(z, 0.3)[1:], infonce.forces(z, candidates, 0.3)[1:])


def test_margin_of_equal_negatives():
    assert infonce.margin(torch.full((50,), 0.1), 0.2).item() == pytest.approx(0.1 + 0.2 * math.log(50))


def test_the_partner_has_an_even_chance_at_the_margin():
    negatives = torch.rand(9)
    candidates = torch.cat([infonce.margin(negatives, 0.2)[None], negatives])[:, None]
    assert infonce.anchor_loss(torch.ones(1), candidates, 0.2).item() == pytest.approx(math.log(2), abs=1e-5)


def test_expected_loss_against_every_ordered_line_up():
    scores, marginal = torch.randn(3, 3, dtype=torch.float64), JOINT.sum(dim=0)
    naive = sum(
        -JOINT[x, partner] * marginal[crowd].prod() * scores[x, [partner, *crowd]].log_softmax(0)[0]
        for x, partner, *crowd in itertools.product(range(3), repeat=5)
    )
    torch.testing.assert_close(infonce.expected_loss(scores, JOINT, 3), naive)


@pytest.mark.parametrize("negatives", [1, 7])
def test_the_best_logits_are_the_log_density_ratio(negatives):
    best = infonce.minimise(lambda s: infonce.expected_loss(s, JOINT, negatives), torch.zeros(3, 3))
    ratio = infonce.log_density_ratio(JOINT)
    torch.testing.assert_close(best.log_softmax(1), ratio.log_softmax(1), atol=1e-5, rtol=0)


def test_the_bound_rises_towards_the_mutual_information():
    ratio = infonce.log_density_ratio(JOINT)
    bounds = [math.log(m + 1) - infonce.expected_loss(ratio, JOINT, m).item() for m in (1, 4, 64)]
    information = (JOINT * ratio).sum().item()
    assert 0 < bounds[0] < bounds[1] < bounds[2] < information < 1.05 * bounds[2]


def test_a_rotation_leaves_the_loss_alone():
    z, rotation = unit_rows(12, 5), torch.linalg.qr(unit_rows(5, 5)).Q
    torch.testing.assert_close(
        losses.info_nce(*(z @ rotation).chunk(2), 0.2), losses.info_nce(*z.chunk(2), 0.2)
    )


def test_a_temperature_of_zero_is_refused():
    with pytest.raises(UserError, match="temperature"):
        infonce.forces(torch.ones(2), torch.ones(3, 2), 0)


def test_the_explorer_narrows_the_push_as_it_cools_and_raises_the_margin_with_the_crowd():
    states = infonce_explorer().data["states"]
    assert states[0][-1]["half"] < states[-1][-1]["half"] / 4
    for row in states:
        assert all(fewer["margin"] <= more["margin"] for fewer, more in itertools.pairwise(row))
