"""A setting small enough to train in a page: its features, its four arms, and their recorded runs."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesncl_lite import Config
from bayesncl_lite.scoring.paired import above, effects, mean_and_spread

from ..studies import records

FEATURES = Path(__file__).with_name("features.npz")  # stored views; `remake` writes them
LEVELS = 16  # every feature is a whole number of sixteenths, so that the page can hold it in a byte
CONFIG = Config.preset(
    "heads",
    data=FEATURES,
    standardise=False,  # the features are centred and scaled already
    hidden=64,
    batch_size=64,
    scale_rate=False,
    epochs=20,
    warmup_epochs=10.0,
    snapshot_size=1_000,
    precision="fp32",
    compile=False,
    device="cpu",
)
ARMS: dict[str, dict[str, Any]] = {
    "NCL": {"method": "ncl"},
    "BayesNCL": {},
    "random gate": {"gate_lr_ratio": 0.0},
    "starts open": {"gate_start": 0.8},
}
_COLUMNS = {
    "consistency": "SC",
    "consistency_shuffled": "chance",
    "purity": "purity",
    "usable": "working",
}


def shape() -> tuple[int, ...]:
    """The number of training images, of views of each, and of features."""
    with np.load(FEATURES) as arrays:
        return arrays["train_views"].shape


def recorded() -> pd.DataFrame:
    """A row for each arm and seed. `scored_on` is "test", or "held-out" for the trial of the setting."""
    return pd.read_csv(records.SHIPPED / "playground.csv")


def timing() -> dict[str, Any]:
    """What `benchmarks/playground.py --json` gave."""
    return json.loads((records.SHIPPED / "speed-playground.json").read_text("utf-8"))


def seeds_that_hold(runs: pd.DataFrame) -> dict[str, int]:
    """In how many seeds each of the guided steps' findings holds, and in how many `all` do."""

    def added(arm: str, score: str = "consistency") -> pd.Series:
        return effects(runs, above(arm, "NCL", score))

    half = added("BayesNCL") / 2
    holds = {
        "gain": half > 0,
        "chance": added("BayesNCL", "consistency_shuffled") > half,
        "random": added("random gate") > half,
        "start": added("starts open") < half,
    }
    holds["all"] = pd.DataFrame(holds).all(axis=1)
    return {name: int(seeds.sum()) for name, seeds in holds.items()}


def table(runs: pd.DataFrame) -> pd.DataFrame:
    """The page's columns for each arm, as mean ± standard deviation."""
    scores = runs.groupby("arm", sort=False)[list(_COLUMNS)]
    texts = scores.agg(lambda values: mean_and_spread(values, 1).replace("\n", " "))
    return texts.rename(columns=_COLUMNS).rename_axis(None)
