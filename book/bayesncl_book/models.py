"""The trained models that come with the book.

`python -m bayesncl_book.models` makes them all anew. Given names, it makes only those; given run folders, it
ships those runs.
"""

import copy
import json
import sys
from pathlib import Path
from typing import Any

import torch

from bayesncl_lite.config import Config
from bayesncl_lite.data import cifar
from bayesncl_lite.runs import folder as files
from bayesncl_lite.runs import self_check
from bayesncl_lite.runs.encoding import split_features
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.runs.training import train_run
from bayesncl_lite.system import UserError
from bayesncl_lite.system.files import write_atomically
from bayesncl_lite.system.formats import write_tensors
from bayesncl_lite.system.locations import MODELS as SHIPPED
from bayesncl_lite.system.locations import shared_runs

LONG = Config.preset("heads", data="cifar100", precision="fp32")  # the paper's schedule, on a frozen encoder
CONFIGS = {
    **{
        f"{data}-{method}": Config.preset("lite", data=data, method=method)
        for data in ("cifar10", "scenes")
        for method in ("cl", "ncl", "bayesncl")
    },
    "cifar100-ncl": LONG.replace(method="ncl"),
    "cifar100-bayesncl": LONG,
    "cifar100-starts-open": LONG.replace(gate_start=LONG.prior),
    **{f"cifar100-prior-{prior}": LONG.replace(prior=prior) for prior in (0.2, 0.4, 0.6, 0.9)},
}


def name_of(config: Config) -> str | None:
    """The name of the book's model that has these settings. `test_size` may differ."""
    wanted = config.replace(test_size=0).identity()
    return next((name for name, each in CONFIGS.items() if each.identity() == wanted), None)


def best_data(data: str) -> str:
    """For "auto", CIFAR-100 if it is downloaded, since its models are trained longest."""
    return "cifar100" if data == "auto" and cifar.is_present("cifar100") else data


def load_or_train(
    config: Config | None = None,
    *,
    preset: str = "lite",
    progress: bool = True,
    fresh: bool = False,
    **settings: Any,
) -> Run:
    """As `train`, but it opens the book's model if one has these settings. `test_size` may differ.

    The preset "auto" is that of the book's own models: `heads` for CIFAR-100 at its usual size, else `lite`.
    """
    if preset == "auto":
        preset = "heads" if settings.get("data") == LONG.data and "train_size" not in settings else "lite"
    config = config.replace(**settings) if config else Config.preset(preset, **settings)
    name = name_of(config)
    if fresh or name is None or not (SHIPPED / name).is_dir():
        return train_run(config, shared=shared_runs(), progress=progress, fresh=fresh)
    run = Run(SHIPPED / name)
    run.config = config
    if progress:
        print(f"Using the book's trained {config.method} on {config.data}; fresh=True trains it")
    return run


def ship(run: Run) -> Path:
    """Copy a run into SHIPPED, with its matrices rounded to half precision, which halves the download."""
    if (name := name_of(run.config)) is None or not run.finished:
        raise UserError(f"{run.folder} is not a finished run with the settings of one of the book's models")
    weights = {key: x.half() if x.ndim > 1 else x for key, x in run.model.weights().items()}
    rounded = copy.deepcopy(run.model)
    rounded.load_weights(weights)
    with torch.no_grad():
        stored = self_check.record(rounded, split_features(rounded, run.data.test.subset(self_check.ROWS)))

    folder = SHIPPED / name
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(folder / files.WEIGHTS, weights, stored)
    for file in (files.HISTORY, files.DYNAMICS):
        write_atomically(folder / file, (run.folder / file).read_bytes())
    write_atomically(folder / files.MANIFEST, json.dumps(run.manifest, indent=2) + "\n")
    return folder


if __name__ == "__main__":
    for each in sys.argv[1:] or CONFIGS:
        print(ship(train_run(CONFIGS[each], shared=shared_runs()) if each in CONFIGS else Run(each)))
