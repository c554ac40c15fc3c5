"""Data that is given as Python objects, as named arrays. Only training saves them, for its runs to open."""

import contextlib
import dataclasses
import hashlib
import os
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, Subset

from ..data.dataset import ReadingRules
from ..system import UserError
from ..system.files import replacing, writing_to
from ..system.locations import data_folder
from . import archives, folders, pictures
from .labels import as_array, class_names
from .splitting import Source
from .tables import LABEL_NAME

Arrays = dict[str, np.ndarray]
FORMS = "a name, a path, a Dataset, images, (images, labels), (train, test) or a dict of arrays"
_IMAGE = Image.Image | np.ndarray | torch.Tensor


def as_file(data: Any, side: int, reading: ReadingRules | None = None) -> str | Path:
    """A name or a path stays as it is. PIL images become squares of `side`."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    reading, digest = reading or ReadingRules(), hashlib.sha256()
    arrays = _Gatherer(side, reading).arrays(data)
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    path = data_folder() / "given" / digest.hexdigest()[:16] / "arrays.npz"
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:  # damage can fail in any way
        if archive.testzip() is None:
            return path
    with warnings.catch_warnings(action="ignore"):  # only refuse now; reading it for use will warn
        _ = archives.source_of(arrays, "the data", reading).extent
    with writing_to(path.parent, "; set BAYESNCL_DATA"), replacing(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
    return path


def source_of(data: Any, side: int, reading: ReadingRules) -> Source:
    """One image file, every image below a folder, or the rows of a NumPy file or of objects."""
    if not isinstance(data, str | os.PathLike):
        return archives.source_of(_Gatherer(side, reading).arrays(data), "the data", reading)
    path = Path(data).expanduser()
    return archives.read(path, reading) if archives.is_archive(path) else folders.for_embedding(path)


def paths_in(data: Any) -> list[Path]:
    return [Path(data).expanduser()] if isinstance(data, str | os.PathLike) else []


def _is_dataset(data: Any) -> bool:
    """torch's, or Hugging Face's."""
    return isinstance(data, Dataset) or (hasattr(data, "features") and hasattr(data, "column_names"))


def _are_two_pictures(first: Any, second: Any) -> bool:
    """And not images with their labels, which are [N] or, beside [N, H, W] or [N, D], one-hot."""
    if not all(isinstance(each, np.ndarray | torch.Tensor) for each in (first, second)):
        return isinstance(first, Image.Image)
    return first.ndim == second.ndim == 3 or (first.ndim == 2 and first.shape == second.shape)


@dataclasses.dataclass(frozen=True)
class _Gatherer:
    side: int
    reading: ReadingRules

    def arrays(self, data: Any) -> Arrays:
        if _is_dataset(data):
            return self.from_dataset(data)
        if isinstance(data, Mapping) and _is_dataset(data.get("train")):
            others = (self.arrays(data[name]) for name in folders.HELD_OUT if name in data)
            # A test split often has its labels withheld, as -1.
            test = next((part for part in others if np.any(part.get("labels", 0) != -1)), None)
            return self.arrays(data["train"]) if test is None else _pair(self.arrays(data["train"]), test)
        if isinstance(data, Mapping):
            return {str(key): self.array(value, str(key)) for key, value in data.items()}
        if isinstance(data, tuple | list) and len(data) == 2 and not _are_two_pictures(*data):
            if all(isinstance(part, tuple) or _is_dataset(part) for part in data):
                return _pair(*map(self.arrays, data))
            return self.labelled(*data)
        if not (isinstance(data, Image.Image) or hasattr(data, "__getitem__")):
            raise UserError(f"data must be {FORMS}; got {type(data).__name__}")
        return self.labelled([data] if isinstance(data, Image.Image) else data, None)

    def from_dataset(self, dataset: Any) -> Arrays:
        """Items are images, tuples that start with an image and its label, or dicts that hold them."""
        stream = isinstance(dataset, IterableDataset) or not isinstance(dataset, Dataset)
        if not (stream or hasattr(dataset, "__len__")):
            raise UserError("a Dataset needs a length")
        images, labels, keys = [], [], []
        for item in dataset if stream else (dataset[row] for row in range(len(dataset))):
            if isinstance(item, Mapping):
                keys = _keys_of(item)
                item = [item[key] for key in keys]
            image, *rest = item if isinstance(item, tuple | list) else (item,)
            if not isinstance(image, _IMAGE):
                raise UserError(f"a Dataset must give images or (image, label); got {type(image).__name__}")
            images.append(self.plain(image))
            labels += rest[:1]
        if not images:
            raise UserError("the Dataset is empty")
        arrays = self.labelled(images, labels or None)
        while isinstance(dataset, Subset):
            dataset = dataset.dataset
        described = (getattr(dataset, "features", None) or {}).get(keys[1]) if keys[1:] else None
        classes = getattr(described, "names", getattr(dataset, "classes", ()))
        if len(classes) and "labels" in arrays and arrays["labels"].dtype.kind in "iu":
            arrays["classes"] = self.array(classes, "the Dataset's classes")
        return arrays

    def labelled(self, images: Any, labels: Any) -> Arrays:
        if isinstance(labels, Iterable) and len({self.plain(label).shape for label in labels}) > 1:
            warnings.warn("there are several labels for an image, so none is used", stacklevel=2)
            labels = None
        given = {"images": images} if labels is None else {"images": images, "labels": labels}
        return {key: self.array(values, f"the {key}") for key, values in given.items()}

    def plain(self, value: Any) -> np.ndarray:
        is_picture = isinstance(value, Image.Image)
        return pictures.shrunk(value, self.side, self.reading) if is_picture else as_array(value)

    def array(self, values: Any, what: str) -> np.ndarray:
        """Of an array, or of anything that gives rows in a loop, such as a Hugging Face column."""
        by_row = isinstance(values, Iterable) and not (isinstance(values, str) or hasattr(values, "shape"))
        try:
            array = np.asarray(list(map(self.plain, values)) if by_row else self.plain(values))
        except ValueError:
            raise UserError(f"{what} must all have one shape, and one number of bits") from None
        return np.array(class_names(array, what)) if array.dtype.hasobject else np.ascontiguousarray(array)


def _keys_of(item: Mapping) -> list:
    """The key of an item's image, and that of its label if it has one."""
    images = [key for key, value in item.items() if isinstance(value, _IMAGE)]
    images = [key for key in images if getattr(item[key], "ndim", 2) > 1]
    images = [key for key in images if key in ("image", "img", "pixel_values")] or images
    labels = [key for key in item if LABEL_NAME.fullmatch(str(key))]
    labels = [key for key in labels if key in ("label", "labels", "fine_label")] or labels
    if len(images) != 1 or len(labels) > 1:
        raise UserError(f"an item has the keys {list(item)}; name its image image, and its label label")
    return images + labels


def _pair(train: Arrays, test: Arrays) -> Arrays:
    """Two splits in one file. Each may number the classes in its own way, so they are matched by name."""
    ours, theirs = train.pop("classes", None), test.pop("classes", None)
    if ours is not None and theirs is not None and ours.tolist() != theirs.tolist():
        names = list(dict.fromkeys([*ours.tolist(), *theirs.tolist()]))
        if not ((test["labels"] >= -1) & (test["labels"] < len(theirs))).all():
            raise UserError(f"the test labels do not all number its {len(theirs)} classes")
        test["labels"] = np.array([*map(names.index, theirs.tolist()), -1])[test["labels"]]
        ours = np.array(names)
    arrays = {f"{s}_{key}": x for s, part in (("train", train), ("test", test)) for key, x in part.items()}
    return arrays | ({} if ours is None else {"classes": ours})
