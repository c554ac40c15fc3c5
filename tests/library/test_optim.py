import pytest
import torch

from bayesncl_lite.model import Encoder
from bayesncl_lite.optim import LARS, AdamW, scheduled_rate
from bayesncl_lite.step import Learner


def test_lars_matches_a_loop():
    parameters = [torch.randn(*shape, requires_grad=True) for shape in ((4, 3), (2, 3, 3, 3), (4,))]
    copies, velocities = [p.detach().clone() for p in parameters], [0, 0, 0]
    optimizer = LARS(parameters, lr=0.4, momentum=0.9, weight_decay=0.01, trust=0.02)
    for size in (1, 1e-3, 5):  # the small gradient is not limited, the others are
        for index, (parameter, w) in enumerate(zip(parameters, copies, strict=True)):
            gradient = size * torch.randn_like(w)
            parameter.grad = gradient.clone()
            if w.ndim > 1:
                scale = min(1, 0.02 * w.norm() / (gradient.norm() + 0.01 * w.norm() + 1e-8) / 0.4)
                gradient = (gradient + 0.01 * w) * scale
            velocities[index] = 0.9 * velocities[index] + gradient
            w -= 0.4 * velocities[index]
        optimizer.step()
        torch.testing.assert_close(parameters, copies)


def test_loss_scaling_skips_an_overflow_and_changes_nothing_else():
    def train(inputs, scaled):
        weight = torch.ones(2, 2, requires_grad=True)
        optimizer, scaler = LARS([weight], 0.1, 0.9, 0.01, 0.02), torch.amp.GradScaler("cpu", enabled=scaled)
        for x in inputs:
            optimizer.zero_grad()
            scaler.scale((weight * x).sum()).backward()
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        return weight

    torch.testing.assert_close(train([1.0, torch.inf, 2.0], scaled=True), train([1.0, 2.0], scaled=False))


def test_the_schedule_warms_up_and_then_falls_to_zero():
    rates = [scheduled_rate(step, 10, 110, 3e-5, 0.4) for step in (0, 5, 10, 60, 110)]
    assert rates == pytest.approx([3e-5, 0.200015, 0.4, 0.2, 0])


def test_the_gate_learns_at_a_quarter_of_the_rate(tiny):
    learner = Learner(Encoder.of(tiny), 4)
    learner.step(torch.rand(8, 3, 32, 32), learner.warmup_steps)
    rest, gate = learner.optimizer.param_groups
    assert set(gate["params"]) == set(learner.model.head.gate.parameters())
    assert (rest["lr"], gate["lr"]) == pytest.approx((tiny.learning_rate, tiny.learning_rate / 4))


@pytest.mark.parametrize(("limit", "skipped"), [(5, [3, 5]), (0, [5])])
def test_an_outsized_step_is_skipped_and_changes_nothing(limit, skipped):
    def train(sizes):
        bias = torch.zeros(3, requires_grad=True)
        optimizer, skips = LARS([bias], 0.1, 0.9, 0.0, 0.02, limit), []
        for step, size in enumerate(sizes):
            bias.grad = torch.full((3,), size)
            optimizer.step()
            skips += [step] * optimizer.skipped.item()
        return bias, skips

    sizes = [1.0, 2.0, 1.0, 30.0, 1.0, torch.nan, 4.0]
    bias, skips = train(sizes)
    assert skips == skipped
    assert torch.equal(bias, train([x for step, x in enumerate(sizes) if step not in skipped])[0])
    assert train([1.0] + [1e6] * 30)[1] == ([1, 2] if limit else [])  # a lasting rise is soon accepted
    assert len(train([1.0, 1e6] * 50)[1]) <= 2 + 100 / 10
    assert train([1.0, *([1.0] * 49 + [100.0]) * 3])[1] == ([50, 100, 150] if limit else [])


def test_adamw_matches_torchs_and_a_skipped_step_leaves_no_trace():
    ours, theirs = (torch.ones(4, 3, requires_grad=True) for _ in range(2))
    optimizers = AdamW([ours], 0.01, 0.9, 2.0), torch.optim.AdamW([theirs], 0.01, weight_decay=2.0)
    for _ in range(3):
        ours.grad = torch.full((4, 3), torch.nan)
        optimizers[0].step()
        theirs.grad = torch.randn(4, 3)
        ours.grad = theirs.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
        torch.testing.assert_close(ours, theirs)
