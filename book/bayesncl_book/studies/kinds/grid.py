"""The methods, the settings that each may try, and the rule of choice. All came before the first row."""

import functools
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from bayesncl_book.studies.kinds import rivals
from bayesncl_book.studies.kinds.folders import Encoded, Shape
from bayesncl_lite.runs.encoding import head_stages
from bayesncl_lite.runs.training import train

IPW, K_MEANS, TUNED, LOUVAIN = "IPW", "k-means", "tuned k-means", "Louvain"
NEIGHBOURS, VIEWS, AUTOENCODER = "NCL, neighbours", "NCL, two views", "autoencoder"
TOLD, TOLD_TUNED = "k-means, told", "tuned k-means, told"  # the number of classes, which a user seldom knows
POWER_0, POWER_1, GATED = "IPW, power 0", "IPW, power 1", "BayesNCL, neighbours"

CHOICE_SEEDS, TEST_SEEDS = range(1), range(5)
ACTIVE = 16  # features that each image keeps, for every method
CENTRES: dict[str, Callable[[Shape], float]] = {
    "N/10": lambda shape: shape.images / 10,
    "N/20": lambda shape: shape.images / 20,
    "N/40": lambda shape: shape.images / 40,
    "√N": lambda shape: math.sqrt(shape.images),
    "1.5√N": lambda shape: 1.5 * math.sqrt(shape.images),
    "2√N": lambda shape: 2 * math.sqrt(shape.images),
    "classes": lambda shape: shape.classes,
}
Settings = dict[str, Any]
_IPW = {"method": "ipw", "optimizer": "adamw", "learning_rate": 6e-3, "steps": 300}
TRIES: dict[str, list[Settings]] = {
    IPW: [
        _IPW | power | {"input_noise": noise, "weight_decay": decay}
        for power in ({"prevalence_power": 0.5}, {"prevalence_power": 0.65}, {"auto_power": True})
        for noise, decay in ((1.0, 2.0), (1.4, 4.0))
    ],
    K_MEANS: [{"method": "kmeans", "centres": rule} for rule in CENTRES if rule != "classes"],
    TUNED: [
        {"centres": rule, "whiten": whiten} for rule in ("N/20", "√N", "1.5√N") for whiten in (False, True)
    ],
    LOUVAIN: [
        {"resolution": resolution, "whiten": whiten} for resolution in (3, 4.5, 6) for whiten in (False, True)
    ],
    NEIGHBOURS: [
        {"method": "ncl", "temperature": tau, **length}
        for length in ({"steps": 60}, {"steps": 200}, {"steps": 1_000, "max_epochs": 150})
        for tau in (0.15, 0.3)
    ],
    VIEWS: [
        {"method": "ncl", "neighbours": 0, "temperature": tau, "steps": steps}
        for steps in (30, 60, 200)
        for tau in (0.1, 0.2)
    ],
    AUTOENCODER: [
        {"method": "autoencoder", "active": active, "steps": steps}
        for active in (2, 4, 16)
        for steps in (100, 500)
    ],
    TOLD: [{"method": "kmeans", "centres": "classes"}],
    TOLD_TUNED: [{"centres": "classes", "whiten": whiten} for whiten in (False, True)],
}


def label(settings: Settings) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def merit(choice: pd.DataFrame) -> pd.Series:
    """The rule of choice, by method and try: the mean of kind F1 and detection, over all folders."""
    return choice.groupby(["method", "settings"])[["kind_f1", "detection"]].mean().mean(axis=1)


def winners(choice: pd.DataFrame) -> dict[str, Settings]:
    """Each method's best try, and three variants of them."""
    scores = merit(choice)
    best = {
        method: max(tries, key=lambda settings: scores[method, label(settings)])
        for method, tries in TRIES.items()
    }
    fixed = best[IPW] | {"auto_power": False}
    return best | {
        POWER_0: fixed | {"prevalence_power": 0.0},
        POWER_1: fixed | {"prevalence_power": 1.0},
        GATED: best[NEIGHBOURS] | {"method": "bayesncl"},
    }


def overall_winner(choice: pd.DataFrame) -> str:
    """The method that becomes the preset `photos`. One that is told the number of classes cannot."""
    return merit(choice).drop([TOLD, TOLD_TUNED]).idxmax()[0]


def fit(
    settings: Settings, shape: Shape, folder: Encoded, others: Tensor, seed: int
) -> tuple[Tensor, Tensor]:
    """Features [N, K] of the folder's images, and of the `others` [M, D]. No label is passed on."""
    settings, h = dict(settings), folder.views[:, 0]
    if "centres" in settings:
        settings["centres"] = min(256, int(CENTRES[settings["centres"]](shape)))
    if "method" not in settings:
        rival: Any = rivals.louvain if "resolution" in settings else rivals.tuned_k_means
        return rival(h, others, seed, **settings)
    if "centres" in settings:
        settings["dimensions"] = settings.pop("centres")
    views = folder.views if settings.get("neighbours") == 0 else h[:, None]
    with tempfile.TemporaryDirectory() as place:
        np.savez(Path(place, "folder.npz"), views=views.numpy())
        paths: dict[str, Any] = {"data": Path(place, "folder.npz"), "out": Path(place, "run")}
        model = train(preset="photos", seed=seed, progress=False, **paths, **settings).model
    features = functools.partial(head_stages, model, stages=("g",))
    return features(h)[0], features(others)[0]
