"""Which of a user's images are copies of one another, or of images that a run was trained on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.dataset import Split
from ..data.neighbours import EXACT_ROWS, copy_groups
from ..losses import unit
from ..system import hashing
from . import cache

GRID = 5
SKETCH_WIDTH = 3 * GRID**2 + 3
BATCH_PIXELS = 2**18


class Seen(NamedTuple):
    """The images that some weights were trained on."""

    hashes: tuple[str, ...] = ()
    sketches: Tensor = torch.empty(0, SKETCH_WIDTH)  # runs of format 1 have none

    def joined(self, other: "Seen") -> "Seen":
        return Seen(self.hashes + other.hashes, torch.cat([self.sketches, other.sketches]))

    def copies_in(self, split: Split) -> list[bool]:
        """For each image of `split`, whether it is one of these, or a near copy of one."""
        known = set(self.hashes)
        found = torch.tensor(
            [image in known for image in split.hashes or [""] * len(split)], dtype=torch.bool
        )
        if len(self.sketches) and split.hashes:
            groups = copy_groups(torch.cat([self.sketches.float(), sketches(split)]))
            found |= torch.isin(groups[len(self.sketches) :], groups[: len(self.sketches)])
        return found.tolist()


def sketches(split: Split) -> Tensor:
    """[N, SKETCH_WIDTH]: a few numbers for each image, which hardly change if it is saved again or shifted.

    A picture's are its mean colour and a grid of its colours around that mean. An embedding's are a fixed
    random projection.
    """
    if split.views is not None:
        axes = np.random.RandomState(0).normal(size=(split.views.shape[2], SKETCH_WIDTH))
        return unit(split.views[:, 0] @ torch.from_numpy(axes).float())
    found = torch.empty(len(split), SKETCH_WIDTH)
    size = max(1, BATCH_PIXELS // split.images.shape[1] ** 2)
    for start in range(0, len(split), size):
        images = split.images[start : start + size].permute(0, 3, 1, 2)
        grid = F.adaptive_avg_pool2d(images.float(), GRID).flatten(2)  # [n, 3, cells]
        mean = grid.mean(dim=2, keepdim=True)
        found[start : start + size] = unit(torch.cat([grid - mean, mean - 128], dim=2).flatten(1))
    return found


def groups_of(whole: Split, path: Path) -> Tensor:
    """[N]: a number for each image of the set at `path`. Copies and near copies share one."""
    _, firsts, exact = np.unique(whole.hashes or (), return_index=True, return_inverse=True)

    def search() -> list[int]:
        rows = sketches(whole) if whole.views is None else whole.views[:, 0]
        return copy_groups(rows[firsts], progress=True)[exact].tolist()

    if len(firsts) <= EXACT_ROWS:
        return torch.tensor(search())
    name = hashing.digest("copies", str(path.resolve()))
    return torch.tensor(cache.remembered(name, hashing.digest(whole.hashes), search))
