"""A run is a folder. This module owns its format.

run.json                 format version, settings, commit, fingerprints of the code and the data
images.json              for a user's data: the name and hash of each image that is trained or tested on
history.csv              a row for each finished epoch
weights.safetensors      the encoder, with a probe of its outputs in the file's metadata
dynamics.safetensors     AF, GV and SC of each dimension, as "<epoch>.<name>"
checkpoint.safetensors   the last three and the optimiser, in one file; only while unfinished
"""

import base64
import copy
import dataclasses
import functools
import hashlib
import json
import math
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from ..config import BUILT_IN, FORMAT_1, PARTS, Config
from ..data import Dataset, ReadingRules, load_data
from ..data.splitting import SplitRecord
from ..gates import Encoding
from ..model import Encoder
from ..parts import registry
from ..parts.pretrained import without_download
from ..scoring.dynamics import correlations, has_collapsed
from ..system import UserError, hardware
from ..system.files import write_atomically
from ..system.formats import read_own_csv, read_tensors, write_tensors
from ..system.locations import MODELS
from .encoding import encode, encode_features, evaluating, split_features

FORMAT_VERSION = 1
MANIFEST, IMAGES, HISTORY, LOCK = "run.json", "images.json", "history.csv", ".lock"
WEIGHTS, DYNAMICS, CHECKPOINT = "weights.safetensors", "dynamics.safetensors", "checkpoint.safetensors"
HISTORY_COLUMNS = ["epoch", "loss", "contrastive", "kl", "gates_open", "density", "seconds"]  # in every run
SAVED = (HISTORY, CHECKPOINT, WEIGHTS, DYNAMICS)
FILES = (MANIFEST, IMAGES, *SAVED)
PLACES = ("data", "classes", "labels", "class_names")  # the settings that name a user's files
PROBE_ROWS, PROBE_FLIPS = 32, 2  # rounding may flip a gate that sits at its threshold
CPU = torch.device("cpu")


class Run:
    """A run folder, opened for reading."""

    def __init__(self, folder: str | Path, **places: str | Path | None) -> None:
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
            if (name := settings.get(kind)) not in PARTS[kind]:
                raise UserError(
                    f"{self.folder} was trained with its own {kind} {name!r}; "
                    f"first call bayesncl_lite.register({kind!r}, {name!r}, ...) in Python"
                )
        moved = {name: Path(place).expanduser().resolve() for name, place in places.items() if place}
        self.config = Config().replace(**FORMAT_1 | settings | moved)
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
        return read_own_csv(path, HISTORY_COLUMNS if self.config.epochs else ["epoch"], [])

    @property
    def finished(self) -> bool:
        published = (self.folder / HISTORY).exists() and not (self.folder / CHECKPOINT).exists()
        return published and len(self.history) == self.config.epochs

    def warn_if_unfinished(self) -> None:
        if not self.finished:
            warnings.warn(
                f"{self.folder} has {len(self.history)} of its {self.config.epochs} epochs", stacklevel=3
            )

    @property
    def collapsed(self) -> bool:
        """Whether hardly a dimension is still active, or the loss has gone back towards its chance level."""
        if not (self.config.epochs and (snapshots := self.dynamics)):
            return False
        used, config = snapshots[max(snapshots)]["af"] > 0, self.config
        chance = math.log(2 * min(config.batch_size, self.manifest.get("train_images", math.inf)) - 1)
        losses = self.history.contrastive.tolist() if config.objective == "infonce" else []
        return has_collapsed(int(used.sum()), len(used), losses, chance)

    def weights_digest(self) -> str:
        """Changes when the weights do."""
        return hashlib.sha256((self.folder / WEIGHTS).read_bytes()).hexdigest()[:16]

    @functools.cached_property
    @hardware.with_gradients()
    def model(self) -> Encoder:
        """The encoder on the CPU in evaluation mode: an ordinary `nn.Module`."""
        weights, metadata = read_tensors(self.folder / WEIGHTS)
        if damaged := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
            raise UserError(f"{self.folder / WEIGHTS} is damaged: {damaged[0]} holds NaN or infinity")
        with hardware.seeded(CPU, 0), without_download():
            model = Encoder(self.config)
        try:
            model.load_state_dict(weights)
        except RuntimeError:
            raise UserError(f"{self.folder / WEIGHTS} does not fit the model in {MANIFEST}") from None
        model = model.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        if "probe" in metadata and not _answers_as_before(model, metadata["probe"]):
            code = " or ".join(f"the {kind} {name!r}" for kind, name in registry.own(self.config).items())
            raise UserError(
                f"{self.folder} would not give the features that it gave when it was saved, so "
                f"{code or 'the code'} has changed or its weights are damaged; restore that, or train afresh"
            )
        return model

    @functools.cached_property
    def data(self) -> Dataset:
        """The images that the run was trained and is evaluated on."""
        if self.config.data not in BUILT_IN and not Path(self.config.data).exists():
            raise UserError(
                f"{self.config.data} is gone; if the images have moved, name the place with --data"
            )
        return load_data(self.config, self.reading, self.memory)

    @property
    def reading(self) -> ReadingRules:
        """How the run's images are read. One whose manifest does not say keeps the rules of its time."""
        levels, known = self.manifest.get("levels"), "levels" in self.manifest
        return ReadingRules(self.manifest.get("book_order", False), levels and tuple(levels), not known)

    @property
    def memory(self) -> SplitRecord | None:
        """For a user's data, the name and the hash of each image under `train` and `test`."""
        if not (path := self.folder / IMAGES).exists():
            return None
        try:
            return json.loads(path.read_bytes())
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

    def encode(self, images: Tensor | None = None) -> Encoding:
        """Every stage of the encoder for uint8 images [N, H, W, 3]; by default, for the test split."""
        if images is None:
            return encode_features(self.model, split_features(self.model, self.data.test))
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


