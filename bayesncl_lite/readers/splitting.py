"""One rule for a user's folders, arrays and stored views: what is held out, and what is scored."""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data.dataset import UNLABELLED, Dataset, ReadingRules, Split
from ..system import UserError, and_more, disk_arrays, progress_bar
from .labels import warn_of_unlabelled
from .pictures import Extent, Picture, decode_all, extent_of, levels_for

TEST_EVERY = 5
LISTED_SKIPS = 20
NEARLY_BLACK = 16  # of 255

SplitRecord = dict[str, list[list[str]]]  # the name and the hash of each image of a run, by split


class Entry(NamedTuple):
    name: str
    label: str | None  # the class name
    split: str | None  # train or test; None until its turn comes


@dataclass(frozen=True)
class Source:
    """Images that are listed but not yet read."""

    entries: list[Entry]
    pictures: Callable[[], Iterable[Picture]]  # one for each entry
    deep: Callable[[], Iterable[np.ndarray]]  # the values of those that have more than 8 bits
    classes: tuple[str, ...] = ()  # in the order of their numbers
    divided: bool = False  # the user has chosen the splits
    signature: str = ""  # changes when the files do
    width: int | None = None  # D, if the rows are stored views and not pictures
    skipped: dict[str, str] = field(default_factory=dict)  # what `squares` could not read, and why
    dark: list[str] = field(default_factory=list)  # what it found nearly black

    @functools.cached_property
    def extent(self) -> Extent | None:
        return extent_of(self.deep())

    def squares(self, side: int, reading: ReadingRules) -> Iterator[tuple[Entry, np.ndarray]]:
        """Each image that can be read, as uint8 [side, side, 3]."""
        reading, count = replace(reading, levels=levels_for(self.extent, reading)), len(self.entries)
        with progress_bar(count, "reading images", show=count > 500, unit="image") as bar:
            for entry, pixels in zip(self.entries, decode_all(self.pictures(), side, reading), strict=True):
                bar.update()
                if isinstance(pixels, str):
                    self.skipped[entry.name] = pixels
                    continue
                if pixels.max() <= NEARLY_BLACK:
                    self.dark.append(entry.name)
                yield entry, pixels


class Divider:
    """Holds out every fifth image of each class. A copy joins its original, and the unlabelled train."""

    def __init__(self, classes: Sequence[str] = (), as_they_come: bool = False) -> None:
        self.classes, self.as_they_come = set(classes), as_they_come
        self.seen: Counter[str | None] = Counter()
        self.sides: dict[str, str] = {}

    def side(self, entry: Entry, image_hash: str) -> str:
        if not self.as_they_come:
            if image_hash in self.sides:
                return self.sides[image_hash]
            if self.classes and entry.label not in self.classes:
                return self.sides.setdefault(image_hash, "train")
        self.sides[image_hash] = entry.split or self.turn(entry.label)
        return self.sides[image_hash]

    def turn(self, label: str | None) -> str:
        self.seen[label] += 1
        return "test" if self.seen[label] % TEST_EVERY == 2 else "train"


def seeded_sides(labels: Sequence[str | None]) -> list[str]:
    """The turns of rows that are taken in a fixed random order."""
    sides, divider = [""] * len(labels), Divider()
    for row in np.random.RandomState(0).permutation(len(labels)):  # unlike default_rng, fixed for ever
        sides[row] = divider.turn(labels[row])
    return sides


def scorable(dataset: Dataset, where: object) -> Dataset:
    """Without the test images that have no label or are copies of training images."""
    train, test = dataset.train, dataset.test
    if len(dataset.classes) == 1:
        warnings.warn(f"{where} has only the class {dataset.classes[0]!r}, so it is unlabelled", stacklevel=2)
        train, test = (replace(split, labels=None) for split in (train, test))
        dataset = replace(dataset, classes=())
    if train.labels is not None and test.labels is not None:
        warn_of_unlabelled(int((torch.cat([train.labels, test.labels]) == UNLABELLED).sum()), where)
    if len(train) < 2 or not len(test):
        raise UserError(
            f"{where} has too few readable images that differ: {len(train)} for training and {len(test)} "
            "for testing; the least is 2 and 1"
        )
    return replace(dataset, train=train, test=unseen(test, train.hashes or (), where))


