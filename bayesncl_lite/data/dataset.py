"""Images in memory or on disk, and class-balanced subsets of them."""

import functools
import hashlib
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..legacy import OldRules
from ..system import disk_arrays, hashing

UNLABELLED = -1  # the label of an image that is trained on and left out of the scores
SCORED_TRAINING_IMAGES = 5_000


class Preprocessing(NamedTuple):
    """How a pretrained model wants a picture made square."""

    crop: float  # the share of the square's side that the model sees; timm calls it crop_pct
    squeeze: bool  # the square is the whole picture, squeezed, and not its centre
    resample: int  # one of Pillow's filters

    def side(self, image_size: int) -> int:
        """The side of the square whose centre is the view."""
        return int(image_size / self.crop + 1e-6)


@dataclass(frozen=True)
class ReadingRules:
    """How a run's data is read. It is kept with the run, so that the run always sees the same pixels."""

    book_order: bool = True  # CIFAR in the order of the book's runs, not its file's
    levels: tuple[float, float] | None = None  # black and white, for over 8 bits; None asks the images
    preprocessing: Preprocessing | None = None  # of a pretrained backbone; see `readers.reading_for`
    old: OldRules | None = None  # of a run of format 1

    @property
    def is_oldest(self) -> bool:
        return self.old is not None and self.old.oldest

    def for_other_data(self) -> "ReadingRules":
        """A model needs the pixels of its time, but not the order, labels and split of its own data."""
        return replace(self, book_order=True, old=self.old and self.old._replace(own_data=False))


@dataclass(frozen=True)
class Split:
    """Square images with what is known of each."""

    images: Tensor  # uint8 [N, H, W, 3]; may be memory-mapped
    labels: Tensor | None = None  # int64 [N]
    backgrounds: Tensor | None = None  # int64 [N], for scenes
    names: tuple[str, ...] | None = None  # of a user's images
    hashes: tuple[str, ...] | None = None  # of their pixels or values
    content: str = ""  # a hash of all the images, where reading them again would be slow
    views: Tensor | None = None  # float32 [N, V, D], stored views; `images` then has no pixels
    groups: Tensor | None = None  # int64 [N], of a user's images: near copies share a number

    def __len__(self) -> int:
        return len(self.images)

    def take(self, rows: Tensor) -> "Split":
        """The images at `rows`."""

        def of(values: Any) -> Any:
            if isinstance(values, tuple):
                return tuple(values[row] for row in rows.tolist())
            return None if values is None else disk_arrays.select(values, rows)

        described = map(of, (self.images, self.labels, self.backgrounds, self.names, self.hashes))
        content = self.content and hashing.digest(self.content, rows.tolist())
        return Split(*described, content, of(self.views), of(self.groups))  # type: ignore[call-arg,arg-type]

    def where(self, kept: Tensor | list[bool]) -> "Split":
        """The images at which `kept` is true."""
        kept = torch.as_tensor(kept, dtype=torch.bool)
        return self if kept.all() else self.take(kept.nonzero()[:, 0])

    def digest(self) -> str:
        """A hash of all the pixels, or of all the stored views."""
        values = self.images if self.views is None else self.views
        return hashing.digest(tuple(values.shape), self.content or hashing.of_tensors([values]))

    def subset(self, size: int) -> "Split":
        """At most `size` images, with as many of each class as possible. 0 keeps all."""
        if not 0 < size < len(self):
            return self
        return self.take(balanced_order(self.labels, len(self))[:size])


@dataclass(frozen=True)
class Dataset:
    """A training split, and a test split that may be empty."""

    name: str
    train: Split
    test: Split
    classes: tuple[str, ...] = ()
    backgrounds: tuple[str, ...] = ()
    reading: ReadingRules = ReadingRules()

    @property
    def held_out(self) -> bool:
        """Whether there are test images. Data without labels has none, unless the user gave a split."""
        return len(self.test) > 0

    @functools.cached_property
    def scored(self) -> Split:
        """The test images or, if none is held out, a sample of the training images."""
        return self.test if self.held_out else self.train.subset(SCORED_TRAINING_IMAGES)

    def fingerprint(self) -> str:
        """A hash of the training images. Of a built-in set, it covers their number and 256 of them."""
        if self.train.content:
            return self.train.digest()
        sample = self.train.images[:: max(1, len(self.train) // 256)].contiguous().numpy().tobytes()
        return hashlib.sha256(f"{len(self.train)}{self.train.names}".encode() + sample).hexdigest()[:16]

    def scoring_fingerprint(self) -> str:
        """A hash of the test images and of all labels."""
        labels = [
            None if split.labels is None else split.labels.tolist() for split in (self.train, self.test)
        ]
        return hashing.digest(self.test.digest(), labels)


def joined(first: Split, second: Split) -> Split:
    """One split after the other."""

    def both(name: str) -> Any:
        a, b = getattr(first, name), getattr(second, name)
        if not isinstance(a, Tensor):
            return a and a + b
        if name == "views" and b.shape[1] != a.shape[1]:  # a test row may have view 0 alone
            b = b[:, :1].expand(-1, a.shape[1], -1)
        return torch.cat([a, b], out=disk_arrays.allocate((len(a) + len(b), *a.shape[1:]), a.dtype))

    return Split(**{each.name: both(each.name) for each in fields(Split)}) if len(second) else first


def balanced_order(labels: Tensor | None, count: int) -> Tensor:
    """An order of `count` rows in which the classes take turns, so that every prefix is balanced."""
    if labels is None:
        return torch.randperm(count, generator=torch.Generator().manual_seed(0))
    by_class, rank, _ = _ranks_in_class(labels)
    return by_class[rank.argsort(stable=True)]


def proportional_order(labels: Tensor | None, count: int) -> Tensor:
    """An order of `count` rows in which any run of rows has about the classes' overall shares."""
    if labels is None:
        return balanced_order(None, count)
    by_class, rank, size = _ranks_in_class(labels)
    return by_class[((rank + 0.5) / size).argsort(stable=True)]


def _ranks_in_class(labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows sorted by class, each one's rank within its class, and the size of that class."""
    groups = labels - UNLABELLED
    by_class, sizes = groups.argsort(stable=True), groups.bincount()
    starts = (sizes.cumsum(0) - sizes)[groups[by_class]]
    return by_class, torch.arange(len(labels)) - starts, sizes[groups[by_class]]
