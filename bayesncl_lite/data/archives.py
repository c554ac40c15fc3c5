"""An .npz file of a user's images or stored views. Images are read a few at a time."""

import dataclasses
import itertools
import math
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from PIL import Image

from ..system import UserError
from ..system.formats import naming_damage, pickled
from . import disk_arrays, pictures
from .dataset import Dataset, ReadingRules, Split
from .labels import SeveralLabels, class_name, class_names, class_numbers, classes_among
from .splitting import Divider, Entry, Source, hash_of, seeded_sides

MAX_ASPECT = 8
# The names under which rows may be stored, each with the name of its labels.
_WHOLE = {"views": "labels", "images": "labels", "x": "y", "X": "y", "arr_0": "arr_1"}
_TRAIN = {
    "train_views": "train_labels",
    "train_images": "train_labels",
    "x_train": "y_train",
    "X_train": "y_train",
}
_HELD_OUT = {
    rows.replace("train", split): labels.replace("train", split)
    for split in ("test", "val")
    for rows, labels in _TRAIN.items()
}
_LABELS_OF = _WHOLE | _TRAIN | _HELD_OUT


def read(path: Path) -> Source:
    """The rows under the known keys. Without a held-out array, a seeded fifth of each class is held out."""
    with naming_damage(path), zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
        keys = _keys(path, arrays.files)
        counts = [_checked_count(path, key) for key in keys]
        classes = list(map(class_name, arrays["classes"].flat)) if "classes" in arrays else []
        labels = _labels(path, arrays, dict(zip(keys, counts, strict=True)), classes)
        signature = disk_arrays.digest(
            [(item.filename, item.CRC, item.file_size) for item in archive.infolist()]
        )
    names = [f"{key}[{row}]" for key, count in zip(keys, counts, strict=True) for row in range(count)]
    sides = ["train"] * counts[0] + ["test"] * counts[1] if len(keys) == 2 else seeded_sides(labels)
    return Source(
        list(map(Entry, names, labels, sides)),
        signature,
        lambda side, reading: (pixels for key in keys for pixels in _squares(path, key, side, reading)),
        lambda: (image for key in keys for image in _deep(path, key)),
        tuple(dict.fromkeys(classes)) if classes and any(labels) else classes_among(labels),
        divided=len(keys) == 2,
    )


def views_width(path: Path) -> int | None:
    """D, if `path` is a file of stored views: any encoder's features [N, V, D] of V views of each image."""
    if not (path.is_file() and path.suffix.lower() == ".npz"):
        return None
    with naming_damage(path), np.load(path, allow_pickle=False) as arrays:
        key = next((key for key in ("train_views", "views") if key in arrays), None)
    if key and (len(shape := _header(path, key)[0]) != 3 or shape[1] < 2 or 0 in shape):
        raise UserError(f"{key} in {path} must be [N, V, D], with 2 views or more; got {list(shape)}")
    return shape[2] if key else None


def read_views(path: Path, reading: ReadingRules) -> Dataset:
    source, splits = read(path), []
    with naming_damage(path), np.load(path, allow_pickle=False) as arrays:
        parts = [np.ascontiguousarray(arrays[key], np.float32) for key in _keys(path, arrays.files)]
    entries = iter(source.entries)
    for part in parts:
        if not np.isfinite(part).all():
            raise UserError(f"the views in {path} hold NaN or infinity")
        views, own = (
            torch.from_numpy(part).view(len(part), -1, part.shape[-1]),
            list(itertools.islice(entries, len(part))),
        )
        split = Split(
            torch.empty(len(part), 0, 0, 3, dtype=torch.uint8),
            class_numbers((entry.label for entry in own), source.classes) if source.classes else None,
            names=tuple(entry.name for entry in own),
            hashes=tuple(map(hash_of, views[:, 0].numpy())),
            views=views,
        )
        splits.append(dataclasses.replace(split, content=split.digest()))
    if not source.divided:
        divider = Divider(source.classes, reading.first_rules)
        held_out = torch.tensor(
            [side == "test" for side in map(divider.side, source.entries, split.hashes or ())]
        )
        splits = [splits[0].where(~held_out), splits[0].where(held_out)]
    return Dataset(path.stem, splits[0], splits[1], source.classes, (), reading)


def _keys(path: Path, present: list[str]) -> list[str]:
    """The array to train on, and the held-out one if there is any."""
    views = "views" in present or "train_views" in present
    first, held_out = (
        [key for key in known if key in present and key.endswith("views") == views]
        for known in (_TRAIN | _WHOLE, _HELD_OUT)
    )
    if first[:1] == ["train_views"] and not held_out:
        raise UserError(f"{path} has train_views but no test_views; to have it split, name it views")
    if first:
        return first[:1] + held_out[:1]
    if len(present) == 1:
        return present
    raise UserError(f"{path} needs an array named images or train_images; it has {present}")


