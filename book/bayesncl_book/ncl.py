"""The latent class model on finitely many images, and the features that fit it best."""

import math
from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from bayesncl_book import Finding
from bayesncl_book.infonce import minimise
from bayesncl_book.notebook import explorer
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.losses import unit
from bayesncl_lite.metrics import interpretability
from bayesncl_lite.system import UserError

CLASSES = ("bird", "plane", "boat")


@dataclass(frozen=True)
class LatentClasses:
    """A positive pair is made by drawing a class, and then two images from it independently."""

    prior: Tensor  # [C] P(c)
    likelihood: Tensor  # [X, C] P(x | c)

    def __post_init__(self) -> None:
        if self.prior.ndim != 1 or self.likelihood.shape[1:] != self.prior.shape:
            shapes = f"{list(self.prior.shape)} and {list(self.likelihood.shape)}"
            raise UserError(f"need a prior [C] and a likelihood [X, C]; got {shapes}")
        for name, table in (("the prior", self.prior), ("each column of the likelihood", self.likelihood)):
            if not ((table >= 0).all() and ((table.sum(dim=0) - 1).abs() < 1e-5).all()):
                raise UserError(f"{name} must be non-negative and add up to 1")
        if not (self.prior.min() > 0 and self.marginal.min() > 0):
            raise UserError("every class and every image must have a positive probability")

    @classmethod
    def from_posterior(cls, posterior: Tensor, marginal: Tensor) -> "LatentClasses":
        """The model with these P(c | x) [X, C] and P(x) [X]."""
        prior = marginal @ posterior
        return cls(prior, posterior * marginal[:, None] / prior)

    @property
    def marginal(self) -> Tensor:
        """P(x) as [X]."""
        return self.likelihood @ self.prior

    @property
    def posterior(self) -> Tensor:
        """P(c | x) as [X, C]."""
        return self.likelihood * self.prior / self.marginal[:, None]

    @property
    def joint(self) -> Tensor:
        """P(x, x') of a positive pair as [X, X]."""
        return (self.likelihood * self.prior) @ self.likelihood.T

    @property
    def ratio(self) -> Tensor:
        """P(x, x') / (P(x) P(x')) as [X, X]."""
        return self.joint / torch.outer(self.marginal, self.marginal)


def ten_pictures(blur: float = 0.0) -> LatentClasses:
    """Six clear pictures of the CLASSES and four ambiguous ones. `blur` moves all towards the prior."""
    clear = torch.eye(3, dtype=torch.float64)[[0, 0, 0, 1, 1, 2]]
    ambiguous = clear.new_tensor([[0.7, 0.3, 0], [0.4, 0.6, 0], [0, 0.4, 0.6], [0.2, 0, 0.8]])
    posterior = torch.cat([clear, ambiguous])
    return LatentClasses.from_posterior(
        posterior.lerp(posterior.mean(dim=0), blur), clear.new_full((10,), 0.1)
    )


def optimum(model: LatentClasses) -> Tensor:
    """The paper's Eq. 2: P(c | x) / sqrt(P(c)) as [X, C]."""
    return model.posterior / model.prior.sqrt()


def spectral_loss(features: Tensor, model: LatentClasses) -> Tensor:
    """-2 E[f(x).f(x+)] + E[(f(x).f(x-))^2], exactly, for features [X, K]."""
    similarity = features @ features.T
    return -2 * (model.joint * similarity).sum() + model.marginal @ similarity.square() @ model.marginal


def limit_info_nce(features: Tensor, model: LatentClasses, temperature: float = 0.2) -> Tensor:
    """InfoNCE on unit rows of [X, K] minus the log of the number of negatives, as that number grows."""
    logits = unit(features) @ unit(features).T / temperature
    return -(model.joint * logits).sum() + model.marginal @ (logits.exp() @ model.marginal).log()


def fit(model: LatentClasses, non_negative: bool = True, seed: int = 0, spectral: bool = True) -> Tensor:
    """Free features [X, C] that minimise `spectral_loss`, or else `limit_info_nce`, from a random start."""
    start = torch.rand(model.likelihood.shape, generator=torch.Generator().manual_seed(seed))
    loss = spectral_loss if spectral else limit_info_nce
    return minimise(lambda features: loss(features, model), start, non_negative)


def matched(features: Tensor, target: Tensor) -> Tensor:
    """The columns of [X, K] in the order that brings them closest to those of `target`."""
    return features[:, linear_sum_assignment(torch.cdist(target.T, features.T).numpy())[1]]


def turn(degrees: float) -> Tensor:
    """The [3, 3] rotation about (1, 1, 1). At 120 degrees it permutes the axes."""
    shift = torch.eye(3, dtype=torch.float64).roll(1, dims=1)
    return torch.linalg.matrix_exp(math.radians(degrees) * (shift - shift.T) / math.sqrt(3))


def findings() -> list[Finding]:
    """Eq. 2, in the ideal setting for which the paper quotes it."""
    model = ten_pictures()
    target = optimum(model)
    error = max((matched(fit(model, seed=seed), target) - target).abs().max().item() for seed in range(5))
    directions = matched(unit(fit(model, spectral=False)), unit(target))
    angle = (directions * unit(target)).sum(dim=1).min().acos().rad2deg().item()
    return [
        Finding(
            source="Eq. 2",
            statement="With a feature per latent class, NCL's best features are the class posteriors, "
            "up to order and scale.",
            holds=error < 1e-4,
            evidence=f"Under the spectral loss, five random starts end within {error:.0e} of the formula; "
            f"under InfoNCE, which training uses, features end up to {angle:.0f} degrees from it.",
            scale="10 images and 3 classes, each class with an unambiguous image",
            chapter="ncl",
        )
    ]


ANGLES = tuple(range(0, 125, 5))
BLURS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)


def rotation_explorer() -> Explorer:
    """Sliders `angle`, in degrees, and `blur`, which makes every picture ambiguous."""
    labels = ten_pictures().posterior.argmax(dim=1)

    def state(blur: float, angle: int) -> dict[str, object]:
        model = ten_pictures(blur)
        features = optimum(model) @ turn(angle)  # [10, 3]
        scores = interpretability(features, labels)
        return {
            "places": (features / features.sum(dim=1, keepdim=True)).round(decimals=4),
            "outside": (features < -1e-9).any(dim=1),
            "loss": spectral_loss(features, model),
            "consistency": scores.consistency,
            "entropy": scores.entropy_sum,
        }

    return explorer(
        "rotation",
        [
            Slider("angle", "rotation", ANGLES, 0, [f"{angle}°" for angle in ANGLES]),
            Slider("blur", "ambiguity of the clearest pictures", BLURS, 0),
        ],
        {
            "classes": CLASSES,
            "labels": labels,
            "angles": ANGLES,
            "states": [[state(blur, angle) for angle in ANGLES] for blur in BLURS],
        },
    )
