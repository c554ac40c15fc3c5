"""What `audit` is given, as checked tensors whose rows belong together. No code in a file is run."""

import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..metrics import check_table
from ..readers import arrays
from ..readers.feature_table import read_features
from ..readers.joining import Names, Rows, paired, real_names
from ..readers.label_table import read_labels
from ..readers.labels import as_array, class_names, class_numbers, classes_among, warn_of_unlabelled
from ..readers.tables import FRAME_SUFFIXES, INDEX_NAME, counts_up, file_and_key, is_label_name
from ..system import UserError
from ..system.formats import check_file

SUFFIXES = (*arrays.SUFFIXES, *FRAME_SUFFIXES, ".csv", ".tsv", ".txt")


class Inputs(NamedTuple):
    features: Tensor  # [N, K]
    labels: Tensor | None  # [N] numbers from 0, or UNLABELLED
    classes: tuple[str, ...]
    embeddings: Tensor | None  # [N, D]
    columns: Sequence[str]  # the features' headings, if they have any
    names: Names
    account: str
    by_name: bool  # all else was joined to the features by name, so their order plays no part


def gather(features: Any, labels: Any, embeddings: Any) -> Inputs:
    if labels is None and embeddings is None:
        raise UserError("an audit needs labels, embeddings or both")
    if isinstance(features, pd.DataFrame):
        _check_frame(features, labels)
    table, partners, joins = _read(features, "features"), {}, {}
    for role, given in {"labels": labels, "embeddings": embeddings}.items():
        if given is not None:
            partners[role], joins[role] = paired(table, _read(given, role, table), role)
            both = {**real_names(partners[role].names), **real_names(table.names)}
            table = table._replace(names=both or table.names)
    classes: tuple[str, ...] = ()
    if labels is not None:
        table = _without_labels(table, partners["labels"], features, labels)
        labels, classes = _class_numbers(partners["labels"].values.tolist())
    if embeddings is not None:
        embeddings = partners["embeddings"].values
        if len(embeddings) < 2:
            raise UserError("monosemanticity needs two rows or more")
        check_table(embeddings.shape[1], table.values.shape[1], "columns of embeddings")
    # Every data frame has an index, and one that only counts leaves a report's images to their position.
    names = {title: cells for title, cells in table.names.items() if title != "index" or not counts_up(cells)}
    account, by_name = _account(table, partners, joins), all(joins.values())
    return Inputs(table.values, labels, classes, embeddings, table.headings, names, account, by_name)


def _read(given: Any, role: str, features: Rows | None = None) -> Rows:
    """Labels as text [N], or else numbers [N, K], from FILE, FILE:NAME or an object."""
    if isinstance(given, pd.DataFrame | pd.Series):
        index = {f"index {given.index.name or ''}".strip(): list(map(str, given.index))}
        rows = Rows(given, index, headings=list(map(str, getattr(given, "columns", ()))))
    elif isinstance(given, str | Path):
        path, key = file_and_key(given)
        check_file(path)
        if path.suffix.lower() not in SUFFIXES:
            raise UserError(f"{path} must be {', '.join(SUFFIXES)}; pickles are never read")
        if path.suffix.lower() in arrays.SUFFIXES:
            rows = arrays.read(path, key, role)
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
    """The column of labels is no feature, and nor is a copy of it under the same heading."""
    shared = [c for c, name in enumerate(table.titles) if name in labels.titles and name.startswith("column")]
    if not shared:
        return table
    is_copy = [f"{value:.0f}" for value in table.values[:, shared[0]].tolist()] == labels.values.tolist()
    if not (is_copy or Path.samefile(*(file_and_key(file)[0] for file in files))):
        return table
    kept = [c for c in range(len(table.titles)) if c not in shared]
    titles, headings = ([each[c] for c in kept if each] for each in (table.titles, table.headings))
    return table._replace(values=feature_tensor(table.values[:, kept]), titles=titles, headings=headings)


def _account(table: Rows, partners: dict[str, Rows], joins: dict[str, str]) -> str:
    """What was read from files, and how the rows were paired."""
    said = []
    for role, rows in {"features": table, **partners}.items():
        titles = [title.removeprefix("column ") for title in rows.titles]
        shown = titles if len(titles) <= 8 else [*titles[:3], "...", *titles[-3:]]
        if titles:
            found = f"{len(titles)} columns ({', '.join(shown)})" if titles[1:] else rows.titles[0]
            said.append(f"{role.capitalize()}: {found}.")
        if joins.get(role) or (titles and role in joins):
            said.append(f"Rows were joined by {joins[role] or 'position'}.")
    return " ".join(said)


def feature_tensor(features: Any, what: str = "features") -> Tensor:
    features = arrays.dense(features) if hasattr(features, "toarray") else features
    try:
        array = as_array(features)
        if array.dtype.kind not in "buifO" or array.ndim != 2 or not array.size:
            raise ValueError(f"got {array.dtype} {list(array.shape)}")
        if array.dtype not in (np.float16, np.float32, np.float64) or min(array.strides) < 0:
            array = array.astype(np.float32, order="C")
    except (ValueError, TypeError) as error:
        raise UserError(f"the {what} must be real numbers shaped [N, K]; {error}") from None
    with warnings.catch_warnings(action="ignore"):  # a read-only array is only read
        tensor = torch.from_numpy(array)
    low, high = tensor.amin(dim=1), tensor.amax(dim=1)  # [N] each; NaN survives both
    finite = low.isfinite() & high.isfinite()
    if not finite.all():
        row = int((~finite).nonzero()[0])
        column = int((~tensor[row].isfinite()).nonzero()[0])
        raise UserError(f"the {what} contain NaN or infinity, first at row {row}, column {column} (from 0)")
    if not (low.any() or high.any()):
        raise UserError(f"the {what} are all zero, so no dimension is ever active")
    return tensor


def _class_numbers(names: list[str]) -> tuple[Tensor, tuple[str, ...]]:
    """Labels as numbers from 0, with the name of each number."""
    classes = classes_among(names)
    if len(classes) < 2:
        raise UserError(f"there is only one class, {(classes or names)[0]!r}, so all would score 100%")
    if len(classes) == len(names) > 10:
        raise UserError(f"all {len(names)} labels differ, so they name rows and not classes")
    spellings: dict[str, str] = {}
    for name in classes:
        first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            warnings.warn(f"{first!r} and {name!r} are counted as different classes", stacklevel=3)
    numbers = class_numbers(names, classes)
    warn_of_unlabelled(int((numbers < 0).sum()), "the features")
    return numbers, classes
