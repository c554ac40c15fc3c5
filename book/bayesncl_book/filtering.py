"""The chapter on what a gate filters out."""

import torch.nn.functional as F
from torch import Tensor

from bayesncl_lite.display.heatmaps import GRID


def share_within(maps: Tensor, regions: Tensor) -> Tensor:
    """[N, K]: the share of `maps` [N, K, GRID, GRID] that lies in `regions` [N, H, H], which are 0 to 1."""
    inside = F.adaptive_avg_pool2d(regions[:, None].float(), GRID)
    return (maps * inside).sum(dim=(2, 3)) / maps.sum(dim=(2, 3))
