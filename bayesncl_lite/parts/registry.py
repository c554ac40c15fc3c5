"""From a setting's value to its code: the built-in parts, and those that `register` adds."""

import copy
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .. import gates
from ..config import MATCHING_OBJECTIVES, PARTS, PRETRAINED, Config, kind_of
from ..gates import Encoding
from ..head import GatedHead, Head
from ..system import UserError, described
from . import backbones, baselines, heads, objectives, pretrained

# Each gives a module from float images [N, 3, H, W] in [0, 1] to features [N, D], and D.
BACKBONES: dict[str, Callable[[Config], tuple[nn.Module, int]]] = {
    "small": lambda config: backbones.small(config),
    "small-uncentred": lambda config: backbones.small_uncentred(config),
    "resnet18-narrow": lambda config: backbones.narrow_resnet(config),
    **dict.fromkeys(("resnet18", "resnet50"), lambda config: backbones.resnet(config)),
    "timm:NAME": lambda config: pretrained.from_timm(config),
    "hf:NAME": lambda config: pretrained.from_transformers(config),
    "stored:D": lambda config: (nn.Identity(), int(config.backbone.partition(":")[2])),
}
ARGUMENTS = {
    "gate": ("logits", "training"),
    "head": ("config", "width"),
    "backbone": ("config",),
    "objective": ("encoding", "config"),
}
_registered: dict[tuple[str, str], Callable] = {}


def register(kind: str, name: str, function: Callable, *, frozen: bool = False) -> None:
    """Make `name` a value of the setting `kind`. Registering a name again replaces it.

    - "head": `function(config, width)` gives a module that takes the place of the projector and the gate.
      It maps features [N, width] to features [N, K], or to those and a dict of extra losses by name.
    - "gate": `function(logits, training)` maps logits [N, K] to a mask [N, K]. It has no weights.
    - "backbone": `function(config)` gives a module from float images [N, 3, H, W] in [0, 1] to [N, D].
      A `frozen` one is not trained.
    - "objective": `function(encoding, config)` gives a scalar for 2N rows, of which row i pairs with
      row i + N. It replaces InfoNCE; a gate's KL term is still added. If it is a module, each run trains
      a copy of its weights.
    """
    if not isinstance(kind, str) or kind not in PARTS:
        raise UserError(f"kind must be one of {', '.join(PARTS)}; got {kind!r}")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .+-]*", name):
        raise UserError(f"a part's name is text of letters, digits, spaces and _ . + -; got {name!r}")
    if name in PARTS[kind] and (kind, name) not in _registered:
        raise UserError(f"{name} is a built-in {kind}; choose another name")
    if frozen and kind != "backbone":
        raise UserError(f"only a backbone can be frozen; got a {kind}")
    _check_signature(kind, function)
    if name not in PARTS[kind]:
        PARTS[kind].append(name)
    if kind == "backbone":
        (PRETRAINED.add if frozen else PRETRAINED.discard)(name)
    if kind == "gate":
        gates.GATES[name] = lambda logits, alpha, training: _check_shape(
            function(logits, training), logits.shape, f"the gate {name!r}"
        )
    _registered[kind, name] = function


def registered_parts(config: Config) -> dict[str, str]:
    """The names of the registered parts that `config` uses, by kind."""
    return {kind: getattr(config, kind) for kind in PARTS if (kind, getattr(config, kind)) in _registered}


def named(config: Config) -> str:
    """Those parts, for a message."""
    return " or ".join(f"the {kind} {name!r}" for kind, name in registered_parts(config).items())


def backbone_of(config: Config) -> tuple[nn.Module, int]:
    """A new backbone, and the width of its features."""
    if "backbone" not in registered_parts(config):
        return BACKBONES[kind_of(config.backbone)](config)
    label = f"the backbone {config.backbone!r}"
    module = _copy_of_module(_registered["backbone", config.backbone](config), label)
    return module, output_width(module, config.image_size, label)


