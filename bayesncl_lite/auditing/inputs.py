"""What `audit` is given, as checked tensors whose rows belong together. No code in a file is run."""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data.label_table import Labels, is_label_name, read_labels
from ..data.labels import class_names, class_numbers, classes_among, joined, warn_of_unlabelled
from ..data.tables import INDEX_NAME, counts_up, file_and_key
from ..metrics import check_table
from ..system import UserError
from . import arrays
from .feature_table import Features, read_features, read_parquet

SUFFIXES = (*arrays.SUFFIXES, ".parquet", ".csv", ".tsv", ".txt")
# A column with no heading, or with one of these, says where a row stood and not what it is.
_PLACE = re.compile(r"(column )?(\d+|#|no\.?|index|idx|row|unnamed: ?0)", re.I)

Names = Mapping[str, Sequence[str]]  # of the rows, by column


class Inputs(NamedTuple):
    features: Tensor  # [N, K]
    labels: Tensor | None  # [N] numbers from 0, or UNLABELLED
    classes: tuple[str, ...]
    embeddings: Tensor | None  # [N, D]
    columns: list[str]  # the features' headings, if they have any
    names: Names
    account: str
    by_name: bool  # all else was joined to the features by name, so their order plays no part


def gather(features: Any, labels: Any, embeddings: Any) -> Inputs:
    if labels is None and embeddings is None:
        raise UserError("an audit needs labels, embeddings or both")
    if labels is not None and isinstance(features, str | Path) != isinstance(labels, str | Path):
        raise UserError("features and labels must both be arrays, or both be paths")
    columns, account, by_name = list[str](), "", False
    names: Names = {}
    if isinstance(features, str | Path):
        table, found = read_table(features), Labels(np.empty(0), "none", {})
        if labels is not None:
            table, found = _with_labels(table, features, labels)
            labels = found.values
        features, columns, names = table.values, table.columns, table.names or found.names
        account, by_name = _account(table, found), bool(_without_counters(table.names))
        by_name &= labels is None or bool(_without_counters(found.names))
    elif isinstance(features, pd.DataFrame):
        columns = [str(name) for name in features.columns]
        labels = _checked_frame(features, labels)
    features = feature_tensor(features)
    labels, classes = (None, ()) if labels is None else _class_numbers(labels, len(features))
    if embeddings is not None:
        embeddings, joined_too = _embeddings(embeddings, features, names)
        by_name &= joined_too
    return Inputs(features, labels, classes, embeddings, columns, names, account, by_name)


def read_table(argument: str | Path, role: str = "features") -> Features:
    """Numbers [N, K] from FILE or FILE:NAME."""
    path, key = _located(argument)
    if path.suffix.lower() in arrays.SUFFIXES:
        values, column_name, names = arrays.read(path, key, role)
        return Features(values, [], [column_name], names, 1, False)
    return read_parquet(path, key) if path.suffix.lower() == ".parquet" else read_features(path)


def _located(argument: str | Path) -> tuple[Path, str]:
    path, key = file_and_key(argument)
    if path.suffix.lower() not in SUFFIXES:
        pickle = "; pickles are never read, since they can run code" * (
            path.suffix.lower() in (".pkl", ".pickle")
        )
        raise UserError(f"{path} must be {', '.join(SUFFIXES)}{pickle}")
    return path, key


def _with_labels(table: Features, features: str | Path, labels: str | Path) -> tuple[Features, Labels]:
    """The labels in the order of the features, and the features without a column of labels."""
    (features_path, _), (path, key) = file_and_key(features), _located(labels)
    rows = len(table.values) if table.values.ndim else 0
    if path.suffix.lower() in arrays.SUFFIXES:
        found = Labels(*arrays.read(path, key, "labels"))
    else:
        found = read_labels(path, key, rows, table.numbered_header)
    if table.values.ndim != 2 or not found.values.ndim:
        return table, found
    if (order := row_order(table.names, found.names, "labels")) is not None:
        found = found._replace(values=found.values[order])
    if len(found.values) != rows:
        note = f" (its data was read from line {table.first_line})" * (table.first_line > 1)
        raise UserError(
            f"{features_path} has {rows} rows of features{note} but {path} has {len(found.values)} labels"
        )
    return _without_labels(table, found, features_path.samefile(path)), found


