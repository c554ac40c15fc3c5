"""The rules of runs of format 1, which open with the settings, pixels, labels and split that they had.

This module tells which rules a run has. `readers/old_runs.py` reads a user's data by them.
The manifests tell the four releases apart:

43572c4, 5ac1f34    no `levels`
81dfd93             `levels`, but no setting `neighbours`
5d6e71b             both
"""

import math
from typing import Any, NamedTuple

# What a stored run or record means when it lacks a setting, where that is not today's default.
FORMAT_1: dict[str, Any] = {
    "normalisation": "plain",
    "norm_per_view": False,
    "scale_rate": False,
    "bicubic": False,
    "spike_limit": 0.0,
}
BACKGROUND = "white"  # under what is transparent, however light the rest is


class OldRules(NamedTuple):
    """How a run of format 1 reads data. None of them uses a pretrained model's own resizing and crop."""

    oldest: bool  # of the first two releases
    folders_outrank_table: bool  # of the first three
    own_data: bool = True  # other data gets the run's pixels, but today's labels and split

    @property
    def keeps_split(self) -> bool:
        """The oldest runs list no training images, so on any data only their own split keeps those out."""
        return self.own_data or self.oldest

    @property
    def squeeze_above(self) -> float:
        """The aspect ratio above which a picture is squeezed and not cropped."""
        return math.inf if self.oldest else 1.5


def rules_of(manifest: dict[str, Any]) -> OldRules | None:
    if manifest["format_version"] > 1:
        return None
    return OldRules("levels" not in manifest, "neighbours" not in manifest["config"])


def oldest_levels(values: Any) -> tuple[int, int]:
    """Black and white of an array of over 8 bits: the first two releases took its type's whole range."""
    if values.dtype.kind != "f":
        return 0, 65_535
    return 0, 1 if values.max() <= 1 else 255
