"""Test pictures beside their features and gates: the explorers `pictures` and `dimensions`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from bayesncl_book import models
from bayesncl_lite import metrics
from bayesncl_lite.data.pictures import data_url
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.losses import unit
from bayesncl_lite.model import Encoder
from bayesncl_lite.refit import refit_gate
from bayesncl_lite.runs.encoding import head_stages, split_features
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.scoring.controls import MIN_SUPPORT, NEAR_SILENT
from bayesncl_lite.system import UserError

SCRIPT = Path(__file__).parent / "scripts/pictures.js"
ARMS = {"ncl": "NCL", "bayesncl": "BayesNCL", "starts-open": "starts open"}
# The reader is offered the first test picture of each.
CLASSES = {
    "cifar100": (
        "tiger",
        "rocket",
        "sunflower",
        "whale",
        "bus",
        "butterfly",
        "castle",
        "apple",
        "camel",
        "oak_tree",
    ),
    "scenes": ("bird", "plane", "balloon", "boat", "car", "fish", "tree", "house", "flower", "cat"),
}
SCENES, REFITTED_PRIORS = 2_000, (0.2, 0.4, 0.6, 0.8, 0.9)
SHEET_COLUMNS = 64
LISTED = 16  # at a low prior, dozens of features fire very faintly


class Gated(NamedTuple):
    """What a model makes of the test pictures. Both are [N, K]."""

    z: Tensor
    mask: Tensor

    @property
    def g(self) -> Tensor:
        return unit(self.z * self.mask)

    def shares(self) -> tuple[float, float]:
        """Of all gates, those that are open; and of all active features, those that are let through."""
        return self.mask.mean().item(), metrics.share_passed(self.z, self.mask).item()


class Gallery:
    """The test pictures of `data`, and the book's models of them. "auto" is CIFAR-100 if it is downloaded."""

    def __init__(self, data: str = "auto") -> None:
        if (data := models.best_data(data)) == "auto":
            data = "scenes"
        if data not in CLASSES:
            raise UserError(f"data must be auto, {' or '.join(CLASSES)}; got {data!r}")
        self.name, self.photographs = data, data == "cifar100"
        config = models.CONFIGS[f"{data}-bayesncl"]
        self.run = models.load_or_train(config, test_size=0 if self.photographs else SCENES, progress=False)
        test = self.run.data.test
        assert test.labels is not None
        self.images, self.labels, self.classes = test.images, test.labels, self.run.data.classes
        self.shuffled = self.labels[torch.randperm(len(test), generator=torch.Generator().manual_seed(0))]
        self._h = split_features(self.run.model, test, progress=False)

    def first_of(self, name: str) -> int:
        """The row of a class's first test picture."""
        return int((self.labels == self.classes.index(name)).nonzero()[0])

    @functools.cached_property
    def bayesncl(self) -> Gated:
        return self._gated(self.run.model, self._h)

    @functools.cached_property
    def arms(self) -> dict[str, Gated]:
        """NCL, BayesNCL and, for the photographs, the gate that starts open."""
        names = {title: f"{self.name}-{arm}" for arm, title in ARMS.items()}
        return {
            title: self._shipped(name) for title, name in names.items() if (models.SHIPPED / name).is_dir()
        }

    @functools.cached_property
    def priors(self) -> dict[float, Gated]:
        """By prior, at the paper's KL weight. Scenes have one model, so there its gate is refitted."""
        if not self.photographs:
            return {prior: self._gated(refit_gate(self.run, prior), self._h) for prior in REFITTED_PRIORS}
        folders = [self.run.folder, *models.SHIPPED.glob(f"{self.name}-prior-*")]
        return dict(sorted((models.CONFIGS[each.name].prior, self._shipped(each.name)) for each in folders))

    def _shipped(self, name: str) -> Gated:
        if name == self.run.folder.name:
            return self.bayesncl
        model = Run(models.SHIPPED / name).model
        # The models of the photographs share one frozen backbone.
        return self._gated(model, self._h if self.photographs else split_features(model, self.run.data.test))

    @staticmethod
    def _gated(model: Encoder, h: Tensor) -> Gated:
        return Gated(*head_stages(model, h, ("z", "mask")))

    @property
    def source(self) -> str:
        """A sentence on what is shown, in Markdown."""
        if self.photographs:
            return (
                f"These are photographs from the {len(self.images):,} test images of CIFAR-100. "
                "The models were trained for the paper's 39,000 steps, on a small frozen backbone."
            )
        return (
            "CIFAR-100 is not in the data folder, so these are generated scenes and a briefly trained model. "
            "For photographs, run `bayesncl download cifar100`, and then this page again."
        )

    def dimensions(self, gated: Gated) -> pd.DataFrame:
        """A row for each dimension that is ever active after its gate, the highest SC first."""
        true, shuffled = (metrics.per_dimension(gated.g, labels) for labels in (self.labels, self.shuffled))
        columns = {
            "support": true.support,
            "sc": true.consistency,
            "top_class": true.top_class,
            "sc_shuffled": shuffled.consistency,
            "top_class_shuffled": shuffled.top_class,
        }
        table = pd.DataFrame({name: values.numpy() for name, values in columns.items()})
        # Of equals the last comes first: the shuffle happens to give the first one's picture its own label.
        used = table[table.support > 0][::-1]
        return used.sort_values(["sc", "support"], ascending=[False, True], kind="stable")

    def summary(self, gated: Gated) -> dict[str, float]:
        """A model's scores, named for a table."""
        table, (opened, passed) = self.dimensions(gated), gated.shares()
        return {
            "gates open (%)": 100 * opened,
            "let through (%)": 100 * passed,
            "dimensions in use": len(table),
            f"on under {NEAR_SILENT} pictures": int((table.support < NEAR_SILENT).sum()),
            "SC (%)": table.sc.mean(),
            "SC, shuffled (%)": table.sc_shuffled.mean(),
        }


