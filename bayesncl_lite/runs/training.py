"""`train`: claim a folder, loop over the epochs, and save."""

import contextlib
import copy
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..config import BUILT_IN, OWN_ENCODER, Config
from ..data import Dataset, ReadingRules, balanced_order
from ..data.pairs import Pairs, steps_per_epoch
from ..metrics import check_table
from ..model import Encoder
from ..parts import registry
from ..parts.heads import FittedHead
from ..parts.pretrained import without_download
from ..readers import load_data
from ..scoring.dynamics import GradientRecorder, activity, snapshot_epochs
from ..step import Learner
from ..system import UserError, distributed, hardware, messages, progress_bar
from ..system.locations import data_folder
from . import claiming, probe
from .accelerated import Accelerated
from .checkpoint import Checkpoint
from .encoding import head_stages, plain_views, split_features, training_pairs, view_features
from .folder import Run, method_name, without_seen
from .settings import configured, for_data, on_backbone_of, own_encoder, resolved

EpochHook = Callable[[dict[str, float]], object]
SIZES = "batch_size, hidden, dimensions or image_size"
STALLED_STEPS = 40  # fp16 may overflow in a dozen steps before it finds its scale


def train(
    config: Config | None = None,
    *,
    preset: str = "smoke",
    out: str | Path | None = None,
    progress: bool = True,
    fresh: bool = False,
    on_epoch: EpochHook | None = None,
    **settings: Any,
) -> Run:
    """Train a model into the folder `out`, or resume it there, and return the run.

    `settings` are fields of `Config`, applied on top of `config` or, without one, of `preset`. Without
    `out` the folder lies under `runs/` in the data folder, and is reused while the settings, the data,
    the precision and the training code stay the same; a run with a registered part never is. `fresh`
    trains again in any case.

    `data` may also be a Dataset or arrays. `on_epoch` is called after each epoch that is trained now,
    with a dict of that epoch's row of `Run.history`.
    """
    if not (on_epoch is None or callable(on_epoch)):
        raise UserError(f"on_epoch must be a function of one dict; got {type(on_epoch).__name__}")
    if not isinstance(config, Config | None):
        raise UserError(
            f"the first argument must be a Config; got {type(config).__name__}. Name it, as in data="
        )
    config = configured(config or Config.preset(preset), settings)
    folder = None if out is None else Path(out).expanduser()
    return train_under(data_folder() / "runs", config, folder, progress, fresh, on_epoch)


@hardware.isolated()
def train_under(
    root: Path,
    config: Config,
    folder: Path | None = None,
    progress: bool = True,
    fresh: bool = False,
    on_epoch: EpochHook | None = None,
    on_encoder_epoch: EpochHook | None = None,  # for the encoder that `frozen_from="cl"` trains first
) -> Run:
    """`train`, with `root` as the place of runs that are given no `folder`."""
    config, named = resolved(config), folder is not None
    with hardware.within_memory(SIZES), distributed.joined(hardware.choose_device(config.device)) as device:
        first = distributed.rank() == 0
        folder = folder or _stopped_without_source(root, config)
        earlier = Run(folder) if folder and claiming.has_saved(folder) and not fresh else None
        config, source, frozen_weights = _with_backbone(config, earlier, root, progress, on_encoder_epoch)
        whole = load_data(config, earlier.reading if earlier else ReadingRules())
        config, seen = for_data(config, whole), source.images_seen if source else []
        manifest = claiming.describe(config, whole, device, frozen_weights)
        folder = folder or claiming.default_folder(root, config, whole, manifest)
        data = without_seen(whole, seen or (earlier.seen_by_backbone if earlier else []), config)
        with claiming.claimed(folder, config, whole, manifest, fresh, wait=not named, seen=seen):
            reused = Run(folder).finished
            if not reused:
                fit = _fit_at_once if config.is_baseline else _fit
                fit(folder, config, data, device, source, progress and first, on_epoch if first else None)
    run = Run(folder, class_names=config.class_names)
    if not (reused and run.split_record):
        run.data = data
    if reused and progress and first:
        print(f"Reusing the finished run in {folder}", file=messages())
    if run.collapsed:
        warn_of_collapse(run)
    return run


def warn_of_collapse(run: Run) -> None:
    advice = "its scores mislead; try another seed, a lower learning_rate or a shorter run"
    warnings.warn(f"the run in {run.folder} has collapsed, so {advice}", stacklevel=3)


