"""Which of an archive's arrays hold its rows, labels and names. `train`, `embed` and `audit` all ask here."""

import os
import re
import warnings
from collections.abc import Sequence

import numpy as np

from ..system import UserError
from .arrays import Arrays, from_top_k
from .joining import Names
from .labels import class_name, class_names, say_once
from .tables import INDEX_NAME, LABEL_NAME, MIN_ID_ROWS

# The usual keys, in order of preference. Any of them may start or end with the name of a split.
ROWS = {
    "data": ("views", "images", "x", "arr_0", "embeddings", "features", "activations"),
    "features": ("features", "activations", "embeddings", "x", "arr_0", "views"),
    "embeddings": ("embeddings", "backbone", "features"),
}
LABELS = ("labels", "label", "targets", "target", "y", "arr_1")
CLASSES = ("classes", "class_names", "label_names", "target_names")
HELD_OUT = ("test", "testing", "val", "valid", "validation")
_SPLIT = re.compile("^({0})_|_({0})$".format("|".join(("train", *HELD_OUT))), re.I)
_INDICES, _VALUES = re.compile(r"(.*_)?(indices|idx)"), re.compile(r"(.*_)?(values|vals|acts|activations)")


def split_of(key: str) -> str:
    found = _SPLIT.search(key.lower())
    return found[1] or found[2] if found else ""


def stem_of(key: str) -> str:
    """The key without its split: X_train gives x."""
    return _SPLIT.sub("", key.lower())


def rows_of(arrays: Arrays, role: str, where: object) -> Arrays:
    """The array of images or embeddings, and then the held-out one if there is any."""
    first, pair = _rows_key(arrays, ("train", ""), role), top_k_keys(arrays)
    if pair and (role == "features" or first in ("", *pair)):
        return {pair[1]: from_top_k(np.asarray(arrays[pair[0]]), np.asarray(arrays[pair[1]]), where)}
    if not first and len(arrays) == 1:
        return arrays
    if not first:
        usual = "images, embeddings or views" if role == "data" else role
        choice = "" if role == "data" else f"; choose one as {where}:NAME"
        raise UserError(f"{where} needs an array named {usual}, but has {list(arrays)}{choice}")
    if held_out := _rows_key(arrays, HELD_OUT, role, stem_of(first)):
        return {first: arrays[first], held_out: arrays[held_out]}
    if first == "train_views" and role == "data":
        raise UserError(f"{where} has train_views but no test_views; to have it split, name it views")
    return {first: arrays[first]}


def top_k_keys(arrays: Arrays) -> list[str]:
    """The keys of the indices and the values of each row's largest entries, if the archive has both."""
    indices, values = ([key for key in arrays if pattern.fullmatch(key)] for pattern in (_INDICES, _VALUES))
    is_pair = len(indices) == len(values) == 1 and len(arrays[indices[0]].shape) == 2
    return indices + values if is_pair else []


def _rows_key(arrays: Arrays, splits: Sequence[str], role: str, train_stem: str = "") -> str:
    """A usual key in one of the splits, or else that of their only array with several axes."""
    keys = [key for split in splits for key in arrays if split_of(key) == split and not _is_label_key(key)]
    matrices = [key for key in keys if len(arrays[key].shape) >= 2]
    stems = ROWS[role]
    if train_stem:  # held-out rows are of the same sort as the training rows
        stems = ("views",) if train_stem == "views" else (train_stem, *(x for x in stems if x != "views"))
    # Beside a matrix, a vector under a key such as images holds names.
    usual = [key for stem in stems for key in matrices or keys if stem_of(key) == stem]
    if not usual:
        return matrices[0] if len(matrices) == 1 and not train_stem else ""
    if stem_of(usual[0]) == "views":
        return usual[0]
    return min(usual, key=lambda key: splits.index(split_of(key)))


def _is_label_key(key: str) -> bool:
    return stem_of(key) == "arr_1" or bool(LABEL_NAME.fullmatch(stem_of(key)))


