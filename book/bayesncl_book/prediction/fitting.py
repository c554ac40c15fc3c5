"""Learn an encoder by predicting its own next output: log-likelihood plus entropy, for sequences."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import MultivariateNormal

from bayesncl_book.prediction.predictors import KalmanPredictor, NetworkPredictor
from bayesncl_book.prediction.sequences import SIDE, Sequences, moving_dots, swirled_oscillator
from bayesncl_lite.head import mlp
from bayesncl_lite.parts.objectives import knn_entropy
from bayesncl_lite.system import UserError, hardware

ENTROPIES = ("knn", "stop-gradient", "none")
CHECKPOINTS = 12


@dataclass(frozen=True)
class Task:
    """A source of sequences, with the models and the schedule that are fitted to it."""

    generate: Callable[[int, int, torch.Generator], Sequences]
    length: int
    widths: tuple[int, ...]  # of the encoder
    predictor: Callable[[int], nn.Module]
    steps: int
    batch_size: int
    predictor_rate: float
    encoder_rate: float
    patient_rate: float  # the encoder's under a stop-gradient, whose predictor must keep up with it


# Chosen on seeds 100 to 103, which the book does not report.
TASKS = {
    "dots": Task(moving_dots, 8, (SIDE**2, 100, 2), KalmanPredictor, 700, 128, 6e-2, 3e-3, 4e-4),
    "swirl": Task(swirled_oscillator, 3, (2, 64, 64, 2), NetworkPredictor, 1500, 256, 3e-2, 3e-3, 1e-3),
}


@dataclass(frozen=True)
class Fit:
    """A trained pair of models, with sequences that they were not trained on."""

    encoder: nn.Module
    predictor: nn.Module
    history: pd.DataFrame  # step, r2, scale, cosine; the first row is before training
    test: Sequences


def entropy_term(z: Tensor, belief: MultivariateNormal, entropy: str) -> Tensor:
    """An estimate of the entropy of a step of z [B, T, K], of which `belief` is the prediction."""
    if entropy == "knn":
        return knn_entropy(z[:, 1:].transpose(0, 1)).mean()  # across sequences, whose rows are independent
    if entropy == "stop-gradient":
        frozen = MultivariateNormal(belief.loc.detach(), scale_tril=belief.scale_tril.detach())
        return -frozen.log_prob(z[:, 1:]).mean()
    if entropy == "none":
        return z.new_zeros(())
    raise UserError(f"entropy must be one of {', '.join(ENTROPIES)}; got {entropy!r}")


def predictive_loss(z: Tensor, predictor: nn.Module, entropy: str) -> Tensor:
    """Minus the log-likelihood of each step of z [B, T, K] given its past, minus the entropy term."""
    belief = predictor(z)
    return -belief.log_prob(z[:, 1:]).mean() - entropy_term(z, belief, entropy)


def gradient_cosine(encoder: nn.Module, predictor: nn.Module, observations: Tensor) -> float:
    """The cosine between the two entropy estimates' gradients with respect to the encoder's weights."""
    z, weights = encoder(observations), list(encoder.parameters())
    belief = predictor(z)
    first, second = (
        nn.utils.parameters_to_vector(
            torch.autograd.grad(entropy_term(z, belief, e), weights, retain_graph=True)
        )
        for e in ("knn", "stop-gradient")
    )
    return F.cosine_similarity(first, second, dim=0).item()


def affine_fit(features: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The least-squares weight [K, 2] and bias [2] that take features [..., K] to truth [..., 2]."""
    x, y = features.flatten(0, -2).double(), truth.flatten(0, -2).double()
    weight = torch.linalg.lstsq(x - x.mean(dim=0), y - y.mean(dim=0), driver="gelsd").solution
    return weight.to(truth.dtype), (y.mean(dim=0) - x.mean(dim=0) @ weight).to(truth.dtype)


def affine_r2(features: Tensor, truth: Tensor) -> float:
    """The share of the truth's variance that an affine map explains: fitted on half, scored on the rest."""
    (seen, unseen), (seen_truth, unseen_truth) = features.detach().chunk(2), truth.chunk(2)
    weight, bias = affine_fit(seen, seen_truth)
    error, target = (unseen @ weight + bias - unseen_truth).flatten(0, -2), unseen_truth.flatten(0, -2)
    return 1 - (error.square().mean(dim=0).sum() / target.var(dim=0).sum()).item()


def fit(
    task: str, entropy: str, seed: int = 0, steps: int | None = None, encoder_rate: float | None = None
) -> Fit:
    """Train on the task `dots` or `swirl`, on the CPU, in a few seconds. The defaults are the task's."""
    if task not in TASKS:
        raise UserError(f"task must be one of {', '.join(TASKS)}; got {task!r}")
    setup = TASKS[task]
    steps = setup.steps if steps is None else steps
    if steps < 1:
        raise UserError(f"steps must be 1 or more; got {steps}")
    if encoder_rate is None:
        encoder_rate = setup.patient_rate if entropy == "stop-gradient" else setup.encoder_rate
    generator = torch.Generator().manual_seed(seed)
    train = setup.generate(8_000, setup.length, generator).observations
    test = setup.generate(1_000, setup.length, generator)
    with hardware.seeded(torch.device("cpu"), seed):
        encoder, predictor = mlp(*setup.widths), setup.predictor(setup.widths[-1])
    groups = [
        {"params": encoder.parameters(), "lr": encoder_rate},
        {"params": predictor.parameters(), "lr": setup.predictor_rate},
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def snapshot(step: int) -> dict[str, float]:
        z = encoder(test.observations).detach()
        scale = z.flatten(0, 1).var(dim=0).sum().sqrt().item()
        cosine = gradient_cosine(encoder, predictor, test.observations[:500])
        return {"step": step, "r2": affine_r2(z, test.truth), "scale": scale, "cosine": cosine}

    history = [snapshot(0)]
    recorded = {round(steps * (point / CHECKPOINTS) ** 2) for point in range(1, CHECKPOINTS + 1)}
    for step in range(1, steps + 1):
        batch = train[torch.randperm(len(train), generator=generator)[: setup.batch_size]]
        optimizer.zero_grad()
        predictive_loss(encoder(batch), predictor, entropy).backward()
        optimizer.step()
        schedule.step()
        if step in recorded:
            history.append(snapshot(step))
    return Fit(encoder.requires_grad_(False), predictor.requires_grad_(False), pd.DataFrame(history), test)
