"""Checks on semantic consistency, which gives 100% to a feature that is active on a single image."""

import numbers
from dataclasses import dataclass

import torch
from torch import Tensor

from ..losses import unit
from ..metrics import ACTIVE, as_tensors, magnitudes, top_share
from ..system import UserError

MIN_SUPPORT = PURITY_IMAGES = 50
COUNT_ENTRIES = 2**18  # counting a block of this size stays in the processor's cache
NEAR_SILENT = 10  # active on at least one image, and on fewer than this


@dataclass(frozen=True)
class ConsistencyControls:
    """Consistency in percent, measured in ways that luck cannot raise, and its chance level."""

    consistency_shuffled: float  # with the labels permuted
    consistency_excess: float  # consistency minus that
    consistency_supported: float  # over features active on at least `min_support` images
    consistency_held_out: float  # class chosen on half of the images, scored on the other half
    purity: float  # over working features, on the `purity_images` images where each is largest
    purity_shuffled: float  # with the labels permuted
    usable: int  # features active on at least that many images
    near_silent: int  # features active on 1 to 9 images
    density: float  # share of all entries that are active


@dataclass(frozen=True)
class DimensionControls:
    """Scores are [K], and NaN where a feature has too few images to be scored."""

    support: Tensor
    consistency: Tensor
    shuffled: Tensor
    held_out: Tensor
    purity: Tensor
    purity_shuffled: Tensor
    strongest: Tensor  # [classes, K] images of each class among those that purity takes
    counts: Tensor  # [classes, K] active images of each class
    purity_images: int


def purity_images(labels: Tensor) -> int:
    """PURITY_IMAGES, or the size of the median class if that is less: no class could fill more."""
    sizes = labels.bincount()
    return min(PURITY_IMAGES, max(2, int(sizes[sizes > 0].median())))


def dimension_controls(features: Tensor, labels: Tensor, repeats: int = 10) -> DimensionControls:
    """Each feature's consistency, beside its mean over `repeats` permutations and `repeats` splits."""
    features, labels = as_tensors(features, labels)
    labels = labels.cpu()
    top = purity_images(labels)
    active, strongest = _active_and_strongest(features, top)
    classes, block = int(labels.max()) + 1, max(1, COUNT_ENTRIES // active.shape[1])

    def count(groups: Tensor, group_count: int) -> Tensor:
        table = torch.zeros(group_count, active.shape[1])
        for rows, group in zip(active.split(block), groups.split(block), strict=True):
            table.index_add_(0, group, rows.view(torch.uint8).float())
        return table.double()

    def among_strongest(groups: Tensor) -> Tensor:
        table = torch.zeros(classes, active.shape[1], dtype=torch.float64)
        return table.scatter_add_(0, groups[strongest], torch.ones_like(strongest).double())

    generator = torch.Generator().manual_seed(0)
    shuffled, held_out, purity_shuffled = [], [], []
    for _ in range(repeats):
        order = torch.randperm(len(labels), generator=generator)
        shuffled.append(top_share(count(labels[order], classes)))
        purity_shuffled.append(top_share(among_strongest(labels[order])))
        half = torch.randint(2, labels.shape, generator=generator)
        first, second = count(labels + classes * half, 2 * classes).chunk(2)
        held_out += [_scored(first, second), _scored(second, first)]
    counts = count(labels, classes)
    not_working = counts.sum(dim=0) < top
    return DimensionControls(
        support=counts.sum(dim=0).long(),
        consistency=top_share(counts),
        shuffled=torch.stack(shuffled).mean(dim=0),
        held_out=torch.stack(held_out).nanmean(dim=0),
        purity=top_share(among_strongest(labels)).masked_fill(not_working, torch.nan),
        purity_shuffled=torch.stack(purity_shuffled).mean(dim=0).masked_fill(not_working, torch.nan),
        strongest=among_strongest(labels),
        counts=counts,
        purity_images=top,
    )


def _active_and_strongest(features: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """Which entries are active [N, K], and the rows [top, K] where each feature is largest."""
    # Ties, as in binary features, would otherwise go to neighbouring rows, which often share a class.
    order = torch.randperm(len(features), generator=torch.Generator().manual_seed(0))
    active = torch.empty(features.shape, dtype=torch.bool)
    best, rows = torch.empty(0, features.shape[1]), torch.empty(0, features.shape[1], dtype=torch.long)
    for block in order.split(max(1, 2**22 // features.shape[1])):
        size = torch.cat(list(magnitudes(features[block.to(features.device)]))).cpu()
        active[block] = size > ACTIVE
        best, places = torch.cat([best, size]).topk(min(top, len(best) + len(block)), dim=0)
        rows = torch.cat([rows, block[:, None].expand_as(size)]).gather(0, places)
    return active, rows


def _scored(choose_on: Tensor, score_on: Tensor) -> Tensor:
    """Tied classes share the choice, so a feature that never fires in `choose_on` scores as a guess does."""
    present = (choose_on + score_on).sum(dim=1, keepdim=True) > 0
    best = ((choose_on == choose_on.amax(dim=0)) & present).double()
    return 100 * (best / best.sum(dim=0) * score_on).sum(dim=0) / score_on.sum(dim=0)


def summarise(each: DimensionControls, images: int, min_support: int = MIN_SUPPORT) -> ConsistencyControls:
    """Means over the features that are ever active."""
    return ConsistencyControls(
        consistency_shuffled=each.shuffled.nanmean().item(),
        consistency_excess=(each.consistency - each.shuffled).nanmean().item(),
        consistency_supported=each.consistency[each.support >= min_support].nanmean().item(),
        consistency_held_out=each.held_out.nanmean().item(),
        purity=each.purity.nanmean().item(),
        purity_shuffled=each.purity_shuffled.nanmean().item(),
        usable=int((each.support >= each.purity_images).sum()),
        near_silent=int(((each.support > 0) & (each.support < NEAR_SILENT)).sum()),
        density=each.support.double().mean().item() / images,
    )


def consistency_controls(
    features: Tensor, labels: Tensor, min_support: int = MIN_SUPPORT
) -> ConsistencyControls:
    """The controls for features [N, K] and class numbers [N]."""
    return summarise(dimension_controls(features, labels), len(features), min_support)


def check_density(density: float | None) -> None:
    if not (density is None or (isinstance(density, numbers.Real) and 0 < density <= 1)):
        raise UserError(f"density is a share, above 0 and at most 1; got {density!r}")


def thinned(
    features: Tensor, density: float, worth: Tensor | None = None, seen: Tensor | None = None
) -> Tensor:
    """Drop the entries of [N, K] of least `worth`, by one threshold, until a share `density` is left.

    Their worth is by default their size in unit rows. With `seen`, the threshold is set on those values.
    """
    worth = unit(features).abs() if worth is None else worth
    values = (worth if seen is None else seen).flatten()
    dropped = round((1 - density) * len(values))
    return unit(features * (worth > values.kthvalue(dropped).values) if dropped else features)
