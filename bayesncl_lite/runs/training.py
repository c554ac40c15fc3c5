"""`train`: resolve the settings, claim a folder, loop over the epochs, and save."""

import contextlib
import copy
import math
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..config import BUILT_IN, FORMAT_1, Config, kind_of
from ..data import Dataset, ReadingRules, archives, balanced_order, load_data, objects, stored_side
from ..data.pairs import Pairs, steps_per_epoch
from ..metrics import check_table
from ..parts import registry
from ..parts.backbones import pixel_norm
from ..parts.pretrained import without_download
from ..scoring.dynamics import GradientRecorder, activity, snapshot_epochs
from ..step import STATISTICS, Learner
from ..system import UserError, distributed, hardware, messages, progress_bar
from ..system.locations import data_folder
from . import claiming
from .accelerated import Accelerated
from .encoding import head_stages, plain_views, split_features, training_pairs
from .folder import PLACES, PROBE_ROWS, WEIGHTS, Checkpoint, Run, method_name, probe_of, run_folder

EpochHook = Callable[[dict[str, float]], object]
OWN_ENCODER = "cl"  # the value of `frozen_from` that asks for an encoder to be trained first
SIZES = "batch_size, hidden, dimensions or image_size"
_SHARED_WITH_ENCODER = (
    *("data", "classes", "labels", "train_size", "test_size", "holdout", "sky_prevalence", "image_size"),
    *("backbone", "normalisation", "precision", "compile", "device"),
)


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


def train_under(
    root: Path,
    config: Config,
    folder: Path | None = None,
    progress: bool = True,
    fresh: bool = False,
    on_epoch: EpochHook | None = None,
) -> Run:
    """`train`, with `root` as the place of runs that are given no `folder`."""
    config, named = resolved(config), folder is not None
    joined = distributed.joined(hardware.choose_device(config.device))
    with hardware.with_gradients(), hardware.within_memory(SIZES), joined as device:
        show = progress and distributed.rank() == 0
        folder = folder or _stopped_without_source(root, config)
        earlier = Run(folder) if folder and claiming.has_saved(folder) else None
        config, source, frozen_weights = _with_backbone(
            _as_before(config, earlier), earlier, fresh, root, progress
        )
        data = load_data(config, earlier.reading if earlier else ReadingRules())
        check_table(len(data.classes), config.dimensions)
        manifest = claiming.describe(config, data, device, frozen_weights)
        if data.reading.first_rules:
            del manifest["levels"]
        folder = folder or claiming.default_folder(root, config, data, manifest)
        with claiming.claimed(folder, config, data, manifest, fresh, wait=not named):
            if not (reused := Run(folder).finished):
                _fit(
                    folder, config, data, device, source, show, on_epoch if distributed.rank() == 0 else None
                )
    run = Run(folder, class_names=config.class_names)
    if not (reused and run.memory):
        run.data = data
    if reused and manifest["parts"]:
        _ = run.model  # refuses a part that has changed
    if reused and show:
        print(f"Reusing the finished run in {folder}", file=messages())
    warn_if_collapsed(run)
    return run


def warn_if_collapsed(run: Run) -> bool:
    if collapsed := run.collapsed:
        advice = "its scores mislead; try another seed or a lower learning_rate"
        warnings.warn(f"the run in {run.folder} has collapsed, so {advice}", stacklevel=3)
    return collapsed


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
    learner = _learner(folder, config, data, device, source, checkpoint)
    model, test = learner.model, data.test
    rows = (
        balanced_order(test.labels, len(test))[: config.snapshot_size]
        if len(test) > config.snapshot_size
        else None
    )
    labels = test.labels if rows is None or test.labels is None else test.labels[rows]
    frozen_h = split_features(model, test, rows, progress=False) if config.frozen else None
    saved_epoch, saved_at = len(checkpoint.history), time.perf_counter()

    def save() -> None:
        nonlocal saved_epoch, saved_at
        checkpoint.state, checkpoint.scaler = learner.state(), learner.scaler.state_dict()
        if first:
            h = (
                split_features(model, test, torch.arange(len(test))[:PROBE_ROWS])
                if frozen_h is None
                else frozen_h
            )
            checkpoint.write(folder, len(checkpoint.history) == config.epochs, probe_of(model, h))
        saved_epoch, saved_at = len(checkpoint.history), time.perf_counter()

    if saved_epoch == config.epochs:
        return save()
    pairs = training_pairs(model, data.train, show)
    bar = progress_bar(
        learner.total_steps, f"{method_name(config)} on {data.name}", saved_epoch * pairs.steps, show
    )
    with bar, hardware.tuned(device):
        for epoch in range(saved_epoch + 1, config.epochs + 1):
            is_snapshot = epoch in snapshot_epochs(config.epochs, config.snapshots)
            recorder = GradientRecorder() if is_snapshot else None
            row = run_epoch(learner, pairs, epoch, recorder, bar)
            finite = torch.stack([x.isfinite().all() for x in learner.state().values()]).all()
            if not (math.isfinite(row["loss"]) and finite):
                intact = f"the checkpoint of epoch {saved_epoch} is intact"
                kept = f"{intact}; in a new folder," if saved_epoch else "nothing was saved;"
                raise UserError(f"the loss was not finite in epoch {epoch}; {kept} try a lower learning_rate")
            checkpoint.history.append(row)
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
    started = time.perf_counter()
    # An epoch's randomness depends on its number alone, which is what makes resuming exact.
    with hardware.seeded(pairs.device, learner.config.seed, epoch, distributed.rank()):
        for index, rows in enumerate(pairs.order(epoch), start=(epoch - 1) * pairs.steps):
            total = total + learner.step(pairs.views(rows), index, recorder)
            if bar is not None:
                bar.update()
    names = (*STATISTICS, *(learner.extra_losses or ()))
    row = dict(zip(names, distributed.average(total / pairs.steps).tolist(), strict=True))
    row["skipped"] = round(row["skipped"] * pairs.steps)
    return {"epoch": epoch, **row, "seconds": round(time.perf_counter() - started, 3)}


