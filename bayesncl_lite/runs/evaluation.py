"""Every score of a trained run, or of any module."""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..config import BUILT_IN, OWN_ENCODER
from ..data import Dataset, ReadingRules, views
from ..head import GatedHead, Head
from ..model import Encoder
from ..parts.registry import output_width
from ..readers import load_data
from ..scoring.collapse import features_collapsed
from ..scoring.controls import check_density, thinned
from ..scoring.subject import Labelled, Task
from ..scoring.table import SCORES, Scores, scores_from
from ..system import UserError, hardware
from .encoding import (
    evaluating,
    head_stages,
    on_device,
    preprocessing,
    split_features,
    stages_by_batch_statistics,
)
from .folder import Run, opened, without_seen
from .settings import configured, default_config, resolved

SETTINGS = (
    "data",
    "classes",
    "labels",
    "train_size",
    "test_size",
    "holdout",
    "sky_prevalence",
    "probe_epochs",
)


@hardware.isolated()
@hardware.within_memory("train_size or test_size")
def evaluate(
    run: Run | str | Path | nn.Module,
    device: str = "auto",
    *,
    batch_statistics: bool = False,
    density: float | None = None,
    scores: Collection[str] | None = None,
    **settings: Any,
) -> Scores:
    """Score a run, a run folder or a module on a test split. The model is left as it was.

    A module maps float images [N, 3, H, W] in [0, 1] to features [N, K], and needs `data`, as `train` takes
    it. A run is scored on its own data unless `data` is given. The other `settings` are `classes`, `labels`,
    `train_size`, `test_size`, `holdout`, `sky_prevalence`, `probe_epochs` and, for a module, `image_size`.
    With `batch_statistics`, the features g come from batch norm in training mode, as in the authors' script.
    `density` first drops the smallest entries of g, until that share of all entries is left.
    `scores` names those to compute; by default, all.

    Data without labels has only the scores that need none. As nothing is held out of it, they are taken on
    training images, and `test_images` is absent.
    """
    if not isinstance(device, str | torch.device):
        raise UserError(f"the second argument is the device; got {type(device).__name__}. Give data as data=")
    place = hardware.choose_device(device)
    check_density(density)
    is_plain_module = isinstance(run, nn.Module) and not isinstance(run, Encoder)
    allowed = {*SETTINGS, "image_size"} if is_plain_module else {*SETTINGS}
    if unknown := settings.keys() - allowed:
        raise UserError(f"evaluate takes the settings {', '.join(SETTINGS)}; got {min(unknown)}")
    scores = SCORES if scores is None else scores
    if unknown := set(scores) - SCORES.keys():
        raise UserError(f"scores must be a list of the names of scores; got {min(unknown)!r}")
    collapsed = None
    if isinstance(run, nn.Module):
        if "data" not in settings:
            raise UserError("a module needs data to be scored on, as in evaluate(module, data='cifar10')")
        model, data = _with_data(run, settings, _reading_of(run))
    else:
        run = opened(run)
        run.warn_if_unfinished()
        model, data = _of_run(run, settings, batch_statistics)
        collapsed = run.collapsed
        run.warn_if_collapsed()
    with hardware.seeded(place, 0):  # a user's gate may be random at test time too
        return _scores(on_device(model, place), data, batch_statistics, density, collapsed, scores)


def _reading_of(module: nn.Module) -> ReadingRules:
    return ReadingRules(preprocessing=preprocessing(module) if isinstance(module, Encoder) else None)


def _of_run(run: Run, settings: dict[str, Any], needs_backbone: bool) -> tuple[Encoder, Dataset]:
    """Whatever the settings, a run is scored on no image that it is known to have trained on."""
    config, other = run.config, "data" in settings
    if not other and settings.get("holdout", 0) > config.holdout:
        raise UserError(f"the run held out {config.holdout} images, and may have trained on any more")
    unrecorded = config.data not in BUILT_IN and not run.split_record and not other
    if unrecorded and run.manifest.get("data_fingerprint") != run.data.fingerprint():
        doubt = "so the model may have seen some test images"
        warnings.warn(f"{config.data} has changed since training, {doubt}", stacklevel=3)
    changed = {name: value for name, value in settings.items() if other or value != getattr(config, name)}
    sizes = {split: changed.get(f"{split}_size") for split in ("train", "test")}
    on_the_same_images = {"probe_epochs", "train_size", "test_size"} if run.split_record else {"probe_epochs"}
    if changed.keys() <= on_the_same_images:
        own = {name: getattr(config, f"{name}_size") for name in sizes}
        if all(size is None or not own[name] or 0 < size <= own[name] for name, size in sizes.items()):
            train, test = (
                run.with_cached_features(getattr(run.data, name).subset(size or 0))
                for name, size in sizes.items()
            )
            model = copy.copy(run.model if needs_backbone else run.model_for(*filter(len, (train, test))))
            model.config = model.config.replace(**changed)
            return model, dataclasses.replace(run.data, train=train, test=test)
    reading = run.reading.for_other_data() if other else run.reading
    model, data = _with_data(run.model, settings, reading)
    return model, without_seen(data, run.images_seen, model.config)


