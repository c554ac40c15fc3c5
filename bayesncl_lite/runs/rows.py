"""A finished run as one row of a table: its settings, its origin and its scores."""

from pathlib import Path
from typing import Any

from ..config import BUILT_IN, Config
from ..data import Dataset
from ..head import GatedHead
from ..model import Encoder
from ..readers import load_data
from ..scoring.controls import thinned
from ..scoring.table import Scores, class_scores
from ..system import UserError, hardware, hashing
from .encoding import head_stages, on_device, split_features
from .evaluation import evaluate
from .folder import PLACES, Run
from .settings import resolved

PROVENANCE = ("commit", "code", "data_fingerprint", "train_images", "hardware", "dtype", "torch")


def check_labelled(config: Config) -> None:
    if config.data not in BUILT_IN and load_data(resolved(config)).test.labels is None:
        raise UserError(f"scoring arms needs labels, and {config.data} has none")


def fingerprints(data: Dataset) -> dict[str, str]:
    """`test_fingerprint` is the same for the same test images, at whatever size they are read."""
    test = data.test
    tested = hashing.digest(
        test.names or test.digest(), data.name, test.labels is None or test.labels.tolist()
    )
    return {
        "data_fingerprint": data.fingerprint(),
        "scoring_fingerprint": data.scoring_fingerprint(),
        "test_fingerprint": tested,
    }


def row_of(run: Run, device: str = "auto", density: float | None = None) -> dict[str, Any]:
    """The settings, origin and scores of a finished run. Its model is left on the device."""
    row = run.config.identity()
    row |= {key: Path(row[key]).name for key in (*PLACES, "frozen_from") if key in row}  # no local path
    row |= {key: run.manifest[key] for key in PROVENANCE} | fingerprints(run.data)
    if run.config.frozen_from:
        row["frozen_weights"] = run.manifest["frozen_weights"]
    if run.config.epochs:
        history = run.history
        row |= {"train_seconds": history.seconds.sum(), "final_loss": history.loss.iloc[-1]}
        row["loss_rise"] = (history.loss - history.loss.cummin()).max()
        row["skipped_steps"] = history.skipped.sum() if "skipped" in history else 0
    run.model = on_device(run.model, hardware.choose_device(device))
    return row | evaluate(run, device, density=density)


def floor_of(run: Run, density: float | None = None) -> Scores:
    """The scores of an untrained NCL head that reads the same features as the run's head."""
    config, model, test = run.config, run.model, run.data.test
    assert test.labels is not None, "only labelled data is compared"
    with hardware.seeded(hardware.CPU, config.seed):
        head = GatedHead(model.head.width, config.hidden, config.dimensions, method="ncl")
    head.standardise = model.head.standardise
    untrained = Encoder(model.backbone, head, config).to(model.device).eval()
    (g,) = head_stages(untrained, split_features(model, test), ("g",))
    return class_scores(g if density is None else thinned(g, density), test.labels, retrieval=True)