def _beside(arrays: Arrays, rows_key: str) -> list[str]:
    """The other keys of the same split, without the list of classes."""
    splits = (split_of(rows_key),) if split_of(rows_key) in HELD_OUT else ("train", "")
    keys = [key for split in splits for key in arrays if split_of(key) == split]
    return [key for key in keys if key not in (rows_key, _classes_key(arrays))]


def _cells(arrays: Arrays, key: str, count: int | None) -> list:
    """The values of an array that has one whole number or text for each row. Any other gives no values."""
    array = arrays[key]
    is_column = len(array.shape) == 1 or array.shape[1:] == (1,)
    if not is_column or count not in (None, array.shape[0]) or array.dtype.kind not in "biufUS":
        return []
    values = np.asarray(array).ravel()
    return [] if values.dtype.kind == "f" and (values != values.round()).any() else values.tolist()


def labels_key(arrays: Arrays, rows_key: str, where: object) -> str:
    """A usual key for labels, or else that of the only array of classes. It is empty if there is none."""
    keys, count = _beside(arrays, rows_key), arrays[rows_key].shape[0] if rows_key else None
    if usual := [key for stem in LABELS for key in keys if stem_of(key) == stem]:
        return usual[0]
    found = [key for key in keys if _is_label_key(key) and _cells(arrays, key, count)]
    if not found:
        if "gates" in arrays:  # `embed` wrote it, so its kinds come from the features
            keys = [key for key in keys if key != "kind"]
        columns = {key: _cells(arrays, key, count) for key in keys if not _is_index_key(key)}
        found = [key for key, cells in columns.items() if 1 < len(set(cells)) < len(cells)]
    if len(found) > 1:
        choices = " or ".join(found)
        warnings.warn(
            f"the labels in {where} may be {choices}, so none is used; call the right one labels",
            stacklevel=2,
        )
    elif found:
        say_once(f"Labels: array {found[0]} of {where}.")
    return found[0] if len(found) == 1 else ""


def labels_of(arrays: Arrays, key: str, where: object) -> list[str]:
    """Each row's class. If the archive lists its classes, they name the numbers of its main labels."""
    is_other = stem_of(key) not in LABELS and any(stem_of(other) in LABELS for other in arrays)
    array, classes = np.asarray(arrays[key]), [] if is_other else classes_of(arrays)
    labels = class_names(array, f"{key} in {where}")
    known = {name if array.dtype.kind in "US" else str(number): name for number, name in enumerate(classes)}
    if classes and (unknown := set(labels) - {*known, "-1"}):
        raise UserError(f"{key} in {where} has {min(unknown)!r}, not among its {len(classes)} classes")
    return [known.get(label, label) for label in labels]


def classes_of(arrays: Arrays) -> list[str]:
    return list(map(class_name, np.asarray(arrays.get(_classes_key(arrays), ())).flat))


def _classes_key(arrays: Arrays) -> str:
    """The list of class names. An array under such a key that repeats itself for each row holds labels."""
    for key in (key for key in CLASSES if key in arrays and not arrays[key].dtype.hasobject):
        values = np.asarray(arrays[key]).ravel()
        for_each_row = any(
            arrays[other].shape[:1] == values.shape for other in arrays if other not in CLASSES
        )
        if not for_each_row or len(set(values)) == len(values):
            return key
    return ""


def _is_index_key(key: str) -> bool:
    return bool(key and INDEX_NAME.fullmatch(_SPLIT.sub("", key).removesuffix("s")))


def names_of(arrays: Arrays, rows_key: str, count: int) -> Names:
    """The arrays that name the rows: those with the key of an id, and text or integers that never repeat."""
    names = {}
    for key in (key for key in _beside(arrays, rows_key) if not _is_label_key(key)):
        title = f"array {_SPLIT.sub('', key)}"
        kind, cells = arrays[key].dtype.kind, _cells(arrays, key, count)
        if kind == "O" and arrays[key].shape == (count,):  # this stops a join, and nothing else
            names[title] = ["a Python object, never unpickled"] * count
        may_be_ids = kind in "US" or (kind in "iu" and count >= MIN_ID_ROWS)
        if cells and (_is_index_key(key) or (may_be_ids and len(set(cells)) == count)):
            names[title] = [os.fsdecode(cell) if kind in "US" else class_name(cell) for cell in cells]
    return names
