"""Columns that single studies add to the scores of `evaluate`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bayesncl_lite.config import Config
from bayesncl_lite.data.pairs import steps_per_epoch
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.model import Encoder
from bayesncl_lite.runs.encoding import on_device, stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.runs.training import train_run
from bayesncl_lite.scoring import controls
from bayesncl_lite.scoring.accuracy import retrieval_precision
from bayesncl_lite.scoring.dynamics import GV_DEFINITIONS, correlations
from bayesncl_lite.scoring.subject import RETRIEVAL_NEIGHBOURS
from bayesncl_lite.system import hardware

KEPT_DIMENSIONS = (16, 32, 48, 64, 80, 96)
KEPT_OF_2048 = (224, 256, 288, 320, 352, 384)


def labels_of(run: Run) -> Tensor:
    assert run.data.test.labels is not None, "the runner accepts only labelled data"
    return run.data.test.labels


def sibling(run: Run, **changes: Any) -> Run:
    """The run that differs from `run` by `changes`, trained if need be, with its model on the same device."""
    other = train_run(run.config.replace(**changes), shared=run.folder.parent)
    other.model = on_device(other.model, next(run.model.parameters()).device)
    return other


def retrieval(run: Run) -> dict[str, float]:
    """`retrieval_p<k>_d<dimensions kept>`, at the sizes of the paper's Table 11."""
    g = run.encode().g
    cuts = KEPT_OF_2048 if g.shape[1] >= 2048 else KEPT_DIMENSIONS
    return retrieval_at(g, labels_of(run), cuts, RETRIEVAL_NEIGHBOURS)


def retrieval_at(g: Tensor, labels: Tensor, cuts: Iterable[int], ks: tuple[int, ...]) -> dict[str, float]:
    """`retrieval_p<k>_d<dimensions kept>` of features [N, K], for each number of dimensions in `cuts`."""
    return {
        f"retrieval_p{k}_d{kept}": precision
        for kept in cuts
        for k, precision in zip(ks, retrieval_precision(g, labels, kept, ks), strict=True)
    }


def gradient_dynamics(run: Run) -> dict[str, float]:
    """`<definition>.<pair>.<point>` at each recorded point of training, and `.mean` over the points."""
    columns: dict[str, float] = {f"epoch.{point}": epoch for point, epoch in enumerate(run.dynamics, 1)}
    for definition in GV_DEFINITIONS:
        points = [correlations(snapshot, definition) for snapshot in run.dynamics.values()]
        for pair in points[0] if points else ():  # an untrained run has none
            values = [point[pair] for point in points]
            columns |= {f"{definition}.{pair}.{point}": value for point, value in enumerate(values, 1)}
            columns[f"{definition}.{pair}.mean"] = torch.tensor(values).nanmean().item()
    return columns


def per_feature(run: Run) -> dict[str, str]:
    """Columns that each hold K numbers with spaces between them, for the explorers."""
    encoding = run.encode()
    each = controls.dimension_controls(encoding.g, labels_of(run))
    values = {
        "dim_support": each.support,
        "dim_consistency": each.consistency,
        "dim_shuffled": each.shuffled,
        "dim_support_ungated": (encoding.z.abs() > ACTIVE).sum(dim=0),
    }
    return {name: packed(column.tolist()) for name, column in values.items()}


def open_share_at_start(run: Run) -> dict[str, str]:
    """`dim_open_at_start`: each dimension's share of open gates, in this seed's untrained BayesNCL."""
    with hardware.seeded(torch.device("cpu"), run.config.seed):
        new = Encoder.of(run.config.replace(method="bayesncl", gate_start=Config.gate_start))
    if run.config.frozen:
        h = run.encode().h
        with torch.no_grad():
            mask = new.train().head(h).mask  # [N, K], with h standardised by its own mean and spread
    else:  # the backbone is untrained too
        (mask,) = stages_by_batch_statistics(
            on_device(new, run.model.device), run.data.test.images, ("mask",)
        )
    return {"dim_open_at_start": packed(mask.mean(dim=0).tolist())}


def packed(values: Iterable[float], places: int = 2) -> str:
    """Several numbers in one cell."""
    return " ".join(f"{round(value, places):g}" for value in values)


def pass_rates(run: Run) -> dict[str, float | str]:
    """`per_feature`; and with a gate, Spearman's correlation of prevalence with the pass rate."""
    columns = per_feature(run)
    if run.config.method != "bayesncl":
        return {**columns}
    before, after = unpacked([columns["dim_support_ungated"], columns["dim_support"]])
    common = before >= controls.MIN_SUPPORT  # a rarer dimension has too few images to give a rate
    correlation = pd.Series(before[common]).corr(pd.Series(after[common] / before[common]), method="spearman")
    return {**columns, "prevalence_pass": correlation}


def over_training(run: Run) -> dict[str, float | str]:
    """`pass_rates`, and `course.<score>`: a number for each recorded point of training."""
    images, points = min(run.config.snapshot_size, len(run.data.test)), []
    steps = steps_per_epoch(len(run.data.train), run.config)
    for epoch, each in run.dynamics.items():
        support = (each["af"] * images).round()
        means = {"consistency": "sc", "consistency_shuffled": "shuffled", "consistency_held_out": "held_out"}
        means |= {"density": "af", "entropy_sum": "entropy_sum", "entropy_mean": "entropy_mean"}
        counts = {
            "near_silent": (support > 0) & (support < controls.NEAR_SILENT),
            "faint": each["entropy_mean"].isnan() & each["entropy_sum"].isfinite(),
            "dead": support == 0,
        }
        point = {name: each[key].nanmean().item() for name, key in means.items()}
        points.append({"step": epoch * steps, **point, **{name: int(c.sum()) for name, c in counts.items()}})
    course = {f"course.{name}": packed(values, 4) for name, values in pd.DataFrame(points).items()}
    return pass_rates(run) | course


def dimensions_over_training(run: Run) -> dict[str, float | str]:
    """`gradient_dynamics` and `over_training`, with each dimension's support and SC at every point."""
    columns, images = {**gradient_dynamics(run), **over_training(run)}, len(run.data.test)
    for point, each in enumerate(run.dynamics.values(), 1):
        columns[f"dim_support.{point}"] = packed(
            (each["af"] * min(run.config.snapshot_size, images)).tolist(), 0
        )
        columns[f"dim_consistency.{point}"] = packed(each["sc"].tolist(), 1)
    return columns


def unpacked(column: Iterable[str]) -> np.ndarray:
    """A column of `packed` cells as [rows, numbers]."""
    return np.array([cell.split() for cell in column], dtype=float)
