"""Turn a checkpoint of BayesNCL's or NCL's published code into a run."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..config import Config
from ..data import cifar
from ..model import Encoder
from ..parts.backbones import pixel_norm
from ..readers import load_data
from ..system import UserError, hardware, hashing
from ..system.formats import load_tensors
from . import claiming
from .checkpoint import Checkpoint
from .folder import Run
from .job import Job
from .settings import resolved

SETTINGS = (
    *("data", "classes", "labels", "class_names", "method", "normalisation", "image_size"),
    *("train_size", "test_size", "probe_epochs", "probe_views"),
)
UNUSED = ("classifier.", "backbone.fc.")
Weights = dict[str, Tensor]


def import_checkpoint(path: Path, out: Path, **settings: Any) -> Run:
    """The weights give the model's shape. `settings` give the data, and what weights cannot tell."""
    weights = _renamed(_state_dict(path))
    config = resolved(_described(weights, settings, path))
    with torch.device("meta"):
        wanted = {name: tensor.shape for name, tensor in Encoder.of(config).weights().items()}
    found = {name: tensor.shape for name, tensor in weights.items()}
    if odd := sorted(name for name in wanted.keys() | found.keys() if wanted.get(name) != found.get(name)):
        raise UserError(
            f"{path} does not fit a {config.backbone} at {config.image_size} px with the paper's heads: "
            f"{len(odd)} tensors are missing, extra or of another shape, first {odd[0]}"
        )
    if damaged := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise UserError(f"{path} is damaged: {damaged[0]} holds NaN or infinity")
    origin = {"file": path.name, "sha256": hashing.contents(path)}
    with claiming.claimed(out, Job(config, load_data(config), hardware.CPU, imported=origin)):
        Checkpoint({f"model.{name}": x.clone() for name, x in weights.items()}).write(out, finished=True)
    return Run(out)


def _state_dict(path: Path) -> Weights:
    saved = load_tensors(path)
    state = saved.get("state_dict", saved) if isinstance(saved, dict) else None
    if isinstance(state, dict):  # DistributedDataParallel and torch.compile put their names into the keys
        state = {re.sub(r"^(module\.)+", "", str(k).replace("_orig_mod.", "")): x for k, x in state.items()}
    needed = ("backbone.conv1.weight", "projector.0.weight", "projector.2.weight")
    for name in needed:
        if not (isinstance(state, dict) and isinstance(state.get(name), Tensor) and state[name].ndim > 1):
            raise UserError(f"{path} is no checkpoint of BayesNCL's or NCL's code: it has no matrix {name}")
    assert isinstance(state, dict)
    return {str(k): x for k, x in state.items() if isinstance(x, Tensor) and not str(k).startswith(UNUSED)}


def _renamed(state: Weights) -> Weights:
    """Under the names of `Encoder`. The gate's linear layers keep their order, whatever lies between them."""
    layers = list(dict.fromkeys(name.rpartition(".")[0] for name in state if name.startswith("gating_head.")))

    def ours(name: str) -> str:
        layer, _, kind = name.rpartition(".")
        return (
            f"gate.{2 * layers.index(layer)}.{kind}"
            if layer in layers
            else re.sub(r"^backbone", "backbone.1", name)
        )

    return {ours(name): tensor for name, tensor in state.items()}


def _described(weights: Weights, settings: dict[str, Any], path: Path) -> Config:
    depth = sum(name.startswith("gate.") and name.endswith(".weight") for name in weights)
    method = settings.get("method", "bayesncl" if depth else None)
    if depth and method != "bayesncl":
        raise UserError(f"{path} has a gate, so its method is bayesncl; got {method}")
    if not depth and method not in ("cl", "ncl"):
        raise UserError(
            f"{path} has no gate, and CL's weights look like NCL's; give --method cl or --method ncl"
        )
    small = weights["backbone.1.conv1.weight"].shape[-1] == 3  # the stem for CIFAR
    if small != (settings["data"] in cifar.NAMES) and "normalisation" not in settings:
        raise UserError(
            f"{path} was trained on {'small' if small else 'large'} images, and {settings['data']} does not "
            "tell with which mean and standard deviation; give --normalisation cifar10, cifar100 or imagenet"
        )
    shape = {
        "backbone": "resnet50" if "backbone.1.layer1.0.conv3.weight" in weights else "resnet18",
        "hidden": len(weights["projector.0.weight"]),
        "dimensions": len(weights["projector.2.weight"]),
        "gate_depth": depth or Config.gate_depth,
    }
    # Fresh crops for the linear probe would take hours on a CPU.
    usual = {"method": method, "epochs": 0, "probe_views": False}
    config = Config.preset("paper-cifar" if small else "paper-imagenet100", **shape | usual | settings)
    return config.replace(normalisation=pixel_norm(config))
