"""Ways to switch feature dimensions off. Each maps [N, K] to [N, K]."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .system import shortcuts

if TYPE_CHECKING:
    from .config import Config


def non_negative(u: Tensor) -> Tensor:
    """ReLU's value with GELU's gradient, so that a silent dimension can come back."""
    if torch.compiler.is_compiling():
        return shortcuts.NonNegative.apply(u)
    smooth = F.gelu(u)
    return F.relu(u).detach() + (smooth - smooth.detach())


def straight_through(alpha: Tensor) -> Tensor:
    """The hard mask [alpha > 0.5], with the gradient of alpha itself."""
    return (alpha > 0.5).to(alpha.dtype) + (alpha - alpha.detach())


def gumbel(logits: Tensor) -> Tensor:
    """The straight-through mask after one Gumbel draw is added to each logit."""
    uniform = torch.rand_like(logits, dtype=torch.float32).clamp(min=1e-20)
    return straight_through(torch.sigmoid(logits - (-uniform.log()).log()))


def top_k(z: Tensor, k: int) -> Tensor:
    """The mask of each row's k largest entries."""
    return torch.zeros_like(z).scatter(-1, z.topk(k, dim=-1).indices, 1.0)


class Method(NamedTuple):
    non_negative: bool
    fixed_mask: Callable[[Tensor, float], Tensor] | None  # from z and the prior; None learns a gate


METHODS = {
    "cl": Method(False, lambda z, prior: torch.ones_like(z)),
    "ncl": Method(True, lambda z, prior: torch.ones_like(z)),
    "topk": Method(True, lambda z, prior: top_k(z, max(1, int(prior * z.shape[1] + 1e-9)))),
    "bayesncl": Method(True, None),
}
# How a learned gate's logits, and alpha, their sigmoid, become a mask.
GATES: dict[str, Callable[[Tensor, Tensor, bool], Tensor]] = {
    "ste": lambda logits, alpha, training: straight_through(alpha),
    "gumbel": lambda logits, alpha, training: gumbel(logits) if training else straight_through(alpha),
    "soft": lambda logits, alpha, training: alpha,
}


def rectify(u: Tensor, config: "Config") -> Tensor:
    """The projector's output under the method's sign constraint."""
    if not METHODS[config.method].non_negative:
        return u
    return non_negative(u) if config.gelu_gradient else F.relu(u)
