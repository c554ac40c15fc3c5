"""A world of twelve things, each with one feature and one gate: small enough to see why gates close."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from ..gates import straight_through
from ..losses import bernoulli_kl, info_nce, unit
from ..system import UserError

# The share of pictures that contain each thing, commonest first.
PREVALENCE = {
    "sky": 0.95,
    "grass": 0.8,
    "water": 0.65,
    "tree": 0.5,
    "house": 0.4,
    "flower": 0.3,
    "car": 0.25,
    "boat": 0.2,
    "cat": 0.15,
    "balloon": 0.12,
    "bird": 0.1,
    "plane": 0.08,
}
NAMES = tuple(PREVALENCE)
PICTURES = 256
TEMPERATURE = 0.2
STEPS = 1000
LEARNING_RATE = 2.0
START = 0.1  # the first logit: a new gate is near one half, and this one is just open


def picture(*things: str) -> Tensor:
    """The unit features [K] of a picture that contains `things`."""
    if unknown := set(things) - set(NAMES):
        raise UserError(f"unknown thing {min(unknown)!r}; there are {', '.join(NAMES)}")
    return unit(torch.tensor([float(name in things) for name in NAMES]))


@functools.cache
def pictures() -> Tensor:
    """Unit features z [N, K]. Each thing is put into its share of the pictures, independently of the rest."""
    generator = torch.Generator().manual_seed(0)
    ranks = torch.stack([torch.randperm(PICTURES, generator=generator) for _ in NAMES], dim=1)
    return unit((ranks < PICTURES * torch.tensor(list(PREVALENCE.values()))).float())


def similarity(first: Tensor, second: Tensor, mask: Tensor) -> Tensor:
    """The cosine of two pictures [..., K] under masks [..., K]; 0 if the mask empties one of them."""
    return (unit(first * mask) * unit(second * mask)).sum(dim=-1)


def contrast(g: Tensor, renormalise: bool = True) -> Tensor:
    """InfoNCE of gated rows [2N, K]. Without `renormalise` it compares them at the length the gate left."""
    return info_nce(g[: len(g) // 2], g[len(g) // 2 :], TEMPERATURE, renormalise)


def loss(mask: Tensor, renormalise: bool = True) -> Tensor:
    """InfoNCE of the world under one mask [K]. The two views of a picture show the same things."""
    return contrast(pictures().repeat(2, 1) * mask, renormalise=renormalise)


def slope(mask: Tensor, renormalise: bool = True) -> Tensor:
    """d loss / d mask, [K]: what a straight-through gate is told. Positive means "close"."""
    return _slope(tuple(mask.tolist()), renormalise).clone()


@functools.cache
def _slope(entries: tuple[float, ...], renormalise: bool) -> Tensor:
    with torch.enable_grad():
        mask = torch.tensor(entries, dtype=torch.float32, requires_grad=True)
        return torch.autograd.grad(loss(mask, renormalise), mask)[0]


@dataclass(frozen=True)
class Fit:
    """Gates over the last quarter of their training. Each tensor is [..., K]."""

    alpha: Tensor  # mean gate probability
    time_open: Tensor  # share of steps with alpha above one half

    @property
    def mask(self) -> Tensor:
        """A gate can cross the threshold again and again; it counts as open if it is open on most steps."""
        return (self.time_open > 0.5).float()

    @property
    def closed(self) -> list[str]:
        """The names of the closed gates, for a fit at one setting."""
        return [name for name, is_open in zip(NAMES, self.mask.tolist(), strict=True) if not is_open]


def fit_gates(
    prior: float | Tensor, kl_weight: float | Tensor, renormalise: bool = True, steps: int = STEPS
) -> Fit:
    """Train one logit per thing on InfoNCE + kl_weight * KL, by gradient descent through the hard mask.

    Tensors of priors and weights are broadcast against each other, and each setting is trained on its own.
    """
    priors, weights = torch.broadcast_tensors(torch.as_tensor(prior), torch.as_tensor(kl_weight))
    if not ((priors > 0) & (priors < 1)).all():
        raise UserError(f"prior must lie strictly between 0 and 1; got {prior}")
    if not ((weights >= 0) & weights.isfinite()).all():
        raise UserError(f"kl_weight must be zero or more; got {kl_weight}")
    if steps < 1:
        raise UserError(f"steps must be positive; got {steps}")
    shape = (*priors.shape, len(NAMES))
    priors, weights = priors.reshape(-1, 1), weights.reshape(-1, 1)  # [settings, 1]
    logits = torch.full((len(priors), len(NAMES)), START)
    history = []
    for _ in range(steps):
        with torch.enable_grad():
            alpha = logits.requires_grad_().sigmoid()
            mask = straight_through(alpha)
            # InfoNCE sees only the hard mask, so its slope is computed once for each mask that occurs.
            slopes = torch.stack([_slope(tuple(row), renormalise) for row in mask.tolist()])
            (from_contrast,) = torch.autograd.grad(mask, logits, slopes, retain_graph=True)
            (from_kl,) = torch.autograd.grad(len(alpha) * bernoulli_kl(alpha, priors), logits)
        logits = logits.detach() - LEARNING_RATE * (from_contrast + weights * from_kl)
        history.append(logits.sigmoid())
    late = torch.stack(history[steps * 3 // 4 :])
    return Fit(late.mean(dim=0).view(shape), (late > 0.5).float().mean(dim=0).view(shape))
