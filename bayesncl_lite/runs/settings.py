"""From the settings that a user gives to those that a run stores."""

import contextlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config import BUILT_IN, OWN_ENCODER, PRESETS, Config, kind_of
from ..data import Dataset, ReadingRules
from ..data.pairs import steps_per_epoch
from ..metrics import check_table
from ..parts.backbones import pixel_norm
from ..readers import archives, objects
from ..system import UserError, optional_library
from .folder import PLACES, Run, run_folder

SIZES = ("train_size", "test_size")
LENGTH_LIMITS = ("steps", "max_epochs")  # `for_data` turns these into epochs
FROM_DATA = ("epochs", "warmup_epochs")  # what `for_data` may change
FROM_BACKBONE = ("backbone", "image_size", "normalisation")  # what `on_backbone_of` changes
_SHARED_WITH_ENCODER = (
    *("data", "classes", "labels", "train_size", "test_size", "holdout", "sky_prevalence", "image_size"),
    *("backbone", "normalisation", "precision", "compile", "device"),
)


def starting_config(preset: str | None, settings: Mapping[str, Any]) -> Config:
    """The preset, or else `smoke`."""
    if preset is not None:
        chosen = {name: settings[name] for name in ("method", "head") if name in settings}
        return Config.preset(preset, **chosen)  # photos has one recipe for ipw, and one for the rest
    return default_config("smoke", settings.get("data", Config.data))


def default_config(preset: str, data: object) -> Config:
    """A preset that the user did not name, so it takes all of their own data."""
    if isinstance(data, str) and data in BUILT_IN:
        return Config.preset(preset)
    return Config.preset(preset, train_size=0, test_size=0)


def configured(config: Config, settings: Mapping[str, Any], reading: ReadingRules | None = None) -> Config:
    """`config` with `settings`, whose `data` may be Python objects."""
    _check_length(config, settings)
    if "data" not in settings:
        return config.replace(**settings)
    config = config.replace(**{**settings, "data": ""})
    sized = config
    if config.frozen_from not in ("", OWN_ENCODER):  # its backbone will be the run's
        with contextlib.suppress(UserError):
            source = Run(config.frozen_from)
            sized = on_backbone_of(source, config)
            reading = reading or ReadingRules(preprocessing=source.reading.preprocessing)
    return config.replace(data=objects.as_file(settings["data"], sized, reading))


def _check_length(config: Config, settings: Mapping[str, Any]) -> None:
    """Refuse a setting of the run's length that another would overrule."""
    asked = config.replace(
        **{name: settings[name] for name in ("epochs", *LENGTH_LIMITS) if name in settings}
    )
    if settings.get("steps") and settings.get("epochs"):
        raise UserError("steps and epochs both set the run's length; give one of them")
    if settings.get("max_epochs") and not asked.steps and asked.epochs > asked.max_epochs:
        raise UserError(f"max_epochs only limits steps, and this run has {asked.epochs} epochs; give epochs")


def check_libraries(config: Config) -> None:
    """Name a missing library before any image is decoded."""
    library = {"timm:NAME": "timm", "hf:NAME": "transformers"}.get(kind_of(config.backbone))
    if library:
        optional_library(library, f"backbone {config.backbone}", library)
    if config.is_baseline and config.method == "kmeans":
        optional_library("sklearn.cluster", "method kmeans", "scikit-learn")


def resolved(config: Config) -> Config:
    """With absolute paths, so that the run opens from anywhere, and with no encoder that it does not need."""
    paths = {key: Path(getattr(config, key)).expanduser() for key in PLACES if getattr(config, key)}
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
        named = (
            kind_of(config.backbone).endswith(":NAME") and config.backbone != PRESETS["photos"]["backbone"]
        )
        if named or "frozen_from" in paths:
            raise UserError(
                f"{config.data} holds stored views, which go straight to the heads; name no encoder"
            )
        config = config.replace(backbone=f"stored:{width}")
    elif config.stored:
        raise UserError(f"backbone {config.backbone} needs a file of stored views; {config.data} is none")
    if config.pretrained and config.frozen_from == OWN_ENCODER:
        return config.replace(frozen_from="")
    return config


def for_data(config: Config, data: Dataset) -> Config:
    """With the epochs that `steps` come to on this data. What cannot be trained on it is refused."""
    check_table(len(data.classes), config.dimensions)
    if not config.frozen and (config.is_baseline or config.neighbours):
        subject = f"method {config.method}" if config.is_baseline else "neighbours"
        raise UserError(
            f"{subject} needs frozen features: use the preset photos, frozen_from or stored features"
        )
    views = config.cached_views if data.train.views is None else data.train.views.shape[1]
    if config.frozen and views == 1 and not (config.is_baseline or config.neighbours):
        raise UserError(
            "a partner needs 2 views or more of each image, or else neighbours, as in neighbours=10"
        )
    if config.method == "kmeans" and config.is_baseline:
        return config.replace(epochs=min(config.epochs, 1), steps=0)  # it is fitted at once
    per_epoch = steps_per_epoch(len(data.train), config)
    epochs = min(math.ceil(config.steps / per_epoch), config.max_epochs or config.steps)
    if not (config.steps and config.epochs) or epochs == config.epochs:
        return config
    warmup = config.warmup_epochs * epochs / config.epochs
    return config.replace(epochs=epochs, warmup_epochs=warmup, steps=config.steps)


def own_encoder(config: Config) -> Config:
    """The run that `frozen_from="cl"` trains first."""
    shared = {name: getattr(config, name) for name in _SHARED_WITH_ENCODER}
    return Config.preset("lite", method="cl", seed=config.encoder_seed, **shared)


def on_backbone_of(run: Run, config: Config) -> Config:
    """`config`, with what builds the backbone of `run` again on any data."""
    sizes = {"backbone": run.config.backbone, "image_size": run.config.image_size}
    return config.replace(**sizes, normalisation=pixel_norm(run.config))
