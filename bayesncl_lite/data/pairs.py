"""Batches of positive pairs, made on the device."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from ..config import Config
from ..system import UserError, distributed, hardware
from . import views

# A larger set, or on CUDA one over half the free memory, stays where it is and travels a batch at a time.
RESIDENT_BYTES = 2**31
MAX_BATCH = 2**14
CHECKPOINT_SECONDS = 30.0  # where saving takes as long as an epoch


def _batch_size(images: int, config: Config) -> int:
    processes = distributed.world_size()
    if images < max(2, processes):
        raise UserError(f"training needs at least {max(2, processes)} images; got {images}")
    if config.batch_size % processes:
        raise UserError(f"batch_size {config.batch_size} does not divide among {processes} processes")
    size = min(config.batch_size, images // processes * processes)
    if size > MAX_BATCH:
        raise UserError(
            f"batch_size may be {MAX_BATCH:,} at most, as the loss compares all pairs; got {size:,}"
        )
    return size


def steps_per_epoch(images: int, config: Config) -> int:
    """The short last batch is dropped."""
    return images // _batch_size(images, config)


class Pairs:
    """Two random views of each image, in a new order every epoch."""

    def __init__(self, images: Tensor, config: Config, device: torch.device) -> None:
        self.config, self.device = config, device
        self.batch_size, self.steps = _batch_size(len(images), config), steps_per_epoch(len(images), config)
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else RESIDENT_BYTES
        self.source = images.to(device) if images.nbytes <= room else images

    @property
    def checkpoint_seconds(self) -> float:
        """The least time between two checkpoints."""
        return CHECKPOINT_SECONDS if self.device.type == "cuda" else 0.0

    @functools.cached_property
    def apply(self) -> Callable:
        return hardware.compiled(views.apply, self.device, self.config.compile)

    def order(self, epoch: int) -> Tensor:
        """[steps, n] rows for this process. All processes shuffle alike and take different columns."""
        with hardware.seeded(torch.device("cpu"), self.config.seed, epoch):
            rows = torch.randperm(len(self.source))[: self.steps * self.batch_size]
        return rows.view(self.steps, distributed.world_size(), -1)[:, distributed.rank()].to(
            self.source.device
        )

    def views(self, rows: Tensor) -> Tensor:
        """[2n, 3, S, S]: row i and row i + n are views of one image."""
        config = self.config
        images = hardware.send(self.source.index_select(0, rows), self.device).repeat(2, 1, 1, 1)
        draws = views.draw(
            len(images), images.shape[1], config.min_area, config.jitter, config.blur, self.device
        )
        made = self.apply(images, draws, config.image_size, blur=config.blur > 0, bicubic=config.bicubic)
        return made.contiguous(memory_format=hardware.layout(self.device))


class StoredPairs(Pairs):
    """Pairs drawn from a frozen backbone's features [N, V, D] of V stored views."""

    checkpoint_seconds = CHECKPOINT_SECONDS

    def views(self, rows: Tensor) -> Tensor:
        """[2n, D]: row i and row i + n are two different stored views of one image."""
        count = self.source.shape[1]
        first = torch.randint(count, rows.shape, device=rows.device)
        second = (first + torch.randint(1, count, rows.shape, device=rows.device)) % count
        return hardware.send(self.source[rows.repeat(2), torch.cat([first, second])], self.device)


class NeighbourPairs(StoredPairs):
    """An image's partner is one of its `neighbours` [N, k], and not another view of itself."""

    def __init__(self, features: Tensor, neighbours: Tensor, config: Config, device: torch.device) -> None:
        super().__init__(features, config, device)
        self.neighbours = neighbours.to(self.source.device)

    def views(self, rows: Tensor) -> Tensor:
        """[2n, D]: row i is a stored view of an image, and row i + n one of a neighbour's."""
        chosen = torch.randint(self.neighbours.shape[1], rows.shape, device=rows.device)
        both = torch.cat([rows, self.neighbours[rows, chosen]])
        view = torch.randint(self.source.shape[1], both.shape, device=rows.device)
        return hardware.send(self.source[both, view], self.device)
