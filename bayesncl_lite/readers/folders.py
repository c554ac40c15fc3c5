"""Find the images in a folder, and read their classes and splits from where they lie."""

import dataclasses
import hashlib
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import ClassVar

from ..system import UserError, and_more, hashing
from ..system.formats import read_lines
from . import pictures
from .image_labels import Labeller
from .keys import HELD_OUT
from .labels import classes_among, sorted_classes
from .source import Entry, Source
from .tables import file_and_key

TRAIN = ("train", "training")
# What else a split folder's name may hold, as in train_images and test1.
FILLERS = re.compile(r"[\d\s_.-]|set|images?|imgs?|data|pictures|photos")
SYSTEM_FOLDERS = {
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "__pycache__",
    "lost+found",
}
RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
}

Found = list[tuple[Path, str | None]]  # files with their class names


def for_training(
    folder: Path, classes_file: str, table: str, layout_type: type["Layout"], labeller: Labeller
) -> Source:
    """The images to train and to evaluate on, shuffled."""
    wanted = _wanted_classes(Path(classes_file)) if classes_file else set()
    layout = layout_type(wanted, bool(table))
    _warn_of_raw_files(folder)
    root = _unwrapped(folder, wanted)
    train, *held_out = layout.splits(root)
    parts = {train: layout.images(train)}
    if not parts[train]:
        raise _no_images(train)
    parts |= {other: layout.images(other, {label for _, label in parts[train]}) for other in held_out}
    if table:
        parts = _with_table(parts, root, table, wanted, labeller)
    classes, test = {label for _, label in parts[train]}, []
    for other in held_out:
        if parts[other] and any(label for _, label in parts[other]) == any(classes):
            test = parts[other]
            break
        warnings.warn(f"{other} is not used: it is not laid out or labelled as {train} is", stacklevel=2)
    if unseen := {label for _, label in test} - classes - {None}:
        warnings.warn(f"class {min(map(str, unseen))!r} has test images but no training images", stacklevel=2)
    files = [(path, label, "train" if test else None) for path, label in parts[train]]
    files += [(path, label, "test") for path, label in test]
    # Sorting by a hash shuffles in the same way on every machine.
    files.sort(key=lambda file: (file[2] == "test", hashlib.sha256(_name(file[0], root).encode()).digest()))
    return _source(root, files, sorted_classes if table else classes_among)


def _with_table(
    parts: dict[Path, Found], root: Path, table: str, wanted: set[str], labeller: Labeller
) -> dict[Path, Found]:
    """The same images with the labels of the table, or of a table in each split."""
    tables = {Path(table): [pair for found in parts.values() for pair in found]}
    if not file_and_key(table)[0].exists():  # each split may have its own
        own = {folder / Path(table).name: found for folder, found in parts.items()}
        tables = {path: found for path, found in own.items() if file_and_key(path)[0].exists()} or tables
    in_folders = {_name(path, root): label for found in parts.values() for path, label in found}
    names = {path: [_name(file, root) for file, _ in found] for path, found in tables.items()}
    labels = labeller.relabel(in_folders, names)
    parts = {split: [(path, labels[_name(path, root)]) for path, _ in parts[split]] for split in parts}
    return {split: [pair for pair in parts[split] if not wanted or pair[1] in wanted] for split in parts}


def for_embedding(path: Path) -> Source:
    """Every image at or below `path`, sorted by name, labelled if the folder is laid out by class."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_file():
        return _source(path.parent, [(path, None, None)])
    _warn_of_raw_files(path)
    files = list(_walk(path))
    if not files:
        raise _no_images(path)
    layout = Layout(set())
    with warnings.catch_warnings(action="ignore"):  # advice on layouts is for training
        labels = dict(pair for split in layout.splits(_unwrapped(path, ())) for pair in layout.images(split))
    complete = all(labels.get(file) for file in files)
    return _source(path, [(file, labels[file] if complete else None, None) for file in files])


def _source(
    root: Path, files: list[tuple[Path, str | None, str | None]], classes_of: Callable = classes_among
) -> Source:
    entries = [Entry(_name(path, root), label, split) for path, label, split in files]
    paths = [path for path, _, _ in files]
    classes, divided = classes_of(entry.label for entry in entries), any(entry.split for entry in entries)
    signature = hashing.digest(entries, list(map(hashing.stamp, paths)))
    return Source(entries, lambda: paths, lambda: pictures.deep_images(paths), classes, divided, signature)


def _text(name: str) -> str:
    """Printable, and the same whether the file system composes accents or not."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _name(path: Path, root: Path) -> str:
    return _text("/".join(path.parts[len(root.parts) :]))


def _no_images(folder: Path) -> UserError:
    return UserError(f"{folder} holds no images (JPEG, PNG, WebP, BMP, GIF, TIFF, PPM, JPEG 2000 or AVIF)")


def _warn_of_raw_files(folder: Path) -> None:
    """Pillow would read only a raw file's small preview, if anything."""
    if raw := [_name(path, folder) for path in _walk(folder, RAW_SUFFIXES)]:
        warnings.warn(
            f"skipped {and_more(raw)} in {folder}: a camera's raw files are not read; export them as JPEG",
            stacklevel=2,
        )


