"""A user's folder or archive as a data set."""

import dataclasses
import functools
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..config import Config
from ..data.dataset import Dataset, ReadingRules, Split, joined
from ..system import hashing
from . import archives, copies, decoding, folders, splitting
from .image_labels import Labeller
from .labels import check_labels_repeat, class_numbers
from .source import Entry, Source


@dataclasses.dataclass(frozen=True)
class OwnData:
    """Every readable image at a path, before any is held out."""

    path: Path
    source: Source
    entries: list[Entry]
    parts: list[Split]  # one, or the two arrays of an archive of embeddings
    classes: tuple[str, ...]
    reading: ReadingRules

    @functools.cached_property
    def whole(self) -> Split:
        return functools.reduce(joined, self.parts)

    def unsplit(self) -> Dataset:
        return self._dataset(self.whole, self.whole.take(torch.arange(0)))

    def near_copies(self) -> Tensor:
        return copies.groups_of(self.whole, self.path)

    def split(self, groups: Tensor, hold_out: bool = True) -> Dataset:
        """As the user divided it, or else with a fifth held out. Copies share a number in `groups` [N]."""
        if len(self.parts) == 2:
            each = zip(self.parts, groups.split([len(part) for part in self.parts]), strict=True)
            return self._dataset(*(dataclasses.replace(part, groups=numbers) for part, numbers in each))
        is_test = splitting.held_out_rows(self.source, self.entries, groups.tolist()) & hold_out
        whole = dataclasses.replace(self.whole, groups=groups)
        return self._dataset(whole.where(~is_test), whole.where(is_test))

    def _dataset(self, train: Split, test: Split) -> Dataset:
        name = self.path.stem if self.path.is_file() else self.path.name
        return Dataset(name, _with_content(train), _with_content(test), self.classes, (), self.reading)


def source_at(path: Path, config: Config, reading: ReadingRules) -> Source:
    if path.is_dir():
        return folders.for_training(path, config.classes, config.labels, folders.Layout, Labeller())
    return archives.source_of(archives.load(path), path, reading.levels)


def read(path: Path, source: Source, side: int, reading: ReadingRules) -> OwnData:
    """Pictures become squares of `side`."""
    if path.is_file() and not source.divided:
        check_labels_repeat([entry.label for entry in source.entries], path)
    if source.matrices:
        entries, parts, classes = source.entries, list(map(_embeddings, source.matrices)), source.classes
    else:
        images, entries, reading = decoding.decoded(source, path, side, reading)
        present = {entry.label for entry in entries}
        parts, classes = [images], tuple(name for name in source.classes if name in present)
    if len(classes) == 1:
        warnings.warn(f"{path} has only the class {classes[0]!r}, so it is unlabelled", stacklevel=2)
        classes = ()
    named, start = [], 0
    for part in parts:
        own, start = entries[start : start + len(part)], start + len(part)
        labels = class_numbers((entry.label for entry in own), classes) if classes else None
        named.append(dataclasses.replace(part, names=tuple(entry.name for entry in own), labels=labels))
    return OwnData(path, source, entries, named, classes, reading)


def _embeddings(views: np.ndarray) -> Split:
    """float32 [N, V, D]. A row is known by the values of its first view."""
    no_pixels = torch.empty(len(views), 0, 0, 3, dtype=torch.uint8)
    split = Split(no_pixels, hashes=tuple(map(hashing.hash_of, views[:, 0])), views=torch.from_numpy(views))
    return dataclasses.replace(split, content=split.digest())


def _with_content(split: Split) -> Split:
    if split.content:
        return split
    return dataclasses.replace(split, content=hashing.of_tensors([split.images]))
