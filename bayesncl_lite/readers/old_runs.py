"""A user's data, read as a run of format 1 read it. Each piece here replaces one step of today's readers."""

import dataclasses
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import torch

from ..config import Config
from ..data.dataset import Dataset, ReadingRules
from . import archives, folders, keys, pictures, splitting
from .arrays import Arrays
from .image_labels import Labeller, Labels
from .joining import Join, Rows, join, matching_rows
from .label_table import read_labels
from .own_data import OwnData
from .source import Source


def source_at(path: Path, config: Config, reading: ReadingRules) -> Source:
    """In place of `own_data.source_at`."""
    rules = reading.old
    assert rules is not None
    if path.is_dir():
        labeller = Labeller()
        if rules.own_data:
            labeller = _FoldersFirstLabeller() if rules.folders_outrank_table else _OldLabeller()
        layout = _OldestLayout if rules.oldest else folders.Layout
        return folders.for_training(path, config.classes, config.labels, layout, labeller)
    arrays = _paired_keys_only(archives.load(path)) if rules.own_data else archives.load(path)
    source = archives.source_of(arrays, path, reading.levels, images_under_any_key=rules.own_data)
    return with_old_levels(source, arrays, reading)


def split(own: OwnData) -> Dataset:
    """Data without labels is split too. In a run's own data, only exact copies stay on one side."""
    rules = own.reading.old
    assert rules is not None
    if rules.oldest:  # every fifth image was held out as listed, even if that parted two copies
        own = dataclasses.replace(own, source=dataclasses.replace(own.source, divided=True))
    if rules.own_data:
        groups = torch.from_numpy(np.unique(own.whole.hashes or (), return_inverse=True)[1])
    else:
        groups = own.near_copies()
    return splitting.scorable(own.split(groups), own.path, needs_test=True)


def with_old_levels(source: Source, arrays: Arrays, reading: ReadingRules) -> Source:
    """The oldest runs scaled each array of pictures by its own range, unless it had 8 or 16 bits."""
    if not reading.is_oldest or source.matrices or source.extent is None:
        return source
    parts = keys.rows_of(arrays, "data", "the data").values()

    def rows() -> Iterator[np.ndarray]:
        for part in parts:
            is_scaled = part.dtype not in (np.uint8, np.uint16)
            levels = pictures.levels_for(pictures.extent_of(part)) if is_scaled else None
            yield from (pictures.to_bytes(row, levels) if levels else row for row in part)

    are_paths = any(part.dtype.kind == "U" for part in parts)
    return source if are_paths else dataclasses.replace(source, pictures=rows)


def _paired_keys_only(arrays: Arrays) -> Arrays:
    """Rows under fixed keys, and labels under the key paired with theirs. A row's name was its position."""
    pattern = r"((train|test|val)_)?(images|views|embeddings|features)|[xX](_(train|test|val))?|arr_0"
    rows = [key for key in arrays if re.fullmatch(pattern, key)]
    labels = [re.sub("images|views|embeddings|features", "labels", key) for key in rows]
    labels = [re.sub("^[xX]", "y", key).replace("arr_0", "arr_1") for key in labels]
    return {key: arrays[key] for key in (*rows, *labels, "classes") if key in arrays} or arrays


class _OldestLayout(folders.Layout):
    """A split folder has a plain name, and images lie directly in the class folders that it holds."""

    image_places = ((),)

    def split_name(self, name: str) -> tuple[str, str]:
        return name.lower(), ""

    def top_of(self, split: Path, classes: Collection[str | None]) -> Path:
        return split


class _OldLabeller(Labeller):
    """Ids may outrank file names, a whole path settles nothing, and our own exports are like any table."""

    def read(self, path: Path, key: str, classes: Collection[str]) -> Rows:
        return read_labels(path, key, classes=classes, verbatim=False)

    def join(self, names: list[str], table: Rows, what: str) -> Join:
        return join({"file names": names}, table, what, by_any_column=True)

    def meant_by(self, key: str, names: list[str]) -> list[str]:
        return names

    def class_of(self, label: str) -> str:
        return label


class _FoldersFirstLabeller(_OldLabeller):
    """A table labels only the images that have no class folder, by its first column with the most matches."""

    def open_to_table(self, images: Labels) -> list[str]:
        return [name for name, folder in images.items() if not folder]

    def join(self, names: list[str], table: Rows, what: str) -> Join:
        best = max(table.names, key=lambda title: sum(map(bool, matching_rows(names, table.names[title]))))
        return super().join(names, table._replace(names={best: table.names[best]}), what)
