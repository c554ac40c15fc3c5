"""Heads: what turns a backbone's features into an `Encoding`, and the loss that trains it."""

import math
import numbers
from collections.abc import Callable
from itertools import pairwise
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import gates, losses
from .config import CONTRASTIVE, Config, check_layer
from .gates import Encoding
from .losses import unit, widen
from .system import UserError


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two."""
    check_layer(*widths[:2])
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Head(nn.Module):
    """What all heads share. By itself it has no weights, and only scales features [N, `width`] to length one.

    `objective`, if it is set, takes the place of InfoNCE, and is called with an encoding and `config`.
    """

    def __init__(self, width: int, standardise: bool = False, temperature: float = 0.2) -> None:
        super().__init__()
        if not isinstance(width, int | numbers.Integral) or width < 1:
            raise UserError(f"width is the number of features that the head reads, 1 or more; got {width!r}")
        self.width: int = width
        self.temperature: float = temperature
        self.standardise: nn.Module = nn.BatchNorm1d(width, affine=False) if standardise else nn.Identity()
        self.gate: nn.Sequential | None = None
        self.objective: Callable[[Encoding, Config], Tensor] | None = None
        self.config: Config = Config()
        self.terms: dict[str, Tensor] = {}  # of the last loss, by name, for a run's history

    def forward(self, h: Tensor) -> Encoding:
        return gates.ungated(h, self.standardise(h))

    def contrastive(self, encoding: Encoding) -> Tensor:
        """The loss on 2N rows, of which row i and row i + N are partners."""
        if len(encoding.g) % 2:
            raise UserError(f"the loss needs two views of each thing, so 2N rows; got {len(encoding.g)}")
        if self.objective is not None:
            return self.objective(encoding, self.config)
        return self.pair_loss(encoding)

    def pair_loss(self, encoding: Encoding) -> Tensor:
        first, second = encoding.g.chunk(2)
        return losses.info_nce(first, second, self.temperature)

    def loss(self, encoding: Encoding) -> Tensor:
        """InfoNCE, plus any losses that the head put into the encoding."""
        terms = {"contrastive": self.contrastive(encoding), **encoding.losses}
        self.terms = {name: term.detach() for name, term in terms.items()}
        return sum(encoding.losses.values(), start=terms["contrastive"])


class GatedHead(Head):
    """The projector, the gate and their loss, for any encoder's features [N, `width`].

    `head(h)` gives an `Encoding`, whose `g` holds the gated features. `head.loss(encoding)` takes 2N rows, of
    which row i and row i + N are views of one thing. The other rows are its negatives: in a loop of several
    processes, those of this process alone. The other arguments are the settings of the same names.
    `gelu_gradient` is off, as on the paper's ImageNet-100: under Adam it drives whole rows to zero.

    With `method="ipw"` the projector is one layer, `g` is the square root of its softmax, and `losses.ipw`
    takes the place of InfoNCE.
    """

    prevalence_power: Tensor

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
        prevalence_power: float = 0.6,
        input_noise: float = 0.0,
        standardise: bool = False,
    ) -> None:
        super().__init__(width, standardise, temperature)
        if method not in CONTRASTIVE:
            raise UserError(f"method must be one of {', '.join(CONTRASTIVE)}; got {method!r}")
        Config(  # refuses a value that a setting cannot have
            hidden=hidden,
            dimensions=dimensions,
            method=method,
            prior=prior,
            kl_weight=kl_weight,
            temperature=temperature,
            gate=gate,
            gate_start=gate_start,
            gate_depth=gate_depth,
            stop_gradient=stop_gradient,
            gelu_gradient=gelu_gradient,
            renormalise=renormalise,
            remedy=remedy,
            prevalence_power=prevalence_power,
            input_noise=input_noise,
        )
        self.method, self.remedy, self.gate_name = method, remedy, gate
        self.prior, self.kl_weight = prior, kl_weight
        self.stop_gradient, self.gelu_gradient, self.renormalise = stop_gradient, gelu_gradient, renormalise
        self.input_noise = input_noise
        # A buffer, so that a power which training has set from the data is saved with the weights.
        self.register_buffer("prevalence_power", torch.tensor(prevalence_power), persistent=method == "ipw")

        self.projector = mlp(width, dimensions) if method == "ipw" else mlp(width, hidden, dimensions)
        if method == "bayesncl":  # built last, so that at one seed every method has the same projector
            self.gate = mlp(width, *[hidden, hidden // 2][: gate_depth - 1], dimensions)
            self.shift_gate(math.log(gate_start / (1 - gate_start)))
        self.prevalence = gates.Prevalence(dimensions) if remedy != "none" else None

    @classmethod
    def from_config(cls, config: Config, width: int) -> Self:
        return cls(
            width,
            config.hidden,
            config.dimensions,
            method=config.method,
            prior=config.prior,
            kl_weight=config.kl_weight,
            temperature=config.temperature,
            gate=config.gate,
            gate_start=config.gate_start,
            gate_depth=config.gate_depth,
            stop_gradient=config.stop_gradient,
            gelu_gradient=config.gelu_gradient,
            renormalise=config.renormalise,
            remedy=config.remedy,
            prevalence_power=config.prevalence_power,
            input_noise=config.input_noise,
            # A frozen backbone cannot shed its features' large mean, which kills the projector's ReLUs.
            standardise=config.standardise and config.frozen,
        )

    def forward(self, h: Tensor) -> Encoding:
        if h.ndim != 2 or h.shape[1] != self.width:
            raise UserError(
                f"GatedHead takes features [N, {self.width}]; got {list(h.shape)}. "
                "For tokens [N, T, D], pool over T or flatten to [N T, D]"
            )
        x = self.standardise(h)
        if self.method == "ipw":  # or a longer row would get a sharper softmax
            x = unit(x) * math.sqrt(self.width)
        if self.training and self.input_noise:
            x = x + self.input_noise * torch.randn_like(x)
        u = widen(self.projector(x))  # [N, K], as are all that follow
        z = unit(self.rectified(u))
        if self.prevalence is not None:
            z = self.prevalence(z, reweight=self.remedy == "ipw")
        if self.gate is not None:
            logits = widen(self.gate(x.detach() if self.stop_gradient else x))
            alpha = logits.sigmoid()
            mask = gates.GATES[self.gate_name](logits, alpha, self.training)
        elif self.method == "topk":
            alpha = mask = gates.top_k(z, max(1, int(self.prior * z.shape[1] + 1e-9)))
        else:
            alpha = mask = torch.ones_like(z)
        return Encoding(h, u, z, alpha, mask, unit(z * mask))

    def rectified(self, u: Tensor) -> Tensor:
        if self.method == "cl":
            return u
        if self.method == "ipw":  # the square root of a softmax, which has length one
            return (u.log_softmax(dim=1) / 2).exp()
        return gates.non_negative(u) if self.gelu_gradient else F.relu(u)

    def loss(self, encoding: Encoding) -> Tensor:
        """InfoNCE of the gated features, plus `kl_weight` times the gates' KL term, plus any extra losses."""
        total, kl = super().loss(encoding), self.kl(encoding)
        self.terms["kl"] = kl.detach()
        if self.gate is None:  # the compiler would drop a term that is always zero, and the gradient with it
            return total
        return total + self.kl_weight * kl

    def pair_loss(self, encoding: Encoding) -> Tensor:
        if self.method == "ipw":
            first, second = encoding.g.square().chunk(2)
            return losses.ipw(first, second, self.prevalence_power)
        if self.renormalise:
            return super().pair_loss(encoding)
        first, second = (encoding.z * encoding.mask).chunk(2)
        return losses.info_nce(first, second, self.temperature, normalise=False)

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
