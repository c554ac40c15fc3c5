"""Data sets, their views and pairs. Nothing here touches the network except `cifar.download`."""

from .dataset import Dataset, ReadingRules, Split, balanced_order
from .loading import default_data, load_data, stored_side

__all__ = ["Dataset", "ReadingRules", "Split", "balanced_order", "default_data", "load_data", "stored_side"]
