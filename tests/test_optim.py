import pytest
import torch

from bayesncl_lite.optim import LARS, scheduled_rate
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
    learner = Learner(tiny, torch.device("cpu"), 4)
    learner.step(torch.rand(8, 3, 32, 32), learner.warmup_steps)
    rest, gate = learner.optimizer.param_groups
    assert set(gate["params"]) == set(learner.model.gate.parameters())
    assert (rest["lr"], gate["lr"]) == pytest.approx((tiny.learning_rate, tiny.learning_rate / 4))


@pytest.mark.parametrize("overflowed", [None, torch.zeros(1)])
def test_a_rate_given_as_a_tensor_takes_the_same_steps(overflowed):
    models = []
    for as_rate in (float, torch.tensor):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 3)
        optimizer = LARS(model.parameters(), 1.0, 0.9, 1e-2, 0.02)
        optimizer.found_inf = overflowed
        for rate in (0.001, 0.4, 0.2):
            optimizer.param_groups[0]["lr"] = as_rate(rate)
            optimizer.zero_grad()
            model(torch.randn(5, 4)).square().sum().backward()
            optimizer.step()
        models.append(model.state_dict())
    torch.testing.assert_close(*models)
