"""The training loop: epochs of steps, until the end or until training diverges."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from tqdm import tqdm

from .data.pairs import Pairs
from .model import Encoder
from .step import Learner, Observer
from .system import UserError, distributed, hardware

STALLED_STEPS = 40  # fp16 may overflow in a dozen steps before it finds its scale

Row = dict[str, float]  # one epoch of a run's history


class Diverged(UserError):
    """The loss or its gradient is no longer a number."""


def train_epochs(
    learner: Learner,
    pairs: Pairs,
    done: Sequence[Row] = (),
    observers: Mapping[int, Observer] | None = None,
    bar: tqdm | None = None,
) -> Iterator[Row]:
    """Train the epochs that follow those `done`, and yield the row of each. `observers` are by epoch."""
    history = list(done)
    for epoch in range(len(done) + 1, learner.config.epochs + 1):
        observer = observers.get(epoch) if observers else None
        history.append(run_epoch(learner, pairs, epoch, observer, bar))
        check_finite(learner.model, history, pairs.steps)
        yield history[-1]


def run_epoch(
    learner: Learner, pairs: Pairs, epoch: int, observer: Observer | None = None, bar: tqdm | None = None
) -> Row:
    """Train epoch number `epoch`, counted from 1, and return the means of its steps' statistics."""
    total: Any = 0
    names: list[str] = []
    started = time.perf_counter()
    # An epoch's randomness depends on its number alone, which is what makes resuming exact.
    with hardware.seeded(pairs.device, learner.config.seed, epoch, distributed.rank()):
        for index, rows in enumerate(pairs.order(epoch), start=(epoch - 1) * pairs.steps):
            statistics = learner.step(pairs.views(rows), index, observer)
            if names and names != list(statistics):
                raise UserError(f"extra losses need the same names at each step; got {list(statistics)}")
            names = list(statistics)
            total = total + torch.stack(list(statistics.values()))
            if bar is not None:
                bar.update()
    row = dict(zip(names, distributed.average(total / pairs.steps).tolist(), strict=True))
    row["skipped"] = round(row["skipped"] * pairs.steps)
    return {"epoch": epoch, **row, "seconds": round(time.perf_counter() - started, 3)}


def check_finite(model: Encoder, history: Sequence[Row], steps_per_epoch: int) -> None:
    """Raise `Diverged` if the loss or a weight is not finite, or if most recent gradients were not."""
    epoch = len(history)
    trained = model.head if model.config.frozen else model
    finite = torch.stack([x.isfinite().all() for x in trained.state_dict().values()]).all()
    if not (math.isfinite(history[-1]["loss"]) and finite):
        raise Diverged(f"the loss was NaN or infinite in epoch {epoch}. Try a lower learning_rate")
    recent = history[-math.ceil(STALLED_STEPS / steps_per_epoch) :]
    steps = len(recent) * steps_per_epoch
    skipped = sum(row.get("skipped", 0) for row in recent)
    if skipped > 0.75 * steps and (steps >= STALLED_STEPS or epoch == model.config.epochs):
        raise Diverged(
            f"the gradient was NaN or infinite in {skipped} of the last {steps} steps. "
            "Look for a square root or a logarithm at zero"
        )
