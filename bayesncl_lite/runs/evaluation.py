"""Every score of a trained run, or of any module."""

import copy
import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..config import BUILT_IN, Config
from ..data import Dataset, ReadingRules, load_data, splitting, views
from ..gates import Encoding
from ..losses import unit
from ..metrics import ACTIVE, interpretability, share_passed
from ..model import Encoder
from ..parts.registry import output_width
from ..scoring import class_scores, retrieval_scores
from ..scoring.accuracy import knn_accuracy, linear_probe
from ..scoring.dynamics import has_collapsed
from ..scoring.names import LABELS, Scores
from ..system import UserError, hardware
from .encoding import evaluating, head_stages, on_device, split_features, stages_by_batch_statistics
from .folder import Run, opened
from .training import configured, resolved, warn_if_collapsed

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


class _Foreign(Encoder):
    """Any module, with its output standing for every stage."""

    def __init__(self, module: nn.Module, config: Config) -> None:
        nn.Module.__init__(self)
        self.config, self.backbone = config, module
        self.width = output_width(module, config.image_size, "the module")
        self.marker = nn.Parameter(torch.empty(0))  # tells the device, even if the module has no weights

    def heads(self, h: Tensor) -> Encoding:
        return Encoding(h, h, unit(h), torch.ones_like(h), torch.ones_like(h), unit(h))


@hardware.with_gradients()
@hardware.within_memory("train_size or test_size")
def evaluate(
    run: Run | str | Path | nn.Module,
    device: str = "auto",
    *,
    batch_statistics: bool = False,
    **settings: Any,
) -> Scores:
    """Score a run, a run folder or a module on a test split. The model is left as it was.

    A module maps float images [N, 3, H, W] in [0, 1] to features [N, K], and needs `data`, as `train` takes
    it. A run is scored on its own data unless `data` is given. The other `settings` are `classes`, `labels`,
    `train_size`, `test_size`, `holdout`, `sky_prevalence`, `probe_epochs` and, for a module, `image_size`.
    With `batch_statistics`, the features g come from batch norm in training mode, as in the authors' script.
    """
    if not isinstance(device, str | torch.device):
        raise UserError(f"the second argument is the device; got {type(device).__name__}. Give data as data=")
    place = hardware.choose_device(device)
    foreign = isinstance(run, nn.Module) and not isinstance(run, Encoder)
    if unknown := settings.keys() - {*SETTINGS, *["image_size"] * foreign}:
        raise UserError(f"evaluate takes the settings {', '.join(SETTINGS)}; got {min(unknown)}")
    if isinstance(run, nn.Module):
        if "data" not in settings:
            raise UserError("a module needs data to be scored on, as in evaluate(module, data='cifar10')")
        (model, data), collapsed = _with_data(run, settings, ReadingRules()), None
    else:
        (run := opened(run)).warn_if_unfinished()
        (model, data), collapsed = _of_run(run, settings), warn_if_collapsed(run)
    with hardware.seeded(place, 0):  # a user's gate may be random at test time too
        scores = _scores(on_device(model, place), data, place, batch_statistics)
    scores["collapsed"] = int(scores["collapsed"] if collapsed is None else collapsed)
    gateless = foreign or model.config.head != "gated"
    omitted = ("gates_open", "passed", "consistency_gate_off") if gateless else ()
    return Scores({name: scores[name] for name in LABELS if name in scores and name not in omitted})