def _without_counters(names: Names) -> Names:
    """The columns that say what a row is; failing those, places that have been shuffled."""
    places = {k: v for k, v in names.items() if _PLACE.fullmatch(k) and all(map(str.isdigit, v))}
    real = {column_name: cells for column_name, cells in names.items() if column_name not in places}
    return real or {column_name: cells for column_name, cells in places.items() if not counts_up(list(cells))}


def row_order(ours: Names, theirs: Names, other: str, may_join: bool = True) -> list[int] | None:
    """The row of `theirs` that has the name of each of ours. None pairs the rows by position."""
    if ours == theirs or not (ours and theirs):
        return None
    sides = [_without_counters(names) or names for names in (ours, theirs)]
    named, attempts = all(map(_without_counters, (ours, theirs))), list[tuple[str, str, list[list[int]]]]()
    pairs = [(a, b) for a in sides[0] for b in sides[1]]
    # Real names come before ids that merely count.
    pairs.sort(key=lambda pair: counts_up(list(ours[pair[0]])) + counts_up(list(theirs[pair[1]])))
    for a, b in pairs:
        rows, counting = joined(ours[a], theirs[b]), counts_up(list(ours[a])) or counts_up(list(theirs[b]))
        if counting and attempts and all(counts_up(list(x)) for x in (ours[a], theirs[b])):
            continue
        if len(rows) == len(theirs[b]) and all(row in each for row, each in enumerate(rows)):
            return None
        if named and may_join and all(len(each) == 1 for each in rows):
            return [each[0] for each in rows]
        unsorted = any(
            all(map(str.isdigit, x)) and list(x) != sorted(x, key=int) for x in (ours[a], theirs[b])
        )
        if not counting or unsorted or all(rows):
            attempts.append((a, b, rows))
    if not attempts:
        return None
    a, b, rows = attempts[0]
    lost = named and may_join and next((row + 1 for row, each in enumerate(rows) if len(each) != 1), 0)
    row = lost - 1 if lost else next((row for row, each in enumerate(rows) if row not in each), None)
    if row is None:
        return None  # the lengths differ, which the caller reports
    beside = f"; row {row + 1} there is {theirs[b][row]!r}" if row < len(theirs[b]) else ""
    raise UserError(
        f"the features and the {other} list different rows, or list them in different orders: "
        f"row {row + 1} of the features' {a} is {ours[a][row]!r}, which the {other}' {b} has "
        f"{len(rows[row])} times{beside}. Give both the same names or, if they are in one order, remove one"
    )


def _without_labels(table: Features, labels: Labels, same_file: bool) -> Features:
    """The column of labels is no feature, and nor is a copy of it under the same heading."""
    if labels.column_name not in table.titles or not labels.column_name.startswith("column"):
        return table
    column = table.titles.index(labels.column_name)
    if not (same_file or [f"{value:.0f}" for value in table.values[:, column]] == labels.values.tolist()):
        return table
    kept = [c for c in range(len(table.titles)) if c != column]
    return table._replace(
        values=table.values[:, kept],
        columns=table.columns and [table.columns[c] for c in kept],
        titles=[table.titles[c] for c in kept],
    )


def _account(table: Features, labels: Labels) -> str:
    titles = [column_name.removeprefix("column ") for column_name in table.titles]
    shown = titles if len(titles) <= 8 else [*titles[:3], "...", *titles[-3:]]
    features = f"{len(titles)} columns ({', '.join(shown)})" if titles != table.titles else titles[0]
    names = [
        f"the {side}' {' and '.join(found)}"
        for side, found in (("features", table.names), ("labels", labels.names))
        if found
    ]
    return f"Features: {features}. Labels: {labels.column_name}. Row names: {'; '.join(names) or 'none'}."


