"""Tiny ImageNet as it is distributed, and the scores of a model that was trained on it."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from bayesncl_book.studies import measures, sparsity
from bayesncl_lite.runs.encoding import stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.system import UserError, disk_arrays, hashing
from bayesncl_lite.system.files import replacing

CLASSES, PER_CLASS = 100, 250  # as many classes as ImageNet-100, and as many images as our CIFAR


def packed(folder: Path) -> Path:
    """An .npz file of the book's part of the folder: its training and validation images."""
    table = folder / "val/val_annotations.txt"
    if not table.is_file():
        raise UserError(f"{folder} is not Tiny ImageNet: it has no val/val_annotations.txt")
    val = pd.read_csv(table, sep="\t", usecols=[0, 1], names=["file", "label"])
    classes = sorted(set(val.label))
    val = val[val.label.isin(classes[:: math.ceil(len(classes) / CLASSES)])]
    train = sorted(
        path
        for name in set(val.label)
        for path in folder.glob(f"train/{name}/images/*.JPEG")
        if int(path.stem.rpartition("_")[2]) < PER_CLASS
    )
    test = [folder / "val/images" / name for name in val.file]
    key = hashing.digest(table.read_text(), [(path.name, path.stat().st_size) for path in train + test])
    path = disk_arrays.cache_folder("packed", key) / "tiny-imagenet.npz"
    with disk_arrays.filling(path.parent):
        if not path.exists():
            with replacing(path) as file:
                np.savez(
                    file,
                    train_images=_pixels(train),
                    train_labels=[each.parent.parent.name for each in train],
                    test_images=_pixels(test),
                    test_labels=val.label.to_numpy(str),
                )
    return path


def _pixels(paths: list[Path]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])


def measure(run: Run) -> dict[str, float | str]:
    """`in_both_modes`, and `class_sorted.<score>` in batches of one class after another."""
    test, labels = run.data.test, measures.labels_of(run)
    order = labels.argsort(stable=True)
    (g,) = stages_by_batch_statistics(run.model, test.images[order], ("g",))
    columns = {f"class_sorted.{k}": v for k, v in sparsity.scores_of(g, labels[order]).items()}
    return sparsity.in_both_modes(run) | columns