def _fit(
    folder: Path,
    config: Config,
    data: Dataset,
    device: torch.device,
    source: Run | None,
    show: bool,
    on_epoch: EpochHook | None,
) -> None:
    """Train the epochs that `folder` lacks."""
    checkpoint, first = Checkpoint.read(folder), distributed.rank() == 0
    learner = _learner(config, data, device, source, checkpoint)
    model, test = learner.model, data.test
    if len(test) > config.snapshot_size:
        rows = balanced_order(test.labels, len(test))[: config.snapshot_size]
    else:
        rows = torch.arange(len(test))
    labels = None if test.labels is None else test.labels[rows]
    frozen_h = split_features(model, test, rows, show) if config.frozen else None
    saved_epoch, saved_at = len(checkpoint.history), time.perf_counter()

    def save() -> None:
        nonlocal saved_epoch, saved_at
        checkpoint.state, checkpoint.scaler = learner.state(), learner.scaler.state_dict()
        if first:
            h = split_features(model, test, rows[: probe.ROWS]) if frozen_h is None else frozen_h
            checkpoint.write(folder, len(checkpoint.history) == config.epochs, probe.probe_of(model, h))
        saved_epoch, saved_at = len(checkpoint.history), time.perf_counter()

    if saved_epoch == config.epochs:
        return save()
    pairs = training_pairs(model, data.train, show)
    snapshots = snapshot_epochs(config.epochs, config.snapshots)
    task = f"{method_name(config)} on {data.name}"
    with (
        progress_bar(learner.total_steps, task, saved_epoch * pairs.steps, show) as bar,
        hardware.tuned(device),
    ):
        for epoch in range(saved_epoch + 1, config.epochs + 1):
            recorder = GradientRecorder() if epoch in snapshots else None
            row = run_epoch(learner, pairs, epoch, recorder, bar)
            checkpoint.history.append(row)
            _check_progress(model, checkpoint.history, pairs.steps, saved_epoch)
            if recorder and first:
                h = split_features(model, test, rows) if frozen_h is None else frozen_h
                snapshot = recorder.result() | activity(head_stages(model, h, ("g",))[0], labels)
                checkpoint.dynamics |= {f"{epoch}.{name}": values for name, values in snapshot.items()}
            shares = {"open": f"{row['gates_open']:.0%}", "passed": f"{row['passed']:.0%}"}
            bar.set_postfix({"loss": f"{row['loss']:.3f}", **shares}, refresh=False)
            if epoch == config.epochs or time.perf_counter() - saved_at >= pairs.checkpoint_seconds:
                save()
            try:
                if on_epoch:
                    on_epoch(dict(row))
            except BaseException:  # a hook that raises stops training, and loses no epoch
                if saved_epoch < epoch:
                    save()
                raise


def run_epoch(
    learner: Learner,
    pairs: Pairs,
    epoch: int,
    recorder: GradientRecorder | None = None,
    bar: tqdm | None = None,
) -> dict[str, float]:
    """Train epoch number `epoch`, counted from 1, and return its row of the history."""
    total: Any = 0
    names: list[str] = []
    started = time.perf_counter()
    # An epoch's randomness depends on its number alone, which is what makes resuming exact.
    with hardware.seeded(pairs.device, learner.config.seed, epoch, distributed.rank()):
        for index, rows in enumerate(pairs.order(epoch), start=(epoch - 1) * pairs.steps):
            statistics = learner.step(pairs.views(rows), index, recorder)
            if names and names != list(statistics):
                raise UserError(f"extra losses need the same names at each step; got {list(statistics)}")
            names, total = list(statistics), total + torch.stack(list(statistics.values()))
            if bar is not None:
                bar.update()
    row = dict(zip(names, distributed.average(total / pairs.steps).tolist(), strict=True))
    row["skipped"] = round(row["skipped"] * pairs.steps)
    return {"epoch": epoch, **row, "seconds": round(time.perf_counter() - started, 3)}


def _check_progress(model: Encoder, history: list[dict[str, float]], steps: int, saved_epoch: int) -> None:
    """Stop, before anything more is saved, a run that has diverged or that hardly takes a step."""
    epoch, trained = len(history), model.head if model.config.frozen else model
    kept = (
        f"the checkpoint of epoch {saved_epoch} is intact; in a new folder,"
        if saved_epoch
        else "nothing was saved;"
    )
    finite = torch.stack([x.isfinite().all() for x in trained.state_dict().values()]).all()
    if not (math.isfinite(history[-1]["loss"]) and finite):
        raise UserError(f"the loss was not finite in epoch {epoch}; {kept} try a lower learning_rate")
    recent = history[-math.ceil(STALLED_STEPS / steps) :]
    skipped, tried = sum(row.get("skipped", 0) for row in recent), len(recent) * steps
    if skipped > 0.75 * tried and (tried >= STALLED_STEPS or epoch == model.config.epochs):
        raise UserError(
            f"the gradient was not finite, so {skipped} of the last {tried} steps were skipped; "
            f"{kept} mend what has no finite slope, such as a root or a logarithm at zero"
        )


