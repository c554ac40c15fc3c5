"""Large arrays that live under `cache/` in the data folder, and are read through memory maps."""

import contextlib
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np
import torch
from torch import Tensor

from .errors import UserError
from .files import writing_to
from .locations import data_folder
from .progress import messages

IN_MEMORY_BYTES = 2**28
LOCK = ".lock"
SILENT_WAIT = 2.0  # seconds


def cache_folder(*parts: str) -> Path:
    return data_folder().joinpath("cache", *parts)


@contextlib.contextmanager
def filling(folder: Path, size: int = 0) -> Iterator[None]:
    """Processes that need the same cache take turns, so the first fills it and the rest find it full."""
    with contextlib.ExitStack() as stack:
        with writing_to(folder):
            lock = filelock.FileLock(folder / LOCK)
            try:
                stack.enter_context(lock.acquire(timeout=SILENT_WAIT))
            except filelock.Timeout:
                print(f"Waiting for another process, which is filling {folder}", file=messages())
                stack.enter_context(lock.acquire())
        if size > (free := shutil.disk_usage(folder).free):
            raise UserError(
                f"the cache needs {size / 1e9:.1f} GB, but {folder} has {free / 1e9:.1f} GB free; "
                "set BAYESNCL_DATA to a folder on a larger disk"
            )
        yield


def open_mapped(path: Path, shape: Sequence[int], dtype: type) -> Tensor:
    """A file of raw values as a tensor. Nothing that is done to the tensor reaches the file."""
    if 0 in shape:
        return torch.from_numpy(np.empty(shape, dtype))
    try:
        return torch.from_numpy(np.memmap(path, dtype, "c", shape=tuple(shape)))
    except OSError:  # Linux refuses a copy-on-write map that is larger than its memory
        with warnings.catch_warnings(action="ignore"):
            return torch.from_numpy(np.memmap(path, dtype, "r", shape=tuple(shape)))


def allocate(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """`torch.empty`, but a large tensor lives in a temporary file that vanishes with it."""
    size = math.prod(shape) * dtype.itemsize
    if size <= IN_MEMORY_BYTES:
        return torch.empty(*shape, dtype=dtype)
    with filling(cache_folder(), size), tempfile.TemporaryFile(dir=cache_folder()) as file:
        return torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=size)).view(dtype).view(*shape)


def select(array: Tensor, rows: Tensor) -> Tensor:
    """`array[rows]`: a view if the rows lie in order, and else a copy, which is on disk if it is large."""
    if len(rows) and rows[0] >= 0 and bool((rows.diff() == 1).all()):
        return array.narrow(0, int(rows[0]), len(rows))
    if len(rows) * array[:1].nbytes <= IN_MEMORY_BYTES:
        return array[rows]
    return torch.index_select(array, 0, rows, out=allocate((len(rows), *array.shape[1:]), array.dtype))
