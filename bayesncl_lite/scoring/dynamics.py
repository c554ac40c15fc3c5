"""Activation frequency (AF), gradient variance (GV) and consistency (SC) of each feature in training."""

import math

import numpy as np
import torch
from torch import Tensor

from ..gates import Encoding
from ..metrics import per_dimension
from .controls import dimension_controls

# The paper does not define GV, so four readings are recorded. All use the gradient of the mean loss.
GV_DEFINITIONS = {
    "gv": "variance of dL/du over the rows of a batch, averaged over the epoch",
    "gv_steps": "variance over the epoch's steps of dL/du summed over the batch",
    "gv_z": "variance of dL/dz over the rows of a batch, averaged over the epoch",
    "gv_active": "variance of dL/du over only the rows on which the feature is active",
}


def snapshot_epochs(epochs: int, count: int) -> set[int]:
    """`count` evenly spaced epochs, counted from 1 and ending at the last; all of them in a shorter run."""
    return {math.ceil(epochs * point / count) for point in range(1, count + 1)}


class GradientRecorder:
    """Accumulates the GV_DEFINITIONS over one epoch, on the device."""

    def __init__(self) -> None:
        self.steps: list[Tensor] = []

    def watch(self, encoding: Encoding) -> None:
        """Call before the backward pass."""
        encoding.u.retain_grad()
        encoding.z.retain_grad()
        self.watched = encoding

    @torch.no_grad()
    def add(self, scale: Tensor | float) -> None:
        """Call after the backward pass of `scale` times the loss."""
        encoding = self.watched
        assert encoding.u.grad is not None and encoding.z.grad is not None
        # A step that overflows fp16 is skipped by the optimiser, and counts as zero here.
        du, dz = ((x / scale).nan_to_num(0, 0, 0) for x in (encoding.u.grad, encoding.z.grad))  # [2N, K]
        active = (encoding.g != 0).to(du.dtype)
        on_active = du * active
        sums = [x.sum(dim=0) for x in (du, active, on_active, on_active.square())]
        self.steps.append(torch.stack([_variance(du), _variance(dz), *sums]))

    def result(self) -> dict[str, Tensor]:
        """[K] for each definition."""
        rows, rows_z, total, count, active_sum, active_square = (
            torch.stack(self.steps).cpu().double().unbind(1)
        )
        count = count.sum(dim=0)
        active_variance = active_square.sum(dim=0) / count - (active_sum.sum(dim=0) / count) ** 2
        values = (
            rows.mean(dim=0),
            _variance(total),
            rows_z.mean(dim=0),
            active_variance.where(count > 1, torch.nan),
        )
        return {name: value.float() for name, value in zip(GV_DEFINITIONS, values, strict=True)}


def _variance(x: Tensor) -> Tensor:
    return (x - x.mean(dim=0)).square().mean(dim=0)  # on CPUs, several times faster than x.var(dim=0)


def activity(g: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
    """[K] each, for features [N, K]: AF, and SC with its controls and two entropies, which need labels."""
    classes = torch.zeros(len(g), dtype=torch.long) if labels is None else labels
    each, controls = per_dimension(g, classes), dimension_controls(g, classes)
    by_class = {
        "sc": each.consistency,
        "shuffled": controls.shuffled,
        "held_out": controls.held_out,
        "entropy_sum": each.entropy_sum,
        "entropy_mean": each.entropy_mean,
    }
    known = torch.nan if labels is None else 1
    return {"af": each.support / len(g), **{name: x.float() * known for name, x in by_class.items()}}


def correlations(snapshot: dict[str, Tensor], gv: str = "gv") -> dict[str, float]:
    """Spearman's AF-GV, AF-SC and GV-SC over the features that are ever active; NaN where undefined."""
    from scipy.stats import spearmanr  # slow to import

    not_dead = snapshot["af"] > 0
    columns = {
        name: snapshot[key][not_dead].numpy() for name, key in (("af", "af"), ("gv", gv), ("sc", "sc"))
    }

    def spearman(x: np.ndarray, y: np.ndarray) -> float:
        known = np.isfinite(x) & np.isfinite(y)
        if known.sum() < 3 or np.ptp(x[known]) == 0 or np.ptp(y[known]) == 0:
            return math.nan
        return float(spearmanr(x[known], y[known]).statistic)

    return {
        f"{a}_{b}": spearman(columns[a], columns[b]) for a, b in (("af", "gv"), ("af", "sc"), ("gv", "sc"))
    }
