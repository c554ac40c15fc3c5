"""Folders of many sizes and shapes, drawn from a data set that DINOv2 has encoded once."""

import dataclasses
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from bayesncl_lite.config import Config
from bayesncl_lite.data import Split
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs.encoding import on_device, split_features, view_features
from bayesncl_lite.system import hardware

PER_CLASS = 200  # of a class's 250 training images; the other 50 are held out for choosing settings
SCORED_PER_CLASS = 50  # of a folder's largest class; smaller classes have fewer, in proportion


class Shape(NamedTuple):
    images: int
    classes: int
    ratio: int = 1  # of the largest class to the smallest

    def __str__(self) -> str:
        return f"{self.images:,} in {self.classes}" + (", unequal" if self.ratio > 1 else "")

    def sizes(self) -> Tensor:
        """[classes], falling geometrically."""
        shares = self.ratio ** -torch.linspace(0, 1, self.classes)
        return (self.images * shares / shares.sum()).round().long()


SHAPES = (
    Shape(400, 10),
    Shape(400, 20, 10),
    Shape(1_000, 20),
    Shape(1_000, 40, 10),
    Shape(5_000, 25),
    Shape(5_000, 100),
    Shape(5_000, 100, 10),
)


class Encoded(NamedTuple):
    views: Tensor  # [N, V, D]; view 0 is the plain image
    labels: Tensor  # [N]

    def take(self, rows: Tensor) -> "Encoded":
        return Encoded(self.views[rows], self.labels[rows])


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set's features, in three parts that share no image."""

    pool: Encoded  # what folders are drawn from, with two random views of each image
    held_out: Encoded
    test: Encoded

    @classmethod
    def encode(cls, data: str | Path, device: str = "auto") -> Self:
        config = Config.preset("photos", data=data, train_size=25_000, cached_views=2)
        dataset = load_data(config)
        model = on_device(Encoder.of(config), hardware.choose_device(device))

        def plain(split: Split) -> Encoded:
            assert split.labels is not None
            return Encoded(split_features(model, split)[:, None], split.labels)

        train = plain(dataset.train)
        place_in_class = torch.nn.functional.one_hot(train.labels).cumsum(dim=0)
        in_pool = place_in_class.gather(1, train.labels[:, None])[:, 0] <= PER_CLASS
        pool, random_views = train.take(in_pool), view_features(model, dataset.train.where(in_pool))
        pool = pool._replace(views=torch.cat([pool.views, random_views], dim=1))
        return cls(pool, train.take(~in_pool), plain(dataset.test))

    def draw(self, shape: Shape, seed: int, on_test: bool) -> tuple[Encoded, Encoded]:
        """A folder, and other images of its classes to score on: test images, or held-out training images."""
        others, sizes = self.test if on_test else self.held_out, shape.sizes()
        with hardware.seeded(hardware.CPU, seed, *shape, on_test):
            classes = torch.randperm(int(self.pool.labels.max()) + 1)[: shape.classes]
            folder = _sample(self.pool, classes, sizes)
            return folder, _sample(others, classes, SCORED_PER_CLASS * sizes // sizes.max())


def _sample(part: Encoded, classes: Tensor, sizes: Tensor) -> Encoded:
    chosen = []
    for label, size in zip(classes, sizes.tolist(), strict=True):
        rows = (part.labels == label).nonzero()[:, 0]
        chosen.append(rows[torch.randperm(len(rows))[:size]])
    return part.take(torch.cat(chosen))
