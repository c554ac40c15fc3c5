"""Every layout of `inputs.md`, and what a run made of it. `data/layouts.json` has that for each release.

To add a release, put its package on the path and run this file with its commit.
"""

import hashlib
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from cases import awkward_folder, blocks, save

import bayesncl_lite as bl

RECORD = Path(__file__).parent / "data/layouts.json"
SETTINGS = {"batch_size": 8, "hidden": 8, "dimensions": 4, "precision": "fp32", "progress": False}
IMAGES, LABELS = np.stack([blocks(number) for number in range(36)]), np.arange(36) % 3
VIEWS = IMAGES[:, ::16, ::16].reshape(36, 2, 6).astype(np.float32)

# Each of a layout's folders gets twelve images. {} stands for the class.
FOLDERS = {
    "classes": ["{}", "{}"],
    "val": ["train/{}", "val/{}"],
    "val and test": ["train/{}", "val/{}", "test/{}"],
    "test without classes": ["train/{}", "val/{}", "test"],
    "flat": [".", "."],
    "by date": ["2024/may", "2025/june"],
    "capitals": ["Training/{}", "Validation/{}"],
    "train_images": ["train_images/{}", "test_images/{}"],
    "flat train_images": ["train_images", "test_images"],
    "seg_train": ["seg_train/seg_train/{}", "seg_test/seg_test/{}"],
    "test1": ["train", "test1"],
    "train as a class": ["train", "plane"],
    "wrapped": ["archive/{}", "archive/{}"],
    "wrapped splits": ["train/train/{}", "test/test/{}"],
    "images in each class": ["{}/images", "{}/images"],
    "loose images": ["{}", "."],
    "--classes": ["train/{}/a/b", "val/{}/a/b"],
    "--labels": [".", "."],
    "--labels, Tiny ImageNet": ["train/{}/images", "val/images"],
}
ARCHIVES = {
    "images": {"images": IMAGES, "labels": LABELS, "classes": ["z", "y", "x"]},
    "x_train": {"x_train": IMAGES[:24], "y_train": LABELS[:24], "x_val": IMAGES[24:], "y_val": LABELS[24:]},
    "floats": {"x": IMAGES.transpose(0, 3, 1, 2) / 255, "y": LABELS},
    "12 bits": {"arr_0": IMAGES[..., 0].astype(np.uint16) * 16},
    "views": {"views": VIEWS, "labels": LABELS},
    "train_views": {"train_views": VIEWS[:24], "test_views": VIEWS[24:, 0]},
}
NAMES = [*FOLDERS, *ARCHIVES, "wide, deep and copied"]


def lay_out(name, folder):
    """Write the layout, and return the settings that name it."""
    if name in ARCHIVES:
        np.savez(folder / "data.npz", **ARCHIVES[name])
        return {"data": str(folder / "data.npz")}
    if name not in FOLDERS:
        return {"data": str(awkward_folder(folder / "data"))}
    for number in range(12 * len(FOLDERS[name])):
        place = FOLDERS[name][number // 12].format("abc"[number % 3])
        save(IMAGES[number], folder / "data" / place / f"{number}.png")
    rows = "".join(f"{number}.png,{'abc'[number % 3]}\n" for number in range(12, 24))
    (folder / "labels.txt").write_text("file,label\n" + rows)
    (folder / "classes.txt").write_text("a\nc\n")
    named = {key: str(folder / f"{key}.txt") for key in ("classes", "labels") if name.startswith(f"--{key}")}
    return {"data": str(folder / "data"), **named}


def summary(data):
    """The classes, and for each split its size and a hash of its labels and values, in their order."""
    found = [" ".join(data.classes)]
    for split in (data.train, data.test):
        values = split.images if getattr(split, "views", None) is None else split.views
        labels = None if split.labels is None else split.labels.tolist()
        digest = hashlib.sha256(values.numpy().tobytes() + str(labels).encode()).hexdigest()
        found.append(f"{len(split)} {digest[:10]}")
    return found


def record():
    """One run.json, and for each layout that the release can read, the summary and the data's entries."""
    found = {"layouts": {}}
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            try:
                run = bl.train(**lay_out(name, Path(folder)), **SETTINGS, epochs=0, out=f"{folder}/run")
            except bl.UserError:
                continue
            own = {key: run.manifest[key] for key in ("data_fingerprint", "levels") if key in run.manifest}
            found["layouts"][name] = {"summary": summary(run.data), "manifest": own}
            found.setdefault("manifest", {key: run.manifest[key] for key in ("format_version", "config")})
    found["manifest"]["config"]["data"] = ""
    return found


if __name__ == "__main__":
    earlier = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    releases = earlier | {sys.argv[1]: record()}
    RECORD.write_text("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in releases.items()) + "\n}\n")