class Sheet:
    """Many small pictures as one image, which takes far less room in a page than a file for each."""

    def __init__(self, images: Tensor) -> None:
        self.images = images
        self.places: dict[int, int] = {}  # a picture's row -> its place on the sheet

    def top(self, values: Tensor, count: int) -> list[int]:
        """The places of the pictures on which `values` [N] is largest; fewer if it is seldom active."""
        best, rows = values.topk(min(count, len(values)))
        return [self.places.setdefault(row, len(self.places)) for row in rows[best > metrics.ACTIVE].tolist()]

    def packed(self) -> dict[str, Any]:
        tiles = self.images[list(self.places)]  # [n, H, W, 3]
        tiles = F.pad(tiles, (0, 0, 0, 0, 0, 0, 0, SHEET_COLUMNS - len(tiles) % SHEET_COLUMNS))
        lines = tiles.unflatten(0, (-1, SHEET_COLUMNS)).transpose(1, 2)  # [lines, H, columns, W, 3]
        url = data_url(lines.flatten(0, 1).flatten(1, 2), "webp", quality=75)
        return {"url": url, "columns": SHEET_COLUMNS, "lines": len(lines)}


def pictures_explorer(gallery: Gallery, rows: Sequence[int] | None = None) -> Explorer:
    """Pick one of the test pictures at `rows`, drag the slider `prior`, and see its gates and features."""
    rows = [gallery.first_of(name) for name in CLASSES[gallery.name]] if rows is None else list(rows)
    if not rows or not all(0 <= row < len(gallery.images) for row in rows):
        raise UserError(f"rows must name test pictures, from 0 to {len(gallery.images) - 1}; got {rows}")
    sheet = Sheet(gallery.images)

    def state(gated: Gated, row: int) -> dict[str, Any]:
        z = gated.z[row]
        firing = z.argsort(descending=True, stable=True)[: int((z > metrics.ACTIVE).sum())].tolist()
        return {
            "mask": "".join(str(int(gate)) for gate in gated.mask[row].tolist()),
            "firing": firing,
            "listed": [[k, z[k], sheet.top(gated.z[:, k], 4)] for k in firing[:LISTED]],
        }

    data = {
        "pictures": [
            [_name(gallery.classes[gallery.labels[row]]), data_url(gallery.images[row])] for row in rows
        ],
        "priors": list(gallery.priors),
        "shares": [gated.shares() for gated in gallery.priors.values()],
        "states": [[state(gated, row) for row in rows] for gated in gallery.priors.values()],
        "sheet": sheet.packed(),
    }
    hint = (
        "Each stop is a model trained at that p" if gallery.photographs else "The gate is refitted at each p"
    )
    paper = gallery.run.config.prior
    slider = Slider(
        "prior", "Prior p", list(gallery.priors), paper, hint=f"{hint}, with the paper's λ.", paper=paper
    )
    return Explorer("pictures", [slider], data, SCRIPT)


def dimensions_explorer(gallery: Gallery, compare: bool = True) -> Explorer:
    """Click a dimension for its pictures, and shuffle the labels. `compare` offers the other models too."""
    sheet, found = Sheet(gallery.images), {}
    for title, gated in (gallery.arms if compare else {"BayesNCL": gallery.bayesncl}).items():
        table, g = gallery.dimensions(gated), gated.g
        each = table.reset_index(names="k").to_dict("records")
        found[title] = {
            "dimensions": [row | {"top": sheet.top(g[:, row["k"]], 5)} for row in each],
            "detector": int((table.support >= MIN_SUPPORT).argmax()),
        }
    rows = list(sheet.places)
    data = {
        "models": found,
        "order": list(found),
        "classes": [_name(name) for name in gallery.classes],
        "labels": gallery.labels[rows],
        "labels_shuffled": gallery.shuffled[rows],
        "min_support": MIN_SUPPORT,
        "sheet": sheet.packed(),
    }
    return Explorer("dimensions", [], data, SCRIPT)


def _name(label: str) -> str:
    return label.replace("_", " ")