def _fit_at_once(
    folder: Path,
    config: Config,
    data: Dataset,
    device: torch.device,
    source: Run | None,
    show: bool,
    on_epoch: EpochHook | None,
) -> None:
    """Fit a rival to the frozen features. That is quick, so it is saved only when it is done."""
    if distributed.rank():
        return
    with hardware.seeded(hardware.CPU, config.seed), without_download(bool(source)):
        model = Encoder.of(config).to(device)
    if source:
        model.backbone.load_state_dict(source.model.backbone.state_dict())
    features, h = view_features(model, data.train, show), split_features(model, data.test, progress=show)
    head, history, started = model.cpu().head, list[dict[str, float]](), time.perf_counter()
    assert isinstance(head, FittedHead)
    no_gate = {"contrastive": math.nan, "kl": 0.0, "gates_open": 1.0, "passed": 1.0, "skipped": 0}
    bar = progress_bar(config.epochs, f"{config.method} on {data.name}", show=show, unit="epoch")
    with bar, hardware.seeded(hardware.CPU, config.seed, 1):
        losses = head.fit(features.flatten(0, 1), steps_per_epoch(len(features), config))
        for epoch, loss in zip(range(1, config.epochs + 1), losses, strict=False):
            density = (head(features[: probe.ROWS, 0]).g != 0).float().mean().item()
            seconds, started = round(time.perf_counter() - started, 3), time.perf_counter()
            history.append({"epoch": epoch, "loss": loss, **no_gate, "density": density, "seconds": seconds})
            _check_progress(model, history, 1, 0)
            bar.update()
            if on_epoch:
                on_epoch(dict(history[-1]))
    state = {f"model.{name}": x for name, x in model.weights().items()}
    Checkpoint(state, history=history).write(folder, True, probe.probe_of(model, h))


def _learner(
    config: Config, data: Dataset, device: torch.device, source: Run | None, saved: Checkpoint
) -> Accelerated:
    """In the state that is `saved`. A new one takes its backbone from `source`, if there is one."""
    steps = steps_per_epoch(len(data.train), config)
    with hardware.seeded(device, config.seed), without_download(bool(saved.state or source)):
        learner = Accelerated(config, device, steps)
    if saved.state:
        learner.restore(saved.state)
        if saved.scaler:
            learner.scaler.load_state_dict(saved.scaler)
    elif source:
        learner.model.backbone.load_state_dict(source.model.backbone.state_dict())
    if registry.registered_parts(config):
        trial = copy.deepcopy(learner.model)
        rows = torch.arange(len(data.train))[: config.batch_size].repeat(2)
        inputs = data.train.images[rows] if data.train.views is None else data.train.views[rows, 0]
        with hardware.seeded(device, 0):
            encoding = registry.check_trainable(
                trial, trial.head, plain_views(trial, inputs.to(device)), config
            )
        check_table(len(data.classes), encoding.g.shape[1])
    return learner


def _with_backbone(
    config: Config, earlier: Run | None, root: Path, progress: bool, on_epoch: EpochHook | None
) -> tuple[Config, Run | None, str]:
    """`config` with the settings of the backbone that it freezes, that backbone's run, and its digest."""
    if not config.frozen_from:
        return config, None, ""
    own = config.frozen_from == OWN_ENCODER
    going_on = earlier and earlier.config.frozen_from == config.frozen_from
    if earlier and going_on and (own or not Path(config.frozen_from).exists()):  # it has the weights itself
        return on_backbone_of(earlier, config), None, earlier.manifest.get("frozen_weights", "")
    if own:
        for_data(config, load_data(config))  # refuses the heads' settings before the encoder trains
        source = train_under(root, own_encoder(config), progress=progress, on_epoch=on_epoch)
    else:
        source = Run(config.frozen_from)
    if not source.finished:
        raise UserError(f"frozen_from names {source.folder}, which has not finished training")
    if (
        config.data in BUILT_IN
        and config.data == source.config.data
        and config.holdout > source.config.holdout
    ):
        raise UserError(
            f"{source.folder} held out {source.config.holdout} images, and may have trained on any more"
        )
    return on_backbone_of(source, config), source, source.weights_digest()


def _stopped_without_source(root: Path, config: Config) -> Path | None:
    """If the run that `config` freezes is gone: the folder in which the same command was stopped."""
    if config.frozen_from not in ("", OWN_ENCODER) and not Path(config.frozen_from).exists():
        for folder in claiming.unfinished(root):
            with contextlib.suppress(UserError):
                run = Run(folder)
                if for_data(on_backbone_of(run, config), run.data).identity() == run.config.identity():
                    return folder
    return None
