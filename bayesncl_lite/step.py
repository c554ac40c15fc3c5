"""One training step: encode two views, compute the loss, update the weights."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from .gates import Encoding
from .head import GatedHead
from .metrics import share_passed
from .model import Encoder
from .optim import LARS, AdamW, Optimizer, scheduled_rate
from .system import UserError

WIDE_OPEN = 1e3  # a logit that no input outweighs

Statistics = dict[str, Tensor]  # the loss, its terms and a few shares, as scalars on the device


class Observer(Protocol):
    """Sees an encoding before the backward pass of `scale` times the loss, and is called again after it."""

    def watch(self, encoding: Encoding) -> None: ...
    def add(self, scale: Tensor | float) -> None: ...


class Learner:
    """A model with its optimiser. Nothing in `step` makes the host wait for the device."""

    def __init__(self, model: Encoder, steps_per_epoch: int) -> None:
        config = model.config
        self.model, self.config = model, config
        self.backbone: Callable[[Tensor], Tensor] = model.backbone
        self.total_steps = config.epochs * steps_per_epoch
        self.warmup_steps = min(round(config.warmup_epochs * steps_per_epoch), self.total_steps // 2)

        gate = set(model.head.gate.parameters()) if model.head.gate else set()
        trained = [p for p in model.parameters() if p.requires_grad]
        if not trained:
            raise UserError(f"the head {config.head!r} has no weights, and the backbone is frozen")
        batch_scale = config.batch_size / 256 if config.scale_rate else 1.0
        groups = [
            {"params": [p for p in trained if p not in gate], "ratio": batch_scale},
            {"params": [p for p in trained if p in gate], "ratio": config.gate_lr_ratio},
        ]
        rates = (config.learning_rate, config.momentum, config.weight_decay)
        self.optimizer: Optimizer
        if config.optimizer == "adamw":
            self.optimizer = AdamW(groups, *rates, config.spike_limit)
        else:
            self.optimizer = LARS(groups, *rates, config.trust, config.spike_limit)

    def step(self, views: Tensor, index: int, observer: Observer | None = None) -> Statistics:
        """Take step number `index` on 2N views or, if the backbone is frozen, on their features."""
        for group in self.optimizer.param_groups:
            peak = self.config.learning_rate * group["ratio"]
            rate = scheduled_rate(index, self.warmup_steps, self.total_steps, self.config.warmup_start, peak)
            group["lr"].fill_(rate)
        head = self.model.head
        if isinstance(head, GatedHead) and head.gate and index == self.config.gate_steps > 0:
            head.shift_gate(WIDE_OPEN)
        return self.update(views, observer)

    def update(self, views: Tensor, observer: Observer | None = None) -> Statistics:
        self.optimizer.zero_grad()
        loss, statistics = self.loss(views, observer)
        self.descend(loss, observer)
        return statistics | {"skipped": self.optimizer.skipped.to(loss.dtype)}

    def encode(self, views: Tensor) -> Encoding:
        if self.config.frozen:
            h = views
        elif self.config.norm_per_view:
            h = torch.cat([self.backbone(view) for view in views.chunk(2)])
        else:
            h = self.backbone(views)
        return self.model.head(h)  # h is [2N, D]

    def with_all_negatives(self, encoding: Encoding) -> Encoding:
        """One process has them all already."""
        return encoding

    def loss(self, views: Tensor, observer: Observer | None = None) -> tuple[Tensor, Statistics]:
        encoding = self.encode(views)
        if observer:
            observer.watch(encoding)
        encoding = self.with_all_negatives(encoding)
        loss = self.model.head.loss(encoding)
        statistics = {
            "loss": loss.detach(),
            "contrastive": loss.detach(),  # these two stand unless the head names its terms
            "kl": loss.new_zeros(()),
            "gates_open": (encoding.mask > 0.5).float().mean(),
            "passed": share_passed(encoding.z, encoding.mask),
            "density": (encoding.g != 0).float().mean(),
        }
        return loss, statistics | self.model.head.terms

    def descend(self, loss: Tensor, observer: Observer | None = None) -> None:
        loss.backward()
        if observer:
            observer.add(1.0)
        self.optimizer.step()

    def state(self) -> dict[str, Tensor]:
        """Every tensor that the next step depends on."""
        state = {f"model.{name}": value for name, value in self.model.weights().items()}
        for name, parameter in self.model.named_parameters():
            for key, value in self.optimizer.state.get(parameter, {}).items():
                state[f"{key}.{name.removeprefix('head.')}"] = value
        return state | {"usual_size": self.optimizer.usual_size, "skip_debt": self.optimizer.debt}

    def restore(self, saved: dict[str, Tensor]) -> None:
        """What `saved` lacks stays as it is."""
        for name, tensor in self.state().items():
            tensor.copy_(saved.get(name, tensor))
