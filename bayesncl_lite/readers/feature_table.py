"""A table of features: find where the numbers start, and which columns are not features."""

import array
import collections
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ..system import UserError
from . import tables
from .joining import Rows
from .tables import INDEX_NAME, Table, column_name, counts_up, is_label_name

MIN_ID_ROWS = 8  # fewer whole numbers may all differ by chance


def read_features(path: Path, key: str) -> Rows:
    if path.suffix.lower() in tables.FRAME_SUFFIXES:
        return _from_frame(path, key)
    table = Table(path, spaces=True)
    table.refuse_totals([*table.head[-2:-1], *collections.deque(table, 1)])
    filled = [c for c in range(table.width) if any(c < len(row) and row[c] for row in table.body)]
    sample = table.body[:20]
    numeric = [c for c in filled if 2 * sum(_has_number(row, c) for row in sample) >= len(sample)]
    if not numeric:
        raise UserError(f"{path} has no column of numbers")
    start, header, numbered = _start(table, numeric)
    first_line = table.head[start].line
    named = [c for c in filled if header and is_label_name(header[c])]
    index = [c for c in filled if c not in named and _names_rows(table, start, header, c, c in numeric)]
    columns = [c for c in range(numeric[0], table.width) if c not in index + named]
    # One that is blank at the top of the file is a feature with missing values, if it has a heading.
    columns = [c for c in columns if c in filled or (header and header[c])]
    for c in [c for c in columns if c in filled and c not in numeric]:
        if not any(_has_number(row.cells, c) for row in table.head[start:]):  # else a feature with bad cells
            warnings.warn(f"{path}: column {c + 1} holds text, and is left out", stacklevel=2)
            columns.remove(c)
    if not columns:
        raise UserError(f"{path} has no column of features")
    _refuse_split_decimals(table, start, columns)
    decimal = tables.decimal_mark(table, first_line, columns)

    values = array.array("f")
    names: dict[str, list[str]] = {column_name(header, c): [] for c in index}
    for row in table:
        if row.line < first_line:
            continue
        cells = table.padded(row)
        with np.errstate(over="ignore"):
            parsed = tables.parse_row([cells[c] for c in columns], decimal)
        if parsed is None or not np.isfinite(parsed).all():
            bad = next(c for c in columns if _fault(cells[c], decimal))
            raise table.error(row.line, f"column {bad + 1} has {_fault(cells[bad], decimal)}")
        values.frombytes(parsed.tobytes())
        for column in index:
            names[column_name(header, column)].append(cells[column])
    matrix = np.frombuffer(values, np.float32).reshape(-1, len(columns))
    if len(matrix) > 4 and matrix[-1].any() and np.allclose(matrix[:-1].sum(axis=0), matrix[-1], rtol=2e-3):
        raise table.error(row.line, "this is a row of totals; remove it")
    headings = [header[c] for c in columns] if header and not numbered else []
    return Rows(matrix, names, [column_name(header, c) for c in columns], headings, first_line, numbered)


def _has_number(cells: list[str], column: int) -> bool:
    return column < len(cells) and tables.is_number(cells[column])


def _start(table: Table, numeric: list[int]) -> tuple[int, list[str], bool]:
    """Where in the head the data starts, the header above it, and whether that header merely counts."""
    is_data = (2 * sum(_has_number(row.cells, c) for c in numeric) > len(numeric) for row in table.head)
    start = next((position for position, found in enumerate(is_data) if found), None)
    if start is None:
        raise UserError(f"{table.path} has no row of numbers")
    row = table.head[start]
    counted = [cell for cell in row.cells if not (INDEX_NAME.fullmatch(cell) or is_label_name(cell))]
    below = [cell for cells in table.body[:20] for cell in cells[-len(counted) :]]
    unlike_data = len(counted) > 2 or counted != row.cells or not any(map(str.isdigit, below))
    if counts_up(counted) and unlike_data and start + 1 < len(table.head):
        return start + 1, table.header(row), True
    above = [row for row in table.head[:start] if table.width <= len(row.cells) + 1 <= table.width + 2]
    names = [row for row in above if sum(map(bool, row.cells)) >= max(len(numeric) - 1, min(2, len(numeric)))]
    return start, table.header(names[-1]) if names else [], False


