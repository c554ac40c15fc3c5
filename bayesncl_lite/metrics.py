"""The paper's interpretability metrics. Everything is computed from two [classes, K] tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .losses import unit
from .system import UserError

ACTIVE = 1e-5  # the cut-off: a feature is active where its size, in a row of unit length, exceeds this
MAX_TABLE_ENTRIES = 2**26
CHUNK = 256  # rows at a time: small enough to stay in cache


@dataclass(frozen=True)
class Interpretability:
    """Means over features. They are NaN when no feature is ever active."""

    consistency: float  # percent
    entropy_sum: float  # nats
    entropy_mean: float
    entropy_freq: float
    active_ratio: float


@dataclass(frozen=True)
class PerDimension:
    """Each is [K]. A score is NaN for a feature that its cut-off drops."""

    support: Tensor  # images on which the feature is active
    top_class: Tensor
    consistency: Tensor  # percent
    entropy_sum: Tensor
    entropy_mean: Tensor
    entropy_freq: Tensor
    ever_non_zero: Tensor


def as_tensors(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Features [N, K] and integer labels [N] as tensors on one device."""
    features = torch.as_tensor(features).detach()
    labels = torch.as_tensor(labels, device=features.device)
    if features.ndim != 2 or labels.ndim != 1 or not features.numel():
        raise UserError(
            f"need features [N, K] and labels [N]; got {list(features.shape)} and {list(labels.shape)}"
        )
    if len(features) != len(labels):
        raise UserError(f"there are {len(features)} rows of features but {len(labels)} labels")
    if labels.is_floating_point() or labels.min() < 0:
        raise UserError("labels must be class numbers: integers from 0")
    check_table(int(labels.max()) + 1, features.shape[1])
    return features, labels.long()


def check_table(rows: int, dimensions: int, what: str = "classes, counted from 0,") -> None:
    if rows * dimensions > MAX_TABLE_ENTRIES:
        limit = f"{MAX_TABLE_ENTRIES:,}, the limit"
        raise UserError(f"{rows} {what} times {dimensions} features is more than {limit}")


def unit_rows(features: Tensor) -> Iterator[Tensor]:
    """The rows at unit length, a chunk of them at a time."""
    for chunk in features.split(CHUNK):
        if not chunk.isfinite().all():
            raise UserError("the features contain NaN or infinity")
        yield unit(chunk)


def magnitudes(features: Tensor) -> Iterator[Tensor]:
    """|g| for unit-length rows, a chunk of rows at a time."""
    return (chunk.abs() for chunk in unit_rows(features))


def class_tables(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """[classes, K] each: the number of active images, and the summed |g|."""
    features, labels = as_tensors(features, labels)
    counts, sums = torch.zeros(2, int(labels.max()) + 1, features.shape[1], dtype=torch.float64)
    for size, classes in zip(magnitudes(features), labels.cpu().split(CHUNK), strict=True):
        counts.index_add_(0, classes, (size > ACTIVE).cpu().double())
        sums.index_add_(0, classes, size.cpu().double())
    return counts, sums


def share_passed(z: Tensor, mask: Tensor) -> Tensor:
    """The share of the active entries of z [N, K] whose gate is open. One, if none is active."""
    active = z.abs() > ACTIVE
    return 1 - (active & (mask <= 0.5)).sum() / active.sum().clamp(min=1)


def top_share(counts: Tensor) -> Tensor:
    """[classes, K] counts -> [K] percent of each feature's images that its commonest class holds."""
    return 100 * counts.amax(dim=0) / counts.sum(dim=0)


def _entropy(table: Tensor) -> Tensor:
    total = table.sum(dim=0)
    return torch.special.entr(table / total).sum(dim=0).masked_fill(total < ACTIVE, torch.nan)


def per_dimension(features: Tensor, labels: Tensor) -> PerDimension:
    """Semantic consistency and the three entropies of every feature. Rows are scaled to unit length."""
    counts, sums = class_tables(features, labels)
    class_sizes = torch.as_tensor(labels).cpu().long().bincount().clamp(min=1)[:, None]
    return PerDimension(
        support=counts.sum(dim=0).long(),
        top_class=counts.argmax(dim=0),
        consistency=top_share(counts),
        entropy_sum=_entropy(sums),
        entropy_mean=_entropy(sums / class_sizes),
        entropy_freq=_entropy(counts),
        ever_non_zero=sums.sum(dim=0) > 0,
    )


def interpretability(features: Tensor, labels: Tensor) -> Interpretability:
    """The paper's five numbers for features [N, K] and class numbers [N]."""
    each = per_dimension(features, labels)
    return Interpretability(
        consistency=each.consistency.nanmean().item(),
        entropy_sum=each.entropy_sum.nanmean().item(),
        entropy_mean=each.entropy_mean.nanmean().item(),
        entropy_freq=each.entropy_freq.nanmean().item(),
        active_ratio=each.ever_non_zero.double().mean().item(),
    )
