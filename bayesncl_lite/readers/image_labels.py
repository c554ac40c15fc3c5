"""`--labels`: give each image in a folder its label from a table."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ..system import UserError, and_more
from ..system.formats import unescape_formula
from .joining import Join, Rows, as_path, join
from .label_table import read_labels
from .labels import classes_among, say_once, warn_of_similar
from .tables import file_and_key

Labels = dict[str, str | None]  # by an image's name


class Labeller:
    """Gives images their labels from tables. `old_runs` overrides the steps that have changed."""

    def relabel(self, folders: Labels, tables: Mapping[Path, Sequence[str]]) -> Labels:
        """Each image's label, given its class folder, if any, and the images that each table is for.

        An image that no table lists keeps its folder's label, unless the two mostly disagree.
        """
        given: Labels = {}
        for table, names in tables.items():
            given |= self.from_table({name: folders[name] for name in names}, table)
        agreed = [self.class_of(given[name] or "") == folders[name] for name in given if folders[name]]
        labels = folders | given if 2 * sum(agreed) >= len(agreed) else given
        classes = {label: self.class_of(label) for label in classes_among(labels.values())}
        warn_of_similar(classes.values())
        return {name: classes.get(labels.get(name) or "") for name in folders}

    def from_table(self, images: Labels, argument: Path) -> Labels:
        """The label of each image that FILE or FILE:NAME lists. `images` has each one's class folder."""
        path, key = file_and_key(argument)
        folders = set(filter(None, images.values()))
        table = self.read(path, key, folders)
        if not table.names or len(set(table.values)) == len(table.values) > 10:
            raise UserError(f"{path} needs a column of file names, and one of labels that do not all differ")
        names = self.open_to_table(images)
        found = self.join(names, table, f"labels in {path}")
        keys = table.names[found.theirs]
        if names and not found.found:
            raise UserError(
                f"no row of {path} names an image: its {found.theirs} has {keys[0]!r}, and the images "
                f"are named like {names[0]!r}. Correct that column, or remove it to join by another"
            )
        matches: dict[int, list[str]] = defaultdict(list)  # the images that each row may mean
        for name, rows in zip(names, found.rows, strict=True):
            for row in rows:
                matches[row].append(name)
        given: dict[str, set[str]] = defaultdict(set)
        for row, named in matches.items():
            named = self.meant_by(keys[row], named)
            if table.values[row] in folders:  # they are classes, so the row means an image outside them
                named = [name for name in named if not images[name]] or named
            if len(named) > 1:
                raise UserError(
                    f"{keys[row]} in {path} names both {named[0]} and {named[1]}. Add the folders to its "
                    "names; or pass its one folder as --data; "
                    f"or, with a table in each split, --labels {path.name}"
                )
            given[named[0]].add(str(table.values[row]))
        if several := [name for name, labels in given.items() if len(labels) > 1]:
            warnings.warn(f"{and_more(several)} has several labels in {path}, so none is used", stacklevel=2)
        column = f"{table.titles[0]} of {path.name}"
        say_once(f"Labels: {column}, joined to {len(given):,} images by its {found.theirs}.")
        return {name: min(labels) if len(labels) == 1 else None for name, labels in given.items()}

    def read(self, path: Path, key: str, classes: Collection[str]) -> Rows:
        return read_labels(path, key, classes=classes)

    def open_to_table(self, images: Labels) -> list[str]:
        """The images that a table may label."""
        return list(images)

    def join(self, names: list[str], table: Rows, what: str) -> Join:
        return join({"file names": names}, table, what)

    def meant_by(self, key: str, names: list[str]) -> list[str]:
        """The longest of the names in which `key` ends, if any: sub/a.png is neither a.png nor sub/a.jpg."""
        path = "/" + as_path(unescape_formula(key))
        return sorted((name for name in names if path.endswith("/" + name)), key=len)[-1:] or names

    def class_of(self, label: str) -> str:
        """A bare -1 is no class, but '-1, as our exports write the text, is one."""
        return unescape_formula(label)
