"""What earlier versions did otherwise. A stored run keeps the rules of its time, and this module knows them.

The runs of four releases have format 1. Their manifests tell them apart:

43572c4, 5ac1f34    no `levels`
81dfd93             `levels`, but no setting `neighbours`
5d6e71b             both
"""

import math
import re
from typing import Any

import numpy as np

# What a stored run or record means when it lacks a setting, where that is not today's default.
FORMAT_1: dict[str, Any] = {
    "normalisation": "plain",
    "norm_per_view": False,
    "scale_rate": False,
    "bicubic": False,
    "spike_limit": 0.0,
}


def reading_rules(manifest: dict[str, Any]) -> dict[str, Any]:
    """The fields of `ReadingRules` in which a stored run differs from a new one."""
    if manifest["format_version"] > 1:
        return {}
    return {
        "book_order": manifest.get("book_order", False),
        # Pixels of over 8 bits are scaled by their type's whole range, every picture is cropped to its
        # central square, copies may fall on both sides of the split, and fewer folder layouts are known.
        "oldest_rules": "levels" not in manifest,
        # A table labels only the images that have no class folder.
        "folders_outrank_table": "neighbours" not in manifest["config"],
        # An archive's labels count only under the key that is paired with its rows, its rows are named by
        # their position, and a table's ids may outrank its file names.
        "old_names": True,
        # What is transparent becomes white, and a pretrained model's own resizing and crop are ignored.
        "old_pixels": True,
        # Only exact copies stay on one side of the split, and data without labels is split too.
        "old_split": True,
        # Embeddings are standardised as if their spread were near one.
        "old_units": True,
    }


def oldest_levels(values: np.ndarray) -> tuple[int, int]:
    """Black and white under `oldest_rules`, for a picture of over 8 bits."""
    if values.dtype.kind != "f":
        return 0, 65_535
    return 0, 1 if values.max() <= 1 else 255


def squeeze_above(oldest_rules: bool) -> float:
    """Under `old_pixels`, the aspect ratio above which a picture is squeezed and not cropped."""
    return math.inf if oldest_rules else 1.5


def paired_keys_only(arrays: dict[str, Any]) -> dict[str, Any]:
    """Under `old_names`, all that is read of an archive: rows under fixed keys, and their labels."""
    pattern = r"((train|test|val)_)?(images|views|embeddings|features)|[xX](_(train|test|val))?|arr_0"
    rows = [key for key in arrays if re.fullmatch(pattern, key)]
    labels = [re.sub("images|views|embeddings|features", "labels", key) for key in rows]
    labels = [re.sub("^[xX]", "y", key).replace("arr_0", "arr_1") for key in labels]
    return {key: arrays[key] for key in (*rows, *labels, "classes") if key in arrays} or arrays
