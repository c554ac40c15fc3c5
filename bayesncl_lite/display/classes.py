"""What labels add to a report: each class's best feature, and the features that cut across classes."""

from dataclasses import dataclass

import pandas as pd
import torch

from ..data.dataset import UNLABELLED
from ..losses import unit
from ..metrics import ACTIVE
from ..scoring.detection import average_precision
from .collection import Collection
from .kinds import CARD_PICTURES

# A dense feature fires everywhere, so firing tells nothing. A feature is strong on a picture where it has
# this share of its own largest value, and of the picture's. The second keeps out unused features.
STRONG = 0.5
MIN_STRONG = 6
MAX_CLASS_SHARE = 2 / 3
MAX_SHARED_FEATURES = 24


@dataclass(frozen=True)
class BestFeature:
    label: int
    pictures: int  # of the class, among those that are scored
    feature: int | None  # None if no feature fires on the class
    precision: float  # this feature's own average precision, in percent
    chance: float  # the best that any feature reaches with the labels shuffled


@dataclass(frozen=True)
class SharedFeature:
    feature: int
    rows: list[int]  # its strongest pictures, with the classes taking turns
    counts: list[tuple[int, int, int]]  # a class, its pictures on which the feature is strong, and its size


def best_features(collection: Collection) -> list[BestFeature]:
    """One for each class that has scored pictures, the best found first."""
    audit, scored = collection.audit, collection.scored
    if audit is None or scored is None or collection.labels is None:
        return []
    g, labels = unit(collection.features[scored].float()), collection.labels[scored]
    shuffled = labels[torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))]
    precision = average_precision(g, labels, len(collection.classes))  # [classes, K]
    chance = average_precision(g, shuffled, len(collection.classes)).amax(dim=1)
    found = []
    for name, best in audit.classes.dimension.items():
        label, feature = collection.classes.index(name), None if pd.isna(best) else int(best)
        own = 0.0 if feature is None else precision[label, feature].item()
        found.append(BestFeature(label, int((labels == label).sum()), feature, own, chance[label].item()))
    return sorted(found, key=lambda best: -best.precision)


def shared_features(collection: Collection) -> list[SharedFeature]:
    """Features that are strong in several classes. Those that make classes most alike come first."""
    if collection.labels is None:
        return []
    rows = (collection.labels != UNLABELLED).nonzero()[:, 0]
    g, labels = unit(collection.features[rows].float()), collection.labels[rows]
    largest = torch.maximum(g.amax(dim=0), g.amax(dim=1, keepdim=True))  # [N, K]
    strong = g > (STRONG * largest).clamp(min=ACTIVE)
    empty = torch.zeros(len(collection.classes), g.shape[1])
    counts, sums = (empty.index_add(0, labels, values) for values in (strong.float(), g * strong))
    across = sums.sum(dim=0).square() - sums.square().sum(dim=0)  # [K]: g_i g_j over pairs of two classes
    total = counts.sum(dim=0)
    eligible = (total >= MIN_STRONG) & (counts.amax(dim=0) <= MAX_CLASS_SHARE * total)
    order, sizes, found = across.argsort(descending=True, stable=True), labels.bincount().tolist(), []
    for k in order[eligible[order]][:MAX_SHARED_FEATURES].tolist():
        marked = (g[:, k] * strong[:, k]).topk(int(total[k])).indices
        turn = pd.Series(labels[marked].numpy()).groupby(labels[marked].numpy()).cumcount()
        shown = rows[marked][turn.to_numpy().argsort(kind="stable")][:CARD_PICTURES]
        by_class = [(c, int(count), sizes[c]) for c, count in enumerate(counts[:, k].tolist()) if count]
        found.append(SharedFeature(k, shown.tolist(), sorted(by_class, key=lambda each: -each[1])))
    return found
