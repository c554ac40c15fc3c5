"""Labels in whatever form they come, as class names and numbers."""

import functools
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data.dataset import UNLABELLED
from ..system import UserError, messages


class SeveralLabels(UserError):
    """A row has more than one class. Scores need one, but training needs none."""


def as_array(values: Any) -> np.ndarray:
    """A tensor of any type, layout and device, or anything that NumPy accepts, as an array."""
    if not isinstance(values, Tensor):
        return np.asarray(values)
    in_numpy = not values.is_floating_point() or values.dtype in (torch.float16, torch.float64)
    return (values if in_numpy else values.float()).to_dense().numpy(force=True)


def class_names(labels: Any, what: str = "the labels") -> list[str]:
    """A name for each row of numbers or names shaped [N] or [N, 1], or of one-hot rows."""
    array = as_array(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "buif" and ((array != 0).sum(axis=1) == 1).all():
        array = array.argmax(axis=1)
    if array.ndim != 1 or (array.dtype.hasobject and any(np.ndim(value) for value in array)):
        raise SeveralLabels(f"{what} must be one class for each row, shaped [N]; got {list(array.shape)}")
    if (missing := np.flatnonzero(pd.isna(array))).size:
        raise UserError(f"in {what}, row {missing[0]} (counted from 0) is NaN or missing")
    return [class_name(value, what) for value in array.tolist()]


def class_name(value: object, what: str = "the labels") -> str:
    """A label as text: 3.0 becomes 3, and accents and no-break spaces are normalised."""
    if isinstance(value, float | bool):
        if not float(value).is_integer():
            raise UserError(f"{what} must be class numbers or names; got {value}")
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def classes_among(names: Iterable[str | None]) -> tuple[str, ...]:
    """The distinct classes, sorted. The label -1 means unlabelled, unless the only other one is +1."""
    found = set(names) - {None}
    return sorted_classes(found if found in ({"-1", "1"}, {"-1", "+1"}) else found - {"-1"})


def sorted_classes(names: Iterable[str | None]) -> tuple[str, ...]:
    """The distinct names, with 2 before 10."""

    def key(name: str) -> tuple[list, str]:
        parts = re.split(r"([0-9]{1,18})", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    return tuple(sorted({name for name in names if name is not None}, key=key))


def check_labels_repeat(labels: Sequence[str | None], where: object) -> None:
    if len(set(labels)) == len(labels) > 10:
        raise UserError(f"{where}: all {len(labels)} labels differ, so they name rows and not classes")


def class_numbers(names: Iterable[str | None], classes: Sequence[str]) -> Tensor:
    """[N]: each name's place in `classes`, or UNLABELLED."""
    number: dict[str | None, int] = {name: place for place, name in enumerate(classes)}
    return torch.tensor([number.get(name, UNLABELLED) for name in names], dtype=torch.long)


@functools.cache
def say_once(text: str) -> None:
    """A command reads its data several times, but should describe the labels only once."""
    print(text, file=messages())


def warn_of_similar(classes: Iterable[str]) -> None:
    """Of labels that differ only in case, width, a full stop or a space, as typing errors do."""
    spellings: dict[str, str] = {}
    for name in classes:
        first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            warnings.warn(f"{first!r} and {name!r} are counted as different classes", stacklevel=3)
