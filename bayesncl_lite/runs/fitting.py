"""Run the training loop for a job, and save it to its folder as it goes."""

import contextlib
import copy
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..data import balanced_order
from ..data.pairs import steps_per_epoch
from ..data.variety import prevalence_power_for
from ..head import GatedHead
from ..loop import Diverged, Row, check_finite, train_epochs
from ..metrics import check_table
from ..model import Encoder
from ..parts import registry
from ..parts.baselines import Baseline
from ..parts.pretrained import without_download
from ..scoring.dynamics import GradientRecorder, activity, snapshot_epochs
from ..system import distributed, hardware, progress_bar
from . import feature_cache, self_check
from .accelerated import Accelerated
from .checkpoint import Checkpoint, save_backbone
from .encoding import (
    head_stages,
    plain_store,
    plain_views,
    preprocessing,
    split_features,
    training_pairs,
    view_features,
)
from .folder import method_name, saved_run
from .job import Job

EpochHook = Callable[[Row], object]


def fit(folder: Path, job: Job, progress: bool, on_epoch: EpochHook | None) -> None:
    """Train the epochs that `folder` lacks."""
    try:
        if not job.config.is_baseline:
            _Training(folder, job, progress).run(on_epoch)
        elif distributed.rank() == 0:
            _fit_baseline(folder, job, progress, on_epoch)
    except Diverged as error:
        saved = len(Checkpoint.read(folder).history)
        kept = f"The checkpoint of epoch {saved} is intact" if saved else "Nothing was saved"
        raise Diverged(f"{error}. {kept}") from None


class _Training:
    """A learner with its checkpoint, and the images on which its features are scored as it trains."""

    def __init__(self, folder: Path, job: Job, progress: bool) -> None:
        self.folder, self.job, self.progress = folder, job, progress
        self.checkpoint = Checkpoint.read(folder)
        self.saved_epoch = len(self.checkpoint.history)
        self.saved_at = time.perf_counter()

        steps = steps_per_epoch(len(job.data.train), job.config)
        self.learner = Accelerated(_new_model(folder, job, job.device), job.device, steps)
        self.learner.restore(self.checkpoint.state)
        if self.checkpoint.scaler:
            self.learner.scaler.load_state_dict(self.checkpoint.scaler)
        self.model = self.learner.model

        self.scored = job.unseen_data.scored
        self.rows = torch.arange(len(self.scored))
        if len(self.scored) > job.config.snapshot_size:
            self.rows = balanced_order(self.scored.labels, len(self.scored))[: job.config.snapshot_size]
        self.frozen_h = None
        if job.config.frozen:
            self.frozen_h = split_features(self.model, self.scored, self.rows, progress)

    def run(self, on_epoch: EpochHook | None) -> None:
        config, history = self.job.config, self.checkpoint.history
        if self.saved_epoch == config.epochs:
            self.save()
            return
        pairs = training_pairs(self.model, self.job.data.train, self.progress)
        if config.auto_power and config.frozen and config.is_ipw and not history:
            assert isinstance(self.model.head, GatedHead)
            h = split_features(self.model, self.job.data.train)
            self.model.head.prevalence_power.fill_(prevalence_power_for(h))
        recorders = {epoch: GradientRecorder() for epoch in snapshot_epochs(config.epochs, config.snapshots)}
        bar = progress_bar(
            self.learner.total_steps, _title(self.job), len(history) * pairs.steps, self.progress
        )
        with bar, hardware.tuned(self.job.device):
            for row in train_epochs(self.learner, pairs, history, recorders, bar):
                history.append(row)
                if len(history) in recorders:
                    self.take_snapshot(recorders.pop(len(history)))
                bar.set_postfix(self.summary(row), refresh=False)
                is_due = time.perf_counter() - self.saved_at >= pairs.checkpoint_seconds
                if is_due or len(history) == config.epochs:
                    self.save()
                if on_epoch:
                    self.call(on_epoch, row)

    def call(self, hook: EpochHook, row: Row) -> None:
        """A hook that raises stops training, and no epoch is lost."""
        try:
            hook(dict(row))
        except BaseException:
            if self.saved_epoch < row["epoch"]:
                self.save()
            raise

    def summary(self, row: Row) -> dict[str, str]:
        shown = {"loss": f"{row['loss']:.3f}"}
        if self.model.head.gate:
            shown |= {"open": f"{row['gates_open']:.0%}", "passed": f"{row['passed']:.0%}"}
        return shown

    def scored_features(self, count: int) -> Tensor:
        """h [count, D] of the first scored images."""
        if self.frozen_h is not None:
            return self.frozen_h[:count]
        return split_features(self.model, self.scored, self.rows[:count])

    def take_snapshot(self, recorder: GradientRecorder) -> None:
        if distributed.rank() == 0:
            (g,) = head_stages(self.model, self.scored_features(len(self.rows)), ("g",))
            labels = None if self.scored.labels is None else self.scored.labels[self.rows]
            for name, values in (recorder.result() | activity(g, labels)).items():
                self.checkpoint.dynamics[f"{len(self.checkpoint.history)}.{name}"] = values

    def save(self) -> None:
        checkpoint = self.checkpoint
        checkpoint.state = self.learner.state()
        checkpoint.scaler = self.learner.scaler.state_dict()
        if distributed.rank() == 0:
            finished = len(checkpoint.history) == self.job.config.epochs
            _write(self.folder, checkpoint, self.model, self.scored_features(self_check.ROWS), finished)
        self.saved_epoch = len(checkpoint.history)
        self.saved_at = time.perf_counter()


