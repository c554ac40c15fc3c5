"""Test pictures beside their features and gates: the explorers `pictures` and `dimensions`."""

from collections.abc import Sequence
from typing import Any

from bayesncl_book.gallery import Gallery, Gated
from bayesncl_book.sheet import Sheet, prior_slider, sheet_explorer
from bayesncl_lite import metrics
from bayesncl_lite.explorers.base import Explorer
from bayesncl_lite.readers.pictures import data_url
from bayesncl_lite.scoring.controls import MIN_SUPPORT
from bayesncl_lite.system import UserError

OF_CIFAR100 = ("tiger", "rocket", "sunflower", "whale", "bus", "butterfly", "castle", "apple")
LISTED = 9  # passing features that are shown with their pictures, after all the blocked ones


def source(gallery: Gallery) -> str:
    """A sentence on what `Gallery()` shows, in Markdown."""
    if gallery.photographs:
        return (
            f"These are from the {len(gallery.images):,} test photographs of CIFAR-100. "
            "The models are the frozen network's: only their last layers were trained, "
            "for the paper's 39,000 steps."
        )
    return (
        "CIFAR-100 is not in the data folder, so these are generated scenes and a briefly trained model. "
        "For photographs, run `bayesncl download cifar100`, and then this page again."
    )


def offered(gallery: Gallery) -> list[int]:
    """The rows that the reader can pick from: the first test picture of each of eight classes."""
    names = OF_CIFAR100 if gallery.name == "cifar100" else gallery.classes[: len(OF_CIFAR100)]
    return [gallery.first_of(name) for name in names]


def pictures_explorer(gallery: Gallery, rows: Sequence[int] | None = None) -> Explorer:
    """Pick one of the test pictures at `rows`, drag the slider `prior`, and see its gates and features."""
    rows = offered(gallery) if rows is None else list(rows)
    if not rows or not all(0 <= row < len(gallery.images) for row in rows):
        raise UserError(f"rows must name test pictures, from 0 to {len(gallery.images) - 1}; got {rows}")
    sheet = Sheet(gallery)

    def model(gated: Gated) -> dict[str, Any]:
        leftovers = gated.leftovers
        features = gated.z * ~leftovers  # [N, K]

        def state(row: int) -> dict[str, Any]:
            z = features[row]
            firing = z.argsort(descending=True, stable=True)[: int((z > metrics.ACTIVE).sum())].tolist()
            blocked = [k for k in firing if not gated.mask[row, k]]
            passing = [k for k in firing if gated.mask[row, k]]
            return {
                "mask": "".join(str(int(gate)) for gate in gated.mask[row].tolist()),
                "firing": firing,
                "leftovers": (leftovers & (gated.z[row] > metrics.ACTIVE)).nonzero().flatten(),
                "listed": [[k, z[k], sheet.top(features[:, k], 4)] for k in blocked + passing[:LISTED]],
            }

        return {"shares": gated.shares(), "states": [state(row) for row in rows]}

    data = {
        "pictures": [[gallery.labels[row], data_url(gallery.images[row])] for row in rows],
        "priors": list(gallery.priors),
        "by_prior": [model(gated) for gated in gallery.priors.values()],
    }
    return sheet_explorer("pictures", [prior_slider(gallery)], data, "pictures.js", sheet)


def dimensions_explorer(gallery: Gallery, compare: bool = True) -> Explorer:
    """Click a feature for its pictures, and shuffle the labels. `compare` offers the other models too."""
    sheet, found = Sheet(gallery), {}
    for title, gated in (gallery.arms if compare else {"BayesNCL": gallery.bayesncl}).items():
        table, g = gallery.dimensions(gated), gated.g
        each = table.reset_index(names="k").to_dict("records")
        found[title] = {
            "dimensions": [row | {"top": sheet.top(g[:, row["k"]], 4)} for row in each],
            "detector": int((table.support >= MIN_SUPPORT).argmax()),
        }
    data = {
        "models": found,
        "order": list(found),
        "labels_shuffled": gallery.shuffled[list(sheet.places)],
        "min_support": MIN_SUPPORT,
    }
    return sheet_explorer("dimensions", [], data, "pictures.js", sheet)
