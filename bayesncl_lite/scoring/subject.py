"""What is scored, with the work that several scores share. Each piece is done when first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ..metrics import ACTIVE, Interpretability, interpretability, magnitudes
from .accuracy import knn_accuracy, linear_probe, retrieval_precision
from .controls import ConsistencyControls, DimensionControls, dimension_controls, summarise
from .detection import Detection, detection

RETRIEVAL_NEIGHBOURS = (1, 3, 5, 10)
FALSE_ALARM = 0.05  # the chance that any feature at all is called selective when none is


@dataclass(frozen=True)
class Task:
    """Classes to be read from features: training rows [M, D] and test rows [N, D], each with its labels."""

    train: Tensor
    train_labels: Tensor
    test: Tensor
    test_labels: Tensor
    epochs: int
    fresh_features: Callable[[Tensor], Tensor] | None = None

    @cached_property
    def probe(self) -> tuple[float, float]:
        """Top-1 and top-5."""
        return linear_probe(
            self.train, self.train_labels, self.test, self.test_labels, self.epochs, self.fresh_features
        )

    def knn(self) -> float:
        return knn_accuracy(self.train, self.train_labels, self.test, self.test_labels)


@dataclass(frozen=True)
class Labelled:
    """Features g [N, K] with the class number of each row."""

    g: Tensor
    labels: Tensor
    device: torch.device | None = None  # where images are compared with each other

    @cached_property
    def paper(self) -> Interpretability:
        return interpretability(self.g, self.labels)

    @cached_property
    def each(self) -> DimensionControls:
        return dimension_controls(self.g, self.labels)

    @cached_property
    def controls(self) -> ConsistencyControls:
        return summarise(self.each, len(self.g))

    @cached_property
    def detection(self) -> Detection:
        return detection(self.g, self.labels)

    @cached_property
    def retrieval(self) -> dict[int, float]:
        """By the number of images retrieved, with the quarter of the features that are most used."""
        g, labels = self.g.to(self.device), self.labels.to(self.device)
        found = retrieval_precision(g, labels, max(1, g.shape[1] // 4), RETRIEVAL_NEIGHBOURS)
        return dict(zip(RETRIEVAL_NEIGHBOURS, found, strict=True))

    @cached_property
    def shuffled(self) -> list[Interpretability]:
        """The paper's metrics with permuted labels. A large matrix averages out within one shuffle."""
        generator, repeats = torch.Generator().manual_seed(0), max(1, min(10, 2**24 // self.g.numel()))
        orders = (torch.randperm(len(self.labels), generator=generator) for _ in range(repeats))
        return [interpretability(self.g, self.labels[order]) for order in orders]

    @cached_property
    def p_values(self) -> np.ndarray:
        """[K]: an upper bound on the chance that shuffled labels crowd any class into a feature as much.

        Fisher's one-sided exact test of the most over-represented class, times the number of classes.
        """
        from scipy.stats import hypergeom  # slow to import

        counts, sizes = self.each.counts, self.labels.bincount()
        total, support = int(sizes.sum()), counts.sum(dim=0)
        share = sizes.double()[:, None] / total
        surprise = ((counts - share * support) / (share * (1 - share)).sqrt()).nan_to_num(-torch.inf)
        best = surprise.argmax(dim=0)
        found = counts.gather(0, best[None])[0]
        tail = hypergeom.sf(found.numpy() - 1, total, sizes[best].numpy(), support.long().numpy())
        return np.minimum(1, tail * int((sizes > 0).sum()))

    @property
    def selective(self) -> np.ndarray:
        """[K]: whether a feature favours a class by more than chance explains."""
        return self.p_values * max(1, int((self.each.support > 0).sum())) < FALSE_ALARM


@dataclass(frozen=True)
class Subject:
    """Features, with whatever else is known. Each score names the fields that it needs."""

    g: Tensor  # [N, K]
    classes: Labelled | None = None
    z: Tensor | None = None  # [N, K] before a model's gate
    mask: Tensor | None = None  # [N, K]
    from_h: Task | None = None  # the classes, to be read from the backbone's features
    background_from_h: Task | None = None  # the same for a scene's background
    background_from_g: Task | None = None
    embeddings: Tensor | None = None  # [N, D] of the same images, from another model
    collapsed: bool | None = None  # given by `evaluate`
    retrieval: Literal[True] | None = None  # asks for retrieval, which takes longer
    audit: Literal[True] | None = None  # asks for the scores that only `audit` gives


def support(g: Tensor) -> Tensor:
    """[K]: the number of rows of [N, K] on which each feature is active."""
    return torch.stack([(size > ACTIVE).sum(dim=0) for size in magnitudes(g)]).sum(dim=0)
