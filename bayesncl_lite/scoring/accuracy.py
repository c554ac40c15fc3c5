"""How well features find classes: kNN, retrieval and a linear probe. No N x N matrix is ever made."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.neighbours import nearest
from ..system import hardware

VOTERS = 20
BATCH = 256


def knn_accuracy(train: Tensor, train_labels: Tensor, test: Tensor, test_labels: Tensor) -> float:
    """Top-1 in percent. The nearest training rows vote, each with weight exp(cosine / 0.07)."""
    cosines, indices = nearest(test, train, VOTERS)
    votes = cosines.new_zeros(len(test), int(train_labels.max()) + 1)
    votes.scatter_add_(1, train_labels[indices], (cosines / 0.07).exp())
    return 100 * (votes.argmax(dim=1) == test_labels).float().mean().item()


def retrieval_precision(
    features: Tensor, labels: Tensor, dimensions: int, ks: tuple[int, ...]
) -> list[float]:
    """For each k, the percent of an image's k nearest other images that have its class.

    Only as many features as `dimensions` are kept, those with the largest sums. If all are zero, NaN.
    """
    if not features.any():
        return [math.nan] * len(ks)
    kept = features.sum(dim=0).topk(min(dimensions, features.shape[1])).indices
    _, indices = nearest(features[:, kept], None, max(ks))
    hits = (labels[indices] == labels[:, None]).float()  # [N, k]
    return [100 * hits[:, :k].mean().item() for k in ks]


def linear_probe(
    train: Tensor,
    train_labels: Tensor,
    test: Tensor,
    test_labels: Tensor,
    epochs: int = 20,
    fresh_features: Callable[[Tensor], Tensor] | None = None,
) -> tuple[float, float]:
    """Top-1 and top-5 in percent of a softmax regression on standardised features [N, D].

    `fresh_features`, if given, maps row numbers to the features of new views of those training images.
    """
    mean, std = train.mean(dim=0), train.std(dim=0, correction=0)
    std = std.clamp(min=0.01 * std.mean().item() + 1e-12)  # a constant input must not be blown up
    classes = int(max(train_labels.max(), test_labels.max())) + 1
    with hardware.seeded(train.device, 0), hardware.isolated():
        classifier = nn.Linear(train.shape[1], classes, device=train.device)
        optimizer = torch.optim.AdamW(classifier.parameters(), lr=0.01, weight_decay=0.01)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * -(-len(train) // BATCH))
        for _ in range(epochs):
            for rows in torch.randperm(len(train), device=train.device).split(BATCH):
                features = fresh_features(rows) if fresh_features else train[rows]
                optimizer.zero_grad()
                F.cross_entropy(classifier((features - mean) / std), train_labels[rows]).backward()
                optimizer.step()
                schedule.step()
    with torch.no_grad():
        hits = classifier((test - mean) / std).topk(min(5, classes)).indices == test_labels[:, None]
    return 100 * hits[:, 0].float().mean().item(), 100 * hits.any(dim=1).float().mean().item()
