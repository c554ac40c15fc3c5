"""One array from an .npy, .npz, safetensors or .pt file. Sparse features become dense."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch

from ..system import UserError
from ..system.formats import load_tensors, naming_damage

SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth")
_USUAL_KEYS = {
    "features": ("features", "activations", "embeddings", "x", "X", "arr_0"),
    "labels": ("labels", "targets", "y", "arr_1"),
    "embeddings": ("embeddings", "backbone", "features"),
}
_INDICES, _VALUES = re.compile(r"(.*_)?(indices|idx)"), re.compile(r"(.*_)?(values|vals|acts|activations)")
MAX_DENSE = 2**31  # entries


def read(path: Path, key: str, role: str) -> tuple[np.ndarray, str, dict[str, list[str]]]:
    """An array, its column_name for messages, and the names of its rows if the file has an array `names`.

    Without `key`, the array is the only one, or the one that is named as `role` usually is.
    """
    if path.suffix.lower() in (".pt", ".pth"):
        saved = load_tensors(path)
        if isinstance(saved, tuple | list) and len(saved) == 2:  # named as `numpy.savez` names them
            saved = {f"arr_{place}": item for place, item in enumerate(saved)}
        if not isinstance(saved, dict):
            return _as_array(saved, path, role), "the file's tensor", {}
        return _among(path, list(saved), lambda name: _as_array(saved[name], path, role), key, role)
    with naming_damage(path, safetensors.SafetensorError):
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                return _among(
                    path, file.keys(), lambda n: _as_array(file.get_tensor(n), path, role), key, role
                )
        with path.open("rb") as stream:
            if not stream.read(6).startswith((b"\x93NUMPY", b"PK")):
                raise UserError(f"{path} is not a NumPy file")
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded, "the file's array", {}
        with loaded:
            if {"format", "shape", "data"} <= set(loaded.files):
                from scipy import sparse  # slow to import

                return dense(sparse.load_npz(path)), "the file's sparse matrix", {}
            return _among(path, loaded.files, lambda name: np.asarray(loaded[name]), key, role)


def dense(matrix: Any) -> np.ndarray:
    """A matrix of scipy.sparse as an array."""
    if matrix.shape[0] * matrix.shape[-1] > MAX_DENSE:
        raise UserError(
            f"sparse features shaped {list(matrix.shape)} have over {MAX_DENSE:,} entries, the limit"
        )
    return matrix.astype(np.float32).toarray()


def _among(
    path: Path, present: list[str], get: Callable[[str], np.ndarray], key: str, role: str
) -> tuple[np.ndarray, str, dict[str, list[str]]]:
    pair = [name for pattern in (_INDICES, _VALUES) for name in present if pattern.fullmatch(str(name))]
    paired = len(pair) == 2 and role == "features" and key in ("", *pair) and _INDICES.fullmatch(pair[0])
    if paired and (indices := get(pair[0])).ndim == 2:
        array, column_name = _scattered(indices, get(pair[1]), path), f"arrays {' and '.join(pair)}"
    else:
        wanted = (key,) if key else present if len(present) == 1 else _USUAL_KEYS[role]
        if not (found := [name for name in wanted if name in present]):
            raise UserError(
                f"{path} has no array named {key or role}, only {present}; choose one as {path}:NAME"
            )
        array, column_name = get(found[0]), f"array {found[0]}"
    with contextlib.suppress(KeyError, ValueError):  # pickled, or no array
        if "names" in present and key != "names" and get("names").shape == array.shape[:1]:
            return array, column_name, {"array names": list(map(str, get("names")))}
    return array, column_name, {}


def _scattered(indices: np.ndarray, values: np.ndarray, path: Path) -> np.ndarray:
    """An autoencoder's k largest entries of each row, as [N, k] places and values."""
    from scipy import sparse  # slow to import

    if indices.shape != values.shape or indices.dtype.kind not in "iu" or indices.min(initial=0) < 0:
        raise UserError(f"the indices and values in {path} must both be [N, k], with indices from 0")
    rows = np.arange(len(indices)).repeat(indices.shape[1])
    return dense(sparse.coo_array((values.astype(np.float32).ravel(), (rows, indices.ravel()))))


def _as_array(found: Any, path: Path, role: str) -> np.ndarray:
    if isinstance(found, list) and all(isinstance(x, str | int) for x in found):
        return np.array(found)
    if not isinstance(found, torch.Tensor):
        raise UserError(f"the {role} in {path} must be one tensor; got {type(found).__name__}")
    in_numpy = not found.is_floating_point() or found.dtype in (torch.float16, torch.float64)
    return (found if in_numpy else found.float()).to_dense().numpy(force=True)
