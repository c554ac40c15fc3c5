"""The two terms of the BayesNCL objective, and the paper's IPW similarity as a loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .system import UserError

PROBABILITY_FLOOR = 0.01
TINY = 1e-12  # keeps a division or a logarithm finite


def widen(x: Tensor) -> Tensor:
    """Half precision becomes float32; float32 and float64 stay as they are."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def unit(x: Tensor) -> Tensor:
    """Scale each row of [..., K] to length one. A zero row stays zero."""
    x = widen(x)
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    # Dividing a zero row by an epsilon would scale its gradient by 1 / epsilon and overflow fp16.
    return x / torch.where(length > TINY, length, 1.0)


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
    """KL(Bernoulli(alpha) || Bernoulli(prior)), summed over features and averaged over rows.

    `alpha` is [N, K]; `prior` is a number, or [K] for one prior per feature. Both are clamped to
    [0.01, 0.99], so a gate beyond those bounds gets no gradient from this term.
    """
    if not isinstance(prior, Tensor):
        if not 0 < prior < 1:
            raise UserError(f"prior must lie strictly between 0 and 1; got {prior}")
        prior = widen(alpha).new_full((), prior)
    a = widen(alpha).clamp(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    p = prior.clamp(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return (a * (a / p).log() + (1 - a) * ((1 - a) / (1 - p)).log()).sum(dim=-1).mean()


def ipw(p1: Tensor, p2: Tensor, prevalence_power: float | Tensor = 1.0) -> Tensor:
    """Minus the log of each pair's IPW similarity, as a mean over the pairs. It needs no negatives.

    `p1` and `p2` are [N, K]: for N pairs of partners, the probability of each of K latent classes.
    A class's prevalence is its mean probability in the batch. At power 1 this is the latent class model's
    negative log-likelihood. A lower power rewards rare classes less, and leaves fewer, larger ones.
    """
    if p1.ndim != 2 or p1.shape != p2.shape:
        raise UserError(f"the partners must both be [N, K]; got {list(p1.shape)} and {list(p2.shape)}")
    p1, p2 = widen(p1), widen(p2)
    prevalence = torch.cat([p1, p2]).mean(dim=0) + TINY  # [K]
    similarity = (p1 * p2 / prevalence**prevalence_power).sum(dim=1)  # [N]
    return -(similarity + TINY).log().mean()
