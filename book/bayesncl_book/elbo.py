"""The latent-mask model, with few enough gates to sum over every mask."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import Bernoulli

from bayesncl_book import Finding
from bayesncl_book.notebook import explorer
from bayesncl_lite import gates
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.losses import PROBABILITY_FLOOR, bernoulli_kl, unit
from bayesncl_lite.system import UserError

MAX_GATES = 12
DRAWS = 64
FEATURES = ("sky", "bird", "plane")


def all_masks(count: int) -> Tensor:
    """[2**K, K]: every mask of K gates, in binary order."""
    if not 1 <= count <= MAX_GATES:
        raise UserError(f"masks can be listed for 1 to {MAX_GATES} gates; got {count}")
    return (torch.arange(2**count)[:, None] >> torch.arange(count).flip(0) & 1).double()


def log_probability(masks: Tensor, alpha: Tensor | float) -> Tensor:
    """[M]: the log probability of masks [M, K] when gate k opens with probability alpha[k]."""
    return Bernoulli(torch.as_tensor(alpha, dtype=masks.dtype)).log_prob(masks).sum(dim=-1)


@dataclass(frozen=True)
class MaskModel:
    """An anchor must pick its partner among candidates, comparing only the features that a mask leaves."""

    anchor: Tensor  # [K]
    candidates: Tensor  # [C, K]; the first is the partner
    temperature: float = 0.2

    @classmethod
    def of_row(cls, z: Tensor, row: int, temperature: float = 0.2) -> "MaskModel":
        """The choice that InfoNCE gives one row of a batch z [2N, K]."""
        partner = (row + len(z) // 2) % len(z)
        negatives = [other for other in range(len(z)) if other not in (row, partner)]
        return cls(z[row], z[[partner, *negatives]], temperature)

    @property
    def masks(self) -> Tensor:
        return all_masks(len(self.anchor))

    def log_likelihood(self, masks: Tensor) -> Tensor:
        """[M]: log p(partner | anchor, m) for masks [M, K]."""
        anchors, candidates = unit(self.anchor * masks), unit(self.candidates * masks[:, None])
        cosines = torch.einsum("mk,mck->mc", anchors, candidates)
        return (cosines / self.temperature).log_softmax(dim=-1)[:, 0]

    def log_joint(self, prior: float) -> Tensor:
        """[2**K]: log p(partner, m | anchor)."""
        return self.log_likelihood(self.masks) + log_probability(self.masks, prior)

    def log_evidence(self, prior: float) -> Tensor:
        return self.log_joint(prior).logsumexp(dim=0)

    def posterior(self, prior: float) -> Tensor:
        """[2**K]: p(m | anchor, partner)."""
        return self.log_joint(prior).softmax(dim=0)

    def expected_log_likelihood(self, alpha: Tensor) -> Tensor:
        return log_probability(self.masks, alpha).exp() @ self.log_likelihood(self.masks)

    def elbo(self, alpha: Tensor, prior: float) -> Tensor:
        """The bound, for alpha [K] and a prior inside the KL's clamp, [0.01, 0.99]."""
        return self.expected_log_likelihood(alpha) - bernoulli_kl(alpha[None], prior)

    def gap(self, alpha: Tensor, prior: float) -> Tensor:
        """KL(q || posterior)."""
        log_q = log_probability(self.masks, alpha)
        return log_q.exp() @ (log_q - self.log_joint(prior).log_softmax(dim=0))

    def trained_objective(self, alpha: Tensor, prior: float, kl_weight: float = 3e-5) -> Tensor:
        """What training maximises: one thresholded mask for the expectation, and a weighted KL."""
        mask = gates.straight_through(alpha[None])
        return self.log_likelihood(mask)[0] - kl_weight * bernoulli_kl(alpha[None], prior)

    def best_for_bound(self, prior: float, sweeps: int = 12) -> Tensor:
        """[K]: the alpha at a maximum of `elbo`, by setting one gate at a time to its best value."""
        masks, fit = self.masks, self.log_likelihood(self.masks)
        is_open, signed = masks.bool(), (2 * masks.T - 1) * fit  # [M, K], [K, M]
        alpha = torch.full_like(masks[0], prior)
        for k in [*range(len(alpha))] * sweeps:
            chances = torch.where(is_open, alpha, 1 - alpha)
            benefit = signed[k] @ (chances.prod(dim=1) / chances[:, k])  # open minus closed
            best = (benefit + math.log(prior / (1 - prior))).sigmoid()
            alpha[k] = best.clamp(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        return alpha

    def best_for_training(self, prior: float, kl_weight: float = 3e-5) -> Tensor:
        """[K]: the alpha that maximises `trained_objective`."""
        masks = self.masks
        # The cheapest alpha for a mask is as near the prior as the threshold allows.
        alphas = masks * max(prior, 0.5 + 1e-9) + (1 - masks) * min(prior, 0.5)
        cost = torch.func.vmap(lambda alpha: bernoulli_kl(alpha[None], prior))(alphas)
        return alphas[(self.log_likelihood(masks) - kl_weight * cost).argmax()]


def sky_batch() -> Tensor:
    """Unit features [6, 3] over FEATURES: a bird, a plane and an empty sky, then a second view of each."""
    first = [[0.9, 0.4, 0.0], [0.9, 0.0, 0.4], [1.0, 0.0, 0.0]]
    second = [[0.8, 0.6, 0.0], [0.8, 0.0, 0.6], [1.0, 0.0, 0.0]]
    return unit(torch.tensor(first + second, dtype=torch.float64))


def random_cases(count: int = 200, dimensions: int = 8) -> list[tuple[MaskModel, Tensor, float]]:
    """Models over batches of four random pictures, each with a random alpha [K] and a random prior."""
    generator = torch.Generator().manual_seed(0)
    cases = []
    for _ in range(count):
        pictures = torch.randn(4, dimensions, generator=generator, dtype=torch.float64)
        views = pictures.repeat(2, 1) + 0.5 * torch.randn(8, dimensions, generator=generator)
        chances = 0.02 + 0.96 * torch.rand(dimensions + 1, generator=generator, dtype=torch.float64)
        cases.append((MaskModel.of_row(unit(views.relu()), 0), chances[1:], chances[0].item()))
    return cases


def compare_maximisers(models: list[MaskModel], prior: float = 0.8) -> tuple[Tensor, Tensor]:
    """[models] each: the nats of ELBO that training's best alpha gives up, and if its mask is another."""
    shortfalls, differ = [], []
    for model in models:
        bound, trained = model.best_for_bound(prior), model.best_for_training(prior)
        shortfalls.append(model.elbo(bound, prior) - model.elbo(trained, prior))
        differ.append(((bound > 0.5) != (trained > 0.5)).any())
    return torch.stack(shortfalls), torch.stack(differ)


def sampled_gaps(encoding: gates.Encoding, prior: float, temperature: float) -> tuple[float, float]:
    """The mean of log evidence minus ELBO over a batch's pictures: with the gate as q, and with the prior.

    There are too many masks to list, so each mean over masks is taken from DRAWS of them.
    """
    assert encoding.alpha is not None
    gaps = []
    for row in range(len(encoding.z) // 2):
        model = MaskModel.of_row(encoding.z, row, temperature)
        alpha = encoding.alpha[row].expand(DRAWS, -1)  # [DRAWS, K]
        under_gate = model.log_likelihood(alpha.bernoulli())
        under_prior = model.log_likelihood(torch.full_like(alpha, prior).bernoulli())
        bounds = torch.stack([under_gate.mean() - bernoulli_kl(alpha, prior), under_prior.mean()])
        gaps.append(under_prior.exp().mean().log() - bounds)
    gate_gap, prior_gap = torch.stack(gaps).mean(dim=0).tolist()
    return gate_gap, prior_gap


def findings() -> list[Finding]:
    """Whether Eq. 8 bounds the evidence, and whether the loss that is trained has the same maximiser."""
    cases = random_cases()
    evidence, bound, gap = torch.tensor(
        [[model.log_evidence(p), model.elbo(a, p), model.gap(a, p)] for model, a, p in cases]
    ).T
    error = (evidence - bound - gap).abs().max().item()
    shortfall, differs = compare_maximisers([model for model, _, _ in cases])
    scale = f"{len(cases)} random models of {len(cases[0][1])} gates, summed over every mask"
    return [
        Finding(
            "Eq. 8",
            "The expected log likelihood minus the KL to the prior is a lower bound on the log evidence.",
            bool((bound <= evidence).all()) and error < 1e-9,
            f"It lay below the evidence in {int((bound <= evidence).sum())} of {len(cases)} cases, and the "
            f"gap equalled KL(q || posterior) to within {error:.0e} nats.",
            scale,
            "elbo",
        ),
        Finding(
            "Eq. 8, as trained",
            "Minimising the training loss is equivalent to maximising that bound.",
            bool((shortfall < 1e-3).all()),
            f"The gates that are best for the training loss fell short of the bound's maximum in "
            f"{int((shortfall >= 1e-3).sum())} of {len(cases)} cases, by {shortfall.median():.2f} nats at "
            f"the median, and gave another mask in {int(differs.sum())}.",
            f"{scale}, at the paper's prior 0.8 and KL weight 3e-5",
            "elbo",
        ),
    ]


CHANCES = tuple(round(0.05 * step, 2) for step in range(1, 20))
PRIORS = CHANCES[1::2]


def elbo_explorer() -> Explorer:
    """The bird of `sky_batch`, by enumeration. The plane's gate stays at the prior."""
    model = MaskModel.of_row(sky_batch(), 0)

    def state(sky: float, bird: float, prior: float) -> list[float]:
        alpha = torch.tensor([sky, bird, prior], dtype=torch.float64)
        # Summing out the plane's gate leaves four masks to draw.
        q = log_probability(model.masks, alpha).exp().view(4, 2).sum(dim=1)
        return [round(x, 3) for x in (model.elbo(alpha, prior).item(), *q.tolist())]

    data = {
        "chances": CHANCES,
        "evidence": [model.log_evidence(prior) for prior in PRIORS],
        "posterior": [model.posterior(prior).view(4, 2).sum(dim=1) for prior in PRIORS],
        # [prior][bird][sky] -> the ELBO, then q of the four masks
        "states": [[[state(sky, bird, prior) for sky in CHANCES] for bird in CHANCES] for prior in PRIORS],
    }
    sliders = [
        Slider("sky", "q(sky gate open)", CHANCES, 0.9),
        Slider("bird", "q(bird gate open)", CHANCES, 0.6),
        Slider("prior", "Prior p", PRIORS, 0.5),
    ]
    return explorer("elbo", sliders, data)
