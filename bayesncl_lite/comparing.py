"""`compare`: train and score a few arms over seeds."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from .config import OWN_ENCODER, Config
from .display.comparison import Comparison
from .parts import registry
from .runs.claiming import is_known, training_code
from .runs.rows import check_labelled, floor_of, row_of
from .runs.settings import configured, resolved
from .runs.training import train
from .scoring.controls import check_density
from .system import UserError, hardware, hashing, messages
from .system.files import write_atomically, writing_to
from .system.locations import data_folder

_OF_LARS = (
    *("learning_rate", "scale_rate", "warmup_epochs", "warmup_start", "momentum", "weight_decay", "trust"),
    "spike_limit",
)
_OF_A_PROJECTOR = (
    "hidden",
    "gelu_gradient",
    "temperature",
    "objective",
    "neighbours",
    "prior",
    "renormalise",
)
_OF_VIEWS = ("min_area", "bicubic", "jitter", "blur")
_OF_A_GATE = ("gate", "gate_start", "gate_steps", "gate_depth", "gate_lr_ratio", "stop_gradient", "kl_weight")


@hardware.isolated()
def compare(
    arms: Mapping[str, Mapping[str, Any]],
    seeds: Iterable[int] = (0, 1, 2),
    *,
    preset: str = "smoke",
    density: float | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    progress: bool = True,
    **shared: Any,
) -> Comparison:
    """Train and score each arm at each seed. The first arm is the baseline.

    An arm is a name with the settings that it changes, on top of `shared` and `preset`. The runs are those
    of `train`, with its rules for reuse and for `fresh`. With `out`, each lies in a folder ARM-SEED there.
    `density` scores every arm after dropping its smallest entries, until that share of all entries is left.
    """
    example = "a dict such as {'NCL': {'method': 'ncl'}, 'BayesNCL': {}}"
    named = isinstance(arms, Mapping) and all(isinstance(name, str) and name.strip() for name in arms)
    if not (named and len(arms) > 1 and all(isinstance(settings, Mapping) for settings in arms.values())):
        raise UserError(f"arms must be two or more names with their settings, in {example}")
    if any("seed" in settings for settings in (shared, *arms.values())):
        raise UserError("every arm takes the same seeds; give them as seeds=(0, 1, 2)")
    check_density(density)
    chosen = list(seeds) if isinstance(seeds, Iterable) else []
    # Each arm reads the data itself, since it may need the pictures at another size.
    configs = {name: configured(Config.preset(preset), {**shared, **own}) for name, own in arms.items()}
    jobs = [(name, config.replace(seed=seed)) for seed in chosen for name, config in configs.items()]
    if not 0 < len(chosen) == len(set(chosen)):
        raise UserError(f"seeds must be different numbers, such as (0, 1, 2); got {seeds!r}")
    _refuse_unused(arms, configs, shared)
    folders = {name: re.sub(r"[^\w.=+-]+", "_", name).lower() for name in arms}
    if out is not None and len(set(folders.values())) < len(arms):
        raise UserError("with out, the arms' names must differ in more than capitals, spaces and marks")
    for config in configs.values():
        check_labelled(config)
    baseline, renewal = next(iter(arms)), _Renewal(jobs, out, fresh)
    rows, floors = [], []
    for number, (name, config) in enumerate(jobs):
        if progress:
            print(f"[{number + 1}/{len(jobs)}] {name}, seed {config.seed}", file=messages())
        folder = None if out is None else Path(out, f"{folders[name]}-{config.seed}")
        run = train(config, out=folder, fresh=renewal.is_due(number), progress=progress)
        renewal.note(number + 1)
        rows.append({"arm": name, "seed": config.seed} | row_of(run, config.device, density))
        if name == baseline:
            floors.append(floor_of(run, density))
    renewal.end()
    return Comparison(pd.DataFrame(rows), baseline, pd.DataFrame(floors), density)


class _Renewal:
    """Counts the jobs that a fresh comparison has trained again, so that after a stop it goes on."""

    def __init__(self, jobs: list[tuple[str, Config]], out: str | Path | None, fresh: bool) -> None:
        code, place = training_code(), out and Path(out).expanduser().resolve()
        key = hashing.digest([(name, config.identity()) for name, config in jobs], str(place), code)
        self.path, self.fresh, self.done = data_folder() / "comparisons" / f"{key}.fresh", fresh, 0
        # As in `train`: code that may have been edited since the stop starts again.
        known = all(
            is_known({"code": code, "parts": registry.registered_parts(config)}) for _, config in jobs
        )
        if fresh and known:
            with contextlib.suppress(FileNotFoundError):
                self.done = int(self.path.read_text())

    def is_due(self, job: int) -> bool:
        return self.fresh and job >= self.done

    def note(self, done: int) -> None:
        if self.fresh and done > self.done:
            with writing_to(self.path.parent, "; set BAYESNCL_DATA"):
                write_atomically(self.path, str(done))

    def end(self) -> None:
        self.path.unlink(missing_ok=True)


def _refuse_unused(arms: Mapping[str, Mapping], configs: dict[str, Config], shared: Mapping) -> None:
    """An arm's own setting must act on that arm, and a shared one on some arm."""
    unused = {name: _unused(resolved(config)) for name, config in configs.items()}
    for name, config in configs.items():
        for setting, reason in unused[name].items():
            by_none = setting in shared and all(setting in each for each in unused.values())
            if (setting in arms[name] or by_none) and getattr(config, setting) != getattr(Config, setting):
                raise UserError(f"the arm {name!r} does not use {setting}, since {reason}")


def _unused(config: Config) -> dict[str, str]:
    """The settings that make no difference to a run, each with the reason."""
    cases = [
        (config.method != "bayesncl", f"its method is {config.method}", _OF_A_GATE),
        (config.method in ("cl", "ncl"), f"its method is {config.method}", ("prior", "renormalise")),
        (config.method == "cl", "its method is cl", ("gelu_gradient",)),
        (
            config.head != "gated",
            "it has its own head",
            ("method", "gate", "gate_steps", "gate_lr_ratio", "remedy"),
        ),
        (config.is_baseline, f"its method is {config.method}", (*_OF_LARS, *_OF_A_PROJECTOR)),
        (not config.is_baseline, f"its method is {config.method}", ("active",)),
        (config.method != "autoencoder", f"its method is {config.method}", ("autoencoder_rate",)),
        (config.method == "kmeans", "k-means is fitted at once", ("steps", "batch_size")),
        (not config.frozen, "its backbone trains", ("standardise", "cached_views")),
        (config.stored, "its views are stored", ("cached_views", *_OF_VIEWS)),
        (config.frozen and config.cached_views == 1, "it takes no views", _OF_VIEWS),
        (config.frozen, "its backbone is frozen", ("stop_gradient", "norm_per_view")),
        (config.frozen_from != OWN_ENCODER, "it trains no encoder first", ("encoder_seed",)),
        (config.data != "scenes", "its data are not scenes", ("sky_prevalence",)),
    ]
    return {setting: reason for holds, reason, settings in cases if holds for setting in settings}
