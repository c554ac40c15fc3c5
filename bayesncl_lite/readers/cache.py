"""The cache, under `cache/` in the data folder: an array for each picture, kept under a hash of the picture.

A store is a folder of two files, which only ever grow, so a process that has them open is never disturbed:

rows.bin     arrays of one shape and type, one after another
index.txt    a line for each: its key, its place in rows.bin, and the hash of its values
"""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..system.disk_arrays import cache_folder, filling, open_mapped, select
from ..system.files import write_atomically, writing_to
from ..system.hashing import digest, hash_of

# Given the places of the missing keys, it yields the place and the array of each that it can compute.
Compute = Callable[[list[int]], Iterable[tuple[int, np.ndarray]]]
INDEX_LINE = re.compile(rb"^(\w+) (\d+) (\w{16})$", re.MULTILINE)


class Store:
    """Arrays by key. One that is damaged counts as missing."""

    def __init__(self, kind: str, name: str, shape: Sequence[int], dtype: type) -> None:
        self.folder, self.shape, self.dtype = cache_folder(kind, name), tuple(shape), dtype
        self.rows_file, self.index_file = self.folder / "rows.bin", self.folder / "index.txt"
        self.row_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        self.index: dict[str, tuple[int, str]] = {}  # by key: the row, and the hash of its values
        self.index_bytes_read = 0

    def fill(self, keys: Sequence[str], compute: Compute) -> None:
        """Compute what is missing. Each array is written as it comes, so stopped work is not lost."""
        if missing := self.missing(keys):
            with filling(self.folder, len(missing) * self.row_bytes):
                missing = self.missing(keys, missing)  # another process may have had its turn first
                self._append((keys[place], values) for place, values in compute(missing))

    def __contains__(self, key: str) -> bool:
        return key in self.index

    def values_hash(self, key: str) -> str:
        return self.index[key][1]

    def read(self, keys: Sequence[str]) -> Tensor:
        """[N, *shape] for keys that are filled."""
        return select(self._mapped(), torch.tensor([self.index[key][0] for key in keys], dtype=torch.long))

    def _mapped(self) -> Tensor:
        size = self.rows_file.stat().st_size if self.rows_file.exists() else 0
        return open_mapped(self.rows_file, (size // self.row_bytes, *self.shape), self.dtype)

    def missing(self, keys: Sequence[str], among: list[int] | None = None) -> list[int]:
        """The places of the keys that have no intact array. A key that repeats is missing only once."""
        self._read_index()
        stored, missing = self._mapped().numpy(), dict[str, int]()
        for place in range(len(keys)) if among is None else among:
            row, expected = self.index.get(keys[place], (len(stored), ""))
            if row >= len(stored) or hash_of(stored[row]) != expected:
                self.index.pop(keys[place], None)
                missing.setdefault(keys[place], place)
        return list(missing.values())

    def _read_index(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.index_file.open("rb") as file:
            file.seek(self.index_bytes_read)
            lines = file.read().rpartition(b"\n")[0]  # the last line may still be being written
            self.index_bytes_read += len(lines)
            for key, row, values_hash in INDEX_LINE.findall(lines):
                self.index[key.decode()] = int(row), values_hash.decode()

    def _append(self, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
        with (
            writing_to(self.folder),
            self.rows_file.open("ab") as rows,
            self.index_file.open("a", encoding="ascii", newline="\n") as index,
        ):
            rows.write(bytes(-rows.tell() % self.row_bytes))  # a kill may have left part of a row
            index.write("\n")  # or part of a line
            for key, values in arrays:
                values = np.ascontiguousarray(values, self.dtype).reshape(self.shape)
                self.index[key] = rows.tell() // self.row_bytes, hash_of(values)
                rows.write(values.data)
                rows.flush()
                print(key, *self.index[key], file=index, flush=True)


def notes_file(name: str) -> Path:
    return cache_folder("notes", f"{name}.json")


def remembered(name: str, version: str, compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as JSON returns it. It is called again only for another `version`."""
    path = notes_file(name)
    with contextlib.suppress(OSError, ValueError, TypeError):
        checksum, value = json.loads(path.read_bytes())
        if checksum == digest(version, value):
            return value
    value = json.loads(json.dumps(compute()))
    with filling(path.parent):
        write_atomically(path, json.dumps([digest(version, value), value]))
    return value
