"""Kinds: an image's kind is its largest feature, so the features sort images into groups."""

import torch
from torch import Tensor

NO_KIND = -1  # of an image on which no feature fires
MIN_IMAGES = 3  # a smaller kind is not counted


def kinds_of(features: Tensor) -> Tensor:
    """[N]: the number of the largest feature in each row of [N, K]."""
    return features.argmax(dim=1).masked_fill(~features.any(dim=1), NO_KIND)


def count_kinds(kinds: Tensor) -> int:
    return int((kinds[kinds != NO_KIND].bincount() >= MIN_IMAGES).sum())


def kind_f1(kinds: Tensor, labels: Tensor, shuffled: bool = False) -> float:
    """Each class's highest F1 against any one kind, as a mean over the classes, in percent.

    `kinds` and `labels` are [N]. `shuffled` permutes the labels first, which gives the chance level.
    """
    kinds, labels = kinds.cpu(), labels.cpu()
    if shuffled:
        labels = labels[torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))]
    has_kind, class_sizes = kinds != NO_KIND, labels.bincount()
    shared = torch.zeros(len(class_sizes), max(1, int(kinds.max()) + 1))  # [classes, kinds]
    shared.index_put_((labels[has_kind], kinds[has_kind]), torch.tensor(1.0), accumulate=True)
    f1 = 2 * shared / (class_sizes[:, None] + shared.sum(dim=0))
    return 100 * f1[class_sizes > 0].amax(dim=1).mean().item()
