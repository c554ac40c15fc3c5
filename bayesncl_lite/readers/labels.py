"""Labels in whatever form they come, as class names and numbers."""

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
from ..system import UserError


class SeveralLabels(UserError):
    """A row has more than one class. Scores need one, but training needs none."""


def as_array(values: Any) -> np.ndarray:
    """Of a tensor of any type and layout on any device, or of whatever NumPy takes."""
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
    """Class 3 and class 3.0 are one, and so are the two ways to write an accent or a space."""
    if isinstance(value, float | bool):
        if not float(value).is_integer():
            raise UserError(f"{what} must be class numbers or names; got {value}")
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def classes_among(names: Iterable[str | None]) -> tuple[str, ...]:
    """The distinct classes, with 2 before 10. The label -1 is no class, except beside +1 alone."""

    def key(name: str) -> tuple[list, str]:
        parts = re.split(r"([0-9]{1,18})", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    found = {name for name in names if name is not None}
    return tuple(sorted(found if found in ({"-1", "1"}, {"-1", "+1"}) else found - {"-1"}, key=key))


def class_numbers(names: Iterable[str | None], classes: Sequence[str]) -> Tensor:
    """[N]: each name's place in `classes`, or UNLABELLED."""
    number: dict[str | None, int] = {name: place for place, name in enumerate(classes)}
    return torch.tensor([number.get(name, UNLABELLED) for name in names], dtype=torch.long)


def warn_of_unlabelled(count: int, where: object) -> None:
    if count:
        warnings.warn(f"{count:,} rows of {where} have no label, or -1, and are not scored", stacklevel=2)
