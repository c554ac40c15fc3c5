"""A user's folder or archive as a data set."""

import dataclasses
import functools
import hashlib
import warnings
from pathlib import Path

import numpy as np
import torch

from ..config import Config
from ..data.dataset import Dataset, ReadingRules, Split, joined
from ..system import UserError, hashing
from . import archives, copies, decoding, folders, splitting
from .labels import class_numbers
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

    def split(self, hold_out: bool = True) -> Dataset:
        """As the user divided it, or else with a fifth held out. Each image knows its near copies."""
        groups = copies.groups_of(self.whole, self.path, self.reading)
        if len(self.parts) == 2:
            each = zip(self.parts, groups.split([len(part) for part in self.parts]), strict=True)
            return self._dataset(*(dataclasses.replace(part, groups=numbers) for part, numbers in each))
        as_listed = self.source.divided or self.reading.oldest_rules
        is_test = splitting.held_out_rows(self.source, self.entries, groups.tolist(), as_listed) & hold_out
        whole = dataclasses.replace(self.whole, groups=groups)
        return self._dataset(whole.where(~is_test), whole.where(is_test))

    def _dataset(self, train: Split, test: Split) -> Dataset:
        name = self.path.stem if self.path.is_file() else self.path.name
        return Dataset(name, _with_content(train), _with_content(test), self.classes, (), self.reading)


def read(path: Path, config: Config, side: int, reading: ReadingRules) -> OwnData:
    """Pictures become squares of `side`."""
    if not (path.is_dir() or archives.is_archive(path)):
        kinds = f"{', '.join(archives.SUFFIXES[:-1])} or {archives.SUFFIXES[-1]}"
        raise UserError(f"data must be a folder of images or a file that ends in {kinds}; got {path}")
    if archives.views_width(path):
        source, matrices = archives.read_matrices(path, reading)
        entries, parts, classes = source.entries, list(map(_embeddings, matrices)), source.classes
    else:
        if path.is_dir():
            source = folders.for_training(path, config.classes, config.labels, reading)
        else:
            source = archives.read(path, reading)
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
    return dataclasses.replace(split, content=hashlib.sha256(split.images.numpy().data).hexdigest())
