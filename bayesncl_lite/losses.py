"""The two terms of the BayesNCL objective, as plain functions on tensors."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .system import UserError

PROBABILITY_FLOOR = 0.01


def widen(x: Tensor) -> Tensor:
    """Half precision becomes float32; float32 and float64 stay as they are."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def unit(x: Tensor) -> Tensor:
    """Scale each row of [..., K] to length one. A zero row stays zero."""
    x = widen(x)
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    # Dividing a zero row by an epsilon would scale its gradient by 1 / epsilon and overflow fp16.
    return x / torch.where(length > 1e-12, length, 1.0)


def info_nce(z1: Tensor, z2: Tensor, temperature: float, normalise: bool = True) -> Tensor:
    """Cross-entropy of picking each row's partner among the other 2N - 1 rows.

    `z1` and `z2` are two [N, K] views of the same N images. Their rows are first scaled to unit length,
    unless `normalise` is off.
    """
    if z1.ndim != 2 or z1.shape != z2.shape:
        raise UserError(f"the views must both be [N, K]; got {list(z1.shape)} and {list(z2.shape)}")
    if not temperature > 0:
        raise UserError(f"temperature must be positive; got {temperature}")
    z = torch.cat([z1, z2])  # [2N, K]; row i pairs with row i + N
    if normalise:
        z = unit(z)
    rows = torch.arange(len(z), device=z.device)
    logits = widen(z @ z.T) / temperature  # [2N, 2N]
    logits = logits.masked_fill(rows[:, None] == rows, -math.inf)
    return F.cross_entropy(logits, rows.roll(len(z) // 2))


def bernoulli_kl(alpha: Tensor, prior: float | Tensor) -> Tensor:
    """KL(Bernoulli(alpha) || Bernoulli(prior)), summed over dimensions and averaged over rows.

    `alpha` is [N, K]; `prior` is a number, or [K] for one prior per dimension. Both are clamped to
    [0.01, 0.99], so a gate beyond those bounds gets no gradient from this term.
    """
    if not isinstance(prior, Tensor):
        if not 0 < prior < 1:
            raise UserError(f"prior must lie strictly between 0 and 1; got {prior}")
        prior = widen(alpha).new_full((), prior)
    a = widen(alpha).clamp(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    p = prior.clamp(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return (a * (a / p).log() + (1 - a) * ((1 - a) / (1 - p)).log()).sum(dim=-1).mean()
