"""Consistency of the recorded models when dimensions with few images are left out."""

import numpy as np

from bayesncl_book.gain import pair
from bayesncl_book.notebook import explorer
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.explorers.base import Explorer, Slider

STOPS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500)


def support_explorer() -> Explorer:
    """The long runs. Means are over seeds. The scatter shows the first seed's dimensions."""
    models = {}
    for arm, rows in pair("main", "heads").groupby("arm", sort=False):
        support, real, shuffled = (
            unpacked(rows[f"dim_{name}"]) for name in ("support", "consistency", "shuffled")
        )
        kept = support >= np.array(STOPS)[:, None, None]  # [stops, seeds, K]
        count = kept.sum(axis=2)
        means = [
            (np.where(kept, x, 0).sum(axis=2) / np.where(count, count, np.nan)).mean(axis=1)
            for x in (real, shuffled)
        ]
        models[arm] = {
            "dimensions": np.stack([support[0], real[0]], axis=1)[support[0] > 0],
            "kept": count.mean(axis=1),
            "consistency": means[0],
            "shuffled": means[1],
        }
    slider = Slider(
        "min_support", "Count a dimension only if it is active on at least this many images:", STOPS, 1
    )
    return explorer("support", [slider], {"models": models, "stops": STOPS})
