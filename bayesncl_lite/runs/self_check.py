"""A run's self-check: what its model gave for fixed inputs when it was saved.

It shows whether today's code, with whatever is registered or patched, would give the same.
"""

import base64
import copy

import safetensors.torch
import torch
from torch import Tensor

from ..model import Encoder
from ..system import hardware
from .encoding import evaluating

KEY = "probe"  # in the metadata of the weights' file
ROWS = 32
FLIPS = 2  # rows in which rounding may flip a gate that sits at its threshold
LOSS, GRADIENT = "loss.", "gradient"


def record(model: Encoder, h: Tensor) -> dict[str, str]:
    """For the weights' metadata: the outputs and losses for some features [N, D] and two fixed images."""
    h = h[:ROWS].bfloat16().contiguous()
    on_cpu = model if model.device == hardware.CPU else copy.deepcopy(model).cpu()
    outputs = {name: x.half() for name, x in _outputs(on_cpu, h).items()}
    packed = safetensors.torch.save(outputs | _losses(on_cpu, h) | {"h": h})
    return {KEY: base64.b64encode(packed).decode()}


def gives_the_same_features(model: Encoder, stored: str) -> bool:
    then = safetensors.torch.load(base64.b64decode(stored))
    for name, now in _outputs(model, then["h"]).items():
        allowed = FLIPS * len(now) // ROWS if name == "g" else 0
        if now.shape != then[name].shape or _rows_changed(now, then[name]) > allowed:
            return False
    return True


def gives_the_same_loss(model: Encoder, stored: str) -> bool:
    """Also true where the check cannot tell: it holds no loss, or a flipped gate has moved the loss."""
    then = safetensors.torch.load(base64.b64decode(stored))
    terms = [name for name in then if name.startswith(LOSS)]
    if not terms or _rows_changed(_outputs(model, then["h"])["g"], then["g"]):
        return True
    now = _losses(model, then["h"])
    if now.keys() - {GRADIENT} != set(terms):
        return False
    if GRADIENT in then and not now[GRADIENT].allclose(then[GRADIENT], rtol=0.02, atol=1e-5, equal_nan=True):
        return False
    return all(now[name].allclose(then[name], rtol=1e-4, atol=1e-4, equal_nan=True) for name in terms)


def _rows_changed(now: Tensor, then: Tensor) -> int:
    return int(((now - then).abs() > 2e-3).view(len(now), -1).any(dim=1).sum())


def _outputs(model: Encoder, h: Tensor) -> dict[str, Tensor]:
    size = model.config.image_size
    with hardware.seeded(hardware.CPU, 0), evaluating(model):
        found = {"g": model.head(h.float()).g}
        if not model.config.stored:
            waves = torch.arange(6.0 * size**2).view(2, 3, size, size) / size
            features = model.backbone((waves.sin() * (waves / 7).cos() + 1) / 2).float()
            found["backbone"] = features / features.norm().clamp(min=1e-12)
            found["length"] = features.norm().log1p()[None] / 10
    return {name: x.contiguous() for name, x in found.items()}


def _losses(model: Encoder, h: Tensor) -> dict[str, Tensor]:
    """The loss, its terms, and the size of each weight's gradient, on as many rows as a training step has."""
    if model.config.is_baseline or not model.config.epochs:
        return {}
    head = copy.deepcopy(model.head).eval()  # an objective may keep state, such as a queue
    head.zero_grad()
    rows = torch.arange(2 * min(model.config.batch_size, 256)) % len(h)  # any two rows serve as partners
    with hardware.seeded(hardware.CPU, 0), torch.enable_grad():
        total = head.loss(head(h.float()[rows]))
        if total.requires_grad:
            total.backward()
    sizes = [0.0 if weight.grad is None else weight.grad.norm().item() for weight in head.parameters()]
    terms = {LOSS + name: x.detach().float().clone() for name, x in (head.terms | {"": total}).items()}
    return terms | {GRADIENT: torch.tensor(sizes)}
