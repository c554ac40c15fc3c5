"""Turn Python objects into named arrays. Training saves these, so that its run can be opened later."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, Subset

from ..config import Config
from ..data.dataset import ReadingRules
from ..system import UserError
from ..system.files import replacing, writing_to
from ..system.locations import data_folder
from . import archives, folders, keys, old_runs, pictures
from .arrays import Arrays, dense, is_matrix, stacked
from .feature_table import features_of_frame, vector_columns
from .labels import as_array, class_names
from .loading import reading_for, stored_side
from .source import Source
from .tables import LABEL_NAME

FORMS = (
    "a name, a path, a Dataset, images or their paths, embeddings, (data, labels), (train, test) or a dict"
)
_IMAGE = Image.Image | np.ndarray | torch.Tensor
_PATH = str | os.PathLike
_ROW = _IMAGE | _PATH | list


def as_file(data: Any, config: Config, reading: ReadingRules | None = None) -> str | Path:
    """Save `data` as an .npz file, with PIL images as `config` stores them. A path stays as it is."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    reading, digest = reading or ReadingRules(), hashlib.sha256()

    def shrink(image: Image.Image) -> np.ndarray:  # only pictures need the backbone's preprocessing
        rules = rules_for_pictures()
        return pictures.shrunk(image, stored_side(config, rules), rules)

    rules_for_pictures = functools.cache(lambda: reading_for(config, reading))
    arrays = _Gatherer(shrink).arrays(data)
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    path = data_folder() / "given" / digest.hexdigest()[:16] / "arrays.npz"
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:  # damage can fail in any way
        if archive.testzip() is None:
            return path
    with warnings.catch_warnings(action="ignore"):  # check it before saving; reading it later will warn
        _ = archives.source_of(arrays, "the data", reading.levels).extent
    with (
        writing_to(path.parent),
        replacing(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for key, array in arrays.items():  # `np.savez` cannot take the key "file"
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return path


def source_of(data: Any, side: int, reading: ReadingRules) -> Source:
    """One image file, every image below a folder, or the rows of an archive or of Python objects."""
    where: Path | str = "the data"
    if isinstance(data, str | os.PathLike):
        where = Path(data).expanduser()
        if not archives.is_archive(where):
            return folders.for_embedding(where)
        arrays = archives.load(where)
    else:
        arrays = _Gatherer(lambda image: pictures.shrunk(image, side, reading)).arrays(data)
    return old_runs.with_old_levels(archives.source_of(arrays, where, reading.levels), arrays, reading)


def paths_in(data: Any) -> list[Path]:
    return [Path(data).expanduser()] if isinstance(data, str | os.PathLike) else []


def _is_dataset(data: Any) -> bool:
    """Whether this is a Dataset of torch or of Hugging Face."""
    return isinstance(data, Dataset) or (hasattr(data, "features") and hasattr(data, "column_names"))


def is_table_of_vectors(data: Any) -> bool:
    """Whether this is a Hugging Face Dataset with a column of embeddings, and none of pictures."""
    if not (_is_dataset(data) and hasattr(data, "select") and len(data)):
        return False
    first = data[0]
    has_pictures = any(isinstance(x, Image.Image) or getattr(x, "ndim", 0) > 2 for x in first.values())
    vectors = [first[name] for name in vector_columns(data.select([0]).to_pandas()) if name in first]
    return not has_pictures and any(is_matrix((1, *as_array(x).shape)) for x in vectors)


def _from_table_of_vectors(dataset: Any) -> Arrays:
    arrays = archives.arrays_of_frame(dataset.to_pandas(), "the Dataset")
    if key := keys.labels_key(arrays, "embeddings", "the Dataset"):
        arrays["labels"] = arrays.pop(key)
        if classes := getattr(dataset.features[key], "names", None):
            arrays["classes"] = np.array(classes)
    return arrays


def _are_two_rows(first: Any, second: Any) -> bool:
    """Whether a pair is two pictures, paths or vectors, and not the data and its labels."""
    if not all(isinstance(each, np.ndarray | torch.Tensor) for each in (first, second)):
        is_vector = isinstance(first, list) and all(isinstance(x, int | float) for x in first)
        return is_vector or isinstance(first, Image.Image | _PATH)
    is_alike = first.shape == second.shape and (first.ndim == 2 or as_array(first).dtype.kind in "iuf")
    return first.ndim == second.ndim == 3 or is_alike


def _files(paths: list) -> Arrays:
    """The files stay where they are, as those of a folder do."""
    for row, path in enumerate(paths):
        if not (isinstance(path, _PATH) and Path(path).expanduser().is_file()):
            raise UserError(f"{path}, in row {row} of the list of paths, is not a file")
    files = [Path(path).expanduser().absolute() for path in paths]
    return {"images": np.array(list(map(str, files))), "names": np.array(list(map(os.fspath, paths)))}


@dataclasses.dataclass(frozen=True)
class _Gatherer:
    """Collects the rows of any object in memory."""

    shrink: Callable[[Image.Image], np.ndarray]

    def arrays(self, data: Any) -> Arrays:
        if _is_dataset(data):
            return self.from_dataset(data)
        if isinstance(data, Mapping) and _is_dataset(data.get("train")):
            others = (self.arrays(data[name]) for name in keys.HELD_OUT if name in data)
            # A test split often has its labels withheld, as -1.
            test = next((part for part in others if np.any(part.get("labels", 0) != -1)), None)
            return self.arrays(data["train"]) if test is None else _pair(self.arrays(data["train"]), test)
        if isinstance(data, Mapping):
            return {str(key): self.array(value, str(key)) for key, value in data.items()}
        if isinstance(data, tuple | list) and len(data) == 2 and not _are_two_rows(*data):
            are_frames = all(isinstance(x, pd.DataFrame) for x in data) and set(data[0]) == set(data[1])
            if are_frames or all(isinstance(part, tuple) or _is_dataset(part) for part in data):
                return _pair(*map(self.arrays, data))
            return self.labelled(*data)
        if not (isinstance(data, Image.Image) or hasattr(data, "__getitem__") or isinstance(data, Iterator)):
            raise UserError(f"data must be {FORMS}; got {type(data).__name__}")
        return self.labelled([data] if isinstance(data, Image.Image) else data, None)

    def from_dataset(self, dataset: Any) -> Arrays:
        """Items are images, tuples that start with an image and its label, or dicts that hold them."""
        stream = isinstance(dataset, IterableDataset) or not isinstance(dataset, Dataset)
        if not (stream or hasattr(dataset, "__len__")):
            raise UserError("a Dataset needs a length")
        if is_table_of_vectors(dataset):
            return _from_table_of_vectors(dataset)
        images, labels, columns = [], [], []
        for item in dataset if stream else (dataset[row] for row in range(len(dataset))):
            if isinstance(item, Mapping):
                columns = _keys_of(item)
                item = [item[key] for key in columns]
            image, *rest = item if isinstance(item, tuple | list) else (item,)
            if not isinstance(image, _ROW):
                raise UserError(f"a Dataset must give images or (image, label); got {type(image).__name__}")
            images.append(image if isinstance(image, _PATH) else self.plain(image))
            labels += rest[:1]
        if not images:
            raise UserError("the Dataset is empty")
        arrays = self.labelled(images, labels or None)
        while isinstance(dataset, Subset):
            dataset = dataset.dataset
        described = (getattr(dataset, "features", None) or {}).get(columns[1]) if columns[1:] else None
        classes = getattr(described, "names", getattr(dataset, "classes", ()))
        if len(classes) and "labels" in arrays and arrays["labels"].dtype.kind in "iu":
            arrays["classes"] = self.array(classes, "the Dataset's classes")
        return arrays

    def labelled(self, images: Any, labels: Any) -> Arrays:
        if isinstance(labels, Iterable) and len({self.plain(label).shape for label in labels}) > 1:
            warnings.warn("there are several labels for an image, so none is used", stacklevel=2)
            labels = None
        if isinstance(images, Iterator) or getattr(images, "ndim", 0) == 1:
            images = list(images)
        is_sequence = isinstance(images, Iterable) and not hasattr(images, "shape")
        if isinstance(images, pd.DataFrame):
            arrays = archives.arrays_of_frame(images, "the data frame")
        elif is_sequence and isinstance(next(iter(images), None), _PATH):
            arrays = _files(list(images))
        else:
            rows = self.array(images, "the data")
            if not rows.size:
                raise UserError("the data is empty")
            is_quantised = rows.dtype == np.uint8 and is_matrix(rows.shape)
            arrays = {"embeddings" if is_quantised else "images": rows}
        return arrays if labels is None else arrays | {"labels": self.array(labels, "the labels")}

    def plain(self, value: Any) -> np.ndarray:
        is_picture = isinstance(value, Image.Image)
        return self.shrink(value) if is_picture else as_array(value)

    def array(self, values: Any, what: str) -> np.ndarray:
        """An array, a sparse matrix, or anything that gives rows in a loop, such as a column of vectors."""
        if hasattr(values, "toarray"):
            return dense(values)
        if isinstance(values, pd.DataFrame) and vector_columns(values):
            return features_of_frame(values, what).values
        is_array = hasattr(values, "shape") and str(getattr(values, "dtype", "")) != "object"
        by_row = isinstance(values, Iterable) and not (is_array or isinstance(values, str | pd.DataFrame))
        try:
            array = stacked(map(self.plain, values), what) if by_row else self.plain(values)
        except UserError:
            raise
        except ValueError:
            raise UserError(f"the rows of {what} must all have one shape") from None
        return np.array(class_names(array, what)) if array.dtype.hasobject else np.ascontiguousarray(array)


def _keys_of(item: Mapping) -> list:
    """The key of an item's image, and that of its label if it has one."""
    images = [key for key, value in item.items() if isinstance(value, _IMAGE)]
    images = [key for key in images if getattr(item[key], "ndim", 2) > 1]
    images = [key for key in images if key in ("image", "img", "pixel_values")] or images
    images = images or [key for key in item if str(key).removesuffix("s") in ("embedding", "feature")]
    labels = [key for key in item if LABEL_NAME.fullmatch(str(key))]
    labels = [key for key in labels if key in ("label", "labels", "fine_label")] or labels
    if len(images) != 1 or len(labels) > 1:
        raise UserError(f"an item has the keys {list(item)}; use the keys image (or embedding) and label")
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
