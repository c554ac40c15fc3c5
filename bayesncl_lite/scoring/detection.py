"""Detection: how well one feature finds each class. It is sparse probing with a single feature."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..metrics import as_tensors, unit_rows

BLOCK_ENTRIES = 2**22


@dataclass(frozen=True)
class Detection:
    """Average precisions in percent. A class of fewer than two images has NaN."""

    by_class: Tensor  # [classes] of the feature that the other half of the images chose
    precision: Tensor  # [classes, K] of every feature, as a mean over the two halves

    @property
    def mean(self) -> float:
        return self.by_class.nanmean().item()


def average_precision(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """[classes, K]: each feature of [N, K] ranks the images, and each class is looked for in turn.

    It is the mean, over a class's images, of that class's share of the images that rank at least as high.
    Tied images, such as all the zeros, thus count together, whatever their order.
    """
    result = torch.full((classes, features.shape[1]), torch.nan)
    members = {label: (labels == label).nonzero()[:, 0] for label in labels.unique().tolist()}
    for columns in torch.arange(features.shape[1]).split(max(1, BLOCK_ENTRIES // max(1, len(features)))):
        values = features[:, columns].T.contiguous()  # [k, N]
        ranks = _at_least_as_high(values)
        for label, rows in members.items():
            result[label, columns] = 100 * (_at_least_as_high(values[:, rows]) / ranks[:, rows]).mean(dim=1)
    return result


def _at_least_as_high(values: Tensor) -> Tensor:
    """For each entry of [k, n], how many of its row are at least as large."""
    return values.shape[1] - torch.searchsorted(values.sort(dim=1).values, values)


def detection(features: Tensor, labels: Tensor, shuffled: bool = False) -> Detection:
    """For features [N, K], whose rows are scaled to unit length, and class numbers [N].

    Half of each class's images choose its best feature, the other half score it, and then the two swap.
    `shuffled` permutes the labels first, which gives the chance level.
    """
    features, labels = as_tensors(features, labels)
    features, labels = torch.cat(list(unit_rows(features))).cpu(), labels.cpu()
    generator = torch.Generator().manual_seed(0)
    order = torch.randperm(len(labels), generator=generator)
    if shuffled:
        labels = labels[torch.randperm(len(labels), generator=generator)]
    by_class, sizes = order[labels[order].argsort(stable=True)], labels.bincount()
    turn = torch.arange(len(labels)) - (sizes.cumsum(0) - sizes)[labels[by_class]]  # within its class
    halves = by_class[turn % 2 == 0], by_class[turn % 2 == 1]
    first, second = (average_precision(features[half], labels[half], len(sizes)) for half in halves)
    return Detection((_of_the_best(first, second) + _of_the_best(second, first)) / 2, (first + second) / 2)


def _of_the_best(choose_on: Tensor, score_on: Tensor) -> Tensor:
    """[classes]. Dimensions that tie share the choice, so their order does not matter either."""
    best = (choose_on == choose_on.amax(dim=1, keepdim=True)).float()
    return (best * score_on).sum(dim=1) / best.sum(dim=1)
