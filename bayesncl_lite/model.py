"""The method as modules: the gated head, and the encoder that puts it on a backbone."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import gates, losses
from .config import Config, check_layer
from .gates import Encoding
from .losses import unit, widen
from .parts import registry
from .system import UserError


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two."""
    check_layer(*widths[:2])
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class GatedHead(nn.Module):
    """The projector, the gate and their loss, for any encoder's features [N, `width`].

    `head(h)` gives an `Encoding`, whose `g` holds the gated features. `head.loss(encoding)` takes 2N rows, of
    which row i and row i + N are views of one thing. The other arguments are the settings of the same names.
    `gelu_gradient` is off, as on the paper's ImageNet-100: under Adam it drives whole rows to zero.
    """

    def __init__(
        self,
        width: int,
        hidden: int = 2048,
        dimensions: int = 256,
        *,
        method: str = "bayesncl",
        prior: float = 0.8,
        kl_weight: float = 3e-5,
        temperature: float = 0.2,
        gate: str = "ste",
        gate_start: float = 0.5,
        gate_depth: int = 2,
        stop_gradient: bool = True,
        gelu_gradient: bool = False,
        renormalise: bool = True,
        remedy: str = "none",
    ) -> None:
        super().__init__()
        Config(**{name: value for name, value in locals().items() if name in _SETTINGS})  # refuses bad values
        self.width, self.method, self.remedy = width, method, remedy
        self.prior, self.kl_weight, self.temperature = prior, kl_weight, temperature
        self.stop_gradient, self.renormalise, self.gate_name = stop_gradient, renormalise, gate
        self.rectify: Callable[[Tensor], Tensor] = gates.non_negative if gelu_gradient else F.relu
        self.partner_loss = losses.partner_loss

        self.projector: nn.Module = mlp(width, hidden, dimensions)
        self.gate: nn.Sequential | None = None
        if method == "bayesncl":  # built last, so that at one seed every method has the same projector
            self.gate = mlp(width, *[hidden, hidden // 2][: gate_depth - 1], dimensions)
            self.shift_gate(math.log(gate_start / (1 - gate_start)))
        self.prevalence = gates.Prevalence(dimensions) if remedy != "none" else None

    def forward(self, h: Tensor) -> Encoding:
        return self.gated(h, self.projector(h))

    def gated(self, h: Tensor, u: Tensor) -> Encoding:
        """Every stage, from the features h [N, D] and the projector's output u [N, K]."""
        u = widen(u)
        z = unit(u if self.method == "cl" else self.rectify(u))
        if self.prevalence is not None:
            z = self.prevalence(z, reweight=self.remedy == "ipw")
        if self.gate is not None:
            logits = widen(self.gate(h.detach() if self.stop_gradient else h))
            alpha = logits.sigmoid()
            mask = registry.find("gate", self.gate_name)(logits, alpha, self.training)
        elif self.method == "topk":
            alpha = mask = gates.top_k(z, max(1, int(self.prior * z.shape[1] + 1e-9)))
        else:
            alpha = mask = torch.ones_like(z)
        return Encoding(h, u, z, alpha, mask, unit(z * mask))

    def loss(self, encoding: Encoding) -> Tensor:
        """InfoNCE of the gated features, plus `kl_weight` times the gates' KL term."""
        if len(encoding.g) % 2:
            raise UserError(f"the loss needs two views of each thing, so 2N rows; got {len(encoding.g)}")
        return self.contrastive(encoding) + self.kl_weight * self.kl(encoding)

    def contrastive(self, encoding: Encoding) -> Tensor:
        compared = unit(encoding.g) if self.renormalise else encoding.z * encoding.mask
        return self.partner_loss(compared, self.temperature)

    def kl(self, encoding: Encoding) -> Tensor:
        if self.gate is None:
            return encoding.g.new_zeros(())
        if self.prevalence is not None and self.remedy == "prevalence-prior":
            return losses.bernoulli_kl(encoding.alpha, self.prevalence.prior(self.prior))
        return losses.bernoulli_kl(encoding.alpha, self.prior)

    @torch.no_grad()
    def shift_gate(self, logit: float) -> None:
        """Add to every logit of the gate."""
        self.gate[-1].bias.add_(logit)  # type: ignore[index,operator]


_SETTINGS = ("hidden", "dimensions", *GatedHead.__init__.__kwdefaults__)  # type: ignore[misc]


class Encoder(GatedHead):
    """The head on its backbone. Maps float images [N, 3, H, W] in [0, 1] to an `Encoding`."""

    def __init__(self, config: Config) -> None:
        backbone, width = registry.find("backbone", config.backbone)(config)
        if config.head == "gated":
            super().__init__(width, **{name: getattr(config, name) for name in _SETTINGS})
        else:  # a user's head stands as the projector of CL, which only scales its output
            super().__init__(width, 2, 1, method="cl", temperature=config.temperature)
            self.projector = registry.find("head", config.head)(config, width)
        if self.gate and not config.gate_lr_ratio:
            self.gate.requires_grad_(False)
        self.config, self.objective = config, registry.objective_module(config)
        self.backbone = backbone.requires_grad_(False).eval() if config.frozen else backbone
        # A frozen backbone cannot shed its features' large mean, which kills the projector's ReLUs.
        standardise = config.standardise and config.frozen
        self.standardise = nn.BatchNorm1d(width, affine=False) if standardise else nn.Identity()

    def forward(self, images: Tensor) -> Encoding:
        return self.heads(self.backbone(images))

    def heads(self, h: Tensor) -> Encoding:
        """Every stage for the backbone's features [N, D]."""
        return self.heads_and_losses(h)[0]

    def heads_and_losses(self, h: Tensor) -> tuple[Encoding, dict[str, Tensor]]:
        """Also the extra losses of a user's head, by name."""
        x = self.standardise(h)
        u, extra = registry.head_output(self.projector(x), len(x), self.config)
        return self.gated(x, u)._replace(h=h), extra

    def contrastive(self, encoding: Encoding) -> Tensor:
        if self.config.objective == "infonce":
            return super().contrastive(encoding)
        return registry.objective_value(self.objective, encoding, self.config)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.config.frozen)  # its batch statistics are frozen too
        return self
