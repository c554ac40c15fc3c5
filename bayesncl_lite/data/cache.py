"""Decode a source once, and serve it from disk for as long as its files stay the same.

index.json          the source's signature, and each split's names, labels and hashes
SPLIT-STAMP.u8      raw pixels [N, side, side, 3]

A new version gets a new stamp, because Windows neither replaces nor removes a file that is mapped.
"""

import contextlib
import dataclasses
import hashlib
import json
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..system import progress_bar
from ..system.files import PARTIAL, replacing, write_atomically
from . import disk_arrays
from .dataset import Dataset, ReadingRules, Split
from .labels import class_numbers
from .splitting import NEARLY_BLACK, Divider, Source, hash_of, warn_of_faults

VERSION = 3  # raise it when decoding or splitting changes
SPLITS = ("train", "test")
Index = dict[str, Any]


def cached(source: Source, path: Path, side: int, reading: ReadingRules, variant: object = "") -> Dataset:
    """The images of `source`, which lies at `path`. Each side and variant of a path has its own cache."""
    folder = disk_arrays.cache_folder(
        "images", disk_arrays.digest(str(path.resolve()), side, variant, reading.first_rules)
    )
    signature = f"{VERSION}-{source.signature}"
    if not (index := _sound_index(folder, signature, reading)):
        with disk_arrays.filling(folder, len(source.entries) * side * side * 3):
            index = _sound_index(folder, signature, reading)
            index = index or _build(folder, signature, source, path, side, reading)
    warn_of_faults(index["skipped"], index["dark"], path, folder / "index.json")
    present = {label for split in SPLITS for label in index[split]["labels"]}
    classes = tuple(name for name in source.classes if name in present)

    def opened(split: str) -> Split:
        part, shape = index[split], (len(index[split]["names"]), side, side, 3)
        pixels = _pixels(folder, split, index)
        return Split(
            disk_arrays.open_mapped(pixels, shape, np.uint8)
            if shape[0]
            else torch.empty(shape, dtype=torch.uint8),
            class_numbers(part["labels"], classes) if classes else None,
            names=tuple(part["names"]),
            hashes=tuple(part["hashes"]),
            content=part["content"],
        )

    reading = dataclasses.replace(reading, levels=index["levels"] and tuple(index["levels"]))
    return Dataset(
        path.stem if path.is_file() else path.name, opened("train"), opened("test"), classes, (), reading
    )


def _pixels(folder: Path, split: str, index: Index) -> Path:
    return folder / f"{split}-{index['stamp']}.u8"


def _sound_index(folder: Path, signature: str, reading: ReadingRules) -> Index | None:
    """The index, if the cache is of these files and still holds what was written."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        index = json.loads((folder / "index.json").read_bytes())
        levels = index["levels"] == list(reading.levels) if reading.levels else index["own_levels"]
        if levels and index["signature"] == signature and index.pop("digest") == disk_arrays.digest(index):
            whole = (disk_arrays.contents(_pixels(folder, s, index)) == index[s]["content"] for s in SPLITS)
            return index if all(whole) else None
    return None


def _build(
    folder: Path, signature: str, source: Source, path: Path, side: int, reading: ReadingRules
) -> Index:
    # Old files are removed, never overwritten, so a process that has them open goes on undisturbed.
    for stale in [folder / "index.json", *folder.glob("*.u8"), *folder.glob(f"*{PARTIAL}")]:
        with contextlib.suppress(OSError):
            stale.unlink()
    index: Index = {"signature": signature, "source": str(path), "own_levels": reading.levels is None}
    reading, count = source.with_levels(reading), len(source.entries)
    index |= {"levels": reading.levels and list(reading.levels), "stamp": uuid.uuid4().hex[:8]}
    index |= {"skipped": {}, "dark": [], **{s: {"names": [], "labels": [], "hashes": []} for s in SPLITS}}
    contents = {split: hashlib.sha256() for split in SPLITS}
    divider = Divider(source.classes, source.divided or reading.first_rules)
    with contextlib.ExitStack() as stack:
        files = {split: stack.enter_context(replacing(_pixels(folder, split, index))) for split in SPLITS}
        bar = stack.enter_context(progress_bar(count, f"reading {path.name}", show=count > 500, unit="image"))
        for entry, pixels in zip(source.entries, source.pixels(side, reading), strict=True):
            bar.update()
            if isinstance(pixels, str):  # it takes no turn, so the split is the same with or without it
                index["skipped"][entry.name] = pixels
                continue
            if pixels.max() <= NEARLY_BLACK:
                index["dark"].append(entry.name)
            split = divider.side(entry, image_hash := hash_of(pixels))
            files[split].write(pixels.tobytes())
            contents[split].update(pixels.tobytes())
            for key, value in (("names", entry.name), ("labels", entry.label), ("hashes", image_hash)):
                index[split][key].append(value)
    for split in SPLITS:
        index[split]["content"] = contents[split].hexdigest()
    write_atomically(folder / "index.json", json.dumps(index | {"digest": disk_arrays.digest(index)}))
    return index
