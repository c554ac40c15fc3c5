"""What the explorers that show test pictures share: one sheet of small pictures, and the script for it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch.nn.functional as F
from torch import Tensor

from bayesncl_book.gallery import Gallery
from bayesncl_lite import metrics
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.readers.pictures import data_url

SCRIPTS = Path(__file__).parent / "scripts"
COLUMNS = 64


class Pictures(Protocol):
    @property
    def images(self) -> Tensor: ...  # uint8 [N, H, W, 3]
    @property
    def labels(self) -> Tensor: ...
    @property
    def classes(self) -> Sequence[str]: ...


class Sheet:
    """Many small pictures as one image, which takes far less room in a page than a file for each."""

    def __init__(self, gallery: Pictures) -> None:
        self.gallery = gallery
        self.places: dict[int, int] = {}  # a picture's row -> its place on the sheet

    def top(self, values: Tensor, count: int) -> list[int]:
        """The places of the pictures on which `values` [N] is largest; fewer if it is seldom active."""
        best, rows = values.topk(min(count, len(values)))
        return self.place(rows[best > metrics.ACTIVE].tolist())

    def place(self, rows: Sequence[int]) -> list[int]:
        """Put these pictures on the sheet, and return their places."""
        return [self.places.setdefault(row, len(self.places)) for row in rows]

    def packed(self) -> dict[str, Any]:
        rows = list(self.places)
        tiles = F.pad(self.gallery.images[rows], (0, 0, 0, 0, 0, 0, 0, COLUMNS - len(rows) % COLUMNS))
        lines = tiles.unflatten(0, (-1, COLUMNS)).transpose(1, 2)  # [lines, H, columns, W, 3]
        return {
            "url": data_url(lines.flatten(0, 1).flatten(1, 2), "webp", quality=75),
            "columns": COLUMNS,
            "lines": len(lines),
            "classes": [name.replace("_", " ") for name in self.gallery.classes],
            "labels": self.gallery.labels[rows],
        }


def sheet_explorer(
    name: str, sliders: Sequence[Slider], data: dict[str, Any], script: str, sheet: Sheet
) -> Explorer:
    """An explorer whose script, in `scripts/`, can use `sheet.js`. Its data gains the entry `sheet`."""
    return Explorer(name, sliders, data | {"sheet": sheet.packed()}, SCRIPTS / script, SCRIPTS / "sheet.js")


def prior_slider(gallery: Gallery) -> Slider:
    """A stop for each of the gallery's priors."""
    hint = (
        "Each stop is a model trained at that p" if gallery.photographs else "The gate is refitted at each p"
    )
    paper = gallery.run.config.prior
    stops = list(gallery.priors)
    return Slider("prior", "Prior p", stops, paper, hint=f"{hint}, with the paper's λ.", paper=paper)
