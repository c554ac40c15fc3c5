"""A table of labels: find the column that holds them, and where they start."""

import csv
import operator
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ..system import UserError
from . import tables
from .joining import Rows, are_file_names
from .labels import class_name
from .tables import INDEX_NAME, LABEL_NAME, Row, Table, column_name, is_number

EXPORT_HEADER = '"file","label"'
PREAMBLE_ROWS = 10
NO_LABEL = re.compile(r"|nan|<na>|#n/a|#[a-z/0]+[!?]|err:\d+", re.I)  # blank, or a spreadsheet's error
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
BIT = re.compile(r"[01]([.,]0+)?(e\+00)?|true|false", re.I)
ONE = re.compile("1|true", re.I)  # how a bit that is set starts


def read_labels(
    path: Path,
    name: str,
    expected: int = -1,
    numbered_header: bool = False,
    classes: Collection[str] = (),
    verbatim: bool = True,
) -> Rows:
    """The labels as text. `name` picks a column by its heading or its number.

    The `expected` number of labels tells a header from a label, and in a table without a header the known
    `classes` tell the column. With `verbatim`, no cell of a file that we exported is read as a number.
    """
    table = Table(path, spaces=expected < 0)  # a list of files with their labels is often split by spaces
    if verbatim and name in ("", "label") and (exported := _exported(table)):
        return exported
    rows = list(table)
    table.refuse_totals(rows)
    headed = len(rows[0].cells) > 1 and LABEL_NAME.fullmatch(rows[0].cells[-1])
    if table.width == 1 and table.delimiter == "," and not headed:  # a comma is then part of a name
        rows = [Row(row.line, [", ".join(row.cells)]) for row in rows]
    start, chosen = (
        _named_column(table, rows, name)
        or (not name and _one_hot_columns(table, rows))
        or _unnamed_column(table, rows, name, classes, expected, numbered_header)
    )
    spare = table.width if len(chosen) > 1 else 0  # `header` refuses a one-hot class that has no column
    has_header = start and table.fits(rows[start - 1], fewer=1, more=spare)
    header = table.header(rows[start - 1]) if has_header else [""] * table.width
    cells = np.array([table.padded(row) for row in rows[start:]], dtype=object).reshape(-1, table.width)
    others = {c: cells[:, c].tolist() for c in range(table.width) if c not in chosen}
    names = {column_name(header, c): others[c] for c in others if _names_rows(others[c], header[c])}
    if len(chosen) == 1:
        title = column_name(header, chosen[0])
        if not cells[:, chosen[0]].any():
            raise UserError(f"{path}: {title} has no values")
        labels = _checked(table, rows[start:], cells[:, chosen[0]].tolist())
        return Rows(np.array(labels, dtype=str), names, [title])
    known = {c: class_name(header[c] or place) for place, c in enumerate(chosen)}
    labels = [next((known[c] for c in chosen if ONE.match(row[c])), "-1") for row in cells]
    empty = [c for c in others if header[c] and not any(others[c])]
    if empty and "-1" in labels:  # it may be the class of the rows that have none
        raise UserError(f"{path}: {column_name(header, empty[0])} has no values")
    return Rows(np.array(labels), names, [f"{len(chosen)} one-hot columns"])


def _exported(table: Table) -> Rows | None:
    """The rows of a file with the columns file and label, if every cell is quoted text."""
    if table.lines[0].rstrip() != EXPORT_HEADER:
        return None
    try:
        _, *rows = filter(None, csv.reader(table.lines, quoting=csv.QUOTE_NONNUMERIC))
        files, labels = zip(*rows, strict=True)
    except (ValueError, csv.Error):
        return None
    if not all(isinstance(cell, str) and cell for cell in files + labels):
        return None
    return Rows(np.array(list(map(class_name, labels))), {"column file": files}, ["column label"])


def _checked(table: Table, rows: list[Row], labels: list[str]) -> list[str]:
    """The labels as class names. Among numbers, NA or a dash means that one is missing."""
    numeric = 2 * sum(is_number(x) and x.lower() not in tables.MISSING for x in labels) > len(labels)
    for row, label in zip(rows, labels, strict=True):
        is_mark = label.lower() in tables.MISSING or not re.search(r"\w", label)
        if NO_LABEL.fullmatch(label) or (numeric and is_mark):
            raise table.error(
                row.line, f"the label is missing ({label or 'blank'}); write -1 for a row without one"
            )
    return [class_name(_value(label)) for label in labels]


def _names_rows(cells: Sequence[str], heading: str) -> bool:
    distinct = len(set(cells)) == len(cells) and all(cell.isdigit() or not is_number(cell) for cell in cells)
    headed = heading.lower() not in ("", "name") and INDEX_NAME.fullmatch(heading)
    return any(cells) and bool(distinct or headed or are_file_names(cells))


def _value(cell: str) -> str | float:
    """Class 3 may be written 3.0, or 3.000e+00 as numpy does. 007 stays a name."""
    if re.fullmatch(r"-?\d+([.,]0+|([.,]\d+)?[eE][+-]\d\d)", cell):
        value = float(cell.replace(",", "."))
        return value if value.is_integer() else cell
    return cell


