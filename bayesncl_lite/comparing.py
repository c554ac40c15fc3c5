"""`compare`: train and score a few arms over seeds."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .config import NOT_OF_IPW, OWN_ENCODER, Config
from .display.comparison import Comparison
from .readers import load_data
from .runs.folder import Run
from .runs.rows import check_labelled, floor_of, row_of
from .runs.settings import check_libraries, configured, for_data, on_backbone_of, resolved, starting_config
from .runs.training import train_run
from .scoring.controls import check_density
from .system import UserError, hardware, hashing, messages
from .system.files import write_atomically, writing_to
from .system.locations import data_folder

_OF_THE_OPTIMIZER = (
    *("learning_rate", "scale_rate", "warmup_epochs", "warmup_start", "momentum", "weight_decay", "trust"),
    *("spike_limit", "optimizer", "input_noise"),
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


class ArmRun(NamedTuple):
    arm: str
    config: Config


@hardware.isolated()
def compare(
    arms: Mapping[str, Mapping[str, Any]],
    seeds: Iterable[int] = (0, 1, 2),
    *,
    preset: str | None = None,
    density: float | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    progress: bool = True,
    **shared: Any,
) -> Comparison:
    """Train and score each arm at each seed. The first arm is the baseline.

    An arm is a name with the settings that it changes, on top of `shared` and `preset`. The same call resumes
    a stopped comparison. With `out`, each run lies in a folder ARM-SEED there, and a later call trains only
    those that are missing, unless it is `fresh`. Without `out`, a later call trains them all again.
    `density` scores every arm after dropping its smallest entries, until that share of all entries is left.
    """
    return train_and_score(plan(arms, seeds, preset, shared), density, out, fresh, progress)


def plan(
    arms: Mapping[str, Mapping[str, Any]], seeds: Iterable[int], preset: str | None, shared: Mapping[str, Any]
) -> list[ArmRun]:
    """The runs of a comparison, seed by seed. One that could show nothing is refused."""
    example = "a dict such as {'NCL': {'method': 'ncl'}, 'BayesNCL': {}}"
    named = isinstance(arms, Mapping) and all(isinstance(name, str) and name.strip() for name in arms)
    if not (named and len(arms) > 1 and all(isinstance(settings, Mapping) for settings in arms.values())):
        raise UserError(f"arms must be two or more names with their settings, in {example}")
    if any("seed" in settings for settings in (shared, *arms.values())):
        raise UserError("every arm takes the same seeds; give them as seeds=(0, 1, 2)")
    chosen = list(seeds) if isinstance(seeds, Iterable) else []
    configs = {}
    # Each arm reads the data itself, since it may need the pictures at another size.
    for name, own in arms.items():
        settings = {**shared, **own}
        configs[name] = configured(starting_config(preset, settings), settings)
    jobs = [ArmRun(name, config.replace(seed=seed)) for seed in chosen for name, config in configs.items()]
    if not 0 < len(chosen) == len(set(chosen)):
        raise UserError(f"seeds must be different numbers, such as (0, 1, 2); got {seeds!r}")
    _refuse_unused(arms, configs, shared)
    return jobs


def train_and_score(
    jobs: list[ArmRun],
    density: float | None,
    out: str | Path | None,
    fresh: bool,
    progress: bool = True,
    shared: Path | None = None,
) -> Comparison:
    """Without `out` or `fresh`, finished runs in the folder `shared` are used again."""
    check_density(density)
    configs = {job.arm: job.config for job in jobs}
    names = {arm: re.sub(r"[^\w.=+-]+", "_", arm).lower() for arm in configs}
    if out is not None and len(set(names.values())) < len(names):
        raise UserError("with out, the arms' names must differ in more than capitals, spaces and punctuation")
    for config in configs.values():
        check_libraries(resolved(config))
        check_labelled(config)
    _refuse_same_runs(configs)

    place = None if out is None else Path(out).expanduser().resolve()
    attempt = _Attempt(jobs, place, fresh)
    root = place or (shared if shared and not fresh else attempt.runs)
    rows, floors = [], []
    for number, (arm, config) in enumerate(jobs):
        if progress:
            print(f"[{number + 1}/{len(jobs)}] {arm}, seed {config.seed}", file=messages())
        folder = place and place / f"{names[arm]}-{config.seed}"
        again = fresh and place is not None and number >= attempt.done
        run = train_run(config, folder, shared=root, progress=progress, fresh=again)
        attempt.note(number + 1)
        rows.append({"arm": arm, "seed": config.seed} | row_of(run, config.device, density))
        if arm == jobs[0].arm:
            floors.append(floor_of(run, density))
    attempt.path.unlink()
    return Comparison(pd.DataFrame(rows), jobs[0].arm, pd.DataFrame(floors), density)


class _Attempt:
    """A file that says how far a comparison has come, so that the same call resumes it after a stop."""

    def __init__(self, jobs: list[ArmRun], out: Path | None, fresh: bool) -> None:
        key = hashing.digest([(arm, config.identity()) for arm, config in jobs], str(out), fresh)
        self.path = data_folder() / "comparisons" / f"{key}.unfinished"
        self.runs, self.done = data_folder() / "runs" / f"comparison-{uuid.uuid4().hex[:8]}", 0
        if self.path.exists():
            runs, self.done = json.loads(self.path.read_bytes())
            self.runs = Path(runs)
        self.note(0)

    def note(self, done: int) -> None:
        self.done = max(self.done, done)
        with writing_to(self.path.parent):
            write_atomically(self.path, json.dumps([str(self.runs), self.done]))


def _refuse_same_runs(configs: dict[str, Config]) -> None:
    """Two arms may differ in a limit that never takes effect, as steps does under max_epochs."""
    arm_of: dict[Config, str] = {}
    for arm, config in configs.items():
        config = resolved(config)
        if config.frozen_from not in ("", OWN_ENCODER) and Path(config.frozen_from).exists():
            config = on_backbone_of(Run(config.frozen_from), config)
        data = load_data(config)
        sizes = {"train_size": len(data.train), "test_size": len(data.test)}
        run = for_data(config, data).replace(steps=0, max_epochs=0, **sizes)
        if run in arm_of:
            raise UserError(
                f"the arms {arm_of[run]!r} and {arm!r} come to the same run, of {run.epochs} epochs on "
                f"{run.train_size:,} images; check steps, max_epochs and train_size"
            )
        arm_of[run] = arm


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
        (config.is_ipw, "its method is ipw", NOT_OF_IPW),
        (not config.is_ipw, "its method is not ipw", ("prevalence_power", "auto_power")),
        (config.optimizer != "lars", f"its optimizer is {config.optimizer}", ("trust",)),
        (config.method == "cl", "its method is cl", ("gelu_gradient",)),
        (
            config.head != "gated",
            "it has its own head",
            ("method", "gate", "gate_steps", "gate_lr_ratio", "remedy"),
        ),
        (config.is_baseline, f"its method is {config.method}", (*_OF_THE_OPTIMIZER, *_OF_A_PROJECTOR)),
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