def _fit_baseline(folder: Path, job: Job, progress: bool, on_epoch: EpochHook | None) -> None:
    """A baseline is quick to fit, so it is saved only when it is done."""
    config, model = job.config, _new_model(folder, job, hardware.CPU).to(job.device)
    features = view_features(model, job.data.train, progress)  # [N, V, D]
    head = model.cpu().head
    assert isinstance(head, Baseline)
    history: list[Row] = []
    no_gate = {"contrastive": math.nan, "kl": 0.0, "gates_open": 1.0, "passed": 1.0, "skipped": 0}
    started = time.perf_counter()
    bar = progress_bar(config.epochs, _title(job), show=progress, unit="epoch")
    with bar, hardware.seeded(hardware.CPU, config.seed, 1):
        losses = head.fit(features.flatten(0, 1), steps_per_epoch(len(features), config))
        for epoch, loss in zip(range(1, config.epochs + 1), losses, strict=False):
            density = (head(features[: self_check.ROWS, 0]).g != 0).float().mean().item()
            seconds = round(time.perf_counter() - started, 3)
            started = time.perf_counter()
            history.append({"epoch": epoch, "loss": loss, **no_gate, "density": density, "seconds": seconds})
            check_finite(model, history, 1)
            bar.update()
            if on_epoch:
                on_epoch(dict(history[-1]))
    state = {f"model.{name}": x for name, x in model.weights().items()}
    _write(folder, Checkpoint(state, history=history), model, features[:, 0], finished=True)


def _new_model(folder: Path, job: Job, device: torch.device) -> Encoder:
    """Untrained, except for a frozen backbone. That is the stopped run's, the source's, or a download."""
    is_downloaded = job.config.pretrained and not job.config.stored
    origin = (is_downloaded and saved_run(folder)) or job.source
    building = without_download(job.description) if origin else contextlib.nullcontext()
    with hardware.seeded(device, job.config.seed), building:
        model = Encoder.of(job.config)
    if job.standardiser_epsilon:
        _set_units(model.head.standardise, job.data.train.views, job.standardiser_epsilon)
    if origin:
        model.backbone.load_state_dict(origin.backbone_weights())
    if registry.registered_parts(job.config):
        _check_parts(copy.deepcopy(model).to(device), job)
    return model


def _set_units(standardiser: Any, views: Any, epsilon: float) -> None:
    """Start a batch norm at the statistics of embeddings [N, V, D], so that their units do not matter."""
    standardiser.running_var, standardiser.running_mean = torch.var_mean(views, dim=(0, 1))
    standardiser.eps = epsilon


def _check_parts(model: Encoder, job: Job) -> None:
    """Try registered parts on one batch, so that a mistake in them shows before anything is encoded."""
    train = job.data.train
    rows = torch.arange(len(train))[: job.config.batch_size].repeat(2)
    inputs = train.images[rows] if train.views is None else train.views[rows, 0]
    views = plain_views(model, inputs.to(model.device))
    with hardware.seeded(model.device, 0):
        encoding = registry.check_trainable(model, model.head, views, job.config)
    check_table(len(job.data.classes), encoding.g.shape[1])


def _write(folder: Path, checkpoint: Checkpoint, model: Encoder, h: Tensor, finished: bool) -> None:
    """A pretrained backbone is large and never changes, so it has a file of its own."""
    if model.config.pretrained:
        save_backbone(folder, model.backbone.state_dict())
        checkpoint.state = {k: x for k, x in checkpoint.state.items() if not k.startswith("model.backbone.")}
    metadata = self_check.record(model, h)
    if preprocessing(model):
        metadata[feature_cache.KEY] = feature_cache.address(plain_store(model))
    checkpoint.write(folder, finished, metadata)


def _title(job: Job) -> str:
    return f"{method_name(job.config)} on {job.data.name}"