def _children(folder: Path, suffixes: Collection[str] = pictures.SUFFIXES) -> tuple[list[Path], list[Path]]:
    """The subfolders and the image files, without what is hidden or was left by an operating system."""
    folders, files = [], []
    with os.scandir(folder) as listing:
        for item in sorted(listing, key=lambda item: item.name):
            if item.name.startswith(".") or item.name.lower() in SYSTEM_FOLDERS:
                continue
            if item.is_dir():
                folders.append(folder / item.name)
            elif os.path.splitext(item.name)[1].lower() in suffixes:
                files.append(folder / item.name)
    return folders, files


def _walk(folder: Path, suffixes: Collection[str] = pictures.SUFFIXES) -> Iterator[Path]:
    """Every image below `folder`. Links are followed, except those that lead back up."""

    def below(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        folders, files = _children(here, suffixes)
        yield from files
        for child in folders:
            if (target := child.resolve()) not in above:
                yield from below(child, above | {target})

    parent = folder.parent.resolve()
    return below(folder, frozenset({folder.resolve(), parent, *parent.parents}))


def _children_with_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """`_children`, without the subfolders that hold no image."""
    folders, files = _children(folder)
    here = folder.resolve()
    folders = [child for child in folders if not here.is_relative_to(child.resolve())]
    return [child for child in folders if next(_walk(child), None)], files


def _unwrapped(folder: Path, classes: Collection[str | None]) -> Path:
    """Step into a folder's only subfolder, as unpacking an archive often leaves one."""
    folders, files = _children_with_images(folder)
    if len(folders) == 1 and not files and _text(folders[0].name) not in classes:
        return _unwrapped(folders[0], classes)
    return folder


@dataclasses.dataclass(frozen=True)
class Layout:
    """Reads subfolders as splits and classes."""

    wanted: set[str]  # the classes to use, if not all
    has_table: bool = False
    image_places: ClassVar[tuple] = ((), ("images",))  # within a class folder

    def split_name(self, name: str) -> tuple[str, str]:
        """The word for a split in a folder's name, and what else the name says."""
        name = name.lower()
        found = re.search("|".join(sorted(TRAIN + HELD_OUT, key=len, reverse=True)), name)
        return (found[0], FILLERS.sub("", name.replace(found[0], "", 1))) if found else ("", name)

    def top_of(self, split: Path, classes: Collection[str | None]) -> Path:
        """The folder that holds a split's classes."""
        return _unwrapped(split, classes)

    def splits(self, root: Path) -> list[Path]:
        """The training folder, then the held-out ones. Without those, a folder `train` is a class."""
        named = {child: self.split_name(child.name) for child in _children(root)[0]}
        trains = [child for child, (word, _) in named.items() if word in TRAIN]
        train = min(trains, key=lambda child: len(child.name), default=None)
        rest = named[train][1] if train else ""  # train_station and test_tube are classes
        held_out = [child for word in HELD_OUT for child, name in named.items() if name == (word, rest)]
        if not (train and held_out):
            if len(held_out) > 1:
                raise UserError(f"{root} has {held_out[0].name} and {held_out[1].name}, but no folder train")
            return [root]
        folders, files = _children_with_images(root)
        if others := [path for path in folders + files if path not in (train, *held_out)]:
            warnings.warn(f"{and_more(others)} is outside the split folders and is not used", stacklevel=2)
        return [train, *held_out]

    def images(self, split: Path, known: set[str | None] | None = None) -> Found:
        """The images of one split. `known` holds the training split's classes, if this is another split."""
        folder = self.top_of(split, known or self.wanted)
        folders, loose = _children_with_images(folder)
        picked = [child for child in folders if _text(child.name) in self.wanted]
        found: Found = [(path, _text(child.name)) for child in picked or folders for path in _walk(child)]
        if picked or (self.wanted and not self.has_table):
            if known is None and (missing := self.wanted - {name for _, name in found}):
                raise UserError(f"{folder} has no images of class {and_more(sorted(missing))}")
            return found if picked else []
        if known is None:
            direct = sum(path.parts[len(folder.parts) + 1 : -1] in self.image_places for path, _ in found)
            few_loose = len(loose) <= max(1, len(found) // 10)
            by_class = len(folders) > 1 and few_loose and 2 * direct >= len(found)
            if len(folders) > 1 and not (by_class or self.has_table):
                warnings.warn(
                    f"{folder} is read as unlabelled, since its images are not all one folder down; "
                    "if its subfolders are classes, list them in a file and pass it as --classes",
                    stacklevel=2,
                )
        else:
            by_class = None not in known and any(name in known for _, name in found)
        if not by_class:
            return [(path, None) for path in loose + [path for path, _ in found]]
        if self.has_table:
            return found + [(path, None) for path in loose]
        if loose:
            warnings.warn(f"{and_more(loose)} is in no class folder and is not used", stacklevel=2)
        return found


def _wanted_classes(path: Path) -> set[str]:
    lines = [unicodedata.normalize("NFC", line.strip()) for line in read_lines(path)]
    names = {line for line in lines if line}
    if len(names) < 2:
        raise UserError(f"{path} must name at least two class folders, one a line; it names {len(names)}")
    return names
