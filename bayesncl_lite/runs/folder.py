"""A run is a folder. This module owns its format.

run.json                 format version, settings, commit, fingerprints of the code and the data
images.json              for a user's data: the name and hash of each image that is trained or tested on
sketches.safetensors     for a user's data: a few numbers for each training image, to tell near copies by
history.csv              a row for each finished epoch
weights.safetensors      the encoder, with its self-check in the file's metadata
backbone.safetensors     a pretrained backbone, which weights.safetensors then leaves out
dynamics.safetensors     AF, GV and SC of each feature, as "<epoch>.<name>"
checkpoint.safetensors   history, weights, dynamics and optimiser in one file; only while unfinished
"""

import contextlib
import dataclasses
import functools
import json
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from .. import legacy
from ..config import BUILT_IN, PARTS, Config
from ..data import Dataset, ReadingRules, Split, balanced_order
from ..gates import Encoding
from ..model import Encoder
from ..parts import registry
from ..parts.pretrained import Description, preprocessing_in, without_download
from ..readers import load_data
from ..readers.copies import Seen
from ..readers.splitting import SplitRecord, unseen
from ..scoring.collapse import features_collapsed, loss_collapsed
from ..scoring.dynamics import correlations
from ..system import UserError, hardware, hashing
from ..system.formats import read_own_csv, read_tensors, unescape_formula
from ..system.locations import MODELS
from . import feature_cache, self_check
from .encoding import encode, encode_features, head_stages, split_features

FORMAT_VERSION = 2
MANIFEST, IMAGES, HISTORY, LOCK = "run.json", "images.json", "history.csv", ".lock"
WEIGHTS, DYNAMICS, CHECKPOINT = "weights.safetensors", "dynamics.safetensors", "checkpoint.safetensors"
BACKBONE, SKETCHES = "backbone.safetensors", "sketches.safetensors"
HISTORY_COLUMNS = ["epoch", "loss", "contrastive", "kl", "gates_open", "density", "seconds"]  # in every run
SAVED = (HISTORY, CHECKPOINT, WEIGHTS, DYNAMICS)
FILES = (MANIFEST, IMAGES, SKETCHES, BACKBONE, *SAVED)
PLACES = ("data", "classes", "labels", "class_names")  # the settings that name a user's files
SEEN_BY_BACKBONE = "seen_by_backbone"  # in IMAGES: hashes of what a frozen run was trained on
COLLAPSE_IMAGES = 2_000  # enough to judge a collapse by


