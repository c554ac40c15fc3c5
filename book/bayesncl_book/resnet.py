"""Later analyses of the paper's network, made from the test features that the study `resnet18` saves.

A wheel has no room for those features, so it carries what is measured from them, in RECORD.
`python -m bayesncl_book.resnet` writes that file anew. A run that it lacks is measured when it is read.
"""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesncl_book import tables
from bayesncl_book.settings import PAPERS_NETWORK
from bayesncl_book.studies import records
from bayesncl_book.studies.grids import PAIR
from bayesncl_lite.explorers.base import plain
from bayesncl_lite.losses import unit
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.scoring.accuracy import retrieval_precision
from bayesncl_lite.scoring.controls import MIN_SUPPORT, dimension_controls
from bayesncl_lite.scoring.detection import detection
from bayesncl_lite.system.files import write_atomically

RECORD = Path(__file__).with_name("resnet.json")
CUTOFFS = (ACTIVE, 3e-5, 1e-4, 2e-4, 3e-4, 5e-4, 1e-3, 2e-3, 3e-3, 1e-2)
RAISED = 1e-3  # the cut-off that the text quotes beside the paper's
TABLE_11 = (16, 32, 48, 64, 80, 96)
KEPT = (*TABLE_11, 128, 160, 192, 224, 256)


def load(path: Path) -> tuple[Tensor, Tensor, Tensor]:
    """A run's features [N, K] with batch statistics, those with stored statistics, and the labels [N]."""
    with np.load(path) as saved:
        by_batch, stored = (
            unit(torch.tensor(saved[key]).float()) for key in ("batch_statistics", "features")
        )
        return by_batch, stored, torch.tensor(saved["labels"])


def at_cutoff(g: Tensor, stored: Tensor, labels: Tensor, cutoff: float) -> dict[str, Tensor]:
    """Each feature's support, SC and shuffled SC [K], if it is active only above `cutoff`."""
    each = dimension_controls((g > cutoff).float(), labels)
    return {
        "support": each.support,
        "consistency": each.consistency,
        "shuffled": each.shuffled,
        "stored_sc": dimension_controls((stored > cutoff).float(), labels, repeats=1).consistency.nanmean(),
    }


def with_kept(g: Tensor, labels: Tensor, kept: int) -> dict[str, float]:
    """Retrieval precision and detection with only the `kept` features of largest sum, as in Table 11."""
    most_used = g.sum(dim=0).topk(min(kept, g.shape[1])).indices
    return {
        "retrieval": retrieval_precision(g, labels, kept, (5,))[0],
        "detection": detection(g[:, most_used], labels).mean,
    }


def sizes(g: Tensor) -> dict[str, Tensor]:
    """Each feature's largest value [K], and the median activation of rare features and of working ones."""
    active = g > ACTIVE
    working = active.sum(dim=0) >= MIN_SUPPORT
    return {
        "largest": g.amax(dim=0),
        "rare_size": g[active & ~working].median(),
        "working_size": g[active & working].median(),
    }


@functools.cache
def measure(path: Path) -> dict[str, Any]:
    """`sizes`, `at_cutoff` along CUTOFFS and `with_kept` along KEPT, as numbers and lists."""
    g, stored, labels = load(path)
    by_cutoff = pd.DataFrame(plain([at_cutoff(g, stored, labels, cutoff) for cutoff in CUTOFFS]))
    by_kept = pd.DataFrame([with_kept(g, labels, kept) for kept in KEPT])
    return plain(sizes(g) | by_cutoff.to_dict("list") | by_kept.to_dict("list"))


def runs() -> pd.DataFrame:
    """`measure` for each run of NCL and BayesNCL, at the seeds where both have left their features."""
    recorded, found = json.loads(RECORD.read_text(encoding="utf-8")), []
    for arm, seed, run in PAPERS_NETWORK.pair()[["arm", "seed", "run"]].to_numpy():
        path = records.results_folder() / f"{PAPERS_NETWORK.study}-{arm}-{seed}-{run}.npz"
        if path.name in recorded or path.exists():
            found.append({"arm": arm, "seed": seed, **(recorded.get(path.name) or measure(path))})
    return tables.at_shared_seeds(pd.DataFrame(found), *PAIR).sort_values(
        "arm", ascending=False, kind="stable"
    )


def stacked(cells: pd.Series) -> np.ndarray:
    """A column of `runs` as [runs, ...], with NaN where a feature has no score."""
    return np.array(cells.tolist(), dtype=float)


def by_cutoff(found: pd.DataFrame) -> pd.DataFrame:
    """Means over the seeds of `runs`: a row for each cut-off, and a column for each arm and score."""
    arms = {}
    for arm, each in found.groupby("arm"):
        support = stacked(each.support)  # [seeds, cut-offs, K]
        scores = {
            "consistency": np.nanmean(stacked(each.consistency), axis=2),
            "shuffled": np.nanmean(stacked(each.shuffled), axis=2),
            "stored_sc": stacked(each.stored_sc),
            "working": (support >= MIN_SUPPORT).sum(axis=2),
            "rare": ((support > 0) & (support < MIN_SUPPORT)).sum(axis=2),
            "rare_activations": np.where(support < MIN_SUPPORT, support, 0).sum(axis=2),
        }
        arms[arm] = pd.DataFrame({name: values.mean(axis=0) for name, values in scores.items()}, CUTOFFS)
    return pd.concat(arms, axis=1)


def rare_scores(found: pd.DataFrame, arm: str) -> pd.Series:
    """The mean SC and shuffled SC of an arm's rare features in `runs`, at the paper's cut-off."""
    each = found[found.arm == arm]
    rare = stacked(each.support)[:, 0] < MIN_SUPPORT  # a dead feature's scores are NaN
    return pd.Series(
        {name: np.nanmean(stacked(each[name])[:, 0][rare]) for name in ("consistency", "shuffled")}
    )


def by_kept(found: pd.DataFrame, score: str) -> pd.DataFrame:
    """Means over the seeds of `runs`: a row for each number of features kept, and a column for each arm."""
    return pd.DataFrame({arm: stacked(found[score][found.arm == arm]).mean(axis=0) for arm in PAIR}, KEPT)


def saved_features() -> list[Path]:
    """The files of the book's own runs of NCL and BayesNCL."""
    return sorted(
        path for arm in PAIR for path in records.SHIPPED.glob(f"{PAPERS_NETWORK.study}-{arm}-*.npz")
    )


if __name__ == "__main__":
    measured = {path.name: measure(path) for path in saved_features()}
    write_atomically(RECORD, json.dumps(measured, separators=(",", ":")) + "\n")
