"""The rows and numbers of a table, as a spreadsheet or a script saved it."""

import csv
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..system import UserError
from ..system.formats import check_file, read_lines

HEAD_ROWS = 200
MIN_ID_ROWS = 8  # fewer whole numbers may all differ by chance
DELIMITERS = "\t;|,"  # a comma comes last, because it may be a decimal mark
FRAME_SUFFIXES = (".parquet", ".jsonl")
INDEX_NAME = re.compile(
    r"(|#|no\.?|index|idx|unnamed: ?0|row|file|file_?name|path|name|(.*[ _.-])?id|(?-i:.*[a-z]I[dD]))", re.I
)
LABEL_NAME = re.compile(
    r"((.+[_.-])?label|class|classe|target|category|categorie|y)s?([ _]?(name|id|index))?", re.I
)
MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
_PLAIN_SIGNS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": " ", "'": " "})
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+") for mark in ",. "}
_OTHER = {".": ",", ",": "."}
_TOTALS = re.compile(r"(grand )?totals?:?|sums?:?|mean:?|average:?", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and without the empty ones at the end
    size: int = 0  # the number of cells as saved, the empty ones included


def _commonest(lengths: Iterable[int]) -> int:
    counts = Counter(lengths)
    return max(counts, key=lambda length: (counts[length], length))


class Table:
    """A file's rows as text. The delimiter is detected, and with `spaces` it may be a run of spaces.

    There are `width` columns. Those from `usual_width` on are empty in most rows, as notes are.
    """

    def __init__(self, path: Path, spaces: bool = False) -> None:
        self.path, self.is_frame = path, path.suffix.lower() in FRAME_SUFFIXES
        self.lines = _lines_of(read_frame(path)) if self.is_frame else read_lines(path)
        self.delimiter = "\t" if self.is_frame else _delimiter(self.lines, spaces)
        self.head = list(itertools.islice(self, HEAD_ROWS))
        if not self.head:
            raise UserError(f"{path} is empty")
        # Titles and headers come first, so the later rows show what the data looks like.
        later = self.head[len(self.head) // 2 :]
        self.body = [row.cells for row in later]
        self.size = _commonest(row.size for row in later)
        self.width = self.usual_width = _commonest(map(len, self.body))
        if self.size > self.usual_width:
            self.width = max(len(row.cells) for row in self if len(row.cells) <= self.size)

    def __iter__(self) -> Iterator[Row]:
        lines = map(str.strip, self.lines) if self.delimiter == " " else self.lines
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            for raw in reader:
                cells = list(map(str.strip, raw))
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not (reader.line_num == 1 and cells[0].lower().startswith("sep=")):
                    yield Row(reader.line_num, cells, len(raw))
        except csv.Error as error:
            raise self.error(reader.line_num, f"{error}; is a quotation mark left open?") from None

    def refuse_totals(self, rows: Sequence[Row]) -> None:
        """Refuse a last row that is headed as a total."""
        last = rows[-1]
        if len(last.cells) > 1 or self.width > 1:
            for column, cell in enumerate(last.cells):
                above = (row.cells[column : column + 1] for row in rows[:-1])
                if _TOTALS.fullmatch(cell) and not any(last.cells[:column]) and [cell] not in above:
                    raise self.error(last.line, "this is a row of totals; remove it")

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {message}")

    def padded(self, row: Row) -> list[str]:
        """The row's cells, as many as the table is wide."""
        if len(row.cells) > self.width:
            raise self.error(row.line, f"{len(row.cells)} cells, where most lines have {self.usual_width}")
        return row.cells + [""] * (self.width - len(row.cells))

    def header(self, row: Row) -> list[str]:
        """Column names. R leaves out the first, above its row names, and numpy starts with a #."""
        first, *rest = row.cells
        names = rest if first == "#" and len(row.cells) > self.width else [first.removeprefix("# "), *rest]
        if len(names) > self.width:
            raise self.error(row.line, f"column {names[self.width]} has no values on most lines")
        is_short = self.width == self.usual_width or row.size < self.size
        return self.padded(
            Row(row.line, ["", *names] if is_short and len(names) == self.width - 1 else names)
        )

    def fits(self, row: Row, fewer: int = 0, more: int = 0) -> bool:
        """Whether a row has as many cells as the table has columns, give or take."""
        return self.usual_width - fewer <= len(row.cells) <= self.width + more


def read_frame(path: Path) -> pd.DataFrame:
    """A Parquet or JSON Lines file."""
    check_file(path)
    try:
        if path.suffix.lower() == ".parquet":
            frame = pd.read_parquet(path)
        else:
            frame = pd.DataFrame([json.loads(line) for line in read_lines(path) if line.strip()])
    except ImportError:
        raise UserError(f"reading {path} needs pyarrow: pip install pyarrow") from None
    except (ValueError, TypeError, OSError) as error:
        raise UserError(f"{path} is truncated, damaged or no {path.suffix} file: {error}") from None
    if frame.empty:
        raise UserError(f"{path} is empty")
    return frame


def with_index_column(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with text for headings, and with its index as a column unless that is 0, 1, 2, ..."""
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    return frame.rename(columns=str)


def _lines_of(frame: pd.DataFrame) -> list[str]:
    """The columns that may hold names or classes, as text. Fractions and lists are neither."""
    frame = with_index_column(frame)
    fractions = [name for name, column in frame.select_dtypes("floating").items() if (column % 1).any()]
    nested = [name for name, column in frame.items() if not all(map(np.isscalar, column.dropna()[:1]))]
    text = frame.drop(columns=fractions + nested).to_csv(sep="\t", index=False, na_rep="NaN")
    return text.splitlines(keepends=True)


def is_label_name(name: str) -> bool:
    """Whether a heading says that its column is no feature. y may follow x, and `embed` writes kind."""
    return name == "kind" or (name.lower() != "y" and bool(LABEL_NAME.fullmatch(name)))


def column_name(header: list[str], column: int) -> str:
    """How a message names a column."""
    return f"column {header[column] if header and header[column] else column + 1}"


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells read 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(all(cell == str(n) for n, cell in enumerate(cells, start)) for start in (0, 1))


def _delimiter(lines: list[str], spaces: bool) -> str:
    lines = list(itertools.islice(filter(str.strip, lines), HEAD_ROWS))
    candidates = DELIMITERS + " " if spaces else DELIMITERS
    if lines and (declared := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', lines[0], re.I)):
        return declared[1]
    later = [re.sub(r'"[^"]*"', "q", line).strip(" \r\n") for line in lines[len(lines) // 2 :]]
    return next((mark for mark in candidates if 2 * sum(mark in line for line in later) > len(later)), ",")


def parse(cell: str, decimal: str) -> float | None:
    """The cell's value, NaN if it is marked as missing, None if it is no number with this decimal mark."""
    if cell.lower() in MISSING:
        return math.nan
    whole, mark, fraction = cell.translate(_PLAIN_SIGNS).strip().partition(decimal)
    for grouping in (_OTHER[decimal], " "):
        if _GROUPED[grouping].fullmatch(whole):
            whole = whole.replace(grouping, "")
    if _OTHER[decimal] in whole + fraction or "_" in cell:
        return None
    try:
        return float(whole + mark.replace(",", ".") + fraction)
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return bool(cell) and any(parse(cell, decimal) is not None for decimal in ".,")


def parse_row(cells: list[str], decimal: str) -> np.ndarray | None:
    """All cells as float32, or None if one of them is no number."""
    joined = "\n".join(cells)
    if _OTHER[decimal] not in joined and "_" not in joined:
        try:
            return np.array(cells if decimal == "." else joined.replace(",", ".").split("\n"), np.float32)
        except ValueError:
            pass  # `parse` accepts more spellings
    values = [parse(cell, decimal) for cell in cells]
    return None if None in values else np.array(values, np.float32)


def decimal_mark(table: Table, first_line: int, columns: list[int]) -> str:
    """The mark of the first cell that can be read in only one way, such as 0,25 but not 1,250."""
    ambiguity = None
    for row in table:
        if row.line < first_line or not re.search("[.,]", "".join(row.cells)):
            continue
        for cell in (row.cells[column] for column in columns if column < len(row.cells)):
            by_point, by_comma = parse(cell, "."), parse(cell, ",")
            if (by_point is None) != (by_comma is None):
                return "," if by_point is None else "."
            may_group = "," in cell or ("." in cell and table.delimiter == ";")
            if may_group and by_point is not None and not ambiguity:
                ambiguity = table.error(
                    row.line,
                    f"{cell} may be {by_point:g} or {by_comma:g}; save without thousands separators"
                    " and with four decimals, or as .npy",
                )
    if ambiguity:
        raise ambiguity
    return "."


def file_and_key(argument: str | Path) -> tuple[Path, str]:
    """FILE, or FILE:NAME for one array or column of several."""
    path = Path(argument).expanduser()
    head, _, key = str(path).rpartition(":")
    return (Path(head), key) if not path.exists() and Path(head).is_file() else (path, "")
