"""What training draws on: a data set, CIFAR, scenes, views, pairs and neighbours."""

from .dataset import Dataset, ReadingRules, Split, balanced_order

__all__ = ["Dataset", "ReadingRules", "Split", "balanced_order"]
