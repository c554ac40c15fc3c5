"""Named arrays from an .npy, .npz, safetensors or .pt file, and sparse or ragged values as plain arrays."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from torch import Tensor

from ..system import UserError
from ..system.formats import NUMPY_SUFFIXES, load_tensors, naming_damage, read_arrays
from .labels import as_array

Arrays = dict[str, Any]  # each an array, or a `LazyArray`
SUFFIXES = (*NUMPY_SUFFIXES, ".safetensors", ".pt", ".pth")
MAX_DENSE = 2**31  # entries


def load(path: Path) -> Arrays:
    """An array without a name gets one as in `numpy.savez`. Whatever is no array is left out."""
    if path.suffix.lower() in NUMPY_SUFFIXES:
        arrays = read_arrays(path)
        if not {"format", "shape", "data"} <= arrays.keys():
            return arrays
        from scipy import sparse  # slow to import

        with naming_damage(path):
            return {"arr_0": dense(sparse.load_npz(path))}
    if path.suffix.lower() == ".safetensors":
        with naming_damage(path, safetensors.SafetensorError):
            saved = safetensors.torch.load_file(path)
    else:
        saved = load_tensors(path)
    if not isinstance(saved, dict):
        is_pair = isinstance(saved, tuple | list) and len(saved) == 2
        saved = {"arr_0": saved[0], "arr_1": saved[1]} if is_pair else {"arr_0": saved}
    arrays = {}
    for key, value in saved.items():
        is_list = isinstance(value, tuple | list) and len(value) > 0
        if isinstance(value, Tensor) or (is_list and all(map(np.isscalar, value))):
            arrays[str(key)] = as_array(value)
        elif is_list and all(isinstance(row, Tensor) for row in value):
            arrays[str(key)] = stacked(value, f"{key} in {path}")
    return arrays


def dense(matrix: Any) -> np.ndarray:
    """A matrix of scipy.sparse as an array."""
    if matrix.shape[0] * matrix.shape[-1] > MAX_DENSE:
        raise UserError(f"sparse features {list(matrix.shape)} have over {MAX_DENSE:,} entries, the limit")
    return matrix.astype(np.float32).toarray()


def from_top_k(indices: np.ndarray, values: np.ndarray, where: object) -> np.ndarray:
    """[N, K] from the k largest entries of each row, as a sparse autoencoder saves them."""
    from scipy import sparse

    if indices.shape != values.shape or indices.dtype.kind not in "iu" or indices.min(initial=0) < 0:
        raise UserError(f"the indices and values in {where} must both be [N, k], with indices from 0")
    places = np.arange(len(indices)).repeat(indices.shape[1]), indices.ravel()
    return dense(sparse.coo_array((values.astype(np.float32).ravel(), places)))


def stacked(rows: Iterable[Any], what: str) -> np.ndarray:
    """A list or column of vectors, or of pictures, as one array."""
    found: list[np.ndarray] = []
    for number, row in enumerate(rows):
        array = as_array(row)
        if array.dtype.hasobject and array.ndim:  # Parquet gives a list of lists as an array of arrays
            array = stacked(array, f"row {number} of {what}")
        found.append(array)
    shape = next((array.shape for array in found if array.ndim), ())
    for number, array in enumerate(found):
        if array.shape != shape:
            problem = f"is shaped {list(array.shape)}" if array.ndim else "is missing"
            raise UserError(
                f"the rows of {what} must all have one shape, {list(shape)}, "
                f"but row {number} (counted from 0) {problem}"
            )
    return np.asarray(found)


def is_matrix(shape: tuple[int, ...]) -> bool:
    """Whether this is [N, D], perhaps with axes of length 1 such as [N, 1, D] and [N, D, 1, 1]."""
    return len(shape) >= 2 and sum(length > 1 for length in shape[1:]) <= 1


def check_finite(values: np.ndarray, what: str) -> None:
    """`values` is [N, ...]. Only each row's extremes are tested, which NaN and infinity survive."""
    rows = values.reshape(len(values), -1)
    largest = np.finfo(np.float32).max
    bad_rows = np.flatnonzero(~((rows.min(axis=1) >= -largest) & (rows.max(axis=1) <= largest)))
    if bad_rows.size:
        row = rows[bad_rows[0]]
        column = np.flatnonzero(~(np.abs(row) <= largest))[0]
        problem = "a value too large for float32" if np.isfinite(row[column]) else "NaN or infinity"
        place = f"row {bad_rows[0]}, column {column % values.shape[-1]}"
        raise UserError(f"{what} contain {problem}, first at {place} (counted from 0)")