def _learner(
    folder: Path, config: Config, data: Dataset, device: torch.device, source: Run | None, saved: Checkpoint
) -> Accelerated:
    """In the state that is `saved`. A new one takes its backbone from `source`, if there is one."""
    steps = steps_per_epoch(len(data.train), config)
    with hardware.seeded(device, config.seed), without_download(bool(saved.state or source)):
        learner = Accelerated(config, device, steps)
    if saved.state:
        if (folder / WEIGHTS).exists():
            _ = Run(folder).model  # refuses code that would give other features
        learner.restore(saved.state)
        if saved.scaler:
            learner.scaler.load_state_dict(saved.scaler)
    elif source:
        learner.model.backbone.load_state_dict(source.model.backbone.state_dict())
    if registry.own(config):
        trial, rows = (
            copy.deepcopy(learner.model),
            torch.arange(len(data.train))[: config.batch_size].repeat(2),
        )
        inputs = data.train.images[rows] if data.train.views is None else data.train.views[rows, 0]
        with hardware.seeded(device, 0), registry.OnlyTrained(trial.parameters(), config):
            encoding = trial(plain_views(trial, inputs.to(device)))
            trial.contrastive(encoding)
        check_table(len(data.classes), encoding.g.shape[1])
    return learner


def configured(config: Config, settings: Mapping[str, Any], reading: ReadingRules | None = None) -> Config:
    """`config` with `settings`, whose `data` may be Python objects."""
    if "data" not in settings:
        return config.replace(**settings)
    config = config.replace(**{**settings, "data": ""})
    sized = config
    if config.frozen_from not in ("", OWN_ENCODER):  # its image size will be the run's
        with contextlib.suppress(UserError):
            sized = config.replace(image_size=Run(config.frozen_from).config.image_size)
    return config.replace(data=objects.as_file(settings["data"], stored_side(sized), reading))


def resolved(config: Config) -> Config:
    """With absolute paths, so that the run opens from anywhere, and with no encoder that it does not need."""
    paths = {key: Path(value).expanduser() for key in PLACES if (value := getattr(config, key))}
    if config.data in BUILT_IN:
        del paths["data"]
    for key in paths.keys() & {"labels", "class_names"}:  # a data set's own tables lie in its folder
        if not (paths[key].exists() or Path(str(paths[key]).rpartition(":")[0]).is_file()):
            inside = paths.get("data", Path()) / paths[key]
            paths[key] = inside if inside.parent.is_dir() else paths[key]
    if config.frozen_from not in ("", OWN_ENCODER):
        paths["frozen_from"] = run_folder(config.frozen_from)
    config = config.replace(**{key: path.resolve() for key, path in paths.items()})
    if width := archives.views_width(Path(config.data)):
        if "frozen_from" in paths or kind_of(config.backbone).endswith(":NAME"):
            raise UserError(
                f"{config.data} holds stored views, which go straight to the heads; name no encoder"
            )
        config = config.replace(backbone=f"stored:{width}")
    elif config.stored:
        raise UserError(f"backbone {config.backbone} needs a file of stored views; {config.data} is none")
    return (
        config.replace(frozen_from="") if config.pretrained and config.frozen_from == OWN_ENCODER else config
    )


def _as_before(config: Config, earlier: Run | None) -> Config:
    """A setting that is newer than the `earlier` run and left at its default means what it meant then."""
    newer = FORMAT_1.keys() - earlier.manifest["config"].keys() if earlier else ()
    return config.replace(**{k: FORMAT_1[k] for k in newer if getattr(config, k) == getattr(Config, k)})


def _with_backbone(
    config: Config, earlier: Run | None, fresh: bool, root: Path, progress: bool
) -> tuple[Config, Run | None, str]:
    """`config` with the settings of the backbone that it freezes, that backbone's run, and its digest."""
    if not config.frozen_from:
        return config, None, ""
    own = config.frozen_from == OWN_ENCODER
    going_on = earlier and not fresh and earlier.config.frozen_from == config.frozen_from
    if earlier and going_on and (own or not Path(config.frozen_from).exists()):  # it has the weights itself
        return _backbone_of(earlier, config), None, earlier.manifest.get("frozen_weights", "")
    if own:
        shared = {name: getattr(config, name) for name in _SHARED_WITH_ENCODER}
        encoder = Config.preset("lite", method="cl", seed=config.encoder_seed, **shared)
        source = train_under(root, encoder, progress=progress)
    elif not (source := Run(config.frozen_from)).finished:
        raise UserError(f"frozen_from names {source.folder}, which has not finished training")
    return _backbone_of(source, config), source, source.weights_digest()


def _backbone_of(run: Run, config: Config) -> Config:
    """`config`, with what builds the backbone of `run` again on any data."""
    sizes = {"backbone": run.config.backbone, "image_size": run.config.image_size}
    return config.replace(**sizes, normalisation=pixel_norm(run.config))


def _stopped_without_source(root: Path, config: Config) -> Path | None:
    """If the run that `config` freezes is gone: the folder in which the same command was stopped."""
    if config.frozen_from not in ("", OWN_ENCODER) and not Path(config.frozen_from).exists():
        for folder in claiming.unfinished(root):
            with contextlib.suppress(UserError):
                if _backbone_of(run := Run(folder), config).identity() == run.config.identity():
                    return folder
    return None
