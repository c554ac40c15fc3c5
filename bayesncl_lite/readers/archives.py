"""A user's images or embeddings in an archive: named arrays, from a file or from Python."""

import itertools
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..system import UserError, hashing
from ..system.formats import check_file
from . import arrays as array_files
from . import keys, pictures, tables
from .arrays import Arrays, check_finite, is_matrix
from .feature_table import features_of_frame
from .joining import Rows, are_file_names, identifying
from .labels import SeveralLabels, class_names, classes_among
from .source import Entry, Source
from .splitting import seeded_sides

SUFFIXES = (*array_files.SUFFIXES, *tables.FRAME_SUFFIXES)
MAX_ASPECT = 8


def is_archive(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in SUFFIXES


def load(path: Path) -> Arrays:
    check_file(path)
    if path.suffix.lower() in tables.FRAME_SUFFIXES:
        return arrays_of_frame(tables.read_frame(path), path)
    return array_files.load(path)


def arrays_of_frame(frame: pd.DataFrame, where: object) -> Arrays:
    """The embeddings in a data frame, and its other columns under their headings."""
    frame = tables.with_index_column(frame)
    y_is_label = "y" in frame and "x" not in frame and pd.api.types.is_integer_dtype(frame["y"])
    matrix = features_of_frame(frame.drop(columns="y") if y_is_label else frame, where)
    arrays = {}
    for name, column in frame.drop(columns=list(matrix.headings)).items():
        if all(map(np.isscalar, column)) and not column.hasnans:
            arrays[name] = np.array(column.tolist())
        elif tables.LABEL_NAME.fullmatch(name):  # a missing label is refused, and lists of them are not used
            try:
                arrays[name] = np.array(class_names(column, f"column {name} of {where}"))
            except SeveralLabels:
                _warn_of_several(name, where)
    return arrays | {"embeddings": matrix.values}


def _warn_of_several(key: str, where: object) -> None:
    warnings.warn(f"{key} in {where} has several labels for a row, so none is used", stacklevel=3)


def views_width(path: Path) -> int | None:
    """D, if `path` holds embeddings [N, D], or several views of each image [N, V, D]."""
    if not is_archive(path):
        return None
    key, rows = next(iter(keys.rows_of(load(path), "data", path).items()))
    return _views_shape(key, rows, path)[-1] if _holds_embeddings(key, rows) else None


def read_rows(path: Path, key: str, role: str) -> Rows:
    """For `audit`: the array `key`, or else the file's features, embeddings or labels, with their names."""
    arrays = array_files.load(path)
    if key and key not in arrays:
        raise UserError(f"{path} has no array named {key}, only {list(arrays)}; choose one as {path}:NAME")
    if role == "labels":
        chosen = [key] if key else _labels_keys(arrays, path)
        parts = {each: np.array(keys.labels_of(arrays, each, path)) for each in chosen}
    else:
        pair = keys.top_k_keys(arrays)
        chosen = pair if key in pair else [key] if key else list(arrays)
        parts = keys.rows_of({each: arrays[each] for each in chosen}, role, path)
        parts = {each: _first_view(each, np.asarray(rows)) for each, rows in parts.items()}
    if len({part.shape[1:] for part in parts.values()}) > 1:
        raise UserError(f"{' and '.join(parts)} in {path} differ in width; choose one as {path}:NAME")
    first, *held_out = parts.values()
    title = f"array {' and '.join(parts)}" if len(arrays) > 1 else "the file's array"
    return Rows(np.concatenate([first, *held_out]) if held_out else first, _names(arrays, parts), [title])


def _labels_keys(arrays: Arrays, path: Path) -> list[str]:
    """The key of each split's labels. The archive may hold labels alone."""
    if len(arrays) == 1:
        return list(arrays)
    try:
        parts = list(keys.rows_of(arrays, "features", path))
    except UserError:
        parts = [""]
    found = [keys.labels_key(arrays, part, path) for part in parts]
    if not all(found):
        raise UserError(f"{path} has no array named labels, only {list(arrays)}; choose one as {path}:NAME")
    return found


def _first_view(key: str, rows: np.ndarray) -> np.ndarray:
    return rows[:, 0] if keys.stem_of(key) == "views" and rows.ndim == 3 else rows


def _names(arrays: Arrays, parts: Arrays) -> dict[str, list[str]]:
    """The columns of names that every part has, one part after the other."""
    each = [keys.names_of(arrays, key, part.shape[0]) for key, part in parts.items() if part.shape]
    shared = [title for names in each[:1] for title in names if all(title in other for other in each)]
    return {title: [cell for names in each for cell in names[title]] for title in shared}


def source_of(
    arrays: Arrays, where: object, levels: pictures.Levels | None = None, images_under_any_key: bool = False
) -> Source:
    """The rows with their labels and names. Without a held-out array, a fifth of each class is held out.

    `where` is the archive's path, if it has one. Pixels may be negative only if the run's `levels` are.
    """
    parts, files = keys.rows_of(arrays, "data", where), []
    are_embeddings = _holds_embeddings(*next(iter(parts.items())))
    if are_embeddings:
        parts = {key: _views(key, part, where) for key, part in parts.items()}
        arrays = {key: array for key, array in arrays.items() if key not in keys.top_k_keys(arrays)} | parts
        width, *others = (part.shape[-1] for part in parts.values())
        if others and others[0] != width:
            raise UserError(f"{' and '.join(parts)} in {where} have the widths {width} and {others[0]}")
    elif all(part.dtype.kind == "U" and len(part.shape) == 1 for part in parts.values()):
        files = [Path(name) for part in parts.values() for name in np.asarray(part).tolist()]
    else:
        for key, part in parts.items():
            _check_images(key, part, where, images_under_any_key)
    counts = [part.shape[0] for part in parts.values()]
    labels = _labels(arrays, parts, where) or [None] * sum(counts)
    divided = len(parts) == 2
    sides = np.repeat(["train", "test"], counts).tolist() if divided else seeded_sides(labels)
    entries = list(map(Entry, _row_names(arrays, parts), labels, sides))
    listed = keys.classes_of(arrays)
    classes = tuple(dict.fromkeys(listed)) if listed and any(labels) else classes_among(labels)
    signature = hashing.digest(isinstance(where, Path) and hashing.stamp(where), *map(hashing.stamp, files))
    if files:
        return Source(
            entries, lambda: files, lambda: pictures.deep_images(files), classes, divided, signature
        )

    def rows() -> Iterator[np.ndarray]:
        return itertools.chain(*parts.values())

    if are_embeddings:
        return Source(entries, rows, lambda: (), classes, divided, signature, list(parts.values()))
    return Source(entries, rows, lambda: _deep_images(parts, where, levels), classes, divided, signature)


def _deep_images(parts: Arrays, where: object, levels: pictures.Levels | None) -> Iterator[np.ndarray]:
    """Those of over 8 bits."""
    least = -math.inf if levels and levels[0] < 0 else 0
    for key in (key for key in parts if parts[key].dtype != np.uint8):
        for image in parts[key]:
            if image.dtype.kind == "f" and not least <= image.min() <= image.max() < math.inf:
                raise UserError(
                    f"{key} in {where} must lie in 0..1 or run upwards from 0, but an image runs from "
                    f"{image.min():g} to {image.max():g}; undo any normalisation"
                )
            yield image


def _holds_embeddings(key: str, rows: Any) -> bool:
    """Rows of uint8 under the key images are flattened pictures, which are refused."""
    if rows.dtype.kind not in "buif" or (keys.stem_of(key) == "images" and rows.dtype == np.uint8):
        return False
    return keys.stem_of(key) == "views" or len(rows.shape) == 1 or is_matrix(rows.shape)


def _views_shape(key: str, rows: Any, where: object) -> tuple[int, ...]:
    """N, V and D. A single vector [D] is one row."""
    shape = rows.shape if len(rows.shape) != 1 else (1, *rows.shape)
    if is_matrix(shape) and not (keys.stem_of(key) == "views" and len(shape) == 3):
        shape = shape[0], 1, math.prod(shape[1:])
    if len(shape) != 3 or 0 in shape:
        raise UserError(f"{key} in {where} must be embeddings [N, D] or [N, V, D]; got {list(rows.shape)}")
    return shape


def _views(key: str, rows: Any, where: object) -> np.ndarray:
    """float32 [N, V, D]."""
    if rows.dtype.kind not in "buif":
        raise UserError(f"{key} in {where} must be numbers; got {rows.dtype}")
    views = np.asarray(rows).reshape(_views_shape(key, rows, where))
    check_finite(views, f"the embeddings in {where}" if key == "images" else f"the rows of {key} in {where}")
    return np.ascontiguousarray(views, np.float32)


def _labels(arrays: Arrays, parts: Arrays, where: object) -> list[str | None]:
    found = {key: keys.labels_key(arrays, key, where) for key in parts}
    if not any(found.values()):
        return []
    if not all(found.values()):
        raise UserError(f"{where} has labels for only one of {' and '.join(parts)}")
    labels: list[str | None] = []
    for key, labels_key in found.items():
        count, shape = parts[key].shape[0], list(arrays[labels_key].shape)
        if shape[:1] != [count]:
            noun = "views" if keys.stem_of(key) == "views" else "embeddings"
            rows = f"rows of {noun}" if _holds_embeddings(key, parts[key]) else "images"
            raise UserError(f"{where} has {count} {rows} but {labels_key} is shaped {shape}")
        try:
            labels += keys.labels_of(arrays, labels_key, where)
        except SeveralLabels:
            _warn_of_several(labels_key, where)
            return []
    return labels


def _row_names(arrays: Arrays, parts: Arrays) -> list[str]:
    """The archive's own names, file names before other text and ids. Without any, the rows' positions."""
    unique = [cells for cells in identifying(_names(arrays, parts)).values() if len(set(cells)) == len(cells)]
    if unique:
        return list(max(unique, key=lambda cells: (are_file_names(cells), not cells[0].isdecimal())))
    return [f"{key}[{row}]" for key, part in parts.items() for row in range(part.shape[0])]


def _check_images(key: str, array: Any, where: object, any_key: bool) -> None:
    what, shape = f"{key} in {where}", list(array.shape)
    if array.dtype.hasobject:
        raise UserError(f"{what} holds Python objects, which are never unpickled; save a plain array")
    as_embeddings = "Embeddings are numbers [N, D]: pool them over tokens, or name an array [N, V, D] views"
    named = keys.stem_of(key) in ("embeddings", "features", "activations")
    if named and array.dtype != np.uint8 and not any_key:
        raise UserError(f"{what} is {array.dtype} {shape}. {as_embeddings}")
    coloured = len(shape) == 4 and (shape[3] in (1, 3, 4) or shape[1] in (1, 3, 4))
    if not (coloured or len(shape) == 3) or array.dtype.kind not in "buif" or 0 in shape:
        raise UserError(
            f"{what} must be numbers shaped [N, H, W], [N, H, W, C] or [N, C, H, W] with 1, 3 or 4 channels, "
            f"or be named embeddings and shaped [N, D]; got {array.dtype} {shape}"
        )
    sides = shape[1:3] if len(shape) == 3 or shape[3] in (1, 3, 4) else shape[2:]
    if max(sides) > MAX_ASPECT * min(sides):
        raise UserError(
            f"{what} is shaped {shape}, so its rows look like features, not images. {as_embeddings}"
        )
    if math.prod(sides) > pictures.MAX_PIXELS:
        raise UserError(f"{what} has images of more than {pictures.MAX_PIXELS:,} pixels, the limit")
