"""Whether a model has collapsed, so that its scores mislead."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..metrics import unit_rows
from .subject import support

MOST_BLANK = 1 / 3  # of the images
ALIKE = 0.999  # a mean cosine


def blank_share(g: Tensor) -> float:
    """The share of the rows of [N, K] that have no active entry."""
    return 1 - sum(int(rows.any(dim=1).sum()) for rows in unit_rows(g)) / len(g)


def features_collapsed(g: Tensor) -> bool:
    """Whether hardly a feature of [N, K] is ever active, many images have none, or all look the same."""
    not_dead = int(support(g).count_nonzero())
    if not_dead <= max(2, min(g.shape[1], 256) // 20) and not_dead < g.shape[1]:
        return True
    blank = blank_share(g)
    if blank > MOST_BLANK:
        return True
    mean = torch.stack([rows.sum(dim=0) for rows in unit_rows(g)]).sum(dim=0) / (len(g) * (1 - blank))
    return len(g) > 1 and mean.square().sum().item() > ALIKE


def loss_collapsed(losses: Sequence[float], chance: float) -> bool:
    """Whether InfoNCE's `losses` by epoch end at `chance`, or have lost half of their best fall below it."""
    if not losses:
        return False
    best, last = chance - min(losses), chance - losses[-1]
    return abs(last) < 1e-3 or (best > 0.5 and last < best / 2)
