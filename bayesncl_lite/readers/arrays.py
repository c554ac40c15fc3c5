"""One array from an .npy, .npz, safetensors or .pt file. Sparse features become dense."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from ..system import UserError
from ..system.formats import NUMPY_SUFFIXES, LazyArray, load_tensors, naming_damage, read_arrays
from .joining import Names, Rows
from .labels import as_array
from .tables import INDEX_NAME

SUFFIXES = (*NUMPY_SUFFIXES, ".safetensors", ".pt", ".pth")
_USUAL_KEYS = {
    "features": ("features", "activations", "embeddings", "x", "X", "arr_0"),
    "labels": ("labels", "targets", "y", "arr_1"),
    "embeddings": ("embeddings", "backbone", "features"),
}
_INDICES, _VALUES = re.compile(r"(.*_)?(indices|idx)"), re.compile(r"(.*_)?(values|vals|acts|activations)")
MAX_DENSE = 2**31  # entries


def read(path: Path, key: str, role: str) -> Rows:
    """Without `key`, the array is the only one, or the one that is named as `role` usually is."""
    from scipy import sparse  # slow to import

    held = _contents(path)
    if {"format", "shape", "data"} <= held.keys():
        with naming_damage(path):
            return Rows(dense(sparse.load_npz(path)), {}, ["the file's sparse matrix"])
    pair = [name for pattern in (_INDICES, _VALUES) for name in held if pattern.fullmatch(name)]
    paired = len(pair) == 2 and role == "features" and key in ("", *pair) and _INDICES.fullmatch(pair[0])
    if paired and np.ndim(held[pair[0]]) == 2:  # an autoencoder's k largest entries of each row
        indices, values = (as_array(held[name]) for name in pair)
        if indices.shape != values.shape or indices.dtype.kind not in "iu" or indices.min(initial=0) < 0:
            raise UserError(f"the indices and values in {path} must both be [N, k], with indices from 0")
        places = np.arange(len(indices)).repeat(indices.shape[1]), indices.ravel()
        array = dense(sparse.coo_array((values.astype(np.float32).ravel(), places)))
        return Rows(array, _names(held, array), [f"arrays {' and '.join(pair)}"])
    usual = held if len(held) == 1 else _USUAL_KEYS[role]
    name = key or next((name for name in usual if name in held), role)
    if name not in held:
        raise UserError(f"{path} has no array named {name}, only {list(held)}; choose one as {path}:NAME")
    values = held.pop(name)
    if not (hasattr(values, "shape") or (isinstance(values, list) and all(map(np.isscalar, values)))):
        raise UserError(f"the {role} in {path} must be one tensor; got {type(values).__name__}")
    array = as_array(values)
    return Rows(array, _names(held, array), [f"array {name}" if held else "the file's array"])


def dense(matrix: Any) -> np.ndarray:
    """A matrix of scipy.sparse as an array."""
    if matrix.shape[0] * matrix.shape[-1] > MAX_DENSE:
        raise UserError(f"sparse features {list(matrix.shape)} have over {MAX_DENSE:,} entries, the limit")
    return matrix.astype(np.float32).toarray()


def _contents(path: Path) -> dict[str, Any]:
    """What has no name gets one as in `numpy.savez`."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        return read_arrays(path)
    if path.suffix.lower() == ".safetensors":
        with naming_damage(path, safetensors.SafetensorError):
            return safetensors.torch.load_file(path)
    saved = load_tensors(path)
    if isinstance(saved, dict):
        return {str(name): value for name, value in saved.items()}
    is_pair = isinstance(saved, tuple | list) and len(saved) == 2
    return {"arr_0": saved[0], "arr_1": saved[1]} if is_pair else {"arr_0": saved}


def _names(held: dict[str, Any], array: np.ndarray) -> Names:
    """The arrays that are named as an index is, or hold text that never repeats."""
    names = {}
    for key, value in held.items():
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", None)
        if shape != array.shape[:1] or not shape:
            continue
        if isinstance(value, LazyArray) and value.dtype.hasobject:  # this stops a join, and nothing else
            value = ["a Python object, never unpickled"] * len(array)
        cells = value if isinstance(value, list) else as_array(value).tolist()
        is_text = all(isinstance(cell, str | bytes) for cell in cells)
        if INDEX_NAME.fullmatch(key.removesuffix("s")) or (is_text and len(set(cells)) == len(cells)):
            names[f"array {key}"] = [os.fsdecode(cell) if is_text else str(cell) for cell in cells]
    return names
