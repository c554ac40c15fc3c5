"""Common file formats, read and written so that no code runs and a damaged file is named."""

import contextlib
import csv
import logging
import math
import pickle
import re
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from .errors import UserError
from .files import write_atomically

NUMPY_SUFFIXES = (".npz", ".npy")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # or it prints a line about an empty file


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Text is quoted, and gets an apostrophe in front where a spreadsheet would run it as a formula."""
    text = table.select_dtypes(exclude=["number", "bool"]).map(escape_formula, na_action="ignore")
    table.assign(**text).to_csv(file, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig")


def escape_formula(text: str) -> str:
    """Text that already looks escaped gets another apostrophe, so that escaping can be undone."""
    return "'" + text if text.lstrip(" '").startswith(_FORMULA_STARTS) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text and escape_formula(text[1:]) == text else text


def read_own_csv(path: Path, numbers: list[str], texts: list[str], **options: Any) -> pd.DataFrame:
    """A table that must still have these columns."""
    if not path.read_bytes().endswith(b"\n"):
        raise UserError(f"{path} is truncated: its last line has no ending")
    try:
        rows = pd.read_csv(path, **options).dropna(how="all")
        if missing := [name for name in (*numbers, *texts) if name not in rows]:
            raise ValueError(f"it has no column {missing[0]}")
        rows[numbers].astype(float)
    except ValueError as error:
        advice = "if a spreadsheet saved it, save it again as UTF-8 with commas and decimal points"
        raise UserError(f"{path} is damaged ({str(error).strip()}); {advice}") from None
    return rows


def check_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path} is not a file" if path.exists() else f"{path} does not exist")


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8, UTF-16 or Windows-1252 file, each with its ending."""
    import bs4  # a borrowed GPU may lack it, and a study there reads no such file

    check_file(path)
    # Any bytes are Latin-1, so it ends the search before an encoding is guessed.
    decoded = bs4.UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if decoded.original_encoding == "latin-1" or "\0" in text:
        raise UserError(f"{path} is not a text file; save it as UTF-8 text")
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def load_tensors(path: Path) -> Any:
    """A file of `torch.save`: tensors, numbers and text, in any nesting of dicts and lists."""
    check_file(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can fail in any way
        if isinstance(error, pickle.UnpicklingError) and (found := re.search(r"GLOBAL (\S+)", str(error))):
            raise UserError(
                f"{path} holds a Python object ({found[1]}), which is never unpickled; save its tensors alone"
            ) from None
        raise UserError(f"{path} is truncated, damaged or not a file of torch.save") from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata of a safetensors file, a format that can hold no code."""
    if not path.exists():
        raise UserError(f"{path} is missing; if training was stopped early, run the same command again")
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, because Windows neither replaces nor removes a file that is still mapped.
            return {key: file.get_tensor(key).clone() for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is truncated or damaged: {error}") from None


def pack_tensors(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    plain = {
        name: x.detach().cpu().clone(memory_format=torch.contiguous_format) for name, x in tensors.items()
    }
    return safetensors.torch.save(plain, metadata)


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_atomically(path, pack_tensors(tensors, metadata))


class LazyArray:
    """An array in an .npz file. `np.asarray` reads all of it, and a loop reads a row at a time."""

    def __init__(self, path: Path, member: str) -> None:
        self.path, self.member = path, member
        with self._opened() as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            self.shape, self.by_column, self.dtype = header(file)
            self.start = file.tell()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with (
            naming_damage(self.path),
            zipfile.ZipFile(self.path) as archive,
            archive.open(self.member) as file,
        ):
            yield file

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        with self._opened() as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.by_column:  # a row's values are spread over the whole array
            yield from np.asarray(self)
            return
        with self._opened() as file:
            file.seek(self.start)
            for _ in range(self.shape[0]):
                row = file.read(math.prod(self.shape[1:]) * self.dtype.itemsize)
                yield np.frombuffer(row, self.dtype).reshape(self.shape[1:])


def read_arrays(path: Path) -> dict[str, Any]:
    """The arrays of an .npz file by name, or that of an .npy file as `arr_0`. Each is read when used."""
    with naming_damage(path), path.open("rb") as file:
        start = file.read(6)
        if start == b"\x93NUMPY":
            return {"arr_0": np.load(path, mmap_mode="c", allow_pickle=False)}
        if not start.startswith(b"PK"):
            raise UserError(f"{path} is not a NumPy file")
        members = [name for name in zipfile.ZipFile(file).namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): LazyArray(path, name) for name in members}


@contextlib.contextmanager
def naming_damage(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn the errors of a damaged NumPy file, and those in `also`, into a `UserError` that names it."""
    damage: Any = (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError, *also)
    try:
        yield
    except UserError:
        raise
    except damage as error:
        if re.search("allow_pickle|Python objects", str(error)):
            advice = "save plain arrays, and names with dtype str"
            raise UserError(f"{path} holds Python objects, which are never unpickled; {advice}") from None
        raise UserError(f"{path} is truncated or damaged: {error}") from None
