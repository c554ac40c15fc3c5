"""The stages of the method, and the ways to switch features off. Each function maps [N, K] to [N, K]."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .losses import unit
from .system import UserError


class Encoding(NamedTuple):
    """Every stage of the encoder for N images."""

    h: Tensor  # [N, D] backbone features
    u: Tensor  # [N, K] projector output
    z: Tensor  # [N, K] unit length; non-negative except for CL
    alpha: Tensor  # [N, K] chance that each gate is open; 1 without a gate
    mask: Tensor  # [N, K]
    g: Tensor  # [N, K] gated and scaled to unit length again: what the loss compares
    losses: Mapping[str, Tensor] = {}  # the extra losses of a user's head, by name


STAGES = ("h", "u", "z", "alpha", "mask", "g")


def ungated(h: Tensor, u: Tensor) -> Encoding:
    """The stages of a head whose output u needs only scaling."""
    z = unit(u)
    return Encoding(h, u, z, torch.ones_like(z), torch.ones_like(z), z)


def non_negative(u: Tensor) -> Tensor:
    """ReLU's value with GELU's gradient, so that a dead feature can come back."""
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
    if not 0 <= k <= z.shape[-1]:
        raise UserError(f"top_k cannot keep {k} of a row's {z.shape[-1]} entries")
    return torch.zeros_like(z).scatter(-1, z.topk(k, dim=-1).indices, 1.0)


# How a learned gate's logits, and alpha, their sigmoid, become a mask. `register` adds to these.
Gate = Callable[[Tensor, Tensor, bool], Tensor]
GATES: dict[str, Gate] = {
    "ste": lambda logits, alpha, training: straight_through(alpha),
    "gumbel": lambda logits, alpha, training: gumbel(logits) if training else straight_through(alpha),
    "soft": lambda logits, alpha, training: alpha,
}


class Prevalence(nn.Module):
    """For the two remedies: a running share of the images on which each of K features is active."""

    share: Tensor  # [K]

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("share", torch.full((dimensions,), 0.5))

    def forward(self, z: Tensor, reweight: bool) -> Tensor:
        """Track z [N, K]. With `reweight`, scale it so that a dot product weighs feature k by 1 / share."""
        if self.training:
            self.share.lerp_((z > 0).to(self.share.dtype).mean(dim=0), 0.05)
        return unit(z * self.share.clamp(min=0.01).rsqrt()) if reweight else z

    def prior(self, prior: float) -> Tensor:
        """[K] priors: the rarest feature gets `prior`, the commonest 1 - `prior`, the rest by rank."""
        rank = self.share.argsort(stable=True).argsort() / max(len(self.share) - 1, 1)
        return prior + (1 - 2 * prior) * rank
