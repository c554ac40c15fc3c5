"""Join two sets of rows by their names. Labels, features, embeddings and images all use this one join."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..system import UserError
from .pictures import SUFFIXES
from .tables import counts_up

Names = Mapping[str, Sequence[str]]  # the columns that may name the rows, by their titles
# A column of numbers with no heading, or with one of these, holds positions and not ids.
_POSITION = re.compile(r"((column|array|index) )?(\d+|#|no\.?|index|idx|row|unnamed: ?0)", re.I)
_FILE_HEADING = re.compile(r"(column|array) (.*_)?(file|file_?name|path|image|img)s?", re.I)
_IMAGE_SUFFIX = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})($|[?#])", re.I)  # a URL may continue


class Rows(NamedTuple):
    """Features, labels or anything else that has a row for each image."""

    values: Any  # [N, ...]
    names: Names
    titles: Sequence[str] = ()  # where in a file the values stood, such as "column label"
    headings: Sequence[str] = ()  # of the columns of features, if they have any
    first_line: int = 1
    numbered_header: bool = False  # pandas names unnamed columns 0, 1, 2, ...


class Join(NamedTuple):
    ours: str  # the titles of the two columns
    theirs: str
    rows: list[list[int]]  # for each of our names, their rows that have it
    by_text: bool  # neither column holds only numbers
    found: int  # how many of our names have a match


def join(ours: Names, theirs: Rows, what: str, by_any_column: bool = False) -> Join:
    """The pair of columns that matches best. Text outranks numbers, and pairs of one rank must agree.

    Where both sides have file names, serial numbers are not considered, except with `by_any_column`.
    """
    sides = [identifying(names) or names for names in (ours, theirs.names)]
    if not by_any_column and all(map(_has_file_names, sides)):
        sides = [{title: cells for title, cells in side.items() if not _are_numbers(cells)} for side in sides]
    joins = []
    for a, names in sides[0].items():
        for b, keys in sides[1].items():
            rows, by_text = matching_rows(names, keys), not (_are_numbers(names) or _are_numbers(keys))
            joins.append(Join(a, b, rows, by_text, sum(map(bool, rows))))
    if ours == theirs.names:  # as when one file holds both
        return joins[0]
    if any(each.by_text for each in joins):  # that two counters agree then proves nothing
        joins = [j for j in joins if not (counts_up(ours[j.ours]) and counts_up(theirs.names[j.theirs]))]
    best = max(joins, key=lambda each: (each.by_text and each.found > 0, each.found, each.by_text))
    for rival in joins:
        differing = ((x, y) for x, y in zip(best.rows, rival.rows, strict=True) if x and y and x != y)
        is_close = rival.by_text == best.by_text and 2 * rival.found >= best.found
        if is_close and not all(np.array_equal(theirs.values[x], theirs.values[y]) for x, y in differing):
            both = (best.ours, rival.ours) if best.theirs == rival.theirs else (best.theirs, rival.theirs)
            raise UserError(f"{' and '.join(both)} each name the rows, but give different {what}; remove one")
    return best


def paired(features: Rows, theirs: Rows, what: str, may_join: bool = True) -> tuple[Rows, str]:
    """`theirs` in the order of the features, and the columns that joined them (empty if by position)."""
    columns = ""
    if features.names and theirs.names:
        found = join(features.names, theirs, what)
        named = bool(identifying(features.names) and identifying(theirs.names))
        ours, keys = features.names[found.ours], theirs.names[found.theirs]
        order = _order(found, ours, keys, what, named and may_join)
        if order and named:
            columns = f"the features' {found.ours} and the {what}' {found.theirs}"
            names = {title: [cells[row] for row in order] for title, cells in theirs.names.items()}
            theirs = theirs._replace(values=theirs.values[order], names=names)
    rows = len(features.values)
    if len(theirs.values) != rows:
        note = f" (from line {features.first_line})" if features.first_line > 1 else ""
        raise UserError(f"there are {rows} rows of features{note} but {len(theirs.values)} {what}")
    return theirs, columns


def _order(found: Join, ours: Sequence[str], theirs: Sequence[str], what: str, may_join: bool) -> list[int]:
    """Their row for each of ours, or an empty list if the rows are to be paired by position."""
    misplaced = [row for row, each in enumerate(found.rows) if row not in each]
    if not misplaced and len(ours) == len(theirs):
        return list(range(len(ours)))
    unmatched = [row for row, each in enumerate(found.rows) if len(each) != 1] if may_join else misplaced
    if may_join and not unmatched:
        return [row for (row,) in found.rows]
    counters = counts_up(ours) + counts_up(theirs)
    shuffled = any(_are_numbers(x) and list(x) != sorted(x, key=int) for x in (ours, theirs))
    unrelated = not found.found if may_join else found.found < len(ours)
    if not unmatched or counters == 2 or (counters and unrelated and not shuffled):
        return []
    row = unmatched[0]
    beside = f"; row {row + 1} there is {theirs[row]!r}" if row < len(theirs) else ""
    raise UserError(
        f"the features and the {what} list different rows, or list them in different orders: "
        f"row {row + 1} of the features' {found.ours} is {ours[row]!r}, which the {what}' {found.theirs} has "
        f"{len(found.rows[row])} times{beside}. "
        "Give both the same names or, if they are in one order, remove one"
    )


def identifying(names: Names) -> Names:
    """The columns of names or ids. Without any, the columns of positions that are not simply 0, 1, 2, ..."""
    positions = [title for title in names if _POSITION.fullmatch(title) and _are_numbers(names[title])]
    ids = {title: cells for title, cells in names.items() if title not in positions}
    return ids or {title: names[title] for title in positions if not counts_up(names[title])}


def are_file_names(cells: Sequence[str]) -> bool:
    """Whether most cells end as an image's file name does."""
    return 2 * sum(bool(_IMAGE_SUFFIX.search(cell)) for cell in cells) > len(cells)


def _has_file_names(names: Names) -> bool:
    """By their suffixes or, where those are left out, by the heading."""
    text = {title: cells for title, cells in names.items() if not _are_numbers(cells)}
    return any(_FILE_HEADING.fullmatch(title) or are_file_names(cells) for title, cells in text.items())


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(str.isdecimal, cells))


def matching_rows(names: Sequence[str], keys: Sequence[str]) -> list[list[int]]:
    """For each name, the rows of `keys` that name the same thing. Either may leave out folders or suffix."""
    whole, by_tail = defaultdict(list), defaultdict(list)
    for row, key in enumerate(keys):
        for form in _forms(key):
            whole[form].append(row)
            for tail in _tails(form):
                by_tail[tail].append(row)

    def rows(name: str) -> list[int]:
        for form in _forms(name):
            shorter = (whole[tail] for tail in _tails(form) if tail in whole)
            if found := whole.get(form) or by_tail.get(form) or next(shorter, None):
                return found
        return []

    return list(map(rows, names))


def _forms(name: str) -> list[str]:
    """The name with its suffix and without, less any apostrophe that escapes a formula."""
    name = as_path(name).lstrip("'")
    return list(dict.fromkeys([name, re.sub(r"\.[A-Za-z]\w*$", "", name)]))


def as_path(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def _tails(name: str) -> list[str]:
    """a/b/c gives b/c and c."""
    return [name[place + 1 :] for place, letter in enumerate(name) if letter == "/"]
