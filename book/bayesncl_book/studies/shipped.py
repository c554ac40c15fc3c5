"""Detection of the book's trained CIFAR-100 models, which are seed 0 of the study `start`.

That study's rows lack the score. `python -m bayesncl_book.studies.shipped` makes the record anew, and needs
CIFAR-100.
"""

import pandas as pd
from torch import Tensor

from bayesncl_book.studies import measures, records
from bayesncl_book.studies.claims import BY_BATCH
from bayesncl_book.studies.grids import OPEN
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.runs.encoding import stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.scoring.controls import thinned
from bayesncl_lite.scoring.table import class_scores
from bayesncl_lite.system.files import write_atomically
from bayesncl_lite.system.locations import MODELS

RECORD = records.SHIPPED / "shipped_models.csv"
ARMS = {"NCL": "cifar100-ncl", "BayesNCL": "cifar100-bayesncl", OPEN: "cifar100-starts-open"}
KEPT = ["consistency", "consistency_shuffled", "detection", "detection_shuffled", "density"]


def read() -> pd.DataFrame:
    """KEPT with batch statistics. `NCL as BayesNCL` is NCL thinned to that arm's density."""
    return pd.read_csv(RECORD, index_col="arm").rename(columns=lambda name: name.removeprefix(BY_BATCH))


def features_of(arm: str) -> tuple[Tensor, Tensor]:
    """A model's test features [N, K] with batch statistics, and their labels [N]."""
    run = Run(MODELS / ARMS[arm])
    (g,) = stages_by_batch_statistics(run.model, run.data.test.images, ("g",))
    return g, measures.labels_of(run)


def measure() -> pd.DataFrame:
    features = {}
    for arm in ARMS:
        features[arm], labels = features_of(arm)
    for arm in ("BayesNCL", OPEN):
        density = (features[arm] > ACTIVE).float().mean().item()
        features[f"NCL as {arm}"] = thinned(features["NCL"], density)
    scores = {arm: class_scores(g, labels, KEPT) for arm, g in features.items()}
    return pd.DataFrame.from_dict(scores, orient="index")[KEPT].add_prefix(BY_BATCH).rename_axis("arm")


if __name__ == "__main__":
    write_atomically(RECORD, measure().to_csv(float_format="%.6g", lineterminator="\n"))
