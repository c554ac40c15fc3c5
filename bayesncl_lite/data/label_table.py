"""A table of labels: find the column that holds them, and where they start."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..system import UserError
from .labels import class_name, class_names
from .tables import INDEX_NAME, LABEL_NAME, MISSING, Row, Table, column_name, counts_up, is_number

PREAMBLE_ROWS = 10
MIN_ID_ROWS = 8  # fewer whole numbers may all differ by chance
NO_LABEL = re.compile(r"|nan|<na>|#n/a|#[a-z/0]+[!?]|err:\d+", re.I)  # blank, or a spreadsheet's error


class Labels(NamedTuple):
    values: np.ndarray  # [N] text
    column_name: str  # of their column
    names: dict[str, list[str]]  # the columns that name the rows


def read_labels(
    path: Path, name: str, expected: int = -1, numbered_header: bool = False, classes: Collection[str] = ()
) -> Labels:
    """The labels as text. `name` picks a column by its heading or its number.

    A header can look like a label, so the `expected` number of labels helps to tell. Without a header, the
    `classes` that are known already help to tell the column.
    """
    if path.suffix.lower() == ".parquet":
        return _from_parquet(path, name)
    table = Table(path, spaces=expected < 0)  # a list of files with their labels is often split by spaces
    table.refuse_totals(rows := list(table))
    headed = len(rows[0].cells) > 1 and LABEL_NAME.fullmatch(rows[0].cells[-1])
    if table.width == 1 and table.delimiter == "," and not headed:  # a comma is then part of a name
        rows = [Row(line, [", ".join(cells)]) for line, cells in rows]
    found = _named_column(table, rows, name)
    start, column = found or _unnamed_column(table, rows, name, classes, expected, numbered_header)
    above = rows[start - 1] if start else None
    header = table.header(above) if above and 0 <= table.width - len(above.cells) <= 1 else []
    columns = [list(cells) for cells in zip(*map(table.padded, rows[start:]), strict=True)] or [
        []
    ] * table.width
    numeric = 2 * sum(is_number(x) and x.lower() not in MISSING for x in columns[column]) > len(rows) - start
    for row, label in zip(rows[start:], columns[column], strict=True):
        if NO_LABEL.fullmatch(label) or (
            numeric and (label.lower() in MISSING or not re.search(r"\w", label))
        ):
            raise table.error(row.line, "the label is missing" + f" ({label})" * bool(label))
    names = {
        column_name(header, c): cells
        for c, cells in enumerate(columns)
        if c != column and any(cells) and _names_rows(cells, header[c] if header else "")
    }
    labels = [class_name(_value(label)) for label in columns[column]]
    return Labels(np.array(labels, dtype=str), column_name(header, column), names)


def _names_rows(cells: list[str], heading: str) -> bool:
    distinct = len(set(cells)) == len(cells) and all(cell.isdigit() or not is_number(cell) for cell in cells)
    return distinct or bool(heading.lower() not in ("", "name") and INDEX_NAME.fullmatch(heading))


def _value(cell: str) -> str | float:
    """Class 3 may be written 3.0, or 3.000e+00 as numpy does. 007 stays a name."""
    if re.fullmatch(r"-?\d+([.,]0+|([.,]\d+)?[eE][+-]\d\d)", cell):
        value = float(cell.replace(",", "."))
        return value if value.is_integer() else cell
    return cell


def _named_column(table: Table, rows: list[Row], name: str) -> tuple[int, int] | None:
    """The row below the header and the column in it, if a header names one."""
    for position, row in enumerate(rows[:PREAMBLE_ROWS]):
        if abs(len(row.cells) - table.width) > (1 if LABEL_NAME.fullmatch(row.cells[-1]) or name else 0):
            continue
        header = table.header(row)
        named = [c for c, cell in enumerate(header) if (cell == name if name else LABEL_NAME.fullmatch(cell))]
        named = [c for c in named if header[c].lower() != "y"] or named
        named = [c for c in named if not re.search(r".label", header[c], re.I)] or named
        below = rows[position + 1 :]
        # A name that comes again further down is a class, not a header.
        named = [c for c in named if not any(other.cells[c : c + 1] == [header[c]] for other in below)]
        if len(named) > 1:
            choices = " or ".join(header[c] for c in named)
            raise table.error(row.line, f"the labels may be {choices}; choose one as {table.path}:NAME")
        if named:
            return position + 1, named[0]
    if name and not (name.isdecimal() and 0 < int(name) <= table.width):
        raise UserError(f"{table.path} has no column named {name}")
    return None


def _unnamed_column(
    table: Table, rows: list[Row], number: str, classes: Collection[str], expected: int, numbered_header: bool
) -> tuple[int, int]:
    later = [row.cells + [""] * table.width for row in rows[len(rows) // 2 :]]
    columns = [c for c in range(table.width) if any(cells[c] for cells in later)]
    if len(columns) > 1 and len({cells[columns[0]] for cells in later}) == len(later):
        columns.pop(0)  # all different, so it names the rows
    known = [c for c in columns if all(cells[c] in classes for cells in later)]
    columns = [int(number) - 1] if number else known or columns
    if all(any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cells[c]) for cells in later) for c in columns[:9]) and (
        len(columns) > 1 or len({cells[columns[0]] for cells in later}) > len(later) / 2
    ):
        raise UserError(f"{table.path} has no column of labels: its columns hold names of rows or fractions")
    if len(columns) != 1:
        raise UserError(
            f"{table.path} has {len(columns)} columns that may be the labels; "
            f"head one of them label, or choose one as {table.path}:NAME or by its number"
        )
    (column,) = columns
    values = [(row.cells + [""] * table.width)[column] for row in rows]
    by_number = all(is_number(value) for value in values[PREAMBLE_ROWS:] + values[len(values) // 2 :])
    start = 0
    while start < len(rows) // 2 and (not values[start] or (by_number and not is_number(values[start]))):
        start += 1
    if (
        column
        and INDEX_NAME.fullmatch(rows[start].cells[0])
        and rows[start + 1 :][:1]
        and rows[start + 1].cells[0]
    ):
        return start + 1, column
    if column and len(rows) > start + 3 and counts_up([row.cells[0] for row in rows[start:]]):
        return start, column  # the row numbers show that the first row is data
    if len(rows) - start != expected + 1:
        return start, column
    line, first = rows[start].line, values[start]
    if first == "0" and (numbered_header or not any(map(is_number, values[start + 1 :]))):
        return start + 1, column  # pandas' name for an unnamed column
    if is_number(first):
        raise UserError(
            f"there are {expected} rows of features but {expected + 1} labels in {table.path}; "
            f"if {first} on line {line} is a header, change it to label"
        )
    if Counter(values)[first] == 1:
        warnings.warn(f"{table.path}, line {line}: took {first!r} for a header", stacklevel=2)
        return start + 1, column
    return start, column


def is_label_name(name: str) -> bool:
    return name.lower() != "y" and bool(LABEL_NAME.fullmatch(name))  # y may follow x


def _from_parquet(path: Path, key: str) -> Labels:
    """The column `key`; else the one that is headed as labels; else the only one that names no rows."""
    frame = parquet_frame(path, key)
    names = row_names(frame)
    headed = [c for c in frame if is_label_name(c)] or [c for c in frame if LABEL_NAME.fullmatch(c)]
    headed = [c for c in headed if not re.search(r".label", c, re.I)] or headed
    found = [key] if key else headed or [c for c in frame if f"column {c}" not in names] or list(frame)
    if len(found) != 1:
        raise UserError(f"{path} has no one column of labels among {found[:8]}; choose one as {path}:NAME")
    names.pop(column_name := f"column {found[0]}", None)
    return Labels(np.array(class_names(frame[found[0]], f"{column_name} of {path}")), column_name, names)


def parquet_frame(path: Path, key: str) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except ImportError:
        raise UserError(f"reading {path} needs pyarrow: pip install 'bayesncl-lite[parquet]'") from None
    except (ValueError, OSError) as error:
        raise UserError(f"{path} is truncated, damaged or not Parquet: {error}") from None
    frame = frame.rename(columns=str)
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(drop=frame.index.name in frame.columns).rename(columns=str)
    if frame.empty:
        raise UserError(f"{path} is empty")
    if key and key not in frame:
        raise UserError(f"{path} has no column {key}; its first are {list(frame)[:8]}")
    return frame


def row_names(frame: pd.DataFrame) -> dict[str, list[str]]:
    def names_rows(heading: str, column: pd.Series) -> bool:
        whole, text = pd.api.types.is_integer_dtype(column), isinstance(column.iloc[0], str)
        distinct = (text or (whole and len(column) >= MIN_ID_ROWS)) and column.is_unique
        return (whole or text) and (distinct or bool(INDEX_NAME.fullmatch(heading)))

    return {
        f"column {c}": list(map(str, column)) for c, column in frame.items() if names_rows(str(c), column)
    }
