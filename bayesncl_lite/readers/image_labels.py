"""`--labels`: give each image in a folder its label from a table."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..data.dataset import ReadingRules
from ..system import UserError, and_more
from .joining import Join, Rows, as_path, join, matching_rows
from .label_table import read_labels
from .labels import classes_among, say_once, unescape_formula, warn_of_similar
from .tables import file_and_key

Labels = dict[str, str | None]  # by an image's name


def relabelled(folders: Labels, tables: Mapping[Path, Sequence[str]], reading: ReadingRules) -> Labels:
    """Each image's label, given its class folder, if any, and the images that each table is for.

    An image that no table lists keeps its folder's label, unless the tables mostly contradict the folders.
    """
    given: Labels = {}
    for table, names in tables.items():
        given |= _from_table({name: folders[name] for name in names}, table, reading)
    unescaped = str if reading.old_names else unescape_formula
    agreed = [
        unescaped(given[name] or "") == label for name, label in folders.items() if label and name in given
    ]
    labels = folders | given if 2 * sum(agreed) >= len(agreed) else given
    # A bare -1 is no class, but '-1, as our exports write the text, is one.
    classes = {label: unescaped(label) for label in classes_among(labels.values())}
    warn_of_similar(classes.values())
    return {name: classes.get(labels.get(name) or "") for name in folders}


def _from_table(images: Labels, argument: Path, reading: ReadingRules) -> Labels:
    """The label of each image that FILE or FILE:NAME lists. `images` has each one's class folder, if any."""
    path, key = file_and_key(argument)
    folders = set(filter(None, images.values()))
    table = read_labels(path, key, classes=folders, verbatim=not reading.old_names)
    if not table.names or len(set(table.values)) == len(table.values) > 10:
        raise UserError(f"{path} needs a column of file names, and one of labels that do not all differ")
    names = [name for name, folder in images.items() if not (folder and reading.folders_outrank_table)]
    found = _joined(names, table, path, reading)
    keys = table.names[found.theirs]
    matches: dict[int, list[str]] = defaultdict(list)  # the images that each row may mean
    for name, rows in zip(names, found.rows, strict=True):
        for row in rows:
            matches[row].append(name)
    given: dict[str, set[str]] = defaultdict(set)
    for row, named in matches.items():
        if not reading.old_names:
            named = _with_whole_path(keys[row], named) or named
        if table.values[row] in folders:  # the folders are classes, so the row means an image outside them
            named = [name for name in named if not images[name]] or named
        if len(named) > 1:
            raise UserError(
                f"{keys[row]} in {path} names both {named[0]} and {named[1]}. Add the folders to its names; "
                f"or pass its one folder as --data; or, with a table in each split, --labels {path.name}"
            )
        given[named[0]].add(str(table.values[row]))
    if several := [name for name, labels in given.items() if len(labels) > 1]:
        warnings.warn(f"{and_more(several)} has several labels in {path}, so none is used", stacklevel=2)
    say_once(
        f"Labels: {table.titles[0]} of {path.name}, joined to {len(given):,} images by its {found.theirs}."
    )
    return {name: min(labels) if len(labels) == 1 else None for name, labels in given.items()}


def _joined(names: list[str], table: Rows, path: Path, reading: ReadingRules) -> Join:
    if reading.folders_outrank_table:  # those runs took the first column with the most matches
        best = max(table.names, key=lambda title: sum(map(bool, matching_rows(names, table.names[title]))))
        table = table._replace(names={best: table.names[best]})
    found = join({"file names": names}, table, f"labels in {path}", by_any_column=reading.old_names)
    if names and not found.found:
        raise UserError(
            f"no row of {path} names an image: its {found.theirs} has {table.names[found.theirs][0]!r}, and "
            f"the images are named like {names[0]!r}. Correct that column, or remove it to join by another"
        )
    return found


def _with_whole_path(key: str, names: list[str]) -> list[str]:
    """The longest of the names in which `key` ends: sub/a.png means neither a.png nor sub/a.jpg."""
    path = "/" + as_path(unescape_formula(key))
    return sorted((name for name in names if path.endswith("/" + name)), key=len)[-1:]
