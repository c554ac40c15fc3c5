"""The paper's optimiser LARS, AdamW, and their learning-rate schedule."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

USUAL_STEPS = 50  # steps over which the usual size of a gradient is averaged
SKIP_COST = 10  # a skipped spike is paid off in this many steps
SQUARE_MOMENTUM = 0.999  # of the mean square of the gradient in AdamW


def scheduled_rate(step: int, warmup_steps: int, total_steps: int, start: float, peak: float) -> float:
    """A line from `start` to `peak`, then half a cosine down to zero."""
    if step < warmup_steps:
        return start + (peak - start) * step / warmup_steps
    return peak * (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2


class Optimizer(torch.optim.Optimizer):
    """Skips a step whose gradient is not finite, or over `spike_limit` times the usual size.

    Only single spikes are skipped: two in a row at most, and one step in SKIP_COST in the long run. The next
    one is taken, and its size becomes the usual one.
    The decision and the rates stay on the device, so a step never makes the host wait.
    """

    # GradScaler then leaves an overflow to us, and does not wait for the GPU to learn of it.
    _step_supports_amp_scaling = True

    def __init__(self, params: Iterable, defaults: dict[str, float], spike_limit: float) -> None:
        super().__init__(params, defaults)
        self.spike_limit, device = spike_limit, self.param_groups[0]["params"][0].device
        self.usual_size = torch.zeros((), device=device)  # a running mean of the gradient's length
        self.debt = torch.zeros((), device=device)  # steps that recent skips have yet to pay off
        self.skipped = torch.zeros((), dtype=torch.bool, device=device)  # the last step
        for group in self.param_groups:
            group["lr"] = torch.full((), group["lr"], device=device)

    def _is_spike(self) -> Tensor:
        gradients = [p.grad for group in self.param_groups for p in group["params"] if p.grad is not None]
        size = torch.stack(torch._foreach_norm(gradients)).norm().float()
        finite, begun = size.isfinite(), self.usual_size > 0
        if not self.spike_limit:
            return ~finite
        limit = torch.where(begun, self.spike_limit * self.usual_size, math.inf)
        spike = finite & (size > limit)
        lasting = spike & (self.debt > SKIP_COST)
        # A single spike counts as the limit, so that it cannot hide the next one.
        averaged = self.usual_size.lerp(size.minimum(limit), 1 / USUAL_STEPS)
        usual = torch.where(begun & ~lasting, averaged, size)
        self.usual_size.copy_(torch.where(finite, usual, self.usual_size))
        single = spike & ~lasting
        self.debt.copy_((self.debt + SKIP_COST * single - 1).clamp(min=0))
        return ~finite | single


class LARS(Optimizer):
    """Momentum SGD that limits each weight's step to a share `trust` of its norm.

    Biases and norm parameters are neither limited nor decayed, so one gradient spike can throw them far.
    """

    def __init__(
        self,
        params: Iterable,
        lr: float,
        momentum: float,
        weight_decay: float,
        trust: float,
        spike_limit: float = 0.0,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "trust": trust}
        super().__init__(params, defaults, spike_limit)
        for group in self.param_groups:
            for parameter in group["params"]:
                self.state[parameter]["velocity"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters. Gradients must be unscaled, and are overwritten."""
        skip = self.skipped.copy_(self._is_spike())
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None]
            if not parameters:
                continue
            self._limit([p for p in parameters if p.ndim > 1], group)
            gradients = [p.grad for p in parameters]
            velocities = [self.state[p]["velocity"] for p in parameters]
            torch._foreach_mul_(velocities, torch.where(skip, 1.0, group["momentum"]))
            torch._foreach_add_(velocities, [g.masked_fill_(skip, 0) for g in gradients])
            torch._foreach_sub_(parameters, torch._foreach_mul(velocities, ~skip * group["lr"]))

    @staticmethod
    def _limit(weights: list, group: dict) -> None:
        if not weights:
            return
        gradients = [w.grad for w in weights]
        weight_norm = torch.stack(torch._foreach_norm(weights))
        gradient_norm = torch.stack(torch._foreach_norm(gradients))
        allowed = group["trust"] * weight_norm / (gradient_norm + group["weight_decay"] * weight_norm + 1e-8)
        # A weight that starts at zero could otherwise never leave it.
        scale = torch.where(weight_norm > 0, (allowed / group["lr"]).clamp(max=1), 1.0)
        torch._foreach_add_(gradients, weights, alpha=group["weight_decay"])
        torch._foreach_mul_(gradients, scale.unbind())


class AdamW(Optimizer):
    """torch's AdamW, with a step that can be skipped on the device."""

    def __init__(
        self, params: Iterable, lr: float, momentum: float, weight_decay: float, spike_limit: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}, spike_limit)
        for group in self.param_groups:
            for parameter in group["params"]:
                moments = {"mean": torch.zeros_like(parameter), "square": torch.zeros_like(parameter)}
                self.state[parameter] = moments | {"steps": parameter.new_zeros(())}

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters. Gradients must be unscaled, and are overwritten."""
        skip = self.skipped.copy_(self._is_spike())
        taken = (~skip).float()
        for group in self.param_groups:
            for parameter in (p for p in group["params"] if p.grad is not None):
                state, gradient = self.state[parameter], parameter.grad.masked_fill_(skip, 0)
                steps = state["steps"].add_(taken).clamp(min=1)
                state["mean"].lerp_(gradient, taken * (1 - group["momentum"]))
                state["square"].lerp_(gradient.square(), taken * (1 - SQUARE_MOMENTUM))
                mean = state["mean"] / (1 - group["momentum"] ** steps)
                size = (state["square"] / (1 - SQUARE_MOMENTUM**steps)).sqrt() + 1e-8
                parameter.sub_(taken * group["lr"] * (mean / size + group["weight_decay"] * parameter))