def _with_data(module: nn.Module, settings: dict[str, Any], reading: ReadingRules) -> tuple[Encoder, Dataset]:
    """A copy of the module on the CPU, and the data that `settings` name."""
    model = copy.deepcopy(module).cpu()
    config = model.config if isinstance(model, Encoder) else default_config("lite", settings["data"])
    # How the run's own data was cut up says nothing about other data.
    whole = {"classes": "", "labels": "", "class_names": "", "holdout": 0} if "data" in settings else {}
    config = configured(
        config.replace(frozen_from=config.frozen_from and OWN_ENCODER), whole | settings, reading
    )
    found = resolved(config.replace(backbone="small"))
    if found.stored != config.stored:
        raise UserError(f"the model takes {'images' if found.stored else 'stored views'}; the data has none")
    if found.stored and found.backbone != config.backbone:
        raise UserError(f"the model takes {config.backbone} views; the data has {found.backbone}")
    config = config.replace(labels=found.labels)
    if not isinstance(model, Encoder):
        model = Encoder(model, Head(output_width(model, config.image_size, "the module")), config)
    model.config = config
    return model, load_data(config, reading)


def _scores(
    model: Encoder,
    data: Dataset,
    batch_statistics: bool,
    density: float | None,
    collapsed: bool | None,
    only: Collection[str],
) -> Scores:
    h, test = split_features(model, data.scored), data.scored
    if batch_statistics:
        z, mask, g = stages_by_batch_statistics(
            model, h if model.config.stored else test.images, ("z", "mask", "g")
        )
    else:
        z, mask, g = head_stages(model, h, ("z", "mask", "g"))
    given: dict[str, Any] = {"collapsed": features_collapsed(g) if collapsed is None else collapsed}
    given["g"] = g if density is None else thinned(g, density)
    if isinstance(model.head, GatedHead):
        given |= {"z": z, "mask": mask}
    if not data.held_out:
        if test.labels is not None:
            warnings.warn(
                f"the run trained on all of {data.name}, so its labels are not scored; train again with them",
                stacklevel=2,
            )
        return scores_from(set(only) - {"test_images"}, **given)
    if data.train.labels is None or test.labels is None:
        return scores_from(only, **given)
    classes = Labelled(given["g"], test.labels, model.device)
    given |= {"classes": classes, "retrieval": True, **_tasks(model, data, h, g)}
    return scores_from(only, **given)


def _tasks(model: Encoder, data: Dataset, h: Tensor, g: Tensor) -> dict[str, Task]:
    """What kNN and the linear probe learn from. h and g are of the test images."""
    assert data.train.labels is not None and data.test.labels is not None
    config, place, test = model.config, model.device, data.test
    train = data.train.where(data.train.labels >= 0)
    if not len(train):
        return {}
    train_h, epochs = split_features(model, train), config.probe_epochs
    seen, unseen = train.labels.to(place), test.labels.to(place)  # type: ignore[union-attr]
    # Fresh crops would run a frozen backbone once an epoch, which is what its cache is there to avoid.
    fresh = (
        _cropped_features(model, train.images, place) if config.probe_views and not config.frozen else None
    )
    tasks = {"from_h": Task(train_h.to(place), seen, h.to(place), unseen, epochs, fresh)}
    if train.backgrounds is not None and test.backgrounds is not None:
        (train_g,) = head_stages(model, train_h, ("g",))
        tasks["background_from_h"] = Task(train_h, train.backgrounds, h, test.backgrounds, epochs)
        tasks["background_from_g"] = Task(train_g, train.backgrounds, g, test.backgrounds, epochs)
    return tasks


def _cropped_features(model: Encoder, images: Tensor, device: torch.device) -> Callable[[Tensor], Tensor]:
    config = model.config

    def features(rows: Tensor) -> Tensor:
        batch = images[rows.cpu()].to(device)
        draws = views.draw(len(batch), batch.shape[1], config.min_area, 0.0, 0.0, device)
        with evaluating(model):
            return model.backbone(
                views.apply(batch, draws, config.image_size, colour=False, blur=False, bicubic=config.bicubic)
            )

    return features
