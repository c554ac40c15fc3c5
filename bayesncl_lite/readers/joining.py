"""The one rule by which rows find their partners: labels, embeddings and images are all joined here."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..system import UserError
from .tables import counts_up

Names = Mapping[str, Sequence[str]]  # the columns that may name the rows, by their titles
# A column of numbers with no heading, or with one of these, says where a row stood and not what it is.
_PLACE = re.compile(r"((column|array|index) )?(\d+|#|no\.?|index|idx|row|unnamed: ?0)", re.I)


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
    by_text: bool  # neither column holds mere numbers
    found: int  # our names that have a partner


def join(ours: Names, theirs: Rows, what: str) -> Join:
    """Text outranks numbers. Two pairs of columns of one rank must lead to the same values."""
    joins = []
    for a, names in (real_names(ours) or ours).items():
        for b, keys in (real_names(theirs.names) or theirs.names).items():
            rows, by_text = _partners(names, keys), not (_are_numbers(names) or _are_numbers(keys))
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
    """`theirs` in the order of the features, and the columns that joined them; none, if position did."""
    columns = ""
    if features.names and theirs.names:
        found = join(features.names, theirs, what)
        named = bool(real_names(features.names) and real_names(theirs.names))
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
    """Their row for each of ours. It is empty if the names say nothing, and leave it to position."""
    misplaced = [row for row, each in enumerate(found.rows) if row not in each]
    if not misplaced and len(ours) == len(theirs):
        return list(range(len(ours)))
    faulty = [row for row, each in enumerate(found.rows) if len(each) != 1] if may_join else misplaced
    if may_join and not faulty:
        return [row for (row,) in found.rows]
    counters = counts_up(ours) + counts_up(theirs)
    shuffled = any(_are_numbers(x) and list(x) != sorted(x, key=int) for x in (ours, theirs))
    unrelated = not found.found if may_join else found.found < len(ours)
    if not faulty or counters == 2 or (counters and unrelated and not shuffled):
        return []
    row = faulty[0]
    beside = f"; row {row + 1} there is {theirs[row]!r}" if row < len(theirs) else ""
    raise UserError(
        f"the features and the {what} list different rows, or list them in different orders: "
        f"row {row + 1} of the features' {found.ours} is {ours[row]!r}, which the {what}' {found.theirs} has "
        f"{len(found.rows[row])} times{beside}. "
        "Give both the same names or, if they are in one order, remove one"
    )


def real_names(names: Names) -> Names:
    """The columns that say what a row is; failing those, places that do more than count."""
    places = [title for title in names if _PLACE.fullmatch(title) and _are_numbers(names[title])]
    kept = [title for title in names if title not in places] or [x for x in places if not counts_up(names[x])]
    return {title: names[title] for title in kept}


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(str.isdecimal, cells))


def _partners(names: Sequence[str], keys: Sequence[str]) -> list[list[int]]:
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
    """With its suffix and without. A spreadsheet's guard against formulas is no part of it."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/").lstrip("'")
    return list(dict.fromkeys([name, re.sub(r"\.[A-Za-z]\w*$", "", name)]))


def _tails(name: str) -> list[str]:
    return [name[place + 1 :] for place, letter in enumerate(name) if letter == "/"]
