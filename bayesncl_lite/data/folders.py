"""Find the images in a folder, and read their classes and splits from where they lie."""

import hashlib
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from ..system import UserError, and_more
from ..system.formats import read_lines
from . import disk_arrays, pictures
from .label_table import read_labels
from .labels import classes_among, joined
from .splitting import Entry, Source
from .tables import file_and_key

TRAIN = ("train", "training")
HELD_OUT = ("test", "testing", "val", "valid", "validation")  # in order of preference
# What may stand beside those words in any split's name, as in train_images and test1.
FILLERS = re.compile(r"[\d\s_.-]|set|images?|imgs?|data|pictures|photos")
LITTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "__pycache__", "lost+found"}

Found = list[tuple[Path, str | None]]  # files with their class names


def for_training(folder: Path, classes_file: str = "", table: str = "") -> Source:
    """The images to train and to evaluate on, shuffled. `table` labels those that have no class folder."""
    wanted = _wanted_classes(Path(classes_file)) if classes_file else None
    root = _unwrapped(folder, wanted)
    train, held_out = _split_folders(root)
    with warnings.catch_warnings():
        if table:
            warnings.filterwarnings("ignore", ".* is read as unlabelled")
        found = _labelled(_unwrapped(train, wanted) if train else root, wanted, loose_too=bool(table))
    if not found:
        raise _no_images(train or folder)
    known = {label for _, label in found}
    others = [_labelled(_unwrapped(each, known), wanted, known, bool(table)) for each in held_out]
    if table:
        found, *others = _with_table([found, *others], root, table, wanted)
    classes, test = {label for _, label in found}, []
    for candidate, images in zip(held_out, others, strict=True):
        if images and any(label for _, label in images) == any(classes):
            test = images
            break
        warnings.warn(
            f"{candidate} is not used: it has no images laid out or labelled as in {train}", stacklevel=2
        )
    if unseen := {label for _, label in test} - classes - {None}:
        warnings.warn(f"class {min(map(str, unseen))!r} has test images but no training images", stacklevel=2)
    files = [(path, label, "train" if test else None) for path, label in found]
    files += [(path, label, "test") for path, label in test]
    # Sorting by a hash shuffles in the same way on every machine.
    return _source(
        root, sorted(files, key=lambda file: hashlib.sha256(_name(file[0], root).encode()).digest())
    )


def _with_table(parts: list[Found], root: Path, table: str, wanted: set[str] | None) -> list[Found]:
    """The same images, with the table's label for each that has none."""
    in_folders = {label for part in parts for _, label in part if label}
    labels = read_labels(*file_and_key(table), classes=in_folders)
    paths = [path for part in parts for path, label in part if label is None]
    if not (labels.names and paths):
        lack = (
            f"every image in {root} has a class folder" if labels.names else "it has no column of file names"
        )
        raise UserError(f"the labels in {table} cannot be used: {lack}")
    names = [_name(path, root) for path in paths]
    rows = max((joined(names, keys) for keys in labels.names.values()), key=lambda rows: sum(map(bool, rows)))
    if not any(rows):
        example = next(iter(labels.names.values()))[0]
        raise UserError(f"no row of {table} names an image: it has {example!r}, and the images {names[0]!r}")
    claims = Counter(row for each in rows for row in each)
    if shared := next((row for row, count in claims.items() if count > 1), -1) + 1:
        first, second = [name for name, each in zip(names, rows, strict=True) if shared - 1 in each][:2]
        raise UserError(f"one row of {table} names both {first} and {second}; add the folders to its names")
    given = [set(labels.values[each].tolist()) for each in rows]
    if several := [name for name, each in zip(names, given, strict=True) if len(each) > 1]:
        warnings.warn(f"{and_more(several)} has several labels in {table}, so none is used", stacklevel=2)
    label_of = {path: min(each) for path, each in zip(paths, given, strict=True) if len(each) == 1}
    labelled = [[(path, label or label_of.get(path)) for path, label in part] for part in parts]
    return [[pair for pair in part if not wanted or pair[1] in wanted] for part in labelled]


def for_embedding(path: Path) -> Source:
    """Every image at or below `path`, sorted by name, labelled if the folder is laid out by class."""
    if path.is_file():
        return _source(path.parent, [(path, None, None)])
    files = list(_walk(path))
    if not files:
        raise _no_images(path)
    root = _unwrapped(path, None)
    with warnings.catch_warnings(action="ignore"):  # advice on layouts is for training
        train, held_out = _split_folders(root)
        parts = [train, *held_out] if train else [root]
        labels = dict(pair for part in parts for pair in _labelled(_unwrapped(part, None), None))
    complete = all(labels.get(file) for file in files)
    return _source(path, [(file, labels[file] if complete else None, None) for file in files])


