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
from .arrays import stacked
from .joining import Rows
from .tables import INDEX_NAME, MIN_ID_ROWS, Table, column_name, counts_up, is_label_name


def read_features(path: Path, key: str) -> Rows:
    if path.suffix.lower() in tables.FRAME_SUFFIXES:
        return features_of_frame(tables.read_frame(path), path, key)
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
    first = next(c for c in filled if c in numeric or _has_only_numbers(table.body, c))
    columns = [c for c in range(first, table.width) if c not in index + named]
    columns = [c for c in columns if c in numeric or _is_feature(table, first_line, header, c)]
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
            bad = next(c for c in columns if _problem(cells[c], decimal))
            raise table.error(row.line, f"column {bad + 1} has {_problem(cells[bad], decimal)}")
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


def _has_only_numbers(rows: list[list[str]], column: int) -> bool:
    return all(tables.is_number(cell) for cells in rows for cell in cells[column : column + 1] if cell)


def _is_feature(table: Table, first_line: int, header: list[str], column: int) -> bool:
    """Whether a column with few numbers is a feature with bad cells, and not notes or padding."""
    rows = table if column >= table.usual_width else table.head
    cells = set(filter(None, (table.padded(row)[column] for row in rows if row.line >= first_line)))
    if any(tables.is_number(cell) and cell.lower() not in tables.MISSING for cell in cells):
        return True
    if cells:
        warnings.warn(f"{table.path}: column {column + 1} holds text, and is left out", stacklevel=2)
    elif header and header[column]:
        raise UserError(f"{table.path}: {column_name(header, column)} has no values; fill it or remove it")
    return False


def _start(table: Table, numeric: list[int]) -> tuple[int, list[str], bool]:
    """Where in the head the data starts, the header above it, and whether that header is 0, 1, 2, ..."""
    is_data = (2 * sum(_has_number(row.cells, c) for c in numeric) > len(numeric) for row in table.head)
    start = next((position for position, found in enumerate(is_data) if found), None)
    if start is None:
        raise UserError(f"{table.path} has no row of numbers")
    row = table.head[start]
    usual = row.cells[: table.usual_width]
    counted = [cell for cell in usual if not (INDEX_NAME.fullmatch(cell) or is_label_name(cell))]
    below = [cell for cells in table.body[:20] for cell in cells[-len(counted) :]]
    unlike_data = len(counted) > 2 or counted != usual or not any(map(str.isdigit, below))
    if counts_up(counted) and unlike_data and start + 1 < len(table.head):
        return start + 1, table.header(row), True
    above = [row for row in table.head[:start] if table.fits(row, fewer=1, more=1)]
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
            "feature; give it the heading id, or else save the features as .npy",
        )
    return True


def _refuse_split_decimals(table: Table, start: int, columns: list[int]) -> None:
    """0,05 in a comma-separated file reads as the two numbers 0 and 05."""
    cells = [(row.line, table.padded(row)[c]) for row in table.head[start : start + 20] for c in columns]
    if table.delimiter == "," and all(cell.lstrip("-").isdigit() for _, cell in cells):
        for line, cell in cells:
            if re.fullmatch(r"0\d+", cell):
                raise table.error(line, f"{cell} looks like a number cut at a decimal comma; use semicolons")


def _problem(cell: str, decimal: str) -> str:
    value = tables.parse(cell, decimal)
    if value is None and tables.is_number(cell):
        return f"{cell}, but earlier numbers use {decimal!r} for decimals"
    if value is None:
        return f"{cell[:40]!r}, which is not a number"
    is_finite = abs(value) <= float(np.finfo(np.float32).max)
    return "" if is_finite else f"{cell or 'no value'}; features cannot be NaN or infinite"


def features_of_frame(frame: pd.DataFrame, where: object, key: str = "") -> Rows:
    """The column `key`; else the one column of vectors; else every column of numbers but names and labels."""
    frame = tables.with_index_column(frame)
    vectors = vector_columns(frame)
    all_whole = not vectors and frame.select_dtypes("floating").empty
    names = {f"column {c}": list(map(str, frame[c])) for c in frame if _is_index(frame[c], all_whole)}
    if key and key not in vectors:
        raise UserError(f"{where} has no column of vectors named {key}; it has {vectors}")
    if not key and len(vectors) > 1:
        choice = f"choose one as {where}:NAME in audit, or " if isinstance(where, Path) else ""
        raise UserError(f"{where} has several columns of vectors, {vectors}; {choice}keep only one")
    if vectors:
        column = key or vectors[0]
        return Rows(stacked(frame[column], f"column {column} of {where}"), names, [f"the lists in {column}"])
    numbers = frame.select_dtypes(["number", "bool"])
    columns = [c for c in numbers if f"column {c}" not in names and not is_label_name(c)]
    if not columns:
        raise UserError(f"{where} has no column of numbers or of vectors")
    return Rows(
        numbers[columns].to_numpy(np.float32, na_value=np.nan),
        names,
        [f"column {c}" for c in columns],
        columns,
    )


def vector_columns(frame: pd.DataFrame) -> list[str]:
    """The columns whose cells are lists, arrays or tensors of numbers."""

    def is_vector(cell: object) -> bool:
        has_items = isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0
        return has_items and not any(isinstance(item, str | dict) for item in cell[:1])  # type: ignore[index]

    others = [
        name for name in frame.select_dtypes(exclude=["number", "bool"]) if not is_label_name(str(name))
    ]
    return [name for name in others if any(map(is_vector, frame[name].dropna().iloc[:1]))]


def _is_index(column: pd.Series, all_whole: bool) -> bool:
    """Whether a column names the rows. Quantised features may never repeat by chance, but do not rise."""
    is_text = isinstance(column.iloc[0], str)
    if not (is_text or pd.api.types.is_integer_dtype(column)):
        return False
    if INDEX_NAME.fullmatch(str(column.name)):
        return True
    may_be_ids = len(column) >= MIN_ID_ROWS and (not all_whole or column.is_monotonic_increasing)
    return column.is_unique and (is_text or may_be_ids)
