"""Common file formats, read and written so that no code runs and a damaged file is named."""

import contextlib
import csv
import pickle
import re
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from .errors import UserError
from .files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Text is quoted, and gets an apostrophe in front where a spreadsheet would run it as a formula."""
    text = table.select_dtypes(exclude=["number", "bool"]).map(_inert, na_action="ignore")
    table.assign(**text).to_csv(file, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig")


def _inert(name: str) -> str:
    return "'" + name if name.lstrip(" ").startswith(_FORMULA_STARTS) else name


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
    check_file(path)
    # A table of numbers is noise by the standards of prose, so no reading is rejected for being messy.
    text = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9
    ).best()
    if text is None or "\0" in str(text):
        raise UserError(f"{path} is not a text file; save it as UTF-8 text")
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", str(text))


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


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    plain = {
        name: x.detach().cpu().clone(memory_format=torch.contiguous_format) for name, x in tensors.items()
    }
    write_atomically(path, safetensors.torch.save(plain, metadata))


@contextlib.contextmanager
def naming_damage(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn the errors of a damaged NumPy file, and those in `also`, into a `UserError` that names it."""
    damage: Any = (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError, *also)
    try:
        yield
    except UserError:
        raise
    except damage as error:
        if "allow_pickle" in str(error):
            raise pickled(path) from None
        raise UserError(f"{path} is truncated or damaged: {error}") from None


def pickled(path: Path) -> UserError:
    return UserError(
        f"{path} holds Python objects, which are never unpickled; save plain arrays, and names with dtype str"
    )