def _source(root: Path, files: list[tuple[Path, str | None, str | None]]) -> Source:
    entries = [Entry(_name(path, root), label, split) for path, label, split in files]
    paths = [path for path, _, _ in files]
    classes, divided = classes_among(entry.label for entry in entries), any(entry.split for entry in entries)
    signature = disk_arrays.digest(entries, list(map(disk_arrays.stamp, paths)))
    return Source(entries, lambda: paths, lambda: pictures.deep_images(paths), classes, divided, signature)


def _text(name: str) -> str:
    """Printable, and the same whether the file system composes accents or not."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _name(path: Path, root: Path) -> str:
    return _text("/".join(path.parts[len(root.parts) :]))


def _no_images(folder: Path) -> UserError:
    return UserError(f"{folder} holds no images (JPEG, PNG, WebP, BMP, GIF, TIFF, PPM, JPEG 2000 or AVIF)")


def _children(folder: Path) -> tuple[list[Path], list[Path]]:
    """The subfolders and the image files, without what is hidden or was left by an operating system."""
    folders, files = [], []
    with os.scandir(folder) as listing:
        for item in sorted(listing, key=lambda item: item.name):
            if item.name.startswith(".") or item.name.lower() in LITTER:
                continue
            if item.is_dir():
                folders.append(folder / item.name)
            elif os.path.splitext(item.name)[1].lower() in pictures.SUFFIXES:
                files.append(folder / item.name)
    return folders, files


def _walk(folder: Path) -> Iterator[Path]:
    """Every image below `folder`. Links are followed, except those that lead back up."""

    def below(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        folders, files = _children(here)
        yield from files
        for child in folders:
            if (target := child.resolve()) not in above:
                yield from below(child, above | {target})

    return below(folder, frozenset({folder.resolve(), *folder.parent.resolve().joinpath("_").parents}))


def _occupied(folder: Path) -> tuple[list[Path], list[Path]]:
    """`_children`, without the subfolders that hold no image."""
    folders, files = _children(folder)
    here = folder.resolve()
    folders = [child for child in folders if not here.is_relative_to(child.resolve())]
    return [child for child in folders if next(_walk(child), None)], files


def _unwrapped(folder: Path, classes: Collection[str | None] | None) -> Path:
    """Step into a folder's only subfolder, as unpacking an archive often leaves one."""
    folders, files = _occupied(folder)
    if len(folders) == 1 and not files and _text(folders[0].name) not in (classes or ()):
        return _unwrapped(folders[0], classes)
    return folder


def _split_name(name: str) -> tuple[str, str]:
    """The word for a split in a folder's name, and what else the name says."""
    found = re.search("|".join(sorted(TRAIN + HELD_OUT, key=len, reverse=True)), name := name.lower())
    return (found[0], FILLERS.sub("", name[: found.start()] + name[found.end() :])) if found else ("", name)


def _split_folders(root: Path) -> tuple[Path | None, list[Path]]:
    """The training folder and the held-out ones. Without the latter, `train` is just a class of vehicle."""
    named = {child: _split_name(child.name) for child in _children(root)[0]}
    trains = [child for child, (word, _) in named.items() if word in TRAIN]
    train = min(trains, key=lambda child: len(child.name), default=None)
    rest = named[train][1] if train else ""  # train_station and test_tube are classes
    held_out = [child for word in HELD_OUT for child, name in named.items() if name == (word, rest)]
    if not (train and held_out):
        if len(held_out) > 1:
            raise UserError(f"{root} has {held_out[0].name} and {held_out[1].name}, but no folder train")
        return None, []
    folders, files = _occupied(root)
    if others := [path for path in folders + files if path not in (train, *held_out)]:
        warnings.warn(f"{and_more(others)} is outside the split folders and is not used", stacklevel=2)
    return train, held_out


def _labelled(
    folder: Path, wanted: set[str] | None, known: set[str | None] | None = None, loose_too: bool = False
) -> Found:
    """The images of one split. `known` holds the training split's classes, if this is another split."""
    folders, loose = _occupied(folder)
    if wanted and not (loose_too and wanted.isdisjoint(_text(child.name) for child in folders)):
        named = {_text(child.name): child for child in folders}
        found: Found = [(path, name) for name in sorted(wanted & set(named)) for path in _walk(named[name])]
        if known is None and (missing := wanted - {name for _, name in found}):
            raise UserError(f"{folder} has no images of class {and_more(sorted(missing))}")
        return found
    found = [(path, _text(child.name)) for child in folders for path in _walk(child)]
    if known is None:
        direct = sum(path.parts[len(folder.parts) + 1 : -1] in ((), ("images",)) for path, _ in found)
        by_class = len(folders) > 1 and len(loose) <= max(1, len(found) // 10) and 2 * direct >= len(found)
        if len(folders) > 1 and not by_class:
            warnings.warn(
                f"{folder} is read as unlabelled, since its images are not all one folder down; "
                "if its subfolders are classes, list them in a file and pass it as --classes",
                stacklevel=2,
            )
    else:
        by_class = None not in known and any(name in known for _, name in found)
    if not by_class:
        return [(path, None) for path in loose + [path for path, _ in found]]
    if loose_too:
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