def unseen(test: Split, trained: Sequence[str], where: object) -> Split:
    """The labelled images of `test` whose hashes are not among `trained`."""
    known = set(trained)
    new = [image not in known for image in test.hashes or [""] * len(test)]
    if copies := new.count(False):
        count = f"{copies:,} of the {len(test):,} test images in {where} are also training images"
        if copies == len(test):
            raise UserError(f"{count}, so none is left to score")
        warnings.warn(f"{count}, and are left out of the scores", stacklevel=2)
    test = test.where(new)
    if test.labels is not None:
        test = test.where(test.labels != UNLABELLED)
    if not len(test):
        raise UserError(f"no test image in {where} has a label")
    return test


def record_of(dataset: Dataset) -> SplitRecord:
    splits = {"train": dataset.train, "test": dataset.test}
    return {k: list(map(list, zip(s.names or (), s.hashes or (), strict=True))) for k, s in splits.items()}


def as_recorded(dataset: Dataset, record: SplitRecord, where: object) -> Dataset:
    """Those of all the images that a run had, each on the side where it had it."""
    pool = _both(dataset.train, dataset.test)
    pairs = list(zip(pool.names or (), pool.hashes or (), strict=True))
    # By its pixels, or else by its name: another decoder may round a JPEG file otherwise.
    rows = {key: row for row, pair in enumerate(pairs) for key in (pair, *pair)}
    found = {
        side: [rows.get((name, image), rows.get(image, rows.get(name))) for name, image in listed]
        for side, listed in record.items()
    }
    kept = {side: list(dict.fromkeys(row for row in found[side] if row is not None)) for side in found}
    if len(kept["train"]) < 2 or not kept["test"]:
        raise UserError(f"{where} no longer holds the run's images; to score it on them, use evaluate(data=)")
    warnings.warn(
        f"{where} has changed since training; the run keeps its own test set, of which "
        f"{len(kept['test']):,} of {len(found['test']):,} images are left",
        stacklevel=2,
    )
    train, test = (pool.take(torch.tensor(kept[side])) for side in ("train", "test"))
    return replace(dataset, train=train, test=unseen(test, [x for _, x in record["train"]], where))


def _both(first: Split, second: Split) -> Split:
    def both(name: str) -> Any:
        a, b = getattr(first, name), getattr(second, name)
        if not isinstance(a, torch.Tensor):
            return a and a + b
        if name == "views":  # only view 0 is scored, and the test images may have no other
            b = b if b.shape[1] == a.shape[1] else b[:, :1].expand(-1, a.shape[1], -1)
        return torch.cat([a, b], out=disk_arrays.allocate((len(a) + len(b), *a.shape[1:]), a.dtype))

    return Split(**{each.name: both(each.name) for each in fields(Split)})


def warn_of_faults(skipped: dict[str, str], dark: list[str], where: object, full_list: object = None) -> None:
    """A warning for each unreadable file, or given a full list for the first few; and one for the dark."""
    shown = list(skipped.items())[: LISTED_SKIPS if full_list else None]
    for name, cause in shown:
        warnings.warn(f"skipped {name} in {where}: {cause}", stacklevel=2)
    if len(shown) < len(skipped):
        warnings.warn(f"skipped {len(skipped) - len(shown)} more files; {full_list} lists all", stacklevel=2)
    if dark:
        advice = "if its values use only the low end of their range, rescale them to 8 bits"
        warnings.warn(f"{and_more(dark)} in {where} is nearly black; {advice}", stacklevel=2)
