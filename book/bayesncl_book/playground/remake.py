"""Make the playground's two files again: `python -m bayesncl_book.playground.remake features` or `runs`.

Both need CIFAR-100 in the data folder.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import bayesncl_lite as bl
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs.encoding import split_features, view_features
from bayesncl_lite.scoring.table import class_scores

from ..studies import records
from . import ARMS, CONFIG, FEATURES, LEVELS

IMAGES, VIEWS, COMPONENTS = 5_000, 4, 32
SCORES = ("consistency", "consistency_shuffled", "consistency_held_out", "purity", "usable", "near_silent")


def write_features(path: Path, holdout: int = 0) -> Path:
    """The first principal components of the book's frozen CIFAR-100 backbone, as a file of stored views.

    With `holdout`, that many training images take the place of the test split.
    """
    model = bl.load("cifar100-ncl").model
    model.config = model.config.replace(
        train_size=IMAGES, holdout=holdout, cached_views=VIEWS, precision="fp32"
    )
    data = load_data(model.config)
    train, test = view_features(model, data.train), split_features(model, data.test)  # [N, V, D], [M, D]

    rows = train.flatten(0, 1).double()
    variances, axes = torch.linalg.eigh(rows.T.corrcoef())
    axes = axes[:, -COMPONENTS:].flip(1) / variances[-COMPONENTS:].mean().sqrt()  # a mean variance of one
    axes *= axes.sum(dim=0).sign()  # an eigenvector's sign is arbitrary

    def components(h: Tensor) -> np.ndarray:
        x = (h - rows.mean(dim=0)) / rows.std(dim=0) @ axes
        return ((x * LEVELS).round().clamp(-127, 127) / LEVELS + 0.0).half().numpy()

    assert data.train.labels is not None and data.test.labels is not None
    np.savez_compressed(
        path,
        train_views=components(train),
        test_views=components(test),
        train_labels=data.train.labels.byte().numpy(),
        test_labels=data.test.labels.byte().numpy(),
        classes=np.array(data.classes),
    )
    return path


def scored_runs(features: Path, seeds: Iterable[int], scored_on: str) -> Iterator[dict[str, Any]]:
    for seed in seeds:
        for arm, settings in ARMS.items():
            run = bl.train(CONFIG, data=features, seed=seed, **settings)
            encoding = run.encode()
            scores = class_scores(encoding.g, run.data.test.labels)  # type: ignore[arg-type]
            yield {
                **{"scored_on": scored_on, "arm": arm, "seed": seed},
                **{name: scores[name] for name in SCORES},
                "gates_open": encoding.mask.mean().item(),
                "final_loss": run.history.loss.iloc[-1],
                "setting": CONFIG.replace(data="").digest(),
            }


def write_runs(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        held_out = write_features(Path(folder, "held-out.npz"), holdout=10_000)
        rows = [*scored_runs(held_out, [100], "held-out"), *scored_runs(FEATURES, range(10), "test")]
    pd.DataFrame(rows).to_csv(path, index=False, float_format="%.5g", lineterminator="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", choices=("features", "runs"))
    if parser.parse_args().file == "features":
        write_features(FEATURES)
    else:
        write_runs(records.results_folder() / "playground.csv")