def opened(run: Run | str | Path) -> Run:
    """A run, given itself or its folder."""
    if not isinstance(run, Run | str | Path):
        raise UserError(f"need a run or the path of its folder; got {type(run).__name__}")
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


@dataclasses.dataclass
class Checkpoint:
    """All that training has produced so far. Empty for a run that has not begun."""

    state: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    dynamics: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    scaler: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        if not (folder / CHECKPOINT).exists():
            if (folder / WEIGHTS).exists():
                raise UserError(
                    f"{folder} has weights but no {CHECKPOINT} to resume from; choose another folder"
                )
            return cls()
        tensors, metadata = read_tensors(folder / CHECKPOINT)
        return cls(
            tensors,
            _under("dynamics.", tensors),
            json.loads(metadata["history"]),
            json.loads(metadata["scaler"]),
        )

    def write(self, folder: Path, finished: bool, probe: dict[str, str] | None = None) -> None:
        """The checkpoint goes first: after a kill, the other files are written again from it."""
        tensors = self.state | {f"dynamics.{name}": values for name, values in self.dynamics.items()}
        metadata = {"history": json.dumps(self.history), "scaler": json.dumps(self.scaler)}
        write_tensors(folder / CHECKPOINT, tensors, metadata)
        write_tensors(folder / WEIGHTS, _under("model.", self.state), probe)
        write_tensors(folder / DYNAMICS, self.dynamics)
        write_atomically(folder / HISTORY, pd.DataFrame(self.history or {"epoch": []}).to_csv(index=False))
        if finished:
            (folder / CHECKPOINT).unlink()


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def probe_of(model: Encoder, h: Tensor) -> dict[str, str]:
    """For the weights' metadata: what the model gives for some features [N, D] and for two fixed images."""
    h = h[:PROBE_ROWS].bfloat16()
    on_cpu = model if next(model.parameters()).is_cpu else copy.deepcopy(model).cpu()
    found = {name: x.half() for name, x in _answers(on_cpu, h).items()}
    return {"probe": base64.b64encode(safetensors.torch.save(found | {"h": h.contiguous()})).decode()}


def _answers(model: Encoder, h: Tensor) -> dict[str, Tensor]:
    size = model.config.image_size
    with hardware.seeded(CPU, 0), evaluating(model):
        found = {"g": model.heads(h.float()).g}
        if not model.config.stored:
            waves = torch.arange(6.0 * size**2).view(2, 3, size, size) / size
            features = model.backbone((waves.sin() * (waves / 7).cos() + 1) / 2).float()
            found["backbone"] = features / features.norm().clamp(min=1e-12)
            found["length"] = features.norm().log1p()[None] / 10
    return {name: x.contiguous() for name, x in found.items()}


def _answers_as_before(model: Encoder, probe: str) -> bool:
    then = safetensors.torch.load(base64.b64decode(probe))
    for name, now in _answers(model, then["h"]).items():
        if now.shape != then[name].shape:
            return False
        moved = ((now - then[name]).abs() > 2e-3).view(len(now), -1).any(dim=1)
        if moved.sum() > (PROBE_FLIPS * len(now) // PROBE_ROWS if name == "g" else 0):
            return False
    return True
