"""Numerical tests of the paper's three theorems about gates: 4.5, 4.7 and 4.9."""

import math

import torch
from torch import Tensor

from bayesncl_book import Finding
from bayesncl_lite.explorers import factors
from bayesncl_lite.losses import bernoulli_kl, unit

PRIOR, KL_WEIGHT = 0.8, 3e-5  # the paper's, on CIFAR
GAIN = 1 / factors.TEMPERATURE  # the paper says only that gamma is related to the temperature
BACKGROUND = 3  # the first three things of `factors` are sky, grass and water
HEAVY_WEIGHT = 5.5  # just enough for all three to meet Theorem 4.5's condition at the paper's prior
REFIT_STEPS = 300  # `gates` and `filtering` show the same refit
OPEN_RATES = (0.2, 0.5, 0.8)


def said_to_close(prevalence: float, prior: float, kl_weight: float, gain: float = GAIN) -> bool:
    """The condition of Theorem 4.5."""
    return gain * prevalence * (1 - prevalence) < kl_weight * math.log(1 / prior)


def closes(prevalence: float, prior: float, kl_weight: float, gain: float = GAIN) -> bool:
    """That condition with the cost of a closed gate counted too: whether `best_alpha` is under one half."""
    return gain * prevalence * (1 - prevalence) < kl_weight * math.log((1 - prior) / prior)


def best_alpha(prevalence: float, prior: float, kl_weight: float, gain: float = GAIN) -> float:
    """The alpha in [0.01, 0.99] that minimises the one-gate objective of that theorem's proof, by search."""
    alpha = torch.linspace(0.01, 0.99, 981, dtype=torch.float64)
    cost = torch.func.vmap(lambda one: bernoulli_kl(one.view(1, 1), prior))(alpha)
    return alpha[(kl_weight * cost - alpha * gain * prevalence * (1 - prevalence)).argmin()].item()


def pair_similarities(features: Tensor, labels: Tensor, backgrounds: Tensor) -> dict[str, float]:
    """The mean cosine of features [N, K] over three kinds of pair of different pictures."""
    cosines = unit(features) @ unit(features).T
    same_object, same_background = labels[:, None] == labels, backgrounds[:, None] == backgrounds
    kinds = {
        "same background only": same_background & ~same_object,
        "same object only": same_object & ~same_background,
        "neither": ~same_object & ~same_background,
    }
    return {kind: cosines[pairs].mean().item() for kind, pairs in kinds.items()}


def false_positives(mask: Tensor) -> Tensor:
    """Under a mask [K], the cosine of each pair in `factors` that shares some background and no object."""
    z = factors.pictures()
    background, objects = z[:, :BACKGROUND], z[:, BACKGROUND:]
    pairs = ((background @ background.T > 0) & (objects @ objects.T == 0)).triu(diagonal=1)
    g = unit(z * mask)
    return (g @ g.T)[pairs]


def blank_share(mask: Tensor) -> float:
    """The share of the pictures in `factors` that a mask [K] turns into the zero vector."""
    return ((factors.pictures() * mask).sum(dim=1) == 0).float().mean().item()


def information_bound(open_rates: Tensor, capacity: float) -> float:
    """Theorem 4.9's bound in nats, for open rates [K] and `capacity` nats in each open feature."""
    binary_entropy = torch.special.entr(open_rates) + torch.special.entr(1 - open_rates)
    return (open_rates * capacity + binary_entropy).sum().item()


def information(levels: int, open_rates: tuple[float, ...] = OPEN_RATES) -> float:
    """I(g; x) in nats, exactly, when x is K independent uniform features, each read to `levels` levels.

    Gate k opens on the largest share `open_rates[k]` of feature k. As g is a function of x, I(g; x) = H(g).
    """
    z = (torch.arange(levels, dtype=torch.float64) + 0.5) / levels
    counts = [(z * (z > 1 - rate)).unique(return_counts=True)[1] for rate in open_rates]
    return sum(torch.special.entr(count.double() / levels).sum().item() for count in counts)


def findings() -> list[Finding]:
    return [_filtering(), _false_positives(), _information()]


def _filtering() -> Finding:
    covered = [pi for pi in (1 - 10.0**-n for n in range(1, 10)) if said_to_close(pi, PRIOR, KL_WEIGHT)]
    alphas = [best_alpha(pi, PRIOR, KL_WEIGHT) for pi in covered]
    return Finding(
        "Theorem 4.5",
        "The KL term drives the gate of a feature to zero as its prevalence nears one.",
        max(alphas) < 0.5,
        f"At the {len(covered)} prevalences that met its condition, the proof's own objective was least at "
        f"alpha = {min(alphas):.2f} to {max(alphas):.2f}: the gate returns to the prior p and stays open. "
        "It closes if and only if γπ(1 - π) < λ log((1 - p) / p), which needs p under one half.",
        "one gate, at the paper's prior 0.8 and KL weight 3e-5",
        "gates",
    )


def _false_positives() -> Finding:
    backgrounds = list(factors.PREVALENCE.values())[:BACKGROUND]
    covered = sum(said_to_close(pi, PRIOR, HEAVY_WEIGHT) for pi in backgrounds)
    heavy, light = factors.fit_gates(PRIOR, torch.tensor([HEAVY_WEIGHT, KL_WEIGHT])).mask
    before, after, at_paper = (false_positives(m).mean() for m in (torch.ones_like(heavy), heavy, light))
    return Finding(
        "Theorem 4.7",
        "Under Theorem 4.5's condition, pictures that share only a background are less similar than in NCL.",
        covered < BACKGROUND or bool(after < before),
        "This is true by construction if the background's gates close, but the condition does not close "
        f"them. At a KL weight of {HEAVY_WEIGHT}, {covered} of {BACKGROUND} background features met it, "
        f"training closed {int((heavy == 0).sum())} gates, and the mean similarity of such pairs was "
        f"{after:.2f} against {before:.2f} with no gates. At the paper's weight it fell to {at_paper:.2f}, "
        f"but {int((light == 0).sum())} of {len(light)} gates closed and {blank_share(light):.0%} of the "
        "pictures became the zero vector.",
        "a toy with one given, not learned, feature for each of twelve things, at the paper's prior 0.8",
        "filtering",
    )


def _information() -> Finding:
    rates, levels = torch.tensor(OPEN_RATES), 1000
    # Features in [0, 1] have a differential entropy of at most 0, and rounding them only loses information.
    measured, stated = information(levels), information_bound(rates, 0.0)
    return Finding(
        "Theorem 4.9",
        "I(g; x) is at most the sum of a C + H_b(a) over gates, for C a bound on differential entropy.",
        measured <= stated,
        f"The bound was {stated:.2f} nats, and g read to {levels:,} levels already carried {measured:.2f}; "
        f"with C as the log of the number of levels the bound is valid, at "
        f"{information_bound(rates, math.log(levels)):.2f}.",
        "three independent uniform features, computed exactly",
        "filtering",
    )
