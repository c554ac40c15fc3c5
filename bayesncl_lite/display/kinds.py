"""The kinds of a report: the pictures of each, and those whose label disagrees with it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.dataset import UNLABELLED
from ..losses import unit
from ..scoring.kinds import MIN_IMAGES, NO_KIND
from .collection import Collection

CARD_PICTURES = 9


@dataclass(frozen=True)
class Kind:
    """The pictures that have the same largest feature."""

    feature: int
    rows: list[int]  # the strongest first
    strengths: list[float]  # the feature's value on each
    class_counts: Tensor | None  # [classes]

    @property
    def is_blank(self) -> bool:
        return self.feature == NO_KIND

    @property
    def sample(self) -> list[int]:
        """Rows at even steps from the strongest to the weakest, so that a card does not flatter its kind."""
        return evenly(self.rows, CARD_PICTURES)

    @property
    def labelled(self) -> int:
        return 0 if self.class_counts is None else int(self.class_counts.sum())

    @property
    def commonest(self) -> tuple[int, int]:
        """The commonest class, and its number of pictures."""
        assert self.class_counts is not None
        return int(self.class_counts.argmax()), int(self.class_counts.max())


def kinds_in(collection: Collection) -> list[Kind]:
    """Every kind that has a picture, the largest first. Any pictures on which no feature fires come last."""
    strengths, labels = collection.features.amax(dim=1), collection.labels
    order = _typicality(collection).argsort(descending=True, stable=True)
    order = order[strengths[order].argsort(descending=True, stable=True)]
    order = order[collection.kinds[order].argsort(stable=True)]
    features, sizes = collection.kinds[order].unique_consecutive(return_counts=True)
    kinds = []
    for feature, rows in zip(features.tolist(), order.split(sizes.tolist()), strict=True):
        counts = None
        if labels is not None:
            counts = labels[rows][labels[rows] != UNLABELLED].bincount(minlength=len(collection.classes))
        kinds.append(Kind(feature, rows.tolist(), strengths[rows].tolist(), counts))
    return sorted(kinds, key=lambda kind: (kind.is_blank, -len(kind.rows)))


def _typicality(collection: Collection) -> Tensor:
    """[N]: the cosine of a picture's h to its kind's mean. It orders pictures that are equally strong.

    All are, where one feature alone fires on each: scaled to unit length, it is then always 1.
    """
    if collection.h is None:
        return torch.zeros(len(collection.kinds))
    h, group = unit(collection.h - collection.h.mean(dim=0)), collection.kinds - NO_KIND
    centres = unit(torch.zeros(int(group.max()) + 1, h.shape[1]).index_add(0, group, h))
    return (h * centres[group]).sum(dim=1)


def disagreements(collection: Collection, kinds: list[Kind]) -> list[tuple[int, int]]:
    """Each row whose kind mostly has another label, with that label. The clearest cases come first."""
    if collection.labels is None:
        return []
    labels, found = collection.labels.tolist(), []
    for kind in kinds:
        label, count = kind.commonest
        if count >= MIN_IMAGES and 2 * count > kind.labelled and not kind.is_blank:
            for row, strength in zip(kind.rows, kind.strengths, strict=True):
                if labels[row] not in (label, UNLABELLED):
                    found.append((strength * count / kind.labelled, row, label))
    return [(row, label) for _, row, label in sorted(found, reverse=True)]


def evenly(rows: list[int], count: int) -> list[int]:
    """At most `count` of the rows, with the first and the last among them."""
    places = torch.linspace(0, len(rows) - 1, min(count, len(rows)), dtype=torch.float64)
    return [rows[place] for place in places.round().long().tolist()]
