"""Where a command may write: onto nothing that it reads, and over nothing but its own earlier output."""

import re
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .errors import UserError
from .files import writing_to


class Kind(NamedTuple):
    """A kind of output, and how one is recognised."""

    name: str
    suffixes: tuple[str, ...]  # none allows any
    mark: bytes  # a pattern in the file's start or, for an archive, in its list of members


REPORT = Kind("a report", (".html", ".htm"), rb"(?s)\A\s*<!doctype html>.*#dimensions thead")
DIMENSIONS = Kind("an audit's table", (), rb'\A\W*("model",)?"dimension",')
COMPARISON = Kind("a comparison", (".csv",), rb'\A\W*"arm","seed",')
PLOT = Kind("a comparison's plot", (".png",), rb"Software\0bayesncl")
EMBEDDING = Kind(
    "an embedding",
    (".npz", ".csv"),
    rb'\A\W*"file",("label",)?("kind",)?"g0"|\Anames\.npy (labels\.npy )?features\.npy gates\.npy',
)
GATES = Kind("an embedding's gates", (".csv",), rb'\A\W*"file",("label",)?"gate0"')
_RUN_FILE = re.compile(r"(run|images)\.json|history\.csv|\.lock|.*\.safetensors", re.I)


def writable(writes: Iterable[tuple[str | Path, Kind]], reads: Iterable[Path]) -> list[Path]:
    """The paths of all that a command will write, with their folders made, if nothing is lost by that."""
    outputs, inputs = [(Path(path).expanduser(), kind) for path, kind in writes], list(reads)
    targets = [path.resolve() for path, _ in outputs]
    for (path, kind), target in zip(outputs, targets, strict=True):
        if kind.suffixes and path.suffix.lower() not in kind.suffixes:
            raise UserError(f"the output must end in {' or '.join(kind.suffixes)}; got {path}")
        objection = "is named twice" if targets.count(target) > 1 else _objection(target, kind, inputs)
        if objection:
            raise UserError(f"the output {path} {objection}; choose another name")
    for target in targets:
        with writing_to(target.parent):
            tempfile.TemporaryFile(dir=target.parent).close()
    return [path for path, _ in outputs]


def _objection(target: Path, kind: Kind, inputs: list[Path]) -> str:
    if _RUN_FILE.fullmatch(target.name) and target.with_name("run.json").exists():
        return "is one of a run's own files"
    for source in filter(Path.exists, inputs):
        if target.exists() and target.samefile(source):
            return f"is one of the inputs, {source}"
        if kind is PLOT and target.is_relative_to(source.resolve()):
            return f"would join the images in {source}"
    if not target.exists():
        return ""
    if not target.is_file():
        return "is not a regular file"
    if zipfile.is_zipfile(target):
        with zipfile.ZipFile(target) as archive:
            start = " ".join(archive.namelist()).encode()
    else:
        with target.open("rb") as file:
            start = file.read(2**13)
    return (
        f"would replace a file that is not {kind.name}" if start and not re.search(kind.mark, start) else ""
    )
