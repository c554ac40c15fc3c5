"""Decode a source once, and serve its two splits from the cache for as long as its files stay the same."""

import dataclasses
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..data.dataset import Dataset, ReadingRules, Split
from ..system import disk_arrays, hashing
from . import old_cache as cache
from . import pictures
from .labels import class_numbers
from .splitting import Divider, Source, warn_of_faults

VERSION = 4  # raise it when decoding or splitting changes
SPLITS = ("train", "test")


def decoded(source: Source, path: Path, side: int, reading: ReadingRules, variant: object = "") -> Dataset:
    """The images of `source`, which lies at `path`. Each side and variant of a path has its own cache."""
    key = hashing.digest(str(path.resolve()), side, variant, reading.first_rules)
    folder = disk_arrays.cache_folder("images", key)

    def version(extent: pictures.Extent | None) -> str:
        return hashing.digest(VERSION, source.signature, pictures.levels_for(extent, reading))

    def fill(files: dict[str, BinaryIO]) -> dict[str, Any]:
        listed: dict[str, list] = {split: [] for split in SPLITS}
        divider = Divider(source.classes, source.divided or reading.first_rules)
        for entry, pixels in source.squares(side, reading):  # an unreadable file takes no turn
            image_hash = hashing.hash_of(pixels)
            split = divider.side(entry, image_hash)
            files[split].write(pixels.tobytes())
            listed[split].append((entry.name, entry.label, image_hash))
        faults = {"skipped": source.skipped, "dark": source.dark}
        return {"version": version(source.extent), "extent": source.extent, **faults, **listed}

    size = len(source.entries) * side * side * 3
    notes, files = cache.cached_files(
        folder, SPLITS, size, fill, is_current=lambda notes: notes["version"] == version(notes["extent"])
    )
    warn_of_faults(notes["skipped"], notes["dark"], path, folder / cache.INDEX)
    present = {label for split in SPLITS for _, label, _ in notes[split]}
    classes = tuple(name for name in source.classes if name in present)

    def opened(split: str) -> Split:
        names, labels, hashes = (tuple(row[column] for row in notes[split]) for column in range(3))
        images = disk_arrays.open_mapped(files[split], (len(names), side, side, 3), np.uint8)
        numbers = class_numbers(labels, classes) if classes else None
        return Split(images, numbers, names=names, hashes=hashes, content=hashing.contents(files[split]))

    name = path.stem if path.is_file() else path.name
    scaled = dataclasses.replace(reading, levels=pictures.levels_for(notes["extent"], reading))
    return Dataset(name, opened("train"), opened("test"), classes, (), scaled)
