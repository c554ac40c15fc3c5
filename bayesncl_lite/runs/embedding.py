"""A trained model's features and gates for any images, with their file names."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..data import Split
from ..model import Encoder
from ..readers import load_all, objects, stored_side
from ..readers.source import Entry, Source, warn_of_images
from ..scoring.kinds import kinds_of
from ..system import UserError, disk_arrays, hardware, outputs
from ..system.files import replacing
from ..system.formats import write_csv
from .encoding import backbone_features, cached_features, head_stages, on_device, plain_store, split_features
from .folder import Run, opened

STAGES = {"features": "g", "gates": "mask", "alpha": "alpha", "backbone": "h", "z": "z"}
BATCH = 256


@dataclass(frozen=True)
class Embedding:
    """Row i of every tensor belongs to `names[i]`."""

    names: list[str]  # paths below the folder that was given
    labels: list[str] | None  # class names, if every image has one
    features: Tensor  # [N, K] g: gated, of unit length
    gates: Tensor  # [N, K] the mask: 1 is open
    alpha: Tensor  # [N, K]
    backbone: Tensor  # [N, D] h
    z: Tensor  # [N, K] before the gates. A feature is blocked where z is active and its gate is closed.
    inputs: tuple[Path, ...] = ()  # what it was made from, which `save` never replaces

    @property
    def kind(self) -> Tensor:
        """[N]: each image's largest feature, or -1 if none fires."""
        return kinds_of(self.features)

    def save(self, path: str | Path) -> list[Path]:
        """Write one .npz with everything, or NAME.csv and NAME.gates.csv. Returns what was written."""
        paths = destinations(path, self.inputs)
        text = {"names": self.names} | ({"labels": self.labels} if self.labels else {})
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(replacing(path)) for path in paths]
            if len(files) == 1:
                columns: dict[str, Any] = {key: np.array(values) for key, values in text.items()}
                columns |= {key: getattr(self, key).numpy() for key in (*STAGES, "kind")}
                np.savez(files[0], **columns)
                return paths
            front = pd.DataFrame(text).rename(columns={"names": "file", "labels": "label"})
            tables = front.assign(kind=self.kind.numpy()), front
            arrays = {"g": self.features, "gate": self.gates}
            for file, table, (prefix, values) in zip(files, tables, arrays.items(), strict=True):
                write_csv(table.join(pd.DataFrame(values.numpy()).add_prefix(prefix)), file)
                file.flush()  # so that a full disk shows before either file is replaced
        return paths


def destinations(path: str | Path, inputs: Sequence[Path]) -> list[Path]:
    """The files that `Embedding.save` writes."""
    gates = (
        [(Path(path).with_suffix(".gates.csv"), outputs.GATES)] if str(path).lower().endswith(".csv") else []
    )
    return outputs.writable([(path, outputs.EMBEDDING), *gates], inputs)


@hardware.isolated()
@hardware.within_memory("the number of images")
def embed(run: Run | str | Path, images: Any, device: str = "auto") -> Embedding:
    """Encode an image file, every image below a folder, an .npz file, a Dataset or arrays.

    A run on stored views takes features [N, D] in their place.
    """
    run, paths = opened(run), objects.paths_in(images)
    (source, readable), where = inputs_for(run, images), paths[0] if paths else "the data"
    model = on_device(run.model, hardware.choose_device(device))
    run.warn_if_unfinished()
    entries: list[Entry] = []
    stages: list[Tensor] = []
    store = plain_store(model) if model.config.frozen and not model.config.stored else None
    while batch := list(itertools.islice(readable, BATCH)):
        pixels = torch.from_numpy(np.stack([image for _, image in batch]))
        h = cached_features(model, store, pixels) if store else backbone_features(model, pixels)
        parts = _stages(run, model, h)
        stages = stages or [disk_arrays.allocate((len(source.entries), p.shape[1]), p.dtype) for p in parts]
        for stage, part in zip(stages, parts, strict=True):
            stage[len(entries) : len(entries) + len(batch)] = part
        entries += [entry for entry, _ in batch]
    if not entries:
        name, cause = next(iter(source.skipped.items()))
        raise UserError(f"{where} has no readable image ({name}: {cause})")
    warn_of_images(source.skipped, source.dark, where)
    labels = [entry.label for entry in entries if entry.label is not None]
    features, gates, alpha, h, z = (stage[: len(entries)] for stage in stages)
    names = [entry.name for entry in entries]
    return Embedding(names, labels or None, features, gates, alpha, h, z, (*paths, *run.inputs))


@hardware.isolated()
@hardware.within_memory("the number of images")
def embed_all(run: Run, device: str = "auto") -> tuple[Split, Embedding]:
    """Every image of a run's data, row for row with its features. Those of `run.data.test` come first.

    The others were trained on, left out or added since. Of a built-in data set it gives the test images.
    """
    images = run.data.test
    if images.names is not None:
        with warnings.catch_warnings(action="ignore"):  # `run.data` has given them
            whole = load_all(run.config, run.reading)
        place = {name: number for number, name in enumerate(images.names)}
        places = torch.tensor([place.get(name, len(place)) for name in whole.names or ()])
        images = whole.take(places.argsort(stable=True))
    names, labels = list(images.names or (f"image {row}" for row in range(len(images)))), None
    if images.labels is not None and (images.labels >= 0).all():
        labels = [run.data.classes[number] for number in images.labels.tolist()]
    encoded = run.with_cached_features(images)
    model = on_device(run.model_for(encoded), hardware.choose_device(device))
    features, gates, alpha, h, z = _stages(run, model, split_features(model, encoded))
    return images, Embedding(names, labels, features, gates, alpha, h, z, tuple(run.inputs))


def _stages(run: Run, model: Encoder, h: Tensor) -> list[Tensor]:
    stages = head_stages(model, h, tuple(STAGES.values()))
    if not all(stage.isfinite().all() for stage in stages):
        raise UserError(f"the weights of {run.folder} give NaN or infinity; they may be damaged")
    return stages


def inputs_for(run: Run, data: Any) -> tuple[Source, Iterator[tuple[Entry, np.ndarray]]]:
    """What `data` holds, and each readable row as the run takes it: uint8 [H, H, 3], or features [D]."""
    side = stored_side(run.config, run.reading)
    source = objects.source_of(data, side, run.reading)
    if not run.config.stored:
        if source.width:
            raise UserError(f"the run takes pictures, not features [N, {source.width}]")
        return source, source.squares(side, run.reading)
    if source.width and source.width != run.model.head.width:
        raise UserError(
            f"the run was trained on embeddings of width {run.model.head.width}, "
            f"but these have width {source.width}"
        )
    if not source.width:
        raise UserError(
            "the run was trained on stored views, so it has no backbone for a picture. Give features "
            f"[N, {run.model.head.width}], such as run.data.scored.views[:1, 0], or an .npy file of them"
        )
    first_views = (np.array(row, np.float32, ndmin=2)[0] for row in source.pictures())
    return source, zip(source.entries, first_views, strict=True)