def _labels(path: Path, arrays: Any, counts: dict[str, int], classes: list[str]) -> list[str | None]:
    """The class name of each row of all arrays."""
    found: list[str | None] = []
    keys = {_LABELS_OF[key]: count for key, count in counts.items() if _LABELS_OF.get(key, "") in arrays}
    if 0 < len(keys) < len(counts):
        raise UserError(f"{path} has labels for only one of {' and '.join(counts)}")
    for key, count in keys.items():
        if (array := arrays[key]).shape[:1] != (count,):
            rows = "rows of views" if min(counts).endswith("views") else "images"
            raise UserError(f"{path} has {count} {rows} but {key} is shaped {list(array.shape)}")
        try:
            names = class_names(array, f"{key} in {path}")
        except SeveralLabels:
            warnings.warn(f"{key} in {path} has several labels for an image, so none is used", stacklevel=2)
            return [None] * sum(counts.values())
        known = {name if array.dtype.kind in "US" else str(n): name for n, name in enumerate(classes)}
        if classes and (unknown := set(names) - {*known, "-1"}):
            raise UserError(
                f"{key} in {path} has {min(unknown)!r}, which is not among its {len(classes)} classes"
            )
        found += [known.get(name, name) for name in names]
    return found or [None] * sum(counts.values())


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)


def _header(path: Path, key: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    with naming_damage(path), zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        return _read_header(file)


def _checked_count(path: Path, key: str) -> int:
    shape, _, dtype = _header(path, key)
    if dtype.hasobject:
        raise pickled(path)
    if width := views_width(path):  # test images need only one view, so [N, D] will do
        if dtype.kind != "f" or len(shape) not in (2, 3) or shape[-1] != width or 0 in shape:
            raise UserError(f"{key} in {path} must be floats [N, V, {width}]; got {dtype} {list(shape)}")
        return shape[0]
    coloured = len(shape) == 4 and (shape[3] in (1, 3, 4) or shape[1] in (1, 3, 4))
    if not (coloured or len(shape) == 3) or dtype.kind not in "buif" or 0 in shape:
        raise UserError(
            f"{key} in {path} must be numbers shaped [N, H, W], [N, H, W, C] or [N, C, H, W] "
            f"with 1, 3 or 4 channels; got {dtype} {list(shape)}"
        )
    sides = shape[1:3] if len(shape) == 3 or shape[3] in (1, 3, 4) else shape[2:]
    if max(sides) > MAX_ASPECT * min(sides):
        raise UserError(
            f"{key} in {path} is shaped {list(shape)}: an image's long side may be "
            f"{MAX_ASPECT} times its short one at most, so these look like features, not images"
        )
    if math.prod(sides) > pictures.MAX_PIXELS:
        raise UserError(f"{key} in {path} has images of more than {pictures.MAX_PIXELS:,} pixels, the limit")
    return shape[0]


def _rows(path: Path, key: str) -> Iterator[np.ndarray]:
    with naming_damage(path), zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        shape, by_column, dtype = _read_header(file)
        if by_column:  # an image's values are spread over the whole array
            yield from np.frombuffer(file.read(), dtype).reshape(shape, order="F")
            return
        for _ in range(shape[0]):
            yield np.frombuffer(file.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(shape[1:])


def _deep(path: Path, key: str) -> Iterator[np.ndarray]:
    for image in _rows(path, key) if _header(path, key)[2] != np.uint8 else ():
        if image.dtype.kind == "f" and not 0 <= image.min() <= image.max() < math.inf:
            raise UserError(
                f"{key} in {path} must lie in 0..1 or run upwards from 0, but an image runs from "
                f"{image.min():g} to {image.max():g}; undo any normalisation"
            )
        yield image


def _squares(path: Path, key: str, side: int, reading: ReadingRules) -> Iterator[np.ndarray]:
    first_levels = reading.first_rules and _header(path, key)[2] == np.uint16
    levels = (0, 65_535) if first_levels else reading.levels or pictures.levels_of(_deep(path, key))
    for image in _rows(path, key):
        if image.ndim == 3:
            image = image if image.shape[2] in (1, 3, 4) else image.transpose(1, 2, 0)
            image = image[..., 0] if image.shape[2] == 1 else image
        if levels and image.dtype != np.uint8:
            image = pictures.to_bytes(image, levels)
        yield pictures.square(Image.fromarray(image), side, reading)
