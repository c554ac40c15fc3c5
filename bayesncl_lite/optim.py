"""LARS and its learning-rate schedule."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor


def scheduled_rate(step: int, warmup_steps: int, total_steps: int, start: float, peak: float) -> float:
    """A line from `start` to `peak`, then half a cosine down to zero."""
    if step < warmup_steps:
        return start + (peak - start) * step / warmup_steps
    return peak * (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2


class LARS(torch.optim.Optimizer):
    """Momentum SGD that limits each weight's step to a share `trust` of its norm.

    Biases and norm parameters are neither limited nor decayed. A group's rate may be a tensor.
    """

    # GradScaler then hands over its overflow flag as a tensor and does not wait for the GPU to read it.
    _step_supports_amp_scaling = True

    def __init__(
        self, params: Iterable, lr: float, momentum: float, weight_decay: float, trust: float
    ) -> None:
        super().__init__(
            params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "trust": trust}
        )
        for group in self.param_groups:
            for parameter in group["params"]:
                self.state[parameter]["velocity"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the parameters. Gradients must be unscaled, and are overwritten."""
        overflowed: Tensor | None = getattr(self, "found_inf", None)
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None]
            if not parameters:
                continue
            self._limit([p for p in parameters if p.ndim > 1], group)
            gradients = [p.grad for p in parameters]
            velocities = [self.state[p]["velocity"] for p in parameters]
            if overflowed is None:
                torch._foreach_mul_(velocities, group["momentum"])
                torch._foreach_add_(velocities, gradients)
                rate = group["lr"]
            else:
                skip = overflowed.sum() > 0
                torch._foreach_mul_(velocities, torch.where(skip, 1.0, group["momentum"]))
                torch._foreach_add_(velocities, [g.masked_fill_(skip, 0) for g in gradients])
                rate = ~skip * group["lr"]
            if isinstance(rate, Tensor):
                torch._foreach_sub_(parameters, torch._foreach_mul(velocities, rate))
            else:
                torch._foreach_add_(parameters, velocities, alpha=-rate)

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
