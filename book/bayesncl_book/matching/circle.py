"""Views as free points on a circle, which shows what each entropy estimator rewards."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bayesncl_book.notebook import explorer
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.parts.objectives import spread

CLASSES, VIEWS_PER_CLASS = 4, 24
STRAY = 0.1  # the chance that a view's partner is any view at all, rather than one of its class
TEMPERATURE = 0.2
ARCS = 24


def settle(estimator: str, weights: Sequence[float], steps: int = 300) -> Tensor:
    """Angles [weights, CLASSES, VIEWS_PER_CLASS] after descent on misalignment - weight * entropy."""
    noise = torch.randn(CLASSES, VIEWS_PER_CLASS, generator=torch.Generator().manual_seed(0))
    start = 0.6 * (torch.arange(CLASSES)[:, None] - (CLASSES - 1) / 2) + 0.15 * noise
    angles = start.repeat(len(weights), 1, 1).requires_grad_()
    optimizer = torch.optim.Adam([angles], lr=0.1, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        entropy = spread(_points(angles).flatten(1, 2), estimator, TEMPERATURE, dimensions=2)
        optimizer.zero_grad()
        (misalignment(angles) / (2 * TEMPERATURE) - torch.tensor(weights) * entropy).sum().backward()
        optimizer.step()
        schedule.step()
    return angles.detach()


def misalignment(angles: Tensor) -> Tensor:
    """The expected squared distance between a view and its partner, for angles [..., CLASSES, views]."""
    centres = _points(angles).mean(dim=-2)  # [..., CLASSES, 2]
    same_class, any_view = (
        centres.square().sum(dim=-1).mean(dim=-1),
        centres.mean(dim=-2).square().sum(dim=-1),
    )
    return 2 - 2 * ((1 - STRAY) * same_class + STRAY * any_view)


def arcs_used(angles: Tensor) -> Tensor:
    """How many of ARCS equal arcs hold a view, for angles [weights, CLASSES, views]."""
    angles = angles.flatten(1)
    # The first view sits mid-arc, so that total collapse always counts as one arc.
    arc = ((angles - angles[:, :1]) * ARCS / (2 * torch.pi)).round().long() % ARCS
    return torch.zeros(len(angles), ARCS, dtype=torch.long).scatter(1, arc, 1).sum(dim=1)


def _points(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


ESTIMATORS = ("kernel", "knn", "logdet")
WEIGHTS = (0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 10, 30)


def entropy_explorer() -> Explorer:
    """Slider `weight`. Every state is optimised from the same start."""

    def states(estimator: str) -> dict[str, torch.Tensor]:
        angles = settle(estimator, WEIGHTS)
        return {"angles": angles, "arcs": arcs_used(angles)}

    return explorer(
        "entropy",
        [Slider("weight", "weight of the entropy", WEIGHTS, 0.5)],
        {"weights": WEIGHTS, "arcs": ARCS, "estimators": {name: states(name) for name in ESTIMATORS}},
    )