def _names_rows(table: Table, start: int, header: list[str], column: int, numeric: bool) -> bool:
    """Whether a column is headed as an index, or holds text or rising whole numbers that never repeat."""
    cells = [table.padded(row)[column] for row in table.head[start:]]
    is_first = not any(any(row.cells[:column]) for row in table.head[start:])
    values = [tables.parse(cell, ".") for cell in cells]
    whole = [value for value in values if value is not None and value.is_integer()]
    headed = header and INDEX_NAME.fullmatch(header[column])
    if headed and (is_first or (header[column] and (not numeric or len(whole) == len(cells)))):
        return True
    if len(set(cells)) < len(cells):
        return False
    if not numeric:
        return is_first or not any(map(tables.is_number, cells))
    if len(whole) < len(cells) or len(cells) < (3 if counts_up(cells) else MIN_ID_ROWS):
        return False
    if whole != sorted(whole):
        raise table.error(
            table.head[start].line,
            f"{column_name(header, column)} holds distinct whole numbers, so it may be row numbers or a "
            "feature; head it id if it is no feature, or else save the features as .npy",
        )
    return True


def _refuse_split_decimals(table: Table, start: int, columns: list[int]) -> None:
    """0,05 in a comma-separated file reads as the two numbers 0 and 05."""
    cells = [(row.line, table.padded(row)[c]) for row in table.head[start : start + 20] for c in columns]
    if table.delimiter == "," and all(cell.lstrip("-").isdigit() for _, cell in cells):
        for line, cell in cells:
            if re.fullmatch(r"0\d+", cell):
                raise table.error(line, f"{cell} looks like a number cut at a decimal comma; use semicolons")


def _fault(cell: str, decimal: str) -> str:
    value = tables.parse(cell, decimal)
    if value is None and tables.is_number(cell):
        return f"{cell}, but earlier numbers use {decimal!r} for decimals"
    if value is None:
        return f"{cell[:40]!r}, which is not a number"
    is_finite = abs(value) <= float(np.finfo(np.float32).max)
    return "" if is_finite else f"{cell or 'no value'}; features cannot be NaN or infinite"


def _from_frame(path: Path, key: str) -> Rows:
    """The column `key`; else the one column of lists; else every column of numbers but names and labels."""
    frame = tables.read_frame(path)
    names = {f"column {c}": list(map(str, frame[c])) for c in frame if _is_index(frame[c])}
    lists = [c for c in frame if any(isinstance(x, np.ndarray | list) for x in frame[c].dropna()[:1])]
    if key not in lists if key else len(lists) > 1:
        raise UserError(f"the columns of lists in {path} are {lists}; choose one as {path}:NAME")
    if column := key or next(iter(lists), ""):
        if (gaps := np.flatnonzero(frame[column].isna())).size:
            raise UserError(f"column {column} of {path} has no list in row {gaps[0]} (counted from 0)")
        if frame[column].map(len).nunique() > 1:
            raise UserError(f"the lists in column {column} of {path} are not all of one length")
        return Rows(frame[column].tolist(), names, [f"the lists in {column}"])
    numbers = frame.select_dtypes(["number", "bool"])
    columns = [c for c in numbers if f"column {c}" not in names and not is_label_name(c)]
    if not columns:
        raise UserError(f"{path} has no column of features")
    values = numbers[columns].to_numpy(np.float32, na_value=np.nan)
    return Rows(values, names, [f"column {c}" for c in columns], columns)


def _is_index(column: pd.Series) -> bool:
    whole, text = pd.api.types.is_integer_dtype(column), isinstance(column.iloc[0], str)
    distinct = (text or (whole and len(column) >= MIN_ID_ROWS)) and column.is_unique
    return (whole or text) and (distinct or bool(INDEX_NAME.fullmatch(str(column.name))))
