"""The cache, under `cache/` in the data folder.

An entry of the cache is a folder:

index.json        the name and the hash of each file, and the notes of whoever filled them
PART-STAMP.bin    raw values. Each filling has a new stamp, because Windows keeps a mapped file as it is.
"""

import contextlib
import json
import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from torch import Tensor

from ..system.disk_arrays import LOCK, cache_folder, filling, open_mapped
from ..system.files import replacing, write_atomically
from ..system.hashing import contents, digest

INDEX = "index.json"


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
