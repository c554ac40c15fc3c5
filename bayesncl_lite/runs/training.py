"""`train`: choose the run's folder, and train the epochs that it lacks."""

import uuid
import warnings
from pathlib import Path
from typing import Any

import torch

from ..config import BUILT_IN, NOT_OF_IPW, OWN_ENCODER, Config
from ..readers import load_data
from ..system import UserError, distributed, hardware, messages
from ..system.locations import data_folder
from . import claiming, guards
from .checkpoint import damage_in
from .fitting import EpochHook, fit
from .folder import Run, method_name, runs_under, saved_run
from .job import prepare
from .settings import check_libraries, configured, for_data, own_encoder, resolved, starting_config


def train(
    config: Config | None = None,
    *,
    preset: str | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    fresh: bool = False,
    on_epoch: EpochHook | None = None,
    **settings: Any,
) -> Run:
    """Train a model, and return its run.

    `settings` are fields of `Config`, applied on top of `config` or `preset`. With neither, the recipe is
    that of `smoke`, and your own data is used whole. `data` may also be a Dataset or arrays.

    Without `out`, every call trains: it resumes a stopped run of the same settings and data, or makes a new
    folder under `runs/` in the data folder. With `out`, a run in that folder is resumed or, if it is
    finished, returned. `fresh` starts again in any case.

    `on_epoch` is called after each epoch that is trained now, with that epoch's row of `Run.history`.
    """
    if not (on_epoch is None or callable(on_epoch)):
        raise UserError(f"on_epoch must be a function of one dict; got {type(on_epoch).__name__}")
    if not isinstance(config, Config | None):
        raise UserError(
            f"the first argument must be a Config; got {type(config).__name__}. Name it, as in data="
        )
    chosen = configured(config or starting_config(preset, settings), settings)
    if chosen.is_ipw and (unused := settings.keys() & NOT_OF_IPW):
        warnings.warn(
            f"method ipw does not use {min(unused)}; it acts with another, such as ncl", stacklevel=2
        )
    folder = None if out is None else Path(out).expanduser()
    run = train_run(chosen, folder, progress=progress, fresh=fresh, on_epoch=on_epoch)
    is_cut = chosen.data not in BUILT_IN and run.manifest.get("train_images") == chosen.train_size
    if is_cut and config is None and "train_size" not in settings:
        warnings.warn(
            f"the preset {preset} trains on {chosen.train_size:,} images at most; train_size=0 uses all",
            stacklevel=2,
        )
    return run


@hardware.isolated()
@hardware.within_memory("batch_size, hidden, dimensions or image_size")
def train_run(
    config: Config,
    folder: Path | None = None,
    *,
    shared: Path | None = None,
    progress: bool = True,
    fresh: bool = False,
    on_epoch: EpochHook | None = None,
    on_encoder_epoch: EpochHook | None = None,
) -> Run:
    """`train`, for whole settings.

    `shared` names a folder of runs in which a finished one may be used again, as a study's arms use one
    encoder. `on_encoder_epoch` is the hook of the encoder that `frozen_from="cl"` trains first.
    """
    config = resolved(config)
    check_libraries(config)
    with distributed.joined(hardware.choose_device(config.device)) as device:
        first = distributed.rank() == 0
        folder = folder or _choose_folder(config, device, shared, fresh)
        fresh = fresh or bool(damage_in(folder))  # so today's rules hold, and the backbone is taken anew
        earlier = None if fresh else saved_run(folder)
        source = _backbone_run(config, earlier, shared, progress, on_encoder_epoch)
        job = prepare(config, device, earlier, source)
        with claiming.claimed(folder, job, fresh):
            reused = Run(folder).finished
            if not reused:
                fit(folder, job, progress and first, on_epoch if first else None)
    run = Run(folder, class_names=config.class_names)
    if not (reused and run.split_record):
        run.data = job.unseen_data
    if reused and progress and first:
        print(f"Reusing the finished run in {folder}", file=messages())
    run.warn_if_collapsed()
    return run


def _choose_folder(config: Config, device: torch.device, shared: Path | None, fresh: bool) -> Path:
    """The folder of the same run, if one was stopped or `shared` has it finished. Else a new one."""
    root = shared or data_folder() / "runs"
    folder = root / f"{Path(config.data).stem}-{method_name(config)}-{uuid.uuid4().hex[:8]}"
    if distributed.rank() == 0:
        candidates = runs_under(root, finished_too=bool(shared) and not fresh)
        folder = next((run.folder for run in candidates if _can_serve(run, config, device, fresh)), folder)
    return Path(distributed.from_first(str(folder)))


def _can_serve(run: Run, config: Config, device: torch.device, fresh: bool) -> bool:
    """Whether `run` is the one that `config` asks for, and today's code agrees with its self-check."""
    if not guards.may_be_same_run(run, config) or claiming.is_busy(run.folder):
        return False
    try:
        job = prepare(config, device, run, _backbone_run(config, run))
        guards.check_same_run(run, job)
        guards.check_same_results(run)
    except UserError:
        return False
    if run.finished:
        return not (job.manifest["parts"] or guards.changed_conditions(run, job))
    return not fresh or claiming.is_stopped_fresh_start(run, job)


def _backbone_run(
    config: Config,
    earlier: Run | None,
    shared: Path | None = None,
    progress: bool = False,
    on_epoch: EpochHook | None = None,
) -> Run | None:
    """The run whose backbone `config` freezes. None if there is none, or if only `earlier` has it now."""
    if not config.frozen_from:
        return None
    is_own = config.frozen_from == OWN_ENCODER
    continued = earlier is not None and earlier.config.frozen_from == config.frozen_from
    if continued and (is_own or not Path(config.frozen_from).exists()):
        return None
    if not is_own:
        return Run(config.frozen_from)
    for_data(config, load_data(config))  # refuses the head's settings before the encoder trains
    return train_run(own_encoder(config), shared=shared, progress=progress, on_epoch=on_epoch)
