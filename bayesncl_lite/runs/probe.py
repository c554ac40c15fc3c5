"""What a model gave when it was saved. It shows whether today's code would give the same."""

import base64
import copy

import safetensors.torch
import torch
from torch import Tensor

from ..model import Encoder
from ..system import hardware
from .encoding import evaluating

ROWS, FLIPS = 32, 2  # rounding may flip a gate that sits at its threshold
LOSS = "loss."


def probe_of(model: Encoder, h: Tensor) -> dict[str, str]:
    """For the weights' metadata: the outputs and losses for some features [N, D], and two fixed images."""
    h = h[:ROWS].bfloat16()
    on_cpu = model if model.device == hardware.CPU else copy.deepcopy(model).cpu()
    found = {name: x.half() for name, x in _outputs(on_cpu, h).items()} | _losses(on_cpu, h)
    return {"probe": base64.b64encode(safetensors.torch.save(found | {"h": h.contiguous()})).decode()}


def gives_the_same_features(model: Encoder, probe: str) -> bool:
    then = safetensors.torch.load(base64.b64decode(probe))
    for name, now in _outputs(model, then["h"]).items():
        allowed = FLIPS * len(now) // ROWS if name == "g" else 0
        if now.shape != then[name].shape or _rows_moved(now, then[name]) > allowed:
            return False
    return True


def gives_the_same_loss(model: Encoder, probe: str) -> bool | None:
    """None if the probe cannot tell: it holds no loss, or a gate has flipped, which moves the loss too."""
    then = safetensors.torch.load(base64.b64decode(probe))
    before = {name: x for name, x in then.items() if name.startswith(LOSS)}
    if not before or _rows_moved(_outputs(model, then["h"])["g"], then["g"]):
        return None
    now = _losses(model, then["h"])
    return now.keys() == before.keys() and all(
        now[name].allclose(x, rtol=1e-4, atol=1e-4, equal_nan=True) for name, x in before.items()
    )


def _rows_moved(now: Tensor, then: Tensor) -> int:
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
    """The loss and each of its terms, on as many rows as a training step has. Any two serve as partners."""
    if model.config.is_baseline or not model.config.epochs:
        return {}
    head = copy.deepcopy(model.head).eval()  # an objective may keep state, such as a queue
    rows = torch.arange(2 * min(model.config.batch_size, 256)) % len(h)
    with hardware.seeded(hardware.CPU, 0), torch.no_grad():
        total = head.loss(head(h.float()[rows]))
    return {LOSS + name: x.float().clone() for name, x in (head.terms | {"": total}).items()}
