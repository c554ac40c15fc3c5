"""The cache, under `cache/` in the data folder, and large arrays that are read through memory maps.

An entry of the cache is a folder:

index.json        the name and the hash of each file, and the notes of whoever filled them
PART-STAMP.bin    raw values. Each filling has a new stamp, because Windows keeps a mapped file as it is.
"""

import contextlib
import functools
import hashlib
import json
import math
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import torch
from torch import Tensor

from ..system import UserError
from ..system.files import replacing, write_atomically, writing_to
from ..system.locations import data_folder

IN_MEMORY_BYTES = 2**28
INDEX, LOCK = "index.json", ".lock"


def digest(*parts: object) -> str:
    """A short name for plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def cache_folder(*parts: str) -> Path:
    return data_folder().joinpath("cache", *parts)


def cached_array(
    kind: str, key: str, shape: Sequence[int], dtype: type, fill: Callable[[], Iterable[Tensor | np.ndarray]]
) -> Tensor:
    """The array of this `key`, with a NumPy `dtype`. If it is missing or damaged, `fill` gives its chunks."""

    def write(files: dict[str, BinaryIO]) -> None:
        files[kind].writelines(np.asarray(chunk, dtype).tobytes() for chunk in fill())

    size = math.prod(shape) * np.dtype(dtype).itemsize
    _, files = cached_files(cache_folder(kind, key), [kind], size, write)
    return open_mapped(files[kind], shape, dtype)


def cached_files(
    folder: Path,
    parts: Sequence[str],
    size: int,
    fill: Callable[[dict[str, BinaryIO]], Any],
    is_current: Callable[[Any], bool] = lambda notes: True,
) -> tuple[Any, dict[str, Path]]:
    """An entry's notes, and the file of each part. `fill` writes the files and returns notes for JSON."""
    index = _sound_index(folder, is_current)
    if index is None:
        with filling(folder, size):
            index = _sound_index(folder, is_current) or _filled(folder, parts, fill)
    return index["notes"], {part: folder / name for part, name in zip(parts, index["files"], strict=True)}


def _sound_index(folder: Path, is_current: Callable[[Any], bool]) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        checksum, index = json.loads((folder / INDEX).read_bytes())
        if checksum == digest(index) and is_current(index["notes"]):
            whole = all(contents(folder / name) == written for name, written in index["files"].items())
            return index if whole else None
    return None


def _filled(folder: Path, parts: Sequence[str], fill: Callable[[dict[str, BinaryIO]], Any]) -> dict[str, Any]:
    # Old files are removed, never overwritten, so a process that has them open goes on undisturbed.
    for stale in set(folder.iterdir()) - {folder / LOCK}:
        with contextlib.suppress(OSError):
            stale.unlink()
    paths = {part: folder / f"{part}-{uuid.uuid4().hex[:8]}.bin" for part in parts}
    with contextlib.ExitStack() as stack:
        notes = fill({part: stack.enter_context(replacing(path)) for part, path in paths.items()})
    index = {"files": {path.name: contents(path) for path in paths.values()}, "notes": notes}
    index = json.loads(json.dumps(index))  # as it will be read
    write_atomically(folder / INDEX, json.dumps([digest(index), index]))
    return index


@contextlib.contextmanager
def filling(folder: Path, size: int = 0) -> Iterator[None]:
    """Processes that need the same cache take turns, so the first fills it and the rest find it full."""
    with contextlib.ExitStack() as stack:
        with writing_to(folder, "; set BAYESNCL_DATA"):
            stack.enter_context(filelock.FileLock(folder / LOCK))
        if size > (free := shutil.disk_usage(folder).free):
            raise UserError(
                f"the cache needs {size / 1e9:.1f} GB, but {folder} has {free / 1e9:.1f} GB free; "
                "set BAYESNCL_DATA to a folder on a larger disk"
            )
        yield


def stamp(path: Path) -> tuple[int, ...]:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def contents(path: Path) -> str:
    """A hash of a file, which a process reads only once while the file stays as it is."""
    return _contents(path, stamp(path))


@functools.cache
def _contents(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
    """`array[rows]`, on disk if it is large."""
    row_bytes = array[:1].nbytes
    if len(rows) * row_bytes <= IN_MEMORY_BYTES or rows.dtype == torch.bool:
        return array[rows]
    return torch.index_select(array, 0, rows, out=allocate((len(rows), *array.shape[1:]), array.dtype))
