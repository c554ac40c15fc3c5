"""Named arrays, from a NumPy file or from Python: a user's images, or stored views of them."""

import dataclasses
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.dataset import Dataset, ReadingRules, Split
from ..system import UserError, hashing
from ..system.formats import NUMPY_SUFFIXES, read_arrays
from . import pictures
from .labels import SeveralLabels, class_name, class_names, class_numbers, classes_among
from .splitting import Divider, Entry, Source, seeded_sides

Arrays = Mapping[str, Any]  # each an array, or a `LazyArray`
MAX_ASPECT = 8
# The names under which rows may be stored, in order of preference, each with the name of its labels.
_TRAIN = {"train_images": "train_labels", "x_train": "y_train", "X_train": "y_train"}
_TRAIN |= dict.fromkeys(("train_views", "train_embeddings", "train_features"), "train_labels")
_WHOLE = {"images": "labels", "x": "y", "X": "y", "arr_0": "arr_1"}
_WHOLE |= dict.fromkeys(("views", "embeddings", "features"), "labels")
_HELD_OUT = {
    rows.replace("train", split): labels.replace("train", split)
    for split in ("test", "val")
    for rows, labels in _TRAIN.items()
}
_LABELS_OF = _WHOLE | _TRAIN | _HELD_OUT


def read(path: Path, reading: ReadingRules) -> Source:
    return source_of(read_arrays(path), path, reading, hashing.digest(hashing.stamp(path)))


