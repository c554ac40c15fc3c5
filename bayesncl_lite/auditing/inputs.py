"""What `audit` is given, as checked tensors whose rows belong together. No code in a file is run."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..metrics import check_table
from ..readers import archives, arrays
from ..readers.feature_table import features_of_frame, read_features, vector_columns
from ..readers.joining import Names, Rows, identifying, paired
from ..readers.label_table import read_labels
from ..readers.labels import (
    as_array,
    check_labels_repeat,
    class_names,
    class_numbers,
    classes_among,
    warn_of_similar,
)
from ..readers.objects import is_table_of_vectors
from ..readers.tables import INDEX_NAME, counts_up, file_and_key, is_label_name
from ..system import UserError
from ..system.formats import check_file, unescape_formula

SUFFIXES = (*archives.SUFFIXES, ".csv", ".tsv", ".txt")


class Inputs(NamedTuple):
    features: Tensor  # [N, K]
    labels: Tensor | None  # [N] numbers from 0, or UNLABELLED
    classes: tuple[str, ...]
    embeddings: Tensor | None  # [N, D]
    columns: Sequence[str]  # the features' headings, if they have any
    names: Names
    account: str
    by_name: bool  # the labels and embeddings were joined by name, so the order of the rows does not matter


def gather(features: Any, labels: Any, embeddings: Any) -> Inputs:
    if labels is None and embeddings is None:
        raise UserError("an audit needs labels, embeddings or both")
    if isinstance(features, pd.DataFrame) and not vector_columns(features):
        _check_frame(features, labels)
    table, others, joins = _read(features, "features"), {}, {}
    for role, given in {"labels": labels, "embeddings": embeddings}.items():
        if given is not None:
            others[role], joins[role] = paired(table, _read(given, role, table), role)
            both = {**identifying(others[role].names), **identifying(table.names)}
            table = table._replace(names=both or table.names)
    classes: tuple[str, ...] = ()
    if labels is not None:
        table = _without_labels(table, others["labels"], features, labels)
        is_escaped = isinstance(labels, str | Path) and file_and_key(labels)[0].suffix.lower() == ".csv"
        labels, classes = _class_numbers(others["labels"].values.tolist())
        classes = tuple(map(unescape_formula, classes)) if is_escaped else classes
    if embeddings is not None:
        embeddings = others["embeddings"].values
        if len(embeddings) < 2:
            raise UserError("monosemanticity needs two rows or more")
        check_table(embeddings.shape[1], table.values.shape[1], "columns of embeddings")
    # A data frame's default index names nothing, so a report then pairs its images by position.
    names = {title: cells for title, cells in table.names.items() if title != "index" or not counts_up(cells)}
    account, by_name = _account(table, others, joins), all(joins.values())
    return Inputs(table.values, labels, classes, embeddings, table.headings, names, account, by_name)


def _read(given: Any, role: str, features: Rows | None = None) -> Rows:
    """Labels as text [N], or else numbers [N, K], from FILE, FILE:NAME or an object."""
    given = given.to_pandas() if is_table_of_vectors(given) else given
    if role != "labels" and isinstance(given, pd.DataFrame) and vector_columns(given):
        rows = features_of_frame(given, "the data frame")
    elif isinstance(given, pd.DataFrame | pd.Series):
        index = {f"index {given.index.name or ''}".strip(): list(map(str, given.index))}
        rows = Rows(given, index, headings=list(map(str, getattr(given, "columns", ()))))
    elif isinstance(given, str | Path):
        path, key = file_and_key(given)
        check_file(path)
        if path.suffix.lower() not in SUFFIXES:
            raise UserError(f"{path} must be {', '.join(SUFFIXES)}; pickles are never read")
        if path.suffix.lower() in arrays.SUFFIXES:
            rows = archives.read_rows(path, key, role)
        elif features and role == "labels":
            rows = read_labels(path, key, len(features.values), features.numbered_header)
        else:
            rows = read_features(path, key)
    else:
        rows = Rows(given, {})
    values = np.array(class_names(rows.values)) if role == "labels" else feature_tensor(rows.values, role)
    return rows._replace(values=values)


def _check_frame(features: pd.DataFrame, labels: Any) -> None:
    """A data frame is taken whole, so it must hold nothing but features."""
    for name in map(str, features.columns):
        is_labels = isinstance(labels, pd.Series) and name in features and features[name].equals(labels)
        if is_labels or (name and INDEX_NAME.fullmatch(name)) or is_label_name(name):
            raise UserError(f"the features' column {name} names rows or classes; drop it")


def _without_labels(table: Rows, labels: Rows, *files: Any) -> Rows:
    """The features without the column of labels, or a copy of it under the same heading."""
    shared = [c for c, name in enumerate(table.titles) if name in labels.titles and name.startswith("column")]
    if not shared:
        return table
    is_copy = [f"{value:.0f}" for value in table.values[:, shared[0]].tolist()] == labels.values.tolist()
    if not (is_copy or Path.samefile(*(file_and_key(file)[0] for file in files))):
        return table
    kept = [c for c in range(len(table.titles)) if c not in shared]
    titles, headings = ([each[c] for c in kept if each] for each in (table.titles, table.headings))
    return table._replace(values=feature_tensor(table.values[:, kept]), titles=titles, headings=headings)


def _account(table: Rows, others: dict[str, Rows], joins: dict[str, str]) -> str:
    """What was read from files, and how the rows were paired."""
    said = []
    for role, rows in {"features": table, **others}.items():
        titles = [title.removeprefix("column ") for title in rows.titles]
        shown = titles if len(titles) <= 8 else [*titles[:3], "...", *titles[-3:]]
        if titles:
            found = f"{len(titles)} columns ({', '.join(shown)})" if titles[1:] else rows.titles[0]
            said.append(f"{role.capitalize()}: {found}.")
        if joins.get(role) or (titles and role in joins):
            said.append(f"Rows were joined by {joins[role] or 'position'}.")
    return " ".join(said)


def feature_tensor(features: Any, what: str = "features") -> Tensor:
    """[N, K] of a matrix, a sparse matrix, or a list or column of vectors."""
    if hasattr(features, "toarray"):
        features = arrays.dense(features)
    elif isinstance(features, Iterable) and getattr(features, "ndim", 1) == 1:
        features = arrays.stacked(features, f"the {what}")
    try:
        array = as_array(features)
        if array.dtype.kind not in "buifO" or not arrays.is_matrix(array.shape) or not array.size:
            raise ValueError(f"got {array.dtype} {list(array.shape)}")
        if array.dtype not in (np.float16, np.float32, np.float64) or min(array.strides) < 0:
            array = array.astype(np.float32, order="C")
    except (ValueError, TypeError) as error:
        raise UserError(f"the {what} must be real numbers shaped [N, K]; {error}") from None
    array = array.reshape(len(array), -1)
    arrays.check_finite(array, f"the {what}")
    if not array.any():
        raise UserError(f"the {what} are all zero, so none is ever active")
    with warnings.catch_warnings(action="ignore"):  # torch warns of a read-only array, which is only read
        return torch.from_numpy(array)


def _class_numbers(names: list[str]) -> tuple[Tensor, tuple[str, ...]]:
    """Labels as numbers from 0, with the name of each number."""
    classes = classes_among(names)
    if len(classes) < 2:
        raise UserError(f"there is only one class, {(classes or names)[0]!r}, so all would score 100%")
    check_labels_repeat(names, "cannot audit")
    warn_of_similar(classes)
    numbers = class_numbers(names, classes)
    if count := int((numbers < 0).sum()):
        warnings.warn(
            f"{count:,} rows of the features have no label, or -1, and are not scored", stacklevel=2
        )
    return numbers, classes
