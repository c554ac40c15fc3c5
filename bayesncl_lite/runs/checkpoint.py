"""All that training has produced so far, and the files that it is written to."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from ..system import UserError, disk_arrays, hashing
from ..system.files import link_or_copy, write_atomically
from ..system.formats import escape_formula, pack_tensors, read_tensors, write_tensors
from .folder import BACKBONE, CHECKPOINT, DYNAMICS, HISTORY, WEIGHTS


@dataclasses.dataclass
class Checkpoint:
    """Empty for a run that has not begun."""

    state: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    dynamics: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    scaler: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        path = folder / CHECKPOINT
        if not path.exists():
            if (folder / WEIGHTS).exists():
                raise UserError(
                    f"{folder} has no {CHECKPOINT} to resume from; fresh=True or --fresh trains it again"
                )
            return cls()
        tensors, metadata = read_tensors(path)
        stated = metadata.pop("checksum", None)
        if stated and stated != _checksum(tensors, metadata):
            raise UserError(f"{path} is damaged: its contents do not match its checksum")
        history, scaler = json.loads(metadata["history"]), json.loads(metadata["scaler"])
        return cls(tensors, _under("dynamics.", tensors), history, scaler)

    def write(self, folder: Path, finished: bool, notes: dict[str, str] | None = None) -> None:
        """The checkpoint goes first: after a kill, the other files are written again from it.

        `notes` are the metadata of the weights' file.
        """
        tensors = self.state | {f"dynamics.{name}": values for name, values in self.dynamics.items()}
        metadata = {"history": json.dumps(self.history), "scaler": json.dumps(self.scaler)}
        write_tensors(folder / CHECKPOINT, tensors, metadata | {"checksum": _checksum(tensors, metadata)})
        write_tensors(folder / WEIGHTS, _under("model.", self.state), notes)
        write_tensors(folder / DYNAMICS, self.dynamics)
        history = pd.DataFrame(self.history or {"epoch": []}).rename(columns=escape_formula)
        write_atomically(folder / HISTORY, history.to_csv(index=False))
        if finished:
            (folder / CHECKPOINT).unlink()


def damage_in(folder: Path) -> str | None:
    """What is wrong with the folder's checkpoint, if it has one that cannot be read."""
    try:
        if (folder / CHECKPOINT).exists():
            Checkpoint.read(folder)
    except UserError as error:
        return str(error)
    return None


def save_backbone(folder: Path, weights: dict[str, Tensor]) -> None:
    """Runs on one pretrained backbone share one copy of it on disk, through hard links to the cache."""
    if (folder / BACKBONE).exists() or not weights:
        return
    packed = pack_tensors(weights)
    name = hashlib.sha256(packed).hexdigest()
    cached = disk_arrays.cache_folder("backbones", f"{name[:16]}.safetensors")
    with disk_arrays.filling(cached.parent):
        if not cached.exists() or hashing.contents(cached) != name:
            write_atomically(cached, packed)
        link_or_copy(cached, folder / BACKBONE)


def _checksum(tensors: dict[str, Tensor], metadata: dict[str, str]) -> str:
    return hashing.of_tensors((tensors[key] for key in sorted(tensors)), json.dumps(metadata, sort_keys=True))


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
