"""SC of the paper's network when the features that fire on few images are left out."""

import numpy as np

from bayesncl_book import resnet
from bayesncl_book.notebook import explorer
from bayesncl_lite.explorers.base import Explorer, Slider

STOPS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200)


def support_explorer() -> Explorer:
    """At the paper's cut-off. Scores are means over seeds, and the dots are the first seed's features."""
    models = {}
    for arm, runs in resnet.runs().groupby("arm", sort=False):
        support, real, shuffled = (
            resnet.stacked(runs[name])[:, 0] for name in ("support", "consistency", "shuffled")
        )
        kept = support >= np.array(STOPS)[:, None, None]  # [stops, seeds, K]
        models[arm] = {
            "features": np.stack([support[0], real[0]], axis=1)[support[0] > 0],
            "kept": kept.sum(axis=2).mean(axis=1),
            "consistency": np.nanmean(np.where(kept, real, np.nan), axis=2).mean(axis=1),
            "shuffled": np.nanmean(np.where(kept, shuffled, np.nan), axis=2).mean(axis=1),
        }
    slider = Slider("min_support", "Count a feature only if it fires on at least this many images:", STOPS, 1)
    return explorer("support", [slider], {"models": models, "stops": STOPS})
