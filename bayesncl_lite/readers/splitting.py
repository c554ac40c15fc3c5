"""One rule for a user's folders, arrays and embeddings: what is held out, and what is scored."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ..data.dataset import UNLABELLED, Dataset, Split, joined
from ..system import UserError
from .labels import say_once
from .source import Entry, Source

TEST_EVERY = 5

SplitRecord = dict[str, list[list[str]]]  # the name and the hash of each image of a run, by split


def _next_side(counts: Counter[str | None], label: str | None) -> str:
    """Every fifth image of a class is held out, starting with its second."""
    counts[label] += 1
    return "test" if counts[label] % TEST_EVERY == 2 else "train"


def seeded_sides(labels: Sequence[str | None]) -> list[str]:
    """`train` or `test` for each row, when the rows are taken in a fixed random order."""
    sides, counts = [""] * len(labels), Counter[str | None]()
    for row in np.random.RandomState(0).permutation(len(labels)):  # unlike default_rng, fixed for ever
        sides[row] = _next_side(counts, labels[row])
    return sides


def held_out_rows(source: Source, entries: list[Entry], groups: list[int]) -> torch.Tensor:
    """[N] bool. Unless the user chose the split, copies stay together and the unlabelled are trained on."""
    classes, counts = set(source.classes), Counter[str | None]()
    if source.divided:
        sides = [entry.split or _next_side(counts, entry.label) for entry in entries]
        return torch.tensor([side == "test" for side in sides], dtype=torch.bool)
    side_of_group: dict[int, str] = {}
    for entry, group in zip(entries, groups, strict=True):
        if classes and entry.label not in classes:
            side_of_group.setdefault(group, "train")
        elif group not in side_of_group:
            side_of_group[group] = entry.split or _next_side(counts, entry.label)
    return torch.tensor([side_of_group[group] == "test" for group in groups], dtype=torch.bool)


def scorable(dataset: Dataset, where: object, needs_test: bool) -> Dataset:
    """Without the test images that have no label or are copies of training images."""
    train, test = dataset.train, dataset.test
    if train.labels is not None and test.labels is not None:
        unlabelled = int((torch.cat([train.labels, test.labels]) == UNLABELLED).sum())
        if unlabelled:
            say_once(f"{unlabelled:,} rows of {where} have no label, so they are not scored.")
    if len(train) < 2 or (needs_test and not len(test)):
        raise UserError(
            f"{where} has too few readable images that differ: {len(train)} for training and {len(test)} "
            f"for testing; the least is 2 and {int(needs_test)}"
        )
    return replace(dataset, test=unseen(test, copies_of(train, test), where))


def copies_of(train: Split, test: Split) -> list[bool]:
    """For each test image, whether a copy of it is in `train`. The two are parts of one set."""
    if train.groups is None or test.groups is None:
        return [False] * len(test)
    return torch.isin(test.groups, train.groups).tolist()


def unseen(test: Split, trained_on: Sequence[bool], where: object) -> Split:
    """The labelled images of `test` that were not `trained_on`."""
    if not len(test):
        return test
    if copies := sum(trained_on):
        count = f"{copies:,} of the {len(test):,} test images in {where} are also training images"
        if copies == len(test):
            raise UserError(f"{count}, so none is left to score. Train on this data, which holds some out")
        warnings.warn(f"{count} or near copies of them, and are left out of the scores", stacklevel=2)
    test = test.where([not seen for seen in trained_on])
    if test.labels is not None:
        test = test.where(test.labels != UNLABELLED)
    if not len(test):
        raise UserError(f"no test image in {where} has a label")
    return test


def record_of(dataset: Dataset) -> SplitRecord:
    splits = {"train": dataset.train, "test": dataset.test}
    return {k: list(map(list, zip(s.names or (), s.hashes or (), strict=True))) for k, s in splits.items()}


def hashes_in(record: SplitRecord) -> set[str]:
    return {image for listed in record.values() for _, image in listed}


def as_recorded(dataset: Dataset, record: SplitRecord, where: object, files: bool) -> Dataset:
    """Those of all the images that a run had, each on the side where it had it.

    An image is found by its values. Only `files` are also found by name, since another decoder may round a
    JPEG otherwise; a row of an array has no name but its position, which says nothing.
    """
    pool, known = joined(dataset.train, dataset.test), hashes_in(record)
    rows: dict[object, int] = {}
    for row, (name, image) in enumerate(zip(pool.names or (), pool.hashes or (), strict=True)):
        rows[name, image] = rows[image] = row
        if files and image not in known:
            rows[name] = row

    def found(side: str) -> Split:
        places = (rows.get((name, image), rows.get(image, rows.get(name))) for name, image in record[side])
        return pool.take(torch.tensor([row for row in dict.fromkeys(places) if row is not None]).long())

    train, test = found("train"), found("test")
    if len(train) < 2 or (record["test"] and not len(test)):
        raise UserError(f"{where} no longer holds the run's images; to score it on them, use evaluate(data=)")
    trained = {image for _, image in record["train"]}
    return replace(dataset, train=train, test=unseen(test, [x in trained for x in test.hashes or ()], where))