class Run:
    """A run folder, opened for reading."""

    def __init__(self, folder: str | Path, **places: str | Path | None) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise UserError(f"need a run or the path of its folder; got {type(folder).__name__}")
        self.folder = run_folder(folder)
        path = self.folder / MANIFEST
        if not path.is_file():
            raise UserError(f"{self.folder} is not a run: it has no {MANIFEST}{_shipped_hint(folder)}")
        try:
            self.manifest: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
            version, settings = int(self.manifest["format_version"]), dict(self.manifest["config"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is truncated or damaged: {error}") from None
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {version}; this version reads up to {FORMAT_VERSION}, so upgrade"
            )
        if unknown := places.keys() - {*PLACES}:
            raise UserError(f"only {', '.join(PLACES)} can be given anew; got {min(unknown)}")
        for kind in self.manifest.get("parts", {}).keys() & PARTS.keys():
            name = settings.get(kind)
            if name not in PARTS[kind]:
                raise UserError(
                    f"{self.folder} was trained with its own {kind} {name!r}; "
                    f"first call bayesncl_lite.register({kind!r}, {name!r}, ...) in Python"
                )
        moved = {name: Path(place).expanduser().resolve() for name, place in places.items() if place}
        self.config = Config().replace(**legacy.FORMAT_1 | settings | moved)
        if moved.keys() - {"class_names"} and settings.get("data") in BUILT_IN:
            raise UserError(f"{self.folder} was trained on {settings['data']}, which has no place to name")

    def __repr__(self) -> str:
        return f"<Run: {method_name(self.config)} on {self.config.data}, {len(self.history)} epochs>"

    @property
    def history(self) -> pd.DataFrame:
        """A row for each finished epoch."""
        path = self.folder / HISTORY
        if not path.exists():
            return pd.DataFrame({"epoch": []})
        rows = read_own_csv(path, HISTORY_COLUMNS if self.config.epochs else ["epoch"], [])
        return rows.rename(columns=unescape_formula)

    @property
    def finished(self) -> bool:
        published = (self.folder / HISTORY).exists() and not (self.folder / CHECKPOINT).exists()
        return published and len(self.history) == self.config.epochs

    def warn_if_unfinished(self) -> None:
        if not self.finished:
            warnings.warn(
                f"{self.folder} has {len(self.history)} of its {self.config.epochs} epochs", stacklevel=3
            )

    @functools.cached_property
    @hardware.isolated()
    def collapsed(self) -> bool:
        """Whether the scored images' features say next to nothing, or the loss has gone back towards chance.

        Where the run's images cannot be read, only the loss is judged.
        """
        config = self.config
        if not (config.epochs or "imported" in self.manifest):
            return False
        if config.epochs and config.uses_info_nce:
            batch = min(config.batch_size, self.manifest.get("train_images", math.inf))
            if loss_collapsed(self.history.contrastive.tolist(), math.log(2 * batch - 1)):
                return True
        try:
            images = self.with_cached_features(self.data.scored)
        except UserError:
            return False
        model, rows = self.model_for(images), balanced_order(images.labels, len(images))[:COLLAPSE_IMAGES]
        with hardware.seeded(hardware.CPU, 0):
            (g,) = head_stages(model, split_features(model, images, rows), ("g",))
        if config.is_baseline:  # on a small set, k-means leaves most features without a centre
            g = g[:, model.projector.get_parameter("weight").any(dim=1)]
        return features_collapsed(g)

    def warn_if_collapsed(self) -> None:
        if self.collapsed:
            advice = (
                "fewer dimensions" if self.config.is_baseline else "a lower learning_rate or a shorter run"
            )
            warnings.warn(
                f"the run in {self.folder} has collapsed, so its scores mislead; try another seed, {advice}",
                stacklevel=3,
            )

    def weights_digest(self) -> str:
        """A hash of the weights."""
        return hashing.of_files([self.folder / WEIGHTS, *self.folder.glob(BACKBONE)])

    def backbone_weights(self) -> dict[str, Tensor]:
        """The state dict of the backbone."""
        if (self.folder / BACKBONE).exists():
            return read_tensors(self.folder / BACKBONE)[0]
        weights = read_tensors(self.folder / WEIGHTS)[0]
        return {k.removeprefix("backbone."): x for k, x in weights.items() if k.startswith("backbone.")}

    @property
    def stored_self_check(self) -> str | None:
        """None for an imported run, and for one that has saved no weights."""
        return self._metadata().get(self_check.KEY)

    def _metadata(self) -> dict[str, str]:
        path = self.folder / WEIGHTS
        return read_tensors(path)[1] if path.exists() else {}

    @functools.cached_property
    def model(self) -> Encoder:
        """The encoder on the CPU in evaluation mode: an ordinary `nn.Module`."""
        return self._load(self.config, self.backbone_weights())

    def with_cached_features(self, split: Split) -> Split:
        """`split` with a pretrained backbone's features as its `views`, if the cache has them all."""
        address = self.description and self._metadata().get(feature_cache.KEY)
        if not (address and split.hashes):
            return split
        return dataclasses.replace(split, views=feature_cache.read_if_complete(address, split.hashes))

    def model_for(self, *splits: Split) -> Encoder:
        """The model or, if these have their features, its head alone. A large backbone is slow to load."""
        widths = [split.views.shape[2] for split in splits if split.views is not None]
        if not self.description or len(widths) < len(splits):
            return self.model
        return self._load(self.config.replace(backbone=f"stored:{widths[0]}"), {})

    @hardware.isolated()
    def _load(self, config: Config, backbone: dict[str, Tensor]) -> Encoder:
        weights, metadata = read_tensors(self.folder / WEIGHTS)
        weights |= {f"backbone.{name}": x for name, x in backbone.items()}
        if damaged := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise UserError(f"{self.folder / WEIGHTS} is damaged: {damaged[0]} holds NaN or infinity")
        with hardware.seeded(hardware.CPU, 0), without_download(self.description):
            model = Encoder.of(config)
        try:
            model.load_weights(weights)
        except RuntimeError:
            raise UserError(f"{self.folder / WEIGHTS} does not fit the model in {MANIFEST}") from None
        if "standardiser_epsilon" in self.manifest:
            model.head.standardise.eps = self.manifest["standardiser_epsilon"]
        model = model.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        stored = metadata.get(self_check.KEY)
        if stored and not self_check.gives_the_same_features(model, stored):
            code = registry.named(self.config) or "the code"
            raise UserError(
                f"{self.folder} would not give the features that it gave when it was saved, so "
                f"{code} has changed or its weights are damaged; restore it, or train again"
            )
        return model

    @functools.cached_property
    @hardware.isolated()
    def data(self) -> Dataset:
        """The images that the run was trained and is evaluated on."""
        if self.config.data not in BUILT_IN and not Path(self.config.data).exists():
            raise UserError(
                f"{self.config.data} is gone; if the images have moved, name the place with --data"
            )
        record = self.split_record
        data = load_data(self.config, self.reading, record)
        # A file that was found by its name alone may now be a copy of a training image.
        is_same = not record or set(data.test.hashes or ()) <= {image for _, image in record["test"]}
        return without_seen(data, self.seen_by_backbone if is_same else self.images_seen, self.config)

    @property
    def description(self) -> Description:
        """What it takes, besides the weights, to build a pretrained backbone again."""
        return self.manifest.get("pretrained", {})

    @property
    def reading(self) -> ReadingRules:
        """How the run's images are read. A run that an earlier version stored keeps the rules of its time."""
        levels, preprocessing = self.manifest.get("levels"), preprocessing_in(self.description)
        book_order = self.manifest.get("book_order", False)
        return ReadingRules(
            book_order, levels and tuple(levels), preprocessing, legacy.rules_of(self.manifest)
        )

    @property
    def split_record(self) -> SplitRecord | None:
        """For a user's data, the name and the hash of each image under `train` and `test`."""
        stored = self._images()
        return {split: stored[split] for split in ("train", "test")} if "train" in stored else None

    @property
    def seen_by_backbone(self) -> Seen:
        """The images that the run named by `frozen_from` was trained on."""
        hashes = self._images().get(SEEN_BY_BACKBONE)
        if hashes is None and self.split_record and self.config.frozen_from:  # 81dfd93 did not list them
            with contextlib.suppress(UserError, OSError):
                source = Run(self.config.frozen_from)
                if source.weights_digest() == self.manifest.get("frozen_weights"):
                    return source.images_seen
        return self._seen(hashes or (), SEEN_BY_BACKBONE)

    @property
    def images_seen(self) -> Seen:
        """Those of a user's images that any of the weights were trained on."""
        trained = [image for _, image in self._images().get("train", ())]
        return self._seen(trained, "train").joined(self.seen_by_backbone)

    def _seen(self, hashes: Sequence[str], key: str) -> Seen:
        path = self.folder / SKETCHES
        return Seen(tuple(hashes), read_tensors(path)[0][key]) if path.exists() else Seen(tuple(hashes))

    def _images(self) -> dict[str, Any]:
        path = self.folder / IMAGES
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise UserError(f"{path} is truncated or damaged: {error}") from None

    @property
    def inputs(self) -> list[Path]:
        """What the run needs in order to be opened and evaluated."""
        places = [getattr(self.config, name) for name in PLACES] + [self.manifest["config"].get("data")]
        return [*(self.folder / name for name in FILES), *(Path(place) for place in places if place)]

    def default_output(self, name: str) -> Path:
        """In the run's folder; for one of the book's models, in the working directory."""
        return Path(f"{self.folder.name}-{name}") if self.folder.parent == MODELS else self.folder / name

    @hardware.isolated()
    def encode(self, images: Tensor | None = None) -> Encoding:
        """Every stage of the encoder for uint8 images [N, H, W, 3]; by default, for `data.scored`."""
        if images is None:
            return encode_features(self.model, split_features(self.model, self.data.scored))
        return encode(self.model, images)

    @property
    def dynamics(self) -> dict[int, dict[str, Tensor]]:
        """By epoch, [K] tensors: those of `dynamics.activity`, and each of `dynamics.GV_DEFINITIONS`."""
        snapshots: dict[int, dict[str, Tensor]] = {}
        for key, values in read_tensors(self.folder / DYNAMICS)[0].items():
            epoch, name = key.split(".")
            snapshots.setdefault(int(epoch), {})[name] = values
        return dict(sorted(snapshots.items()))

    def correlations(self, gv: str = "gv") -> pd.DataFrame:
        """Spearman's AF-GV, AF-SC and GV-SC at each recorded epoch."""
        rows = [{"epoch": epoch, **correlations(snapshot, gv)} for epoch, snapshot in self.dynamics.items()]
        return pd.DataFrame(rows)


def load(folder: str | Path, **places: str | Path | None) -> Run:
    """Open a run folder or, by its name, one of the book's models. `load(folder).model` is the encoder.

    If the run's files have moved, `data`, `classes`, `labels` and `class_names` give their new places.
    """
    return Run(folder, **places)


def saved_run(folder: Path) -> Run | None:
    """The run in `folder`, unless there is none or it has saved nothing yet."""
    if (folder / MANIFEST).exists() and any((folder / name).exists() for name in SAVED):
        return Run(folder)
    return None


def runs_under(root: Path, finished_too: bool) -> Iterator[Run]:
    """The stopped runs in the subfolders of `root`. Those that cannot be opened are left out."""
    for path in sorted(root.glob(f"*/{HISTORY if finished_too else CHECKPOINT}")):
        with contextlib.suppress(UserError):
            yield Run(path.parent)


def opened(run: Run | str | Path) -> Run:
    """A run, given itself or its folder."""
    return run if isinstance(run, Run) else Run(run)


def run_folder(folder: str | Path) -> Path:
    """The folder or, if there is none, the book's model of that name."""
    path = Path(folder).expanduser()
    return MODELS / path if not path.exists() and len(path.parts) == 1 and (MODELS / path).is_dir() else path


def _shipped_hint(folder: str | Path) -> str:
    names = ", ".join(sorted(path.name for path in MODELS.iterdir()))
    return f". The book's models are {names}" if str(folder).startswith(BUILT_IN) else ""


def method_name(config: Config) -> str:
    """What is trained."""
    return config.method if config.head == "gated" else config.head


def without_seen(data: Dataset, seen: Seen, config: Config) -> Dataset:
    """Without the test images that were `seen` in training, or are near copies of such."""
    if not (seen.hashes and data.held_out):
        return data
    return dataclasses.replace(data, test=unseen(data.test, seen.copies_in(data.test), config.data))
