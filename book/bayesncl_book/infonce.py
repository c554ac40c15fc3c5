"""InfoNCE for one anchor, and its exact expectation over a finite set of images."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import torch
from scipy import optimize
from torch import Tensor

from bayesncl_book.notebook import explorer
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.system import UserError


class Forces(NamedTuple):
    """The two parts of an anchor's gradient, which is `push - pull`."""

    weights: Tensor  # [..., M] the softmax over the candidates
    pull: Tensor  # [..., K]
    push: Tensor  # [..., K]


def _logits(anchor: Tensor, candidates: Tensor, temperature: float) -> Tensor:
    if not temperature > 0:
        raise UserError(f"temperature must be positive; got {temperature}")
    return (candidates @ anchor[..., None]).squeeze(-1) / temperature


def anchor_loss(anchor: Tensor, candidates: Tensor, temperature: float) -> Tensor:
    """The loss of anchors [..., K] among candidates [..., M, K], the partner first. Nothing is normalised."""
    return -_logits(anchor, candidates, temperature).log_softmax(dim=-1)[..., 0]


def forces(anchor: Tensor, candidates: Tensor, temperature: float) -> Forces:
    """The gradient of `anchor_loss` with respect to the anchor, in parts (the paper's Eq. 4)."""
    weights = _logits(anchor, candidates, temperature).softmax(dim=-1)
    push = (weights[..., None, :] @ candidates).squeeze(-2)
    return Forces(weights, candidates[..., 0, :] / temperature, push / temperature)


def batch_forces(z: Tensor, temperature: float) -> Forces:
    """`forces` for every row of a batch [2N, K] in which row i pairs with row i + N."""
    logits = _logits(z, z, temperature).fill_diagonal_(-torch.inf)  # [2N, 2N]
    weights = logits.softmax(dim=-1)
    return Forces(weights, z.roll(len(z) // 2, 0) / temperature, weights @ z / temperature)


def margin(negatives: Tensor, temperature: float) -> Tensor:
    """The similarity at which a partner ties with negatives of similarities [..., M], taken together."""
    return temperature * (negatives / temperature).logsumexp(dim=-1)


def draws(chances: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Every way that `count` independent draws can fall into kinds with `chances` [V].

    Returns how many are of each kind [ways, V], and each way's probability [ways].
    """
    slots = count + len(chances) - 1
    dividers = torch.tensor([(-1, *inner, slots) for inner in combinations(range(slots), len(chances) - 1)])
    counts = (dividers.diff(dim=1) - 1).to(chances.dtype)
    orders = (counts.sum(dim=1) + 1).lgamma() - (counts + 1).lgamma().sum(dim=1)
    return counts, (orders + torch.xlogy(counts, chances).sum(dim=1)).exp()


def expected_loss(scores: Tensor, joint: Tensor, negatives: int) -> Tensor:
    """InfoNCE averaged exactly over all line-ups, for logits [X, X] and the pairs' distribution [X, X]."""
    counts, chances = draws(joint.sum(dim=0), negatives)
    crowd = counts @ scores.exp().T  # [ways, anchor]
    losses = (crowd[:, :, None] / scores.exp()).log1p()  # [ways, anchor, partner]
    return chances @ (losses * joint).sum(dim=(1, 2))


def log_density_ratio(joint: Tensor) -> Tensor:
    """log P(x, x') / (P(x) P(x')) as [X, X]."""
    return (joint / torch.outer(joint.sum(dim=1), joint.sum(dim=0))).log()


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor, non_negative: bool = False) -> Tensor:
    """A local minimum of `loss` near `start`, by L-BFGS in float64, over entries >= 0 if asked."""

    def value_and_gradient(flat: object) -> tuple[float, object]:
        point = torch.tensor(flat).view(start.shape).requires_grad_()
        value = loss(point)
        return value.item(), torch.autograd.grad(value, point)[0].flatten().numpy()

    found = optimize.minimize(
        value_and_gradient,
        start.double().flatten().numpy(),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(0 if non_negative else -torch.inf),
        options={"ftol": 0, "gtol": 1e-10, "maxiter": 500},
    )
    return torch.tensor(found.x).view(start.shape)


TEMPERATURES = (0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.0)
COUNTS = (2, 4, 8, 16, 32, 64, 128)
PARTNER_ANGLE = math.radians(18)
CLEARANCE = math.radians(55)  # no negative is nearer to the anchor than this


def _on_circle(angles: Tensor) -> Tensor:
    return torch.stack([angles.sin(), angles.cos()], dim=-1)


def infonce_explorer() -> Explorer:
    """Sliders `temperature` and `negatives`."""
    # Steps of the golden ratio keep every prefix of the negatives evenly spread.
    places = (0.06 + torch.arange(max(COUNTS), dtype=torch.float64) * (math.sqrt(5) - 1) / 2) % 1
    negatives = _on_circle(-CLEARANCE - places * 2 * (math.pi - CLEARANCE))
    anchor, partner = _on_circle(places.new_tensor([0, PARTNER_ANGLE]))
    cosines = torch.linspace(-1, 1, 61, dtype=torch.float64)
    other_partners = _on_circle(cosines.acos())[:, None]  # [61, 1, 2]

    def state(temperature: float, count: int) -> dict[str, object]:
        crowd = negatives[:count]
        candidates = torch.cat([partner[None], crowd])
        weights = forces(anchor, candidates, temperature).weights
        line_ups = torch.cat([other_partners, crowd.expand(len(cosines), -1, -1)], dim=1)
        shares = weights[1:] / weights[1:].sum()
        return {
            "shares": shares.round(decimals=5),
            "half": int((shares.sort(descending=True).values.cumsum(0) < 0.5).sum()) + 1,
            "chosen": weights[0],
            "loss": anchor_loss(anchor, candidates, temperature),
            "margin": margin(crowd @ anchor, temperature),
            "curve": anchor_loss(anchor, line_ups, temperature).round(decimals=3),
        }

    return explorer(
        "infonce",
        [
            Slider("temperature", "temperature τ", TEMPERATURES, 0.2),
            Slider("negatives", "negatives", COUNTS, 16),
        ],
        {
            "anchor": anchor,
            "partner": partner,
            "negatives": negatives,
            "cosines": cosines,
            "states": [[state(temperature, count) for count in COUNTS] for temperature in TEMPERATURES],
        },
    )