def head_of(config: Config, width: int) -> Head:
    """A new head with its objective, for features of this `width`."""
    if config.is_baseline:
        return baselines.BY_METHOD[config.method](width, config)
    head: Head
    if config.head == "gated":
        head = GatedHead.from_config(config, width)
    else:
        module = _copy_of_module(_registered["head", config.head](config, width), f"the head {config.head!r}")
        head = heads.RegisteredHead(module, width, config)
    if head.gate and not config.gate_lr_ratio:
        head.gate.requires_grad_(False)
    head.config = config
    if config.objective in MATCHING_OBJECTIVES:
        head.objective = objectives.training_loss
    elif config.objective != "infonce":
        function = _registered["objective", config.objective]
        head.objective = copy.deepcopy(function) if isinstance(function, nn.Module) else function
    return head


def check_trainable(model: nn.Module, head: Head, inputs: Tensor, config: Config) -> Encoding:
    """One pass through a model with registered parts, which refuses any that could not train."""
    label = f"the objective {config.objective!r}"
    with _RefuseUntrainedWeights(model.parameters(), config):
        encoding = model(inputs)
        loss = _check_shape(head.contrastive(encoding), torch.Size(), label)
    if "objective" in registered_parts(config) and not loss.requires_grad:
        raise UserError(f"{label} must return a loss that has a gradient")
    return encoding


class _RefuseUntrainedWeights(torch.overrides.TorchFunctionMode):
    """Refuses any use of a weight that wants a gradient and is none of `parameters`."""

    def __init__(self, parameters: Iterable[Tensor], config: Config) -> None:
        self.known, self.config = set(map(id, parameters)), config

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for x in torch.utils._pytree.tree_leaves((args, kwargs)) if torch.is_grad_enabled() else ():
            if isinstance(x, Tensor) and x.is_leaf and x.requires_grad and id(x) not in self.known:
                raise UserError(
                    f"{named(self.config)} uses a weight shaped {list(x.shape)} that nothing would train. "
                    "Keep it in a module that you register as a head or an objective, "
                    "or fix it with requires_grad_(False)"
                )
        return function(*args, **(kwargs or {}))


def output_width(module: nn.Module, size: int, label: str) -> int:
    """D, for a module that maps images [N, 3, size, size] to [N, D]."""
    device = next(module.parameters(), torch.empty(0)).device
    try:
        with torch.no_grad():
            output = copy.deepcopy(module).eval()(torch.zeros(2, 3, size, size, device=device))
    except (RuntimeError, TypeError, ValueError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{label} cannot take images [N, 3, {size}, {size}]: {cause}") from error
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != 2:
        raise UserError(f"{label} must map N images to features [N, D]; for 2 it gave {described(output)}")
    return output.shape[1]


def _check_signature(kind: str, function: Callable) -> None:
    arguments = ", ".join(ARGUMENTS[kind])
    if isinstance(function, nn.Module) and kind != "objective":
        hint = "a gate with weights is a head" if kind == "gate" else f"wrap it as lambda {arguments}: module"
        raise UserError(f"a {kind} is a function of ({arguments}), not a module; {hint}")
    try:
        called = function.forward if isinstance(function, nn.Module) else function
        inspect.signature(called).bind(*ARGUMENTS[kind])
    except (TypeError, ValueError) as error:
        raise UserError(f"a {kind} is a function of ({arguments}): {error}") from None


def _copy_of_module(module: object, label: str) -> nn.Module:
    """A function may return one module every time, and no run may start from another's weights."""
    if not isinstance(module, nn.Module):
        raise UserError(f"{label} must return an nn.Module; got {described(module)}")
    return copy.deepcopy(module)


def _check_shape(value: object, shape: torch.Size, label: str) -> Tensor:
    if not isinstance(value, Tensor) or value.shape != shape:
        raise UserError(f"{label} must return a tensor shaped {list(shape)}; got {described(value)}")
    return value