def _embeddings(given: Any, features: Tensor, names: Names) -> tuple[Tensor, bool]:
    """In the order of the features, and whether their names gave that."""
    table = read_table(given, "embeddings") if isinstance(given, str | Path) else None
    embeddings, theirs = (
        feature_tensor(table.values if table else given, "embeddings"),
        table.names if table else {},
    )
    if (order := row_order(names, theirs, "embeddings")) is not None:
        embeddings = embeddings[order]
    if len(features) < 2:
        raise UserError("monosemanticity needs two rows or more")
    if len(embeddings) != len(features):
        raise UserError(f"there are {len(features)} rows of features and {len(embeddings)} of embeddings")
    check_table(embeddings.shape[1], features.shape[1], "columns of embeddings")
    return embeddings, bool(_without_counters(theirs))


def _checked_frame(features: pd.DataFrame, labels: Any) -> Any:
    """The labels in its order. A data frame is taken whole, so it must hold nothing but features."""
    for name in map(str, features.columns):
        is_labels = isinstance(labels, pd.Series) and name in features and features[name].equals(labels)
        if is_labels or (name and INDEX_NAME.fullmatch(name)) or is_label_name(name):
            raise UserError(f"the features' column {name} names rows or classes; drop it")
    if not isinstance(labels, pd.Series | pd.DataFrame):
        return labels
    ours, theirs = ({"index": list(map(str, table.index))} for table in (features, labels))
    return labels if (order := row_order(ours, theirs, "labels")) is None else labels.iloc[order]


def feature_tensor(features: Any, what: str = "features") -> Tensor:
    if isinstance(features, Tensor):
        tensor = features.detach().cpu()
        tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
    else:
        try:
            array = np.asarray(arrays.dense(features) if hasattr(features, "toarray") else features)
            if array.dtype.kind not in "buifO":
                raise ValueError(f"they have dtype {array.dtype}")
            if array.dtype not in (np.float16, np.float32, np.float64) or min(array.strides, default=0) < 0:
                array = array.astype(np.float32, order="C")
        except UserError:
            raise
        except (ValueError, TypeError) as error:
            raise UserError(f"the {what} must be a table of real numbers: {error}") from None
        with warnings.catch_warnings(action="ignore"):  # a read-only array is only read
            tensor = torch.from_numpy(array)
    if tensor.ndim != 2 or not tensor.numel() or tensor.is_complex():
        raise UserError(f"the {what} must be real numbers shaped [N, K]; got {list(tensor.shape)}")
    tensor = tensor if tensor.is_floating_point() else tensor.float()
    low, high = tensor.amin(dim=1), tensor.amax(dim=1)  # [N] each; NaN survives both
    if not (finite := low.isfinite() & high.isfinite()).all():
        row = int((~finite).nonzero()[0])
        column = int((~tensor[row].isfinite()).nonzero()[0])
        raise UserError(f"the {what} contain NaN or infinity, first at row {row}, column {column} (from 0)")
    if not (low.any() or high.any()):
        raise UserError(f"the {what} are all zero, so no dimension is ever active")
    return tensor


def _class_numbers(labels: Any, rows: int) -> tuple[Tensor, tuple[str, ...]]:
    """Labels of any kind as numbers from 0, with the name of each number."""
    names = class_names(labels)
    if len(names) != rows:
        raise UserError(f"there are {rows} rows of features but {len(names)} labels")
    classes = classes_among(names)
    if len(classes) < 2:
        raise UserError(
            f"there is only one class, {(classes or names)[0]!r}, so every dimension would score 100%"
        )
    if len(classes) == rows > 10:
        raise UserError(f"all {rows} labels differ, so they name rows and not classes")
    spellings: dict[str, str] = {}
    for name in classes:
        first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            warnings.warn(f"{first!r} and {name!r} are counted as different classes", stacklevel=3)
    numbers = class_numbers(names, classes)
    warn_of_unlabelled(int((numbers < 0).sum()), "the features")
    return numbers, classes