def _of_run(run: Run, settings: dict[str, Any]) -> tuple[Encoder, Dataset]:
    """Whatever the settings, a run is scored on no image that it is known to have trained on."""
    config, other = run.config, "data" in settings
    if not other and settings.get("holdout", 0) > config.holdout:
        raise UserError(f"the run held out {config.holdout} images, and may have trained on any more")
    forgetful = config.data not in BUILT_IN and not run.memory and not other
    if forgetful and run.manifest.get("data_fingerprint") != run.data.fingerprint():
        doubt = "so the model may have seen some test images"
        warnings.warn(f"{config.data} has changed since training, {doubt}", stacklevel=3)
    changed = {name: value for name, value in settings.items() if other or value != getattr(config, name)}
    sizes = {split: changed.get(f"{split}_size") for split in ("train", "test")}
    if changed.keys() <= {"probe_epochs", *["train_size", "test_size"] * bool(run.memory)}:
        data, model = run.data, copy.copy(run.model)
        model.config = config.replace(**changed)
        own = {name: getattr(config, f"{name}_size") for name in sizes}
        if all(size is None or not own[name] or 0 < size <= own[name] for name, size in sizes.items()):
            cut = {name: getattr(data, name).subset(size or 0) for name, size in sizes.items()}
            return model, dataclasses.replace(data, **cut)
    reading = dataclasses.replace(run.reading, book_order=run.reading.book_order or other)
    model, data = _with_data(run.model, settings, reading)
    trained = [image for _, image in (run.memory or {}).get("train", ())]
    return model, dataclasses.replace(data, test=splitting.unseen(data.test, trained, model.config.data))


def _with_data(module: nn.Module, settings: dict[str, Any], reading: ReadingRules) -> tuple[Encoder, Dataset]:
    """A copy of the module on the CPU, and the data that `settings` name."""
    model = copy.deepcopy(module).cpu()
    config = model.config if isinstance(model, Encoder) else Config.preset("lite")
    # How the run's own data was cut up says nothing about other data.
    whole = {"classes": "", "labels": "", "class_names": "", "holdout": 0} if "data" in settings else {}
    config = configured(config.replace(frozen_from=config.frozen_from and "cl"), whole | settings, reading)
    found = resolved(config.replace(backbone="small"))
    if found.stored != config.stored:
        raise UserError(f"the model takes {'images' if found.stored else 'stored views'}; the data has none")
    if found.stored and found.backbone != config.backbone:
        raise UserError(f"the model takes stored views of width {model.width}; the data's differ")
    config = config.replace(labels=found.labels)
    if not isinstance(model, Encoder):
        return _Foreign(model, config), load_data(config, reading)
    model.config = config
    return model, load_data(config, reading)


def _scores(model: Encoder, data: Dataset, place: torch.device, batch_statistics: bool) -> dict[str, float]:
    config, train, test = model.config, data.train, data.test
    h = split_features(model, test)
    if batch_statistics:
        z, mask, g = stages_by_batch_statistics(
            model, h if config.stored else test.images, ("z", "mask", "g")
        )
    else:
        z, mask, g = head_stages(model, h, ("z", "mask", "g"))
    scores = {
        "active_ratio": (g != 0).any(dim=0).float().mean().item(),
        "density": (g.abs() > ACTIVE).float().mean().item(),
        "gates_open": (mask > 0.5).float().mean().item(),
        "passed": share_passed(z, mask).item(),
        "collapsed": has_collapsed(int((g.abs() > ACTIVE).any(dim=0).sum()), g.shape[1]),
        "test_images": len(test),
    }
    if train.labels is None or test.labels is None:
        warnings.warn(
            "there are no labels: consistency, entropies, retrieval, kNN and probe need them", stacklevel=2
        )
        return scores

    scores |= class_scores(g, test.labels) | retrieval_scores(g.to(place), test.labels.to(place))
    scores["consistency_gate_off"] = interpretability(z, test.labels).consistency

    train = train.where(train.labels >= 0)
    if not len(train):
        return scores
    train_h, epochs = split_features(model, train), config.probe_epochs
    by_class = [tensor.to(place) for tensor in (train_h, train.labels, h, test.labels)]  # type: ignore[union-attr]
    scores["knn_top1"] = knn_accuracy(*by_class)  # type: ignore[arg-type]
    # Fresh crops would run a frozen backbone once an epoch, which is what its cache is there to avoid.
    crops = config.probe_views and not config.frozen
    fresh = _cropped_features(model, train.images, place) if crops else None
    scores["linear_top1"], scores["linear_top5"] = linear_probe(*by_class, epochs, fresh)  # type: ignore[arg-type,call-arg]
    if train.backgrounds is not None and test.backgrounds is not None:
        (train_g,) = head_stages(model, train_h, ("g",))
        for name, seen, unseen in (("background_top1", train_h, h), ("background_gated_top1", train_g, g)):
            scores[name] = linear_probe(seen, train.backgrounds, unseen, test.backgrounds, epochs)[0]
    return scores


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