def _named_column(table: Table, rows: list[Row], name: str) -> tuple[int, list[int]] | None:
    """The row below the header and the column in it, if a header names one."""
    for position, row in enumerate(rows[:PREAMBLE_ROWS]):
        slack = 1 if name or LABEL_NAME.fullmatch(row.cells[-1]) else 0
        if not table.fits(row, fewer=slack, more=slack):
            continue
        header = table.header(row)
        named = [c for c, cell in enumerate(header) if (cell == name if name else LABEL_NAME.fullmatch(cell))]
        # A heading y counts only if there is no better one, and no x and z; label beats coarse_label.
        not_y = [c for c in named if header[c].lower() != "y"]
        named = not_y if not_y or (not name and {"x", "z"} <= set(map(str.lower, header))) else named
        named = [c for c in named if not re.search(r".label", header[c], re.I)] or named
        below = rows[position + 1 :]
        # A name that comes again further down is a class, not a header.
        named = [c for c in named if not any(other.cells[c : c + 1] == [header[c]] for other in below)]
        if len(named) > 1:
            choices = " or ".join(header[c] for c in named)
            raise table.error(row.line, f"the labels may be {choices}; choose one as {table.path}:NAME")
        if named:
            return position + 1, named
    if name and not (name.isdecimal() and 0 < int(name) <= table.width):
        raise UserError(f"{table.path} has no column named {name}")
    return None


def _one_hot_columns(table: Table, rows: list[Row]) -> tuple[int, list[int]] | None:
    """The first row and the columns of one-hot labels, if all other columns name the rows."""
    later = list(zip(*map(table.padded, rows[len(rows) // 2 :]), strict=True))[: table.usual_width]
    chosen = [c for c, cells in enumerate(later) if all(map(BIT.fullmatch, cells))]
    others = [cells for c, cells in enumerate(later) if c not in chosen and any(cells)]
    if len(chosen) < 2 or any(len(set(cells)) < len(cells) for cells in others):
        return None
    start = next(n for n, row in enumerate(rows) if len(row.cells) >= max(2, table.usual_width - 1))
    first = [(rows[start].cells + [""])[c] for c in chosen]
    numbered = tables.counts_up(first) and (len(first) > 2 or INDEX_NAME.fullmatch(rows[start].cells[0]))
    if table.is_frame or numbered or 2 * sum(bool(BIT.fullmatch(cell)) for cell in first) < len(first):
        start += 1
    for row in rows[start:]:
        bits = operator.itemgetter(*chosen)(table.padded(row))
        if not all(map(BIT.fullmatch, bits)) or sum(bool(ONE.match(bit)) for bit in bits) > 1:
            raise table.error(row.line, "a one-hot row has one 1 among zeros; or pick a column as FILE:NAME")
    return start, chosen


def _unnamed_column(
    table: Table, rows: list[Row], number: str, classes: Collection[str], expected: int, numbered_header: bool
) -> tuple[int, list[int]]:
    """The first row and the column of labels, where no heading names it."""
    later = [row.cells + [""] * table.width for row in rows[len(rows) // 2 :]]
    columns = [c for c in range(table.usual_width) if any(cells[c] for cells in later)]
    if len(columns) > 1 and len({cells[columns[0]] for cells in later}) == len(later):
        columns.pop(0)  # all different, so it names the rows
    known = [c for c in columns if all(cells[c] in classes for cells in later)]
    columns = [int(number) - 1] if number else known or columns
    fractions = all(any(FRACTION.fullmatch(cells[c]) for cells in later) for c in columns[:9])
    if fractions and (len(columns) != 1 or len({cells[columns[0]] for cells in later}) > len(later) / 2):
        raise UserError(f"{table.path} has no column of labels: its columns hold names of rows or fractions")
    if len(columns) != 1:
        raise UserError(
            f"{table.path} has {len(columns)} columns that may be the labels; "
            f"give one the heading label, or choose one as {table.path}:NAME or by its number"
        )
    return 1 if table.is_frame else _start(table, rows, columns[0], expected, numbered_header), columns


def _start(table: Table, rows: list[Row], column: int, expected: int, numbered_header: bool) -> int:
    """The first row of labels, where no heading is known."""
    values = [(row.cells + [""] * table.width)[column] for row in rows]
    by_number = all(is_number(value) for value in values[PREAMBLE_ROWS:] + values[len(values) // 2 :])
    start = 0
    while start < len(rows) // 2 and (not values[start] or (by_number and not is_number(values[start]))):
        start += 1
    firsts = [row.cells[0] for row in rows[start:]]
    if column and INDEX_NAME.fullmatch(firsts[0]) and any(firsts[1:2]):
        return start + 1
    numbered = column and len(firsts) > 3 and tables.counts_up(firsts)  # so the first row is data
    if numbered or len(firsts) != expected + 1:
        return start
    line, first = rows[start].line, values[start]
    if first == "0" and (numbered_header or not any(map(is_number, values[start + 1 :]))):
        return start + 1  # pandas' name for an unnamed column
    if is_number(first):
        raise UserError(
            f"there are {expected} rows of features but {expected + 1} labels in {table.path}; "
            f"if {first} on line {line} is a header, change it to label"
        )
    if values.count(first) > 1:
        return start
    warnings.warn(f"{table.path}, line {line}: took {first!r} for a header", stacklevel=2)
    return start + 1
