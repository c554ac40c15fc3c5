"""`bayesncl study kinds`: choose the settings on training images, then score the test splits once."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from bayesncl_book.studies import records, tiny_imagenet
from bayesncl_book.studies.kinds import grid
from bayesncl_book.studies.kinds.folders import SHAPES, Encoded, Shape, Source
from bayesncl_lite import gates
from bayesncl_lite.scoring.detection import detection
from bayesncl_lite.scoring.kinds import count_kinds, kind_f1, kinds_of
from bayesncl_lite.system import hardware, hashing
from bayesncl_lite.system.locations import code_hash, commit

NAME, CHOICE = "kinds", "kinds_choice"
QUESTION = "Which method sorts a folder into its classes, with no labels? Needs --data for Tiny ImageNet."

Arm = tuple[str, grid.Settings]  # a method, with one of its tries


def run(tiny_imagenet_folder: Path, results: Path, say: Callable[[str], None] = print) -> None:
    """Complete both files in `results`. Rows that are there already are kept."""
    data: dict[str, str | Path] = {"cifar100": "cifar100"}
    data["tiny-imagenet"] = tiny_imagenet.packed(tiny_imagenet_folder)
    sources = {name: Source.encode(place) for name, place in data.items()}
    tries = [(method, settings) for method, each in grid.TRIES.items() for settings in each]
    complete(results / f"{CHOICE}.csv", sources, tries, grid.CHOICE_SEEDS, False, say)
    winners = grid.winners(records.read_file(results / f"{CHOICE}.csv"))
    complete(results / f"{NAME}.csv", sources, list(winners.items()), grid.TEST_SEEDS, True, say)
    say(summary(records.read_file(results / f"{NAME}.csv")).round(1).to_string())


def complete(
    path: Path,
    sources: dict[str, Source],
    arms: Sequence[Arm],
    seeds: Iterable[int],
    on_test: bool,
    say: Callable[[str], None],
    shapes: Sequence[Shape] = SHAPES,
) -> None:
    """Add a row for each seed, data set, shape of folder and arm."""
    for seed in seeds:
        for dataset, source in sources.items():
            for shape in shapes:
                say(f"{path.stem}: seed {seed}, {dataset}, {shape}")
                folder, others = source.draw(shape, seed, on_test)
                recorded = set(records.read_file(path)[records.KEY].itertuples(index=False))
                for method, settings in arms:
                    arm = method if on_test else f"{method}: {grid.label(settings)}"
                    key = (str(shape), dataset, arm, seed, hashing.digest(settings)[:10])
                    if key not in recorded:
                        row = dict(zip(records.KEY, key, strict=True)) | shape._asdict()
                        row |= {"method": method, "settings": grid.label(settings)}
                        records.append(path, row | measured(settings, shape, folder, others, seed))


def measured(
    settings: grid.Settings, shape: Shape, folder: Encoded, others: Encoded, seed: int
) -> dict[str, Any]:
    """Scores on the other images; `kinds` and `folder_kind_f1` describe the folder itself."""
    started = time.process_time()
    own, g = grid.fit(settings, shape, folder, others.views[:, 0], seed)
    seconds = time.process_time() - started
    g = strongest(g)
    return {
        "kind_f1": kind_f1(kinds_of(g), others.labels),
        "kind_f1_shuffled": kind_f1(kinds_of(g), others.labels, shuffled=True),
        "detection": detection(g, others.labels).mean,
        "detection_shuffled": detection(g, others.labels, shuffled=True).mean,
        "active": (g > 0).sum(dim=1).float().mean().item(),
        "kinds": count_kinds(kinds_of(own)),
        "folder_kind_f1": kind_f1(kinds_of(own), folder.labels),
        "cpu_seconds": seconds,
        "commit": commit(),
        "code": code_hash(),
        "hardware": hardware.describe(hardware.CPU),
        "torch": torch.__version__,
    }


def strongest(g: Tensor) -> Tensor:
    """Each row of [N, K] with only its `grid.ACTIVE` largest entries."""
    return g * gates.top_k(g, min(grid.ACTIVE, g.shape[1]))


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Each method's means over all folders, best first."""
    means = rows.groupby("method")[["kind_f1", "detection", "folder_kind_f1", "kinds"]].mean()
    return means.sort_values("kind_f1", ascending=False)
