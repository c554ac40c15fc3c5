"""The random views that a frozen backbone encodes once. They do not depend on a run's seed."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..config import Config
from ..system import hardware
from . import views
from .dataset import Split


@dataclass(frozen=True)
class StoredViews:
    """`config.cached_views` views of each image of `split`, cut from squares of `side`.

    A user's image is seeded by its hash, so it has the same views in any set. A built-in set draws its views
    from one random stream, `batch_size` images at a time, as it did for the book's records.
    """

    split: Split
    config: Config
    side: int
    device: torch.device
    batch_size: int

    @property
    def recipe(self) -> tuple:
        config = self.config
        strengths = config.min_area, config.jitter, config.blur, config.bicubic
        return self.side, config.image_size, config.cached_views, *strengths

    def keys(self) -> Sequence[str]:
        """A name for each image's views."""
        if self.split.hashes:
            return self.split.hashes
        whole = self.split.digest()
        return [f"{whole}_{row}" for row in range(len(self.split))]

    def draws_at(self, rows: list[int]) -> views.Draws:
        if self.split.hashes:
            return _joined(self.draws_for(int(self.split.hashes[row], 16)) for row in rows)
        by_image = (part.unflatten(0, (len(self.split), -1)) for part in self._stream)
        return views.Draws(*(part[rows].flatten(0, 1) for part in by_image))

    def draws_for(self, seed: int) -> views.Draws:
        """Of one image."""
        with hardware.seeded(hardware.CPU, seed):
            return self._draw(1, hardware.CPU)

    def apply(self, images: Tensor, draws: views.Draws) -> Tensor:
        """uint8 [N, side, side, 3] -> float [N V, 3, S, S], with each image's V views side by side."""
        config, size = self.config, min(self.side, self.config.image_size)
        images = images.to(self.device).repeat_interleave(config.cached_views, dim=0)
        draws = views.Draws(*(part.to(self.device) for part in draws))
        return views.apply(images, draws, size, blur=config.blur > 0, bicubic=config.bicubic)

    @functools.cached_property
    def _stream(self) -> views.Draws:
        with hardware.seeded(self.device, 0):
            batches = self.split.images.split(self.batch_size)
            return _joined(self._draw(len(batch), self.device) for batch in batches)

    def _draw(self, images: int, device: torch.device) -> views.Draws:
        config, count = self.config, images * self.config.cached_views
        return views.draw(count, self.side, config.min_area, config.jitter, config.blur, device)


def _joined(draws: Iterable[views.Draws]) -> views.Draws:
    return views.Draws(*map(torch.cat, zip(*draws, strict=True)))