def is_archive(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in NUMPY_SUFFIXES


def views_width(path: Path) -> int | None:
    """D, if `path` is a file of stored views: any encoder's features, [N, V, D] or for one view [N, D]."""
    return _width(_parts(read_arrays(path), path), path) if is_archive(path) else None


def read_views(path: Path, reading: ReadingRules) -> Dataset:
    arrays, splits = read_arrays(path), []
    arrays |= {key: np.asarray(part) for key, part in _parts(arrays, path).items()}  # read them once
    source = source_of(arrays, path, reading)
    for key, part in _parts(arrays, path).items():
        views = torch.from_numpy(np.ascontiguousarray(part, np.float32)).view(len(part), -1, part.shape[-1])
        names, labels, _ = zip(*(x for x in source.entries if x.name.startswith(f"{key}[")), strict=True)
        numbers = class_numbers(labels, source.classes) if source.classes else None
        no_pixels = torch.empty(len(part), 0, 0, 3, dtype=torch.uint8)
        hashes = tuple(map(hashing.hash_of, views[:, 0].numpy()))
        split = Split(no_pixels, numbers, names=names, hashes=hashes, views=views)
        splits.append(dataclasses.replace(split, content=split.digest()))
    if not source.divided:
        sides = list(map(Divider(source.classes, reading.first_rules).side, source.entries, hashes))
        splits = [splits[0].where([side == wanted for side in sides]) for wanted in ("train", "test")]
    return Dataset(path.stem, splits[0], splits[1], source.classes, (), reading)


def source_of(arrays: Arrays, where: object, reading: ReadingRules, signature: str = "") -> Source:
    """The rows under the known keys. Without a held-out array, a seeded fifth of each class is held out."""
    parts = _parts(arrays, where)
    width, counts = _width(parts, where), {key: part.shape[0] for key, part in parts.items() if part.shape}
    for key, part in parts.items():
        if not width:
            _check_images(part, f"{key} in {where}")
        elif not np.isfinite(part).all():
            raise UserError(f"{key} in {where} holds NaN or infinity")
    classes = list(map(class_name, np.asarray(arrays.get("classes", ())).flat))
    labels = _labels(arrays, counts, classes, where) or [None] * sum(counts.values())
    names = [f"{key}[{row}]" for key, count in counts.items() for row in range(count)]
    divided = len(parts) == 2
    sides = np.repeat(["train", "test"], list(counts.values())).tolist() if divided else seeded_sides(labels)
    least = -math.inf if reading.levels and reading.levels[0] < 0 else 0

    def deep(keys: Iterable[str] = parts) -> Iterator[np.ndarray]:
        for key in (key for key in keys if not width and parts[key].dtype != np.uint8):
            for image in parts[key]:
                if image.dtype.kind == "f" and not least <= image.min() <= image.max() < math.inf:
                    raise UserError(
                        f"{key} in {where} must lie in 0..1 or run upwards from 0, but an image runs from "
                        f"{image.min():g} to {image.max():g}; undo any normalisation"
                    )
                yield image

    def rows() -> Iterator[np.ndarray]:
        for key, part in parts.items():
            own_white = reading.first_rules and part.dtype != np.uint16 and pictures.extent_of(deep([key]))
            levels = pictures.levels_for(own_white or None, ReadingRules())
            yield from (pictures.to_bytes(row, levels) if levels else row for row in part)

    in_order = tuple(dict.fromkeys(classes)) if classes and any(labels) else classes_among(labels)
    return Source(list(map(Entry, names, labels, sides)), rows, deep, in_order, divided, signature, width)


def _width(parts: Arrays, where: object) -> int | None:
    key, first = next(iter(parts.items()))
    if not (key.endswith("views") or (len(first.shape) == 2 and first.dtype.kind == "f")):
        return None
    for key, part in parts.items():
        shaped = len(part.shape) in (2, 3) and part.shape[-1] == first.shape[-1] and 0 not in part.shape
        if not shaped or part.dtype.kind != "f":
            found = f"{part.dtype} {list(part.shape)}"
            raise UserError(f"{key} in {where} must be floats [N, V, D] or [N, D], with one D; got {found}")
    return first.shape[-1]


def _parts(arrays: Arrays, where: object) -> Arrays:
    """The array to train on, and the held-out one if there is any."""
    views = "views" in arrays or "train_views" in arrays
    first, held_out = (
        [key for key in known if key in arrays and key.endswith("views") == views]
        for known in (_TRAIN | _WHOLE, _HELD_OUT)
    )
    if first[:1] == ["train_views"] and not held_out:
        raise UserError(f"{where} has train_views but no test_views; to have it split, name it views")
    if not first and len(arrays) != 1:
        raise UserError(f"{where} needs an array named images, embeddings or views; it has {list(arrays)}")
    return {key: arrays[key] for key in first[:1] + held_out[:1]} if first else arrays


def _labels(arrays: Arrays, counts: dict[str, int], classes: list[str], where: object) -> list[str | None]:
    found: list[str | None] = []
    keys = {_LABELS_OF[key]: count for key, count in counts.items() if _LABELS_OF.get(key, "") in arrays}
    if 0 < len(keys) < len(counts):
        raise UserError(f"{where} has labels for only one of {' and '.join(counts)}")
    for key, count in keys.items():
        array = np.asarray(arrays[key])
        if array.shape[:1] != (count,):
            rows = "rows of views" if min(counts).endswith("views") else "images"
            raise UserError(f"{where} has {count} {rows} but {key} is shaped {list(array.shape)}")
        try:
            names = class_names(array, f"{key} in {where}")
        except SeveralLabels:
            warnings.warn(f"{key} in {where} has several labels for an image, so none is used", stacklevel=2)
            return []
        known = {name if array.dtype.kind in "US" else str(n): name for n, name in enumerate(classes)}
        if classes and (unknown := set(names) - {*known, "-1"}):
            raise UserError(f"{key} in {where} has {min(unknown)!r}, not among its {len(classes)} classes")
        found += [known.get(name, name) for name in names]
    return found


def _check_images(array: Any, what: str) -> None:
    shape = list(array.shape)
    if array.dtype.hasobject:
        raise UserError(f"{what} holds Python objects, which are never unpickled; save a plain array")
    coloured = len(shape) == 4 and (shape[3] in (1, 3, 4) or shape[1] in (1, 3, 4))
    if not (coloured or len(shape) == 3) or array.dtype.kind not in "buif" or 0 in shape:
        raise UserError(
            f"{what} must be numbers shaped [N, H, W], [N, H, W, C] or [N, C, H, W] "
            f"with 1, 3 or 4 channels; got {array.dtype} {shape}"
        )
    sides = shape[1:3] if len(shape) == 3 or shape[3] in (1, 3, 4) else shape[2:]
    if max(sides) > MAX_ASPECT * min(sides):
        raise UserError(
            f"{what} is shaped {shape}: an image's long side may be {MAX_ASPECT} times its short one "
            "at most, so these look like features; if they are, name the array views"
        )
    if math.prod(sides) > pictures.MAX_PIXELS:
        raise UserError(f"{what} has images of more than {pictures.MAX_PIXELS:,} pixels, the limit")
