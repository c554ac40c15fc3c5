"""`compare`: train and score a few arms over seeds."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from .config import Config
from .display.comparison import Comparison
from .runs.rows import check_labelled, row_of
from .runs.training import configured, train
from .system import UserError, messages

_OF_A_GATE = ("gate", "gate_start", "gate_steps", "gate_depth", "gate_lr_ratio", "stop_gradient", "kl_weight")


def compare(
    arms: Mapping[str, Mapping[str, Any]],
    seeds: Iterable[int] = (0, 1, 2),
    *,
    preset: str = "smoke",
    out: str | Path | None = None,
    fresh: bool = False,
    progress: bool = True,
    **shared: Any,
) -> Comparison:
    """Train and score each arm at each seed. The first arm is the baseline.

    An arm is a name with the settings that it changes, on top of `shared` and `preset`. The runs are those
    of `train`, with its rules for reuse and for `fresh`. With `out`, each lies in a folder ARM-SEED there.
    """
    example = "a dict such as {'NCL': {'method': 'ncl'}, 'BayesNCL': {}}"
    named = isinstance(arms, Mapping) and all(isinstance(name, str) and name.strip() for name in arms)
    if not (named and len(arms) > 1 and all(isinstance(settings, Mapping) for settings in arms.values())):
        raise UserError(f"arms must be two or more names with their settings, in {example}")
    if any("seed" in settings for settings in (shared, *arms.values())):
        raise UserError("every arm takes the same seeds; give them as seeds=(0, 1, 2)")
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
    rows = []
    for number, (name, config) in enumerate(jobs, 1):
        if progress:
            print(f"[{number}/{len(jobs)}] {name}, seed {config.seed}", file=messages())
        folder = None if out is None else Path(out, f"{folders[name]}-{config.seed}")
        run = train(config, out=folder, fresh=fresh, progress=progress)
        rows.append({"arm": name, "seed": config.seed} | row_of(run, config.device))
    return Comparison(pd.DataFrame(rows), next(iter(arms)))


def _refuse_unused(arms: Mapping[str, Mapping], configs: dict[str, Config], shared: Mapping) -> None:
    """An arm's own setting must act on that arm, and a shared one on some arm."""
    unused = {name: _unused(config) for name, config in configs.items()}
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
        (config.frozen, "its backbone is frozen", ("stop_gradient",)),
        (not config.frozen and not config.data.endswith(".npz"), "its backbone trains", ("standardise",)),
        (config.frozen_from != "cl", "it trains no encoder first", ("encoder_seed",)),
        (config.data != "scenes", "its data are not scenes", ("sky_prevalence",)),
    ]
    return {setting: reason for holds, reason, settings in cases if holds for setting in settings}
