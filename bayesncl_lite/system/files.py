"""The one way in which files are written: a kill or a full disk leaves the old contents or the new."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from .errors import UserError
from .locations import data_folder

PARTIAL = ".partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what it links to, once it is whole."""
    path = path.resolve()
    partial = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def link_or_copy(source: Path, target: Path) -> None:
    """A hard link takes no room, but cannot cross from one disk to another."""
    try:
        target.hardlink_to(source)
    except OSError:
        with source.open("rb") as original, replacing(target) as file:
            shutil.copyfileobj(original, file)


def leftovers(folder: Path, names: Iterable[str]) -> list[Path]:
    """What a kill during the writing of these files has left in `folder`."""
    return [path for name in names for path in folder.glob(f"{name}.[0-9]*{PARTIAL}")]


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make the folder, and name it if that or what follows is not allowed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        advice = "; set BAYESNCL_DATA" if folder.is_relative_to(data_folder()) else ""
        raise UserError(f"cannot write to {folder}: {error.strerror}{advice}") from None
