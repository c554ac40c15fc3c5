"""Tiny ImageNet as it is distributed, and what its object boxes say about the features that a gate blocks."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from bayesncl_book.studies import measures, sparsity
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.runs.encoding import encode, stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.system import UserError, disk_arrays, hashing
from bayesncl_lite.system.files import replacing

BOX = ["left", "top", "right", "bottom"]  # the last pixels inside
OBJECT_AREA = (0.2, 0.8)  # outside this range a picture has too little object, or too little background
GREY = 115
CLASSES, PER_CLASS = 100, 250  # as many classes as ImageNet-100, and as many images as our CIFAR


def packed(folder: Path) -> Path:
    """An .npz file of the book's part of the folder: training images, and validation images with boxes."""
    table = folder / "val/val_annotations.txt"
    if not table.is_file():
        raise UserError(f"{folder} is not Tiny ImageNet: it has no val/val_annotations.txt")
    val = pd.read_csv(table, sep="\t", names=["file", "label", *BOX])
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
                    test_boxes=val[BOX].to_numpy(),
                )
    return path


def _pixels(paths: list[Path]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])


def measure(run: Run) -> dict[str, float | str]:
    """`in_both_modes`, `class_sorted.<score>` in batches of one class after another, and `background.`."""
    test, labels = run.data.test, measures.labels_of(run)
    order = labels.argsort(stable=True)
    (g,) = stages_by_batch_statistics(run.model, test.images[order], ("g",))
    columns = {f"class_sorted.{k}": v for k, v in sparsity.scores_of(g, labels[order]).items()}
    if run.model.head.gate is not None:
        rows = [int(name.strip("]").partition("[")[2]) for name in test.names or ()]
        with np.load(run.config.data) as file:
            boxes = torch.from_numpy(file["test_boxes"][rows])
        columns |= {f"background.{k}": v for k, v in on_the_background(run, test.images, boxes).items()}
    return sparsity.in_both_modes(run) | columns


def on_the_background(run: Run, images: Tensor, boxes: Tensor) -> dict[str, float]:
    """Percent of the blocked features, and of those let through, that lie on the background.

    A feature lies there if the projector answers more to the picture with its box [N, 4] greyed out than to
    the box alone. Each picture that has features of both kinds counts once.
    """
    left, top, right, bottom = boxes.T[:, :, None, None]
    x, y = torch.arange(images.shape[2]), torch.arange(images.shape[1])[:, None]
    inside = (left <= x) & (x <= right) & (top <= y) & (y <= bottom)  # [N, H, W]
    area = inside.float().mean(dim=(1, 2))
    whole, alone, without = (
        encode(run.model, each)
        for each in (images, images.where(inside[..., None], GREY), images.where(~inside[..., None], GREY))
    )
    active, behind = whole.z > ACTIVE, without.u > alone.u  # [N, K]
    kinds = {"blocked": active & (whole.mask <= 0.5), "passed": active & (whole.mask > 0.5)}
    shares = {name: 100 * (kind & behind).sum(dim=1) / kind.sum(dim=1) for name, kind in kinds.items()}
    fair = (OBJECT_AREA[0] <= area) & (area <= OBJECT_AREA[1]) & (shares["blocked"] + shares["passed"] >= 0)
    return {name: share[fair].mean().item() for name, share in shares.items()} | {"images": int(fair.sum())}
