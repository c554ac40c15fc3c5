"""Hashes of values, arrays and files."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch


def digest(*parts: object) -> str:
    """A short hash of plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def hash_of(values: np.ndarray) -> str:
    """A short hash of the values of an array, such as the pixels of an image."""
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def of_tensors(tensors: Iterable[torch.Tensor], start: str = "") -> str:
    """A full hash of the text `start` and of the tensors' bytes."""
    found = hashlib.sha256(start.encode())
    for tensor in tensors:
        found.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return found.hexdigest()


def of_files(paths: Iterable[Path]) -> str:
    """A short hash of the files' bytes."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def stamp(path: Path) -> tuple[int, ...]:
    """A file's size and times, which change when the file does."""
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
