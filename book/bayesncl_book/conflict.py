"""The gradient on a background feature: its exact distribution in a model, and its parts in a network."""

from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from bayesncl_book import Finding
from bayesncl_book.infonce import anchor_loss, batch_forces, draws, forces
from bayesncl_book.notebook import explorer
from bayesncl_lite.data import scenes
from bayesncl_lite.data.pairs import Pairs
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.metrics import class_tables
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.system import UserError

SKY_STRENGTH = 0.3  # the sky feature's mean value in a view of a picture that has sky
OBJECT_MATCH = 0.4  # what all other features add to a partner's similarity; to a negative's they add 0
NEGATIVES = 30
TEMPERATURE = 0.2
VIEW_NOISE = 0.3  # crops and colour jitter make two views differ, so a fair test has some


@dataclass(frozen=True)
class SkyGradient:
    """Eq. 4 on the sky feature of an anchor that has sky, in every possible batch. Each is [batches]."""

    chance: Tensor
    pull: Tensor
    push: Tensor

    @property
    def gradient(self) -> Tensor:
        return self.push - self.pull

    @property
    def mean(self) -> float:
        return (self.chance @ self.gradient).item()

    @property
    def uncancelled(self) -> float:
        """The size of the mean, as a share of the mean pull."""
        return abs(self.mean) / (self.chance @ self.pull).item()

    @property
    def spread(self) -> float:
        """The standard deviation."""
        return (self.chance @ (self.gradient - self.mean).square()).sqrt().item()


def sky_gradient(prevalence: float, view_noise: float = 0.0) -> SkyGradient:
    """A share `prevalence` of pictures has sky, and a view scales it by 1 - `view_noise` or 1 + `view_noise`.

    Similarity is the plain dot product, as in Eq. 4.
    """
    for name, share in (("prevalence", prevalence), ("view_noise", view_noise)):
        if not 0 <= share <= 1:
            raise UserError(f"{name} must be between 0 and 1; got {share}")
    levels = SKY_STRENGTH * torch.tensor([0, 1 - view_noise, 1 + view_noise], dtype=torch.float64)
    counts, chance = draws(levels.new_tensor([1 - prevalence, prevalence / 2, prevalence / 2]), NEGATIVES)
    anchor, partner = torch.cartesian_prod(levels[1:], levels[1:]).T[..., None]  # [4, 1] each

    partner_weight = ((OBJECT_MATCH + anchor * partner) / TEMPERATURE).exp()
    level_weights = (anchor * levels / TEMPERATURE).exp()  # [4, 3]
    total = partner_weight + level_weights @ counts.T  # [4, ways]
    push = (partner_weight * partner + (level_weights * levels) @ counts.T) / total
    return SkyGradient(
        chance.repeat(4) / 4, partner.expand_as(push).flatten() / TEMPERATURE, push.flatten() / TEMPERATURE
    )


def activation_rates(features: Tensor, labels: Tensor) -> Tensor:
    """[classes, K]: the share of each class's images on which each dimension of [N, K] is active."""
    return class_tables(features, labels)[0] / labels.bincount()[:, None]


def conflicting(features: Tensor, labels: Tensor, often: float = 0.5) -> Tensor:
    """Definition 4.1 as a [K] mask: active on more than a share `often` of two or more classes."""
    return (activation_rates(features, labels) > often).sum(dim=0) >= 2


@torch.no_grad()
def sky_forces(run: Run) -> pd.DataFrame:
    """The forces on the five features that prefer sky most, where they fire, by percent of scenes with sky.

    `mean` and `spread` are the gradient's, and `left` is the share of the pull that the push leaves.
    """
    unseen = scenes.generate(2000, prevalence=0.6, seed=3)
    assert unseen.backgrounds is not None
    rates = activation_rates(run.encode(unseen.images).z, unseen.backgrounds)  # sky is row 0
    chosen = (rates[0] - rates[1:].mean(dim=0)).topk(5).indices

    rows = {}
    for percent in (10, 25, 50, 75, 100):
        images = scenes.generate(768, percent / 100, seed=2).images
        pairs = Pairs(images, run.config.replace(compile=False), torch.device("cpu"))
        felt = []
        for batch in torch.arange(len(images)).split(256):
            z = run.model(pairs.views(batch)).z  # [2N, K]
            _, pull, push = batch_forces(z, TEMPERATURE)
            felt.append(torch.stack([pull, push], dim=2)[:, chosen][z[:, chosen] > 0])  # [fired, 2]
        pull, push = torch.cat(felt).T
        rows[percent] = {"pull": pull.mean(), "push": push.mean(), "spread": (push - pull).std()}
    table = pd.DataFrame(rows, dtype=float).T
    return table.assign(mean=table.push - table.pull, left=1 - table.push / table.pull)


def findings() -> list[Finding]:
    """Eq. 4 against autograd, and Proposition 4.2 on a feature of every class and on one of two classes."""
    rows = torch.rand(32, 16, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    anchor, candidates = rows[0].requires_grad_(), rows[1:]
    (automatic,) = torch.autograd.grad(anchor_loss(anchor, candidates, TEMPERATURE), anchor)
    _, pull, push = forces(anchor, candidates, TEMPERATURE)
    error = (push - pull - automatic).abs().max().item()

    common, shared = sky_gradient(1.0, VIEW_NOISE), sky_gradient(0.2, VIEW_NOISE)
    return [
        Finding(
            source="Eq. 4",
            statement="The gradient on a feature is a push from the negatives minus a pull from the partner.",
            holds=error < 1e-10,
            evidence=f"Push minus pull differs from autograd by at most {error:.0e}.",
            scale="one anchor, 30 negatives and 16 dimensions, by dot product",
            chapter="conflict",
        ),
        Finding(
            source="Proposition 4.2",
            statement="On a feature that is common in several classes, the mean gradient tends to zero "
            "while its variance stays high.",
            # Read generously: a mean under a quarter of the pull, and a spread above that mean.
            holds=all(case.uncancelled < 0.25 and abs(case.mean) < case.spread for case in (common, shared)),
            evidence=f"It holds for a feature that is common across the batch (mean {common.mean:.2f}, "
            f"spread {common.spread:.2f}), and fails for one that two classes in ten share "
            f"(mean {shared.mean:.2f}, or {shared.uncancelled:.0%} of the pull; spread {shared.spread:.2f}), "
            "which Definition 4.1 also covers.",
            scale=f"one feature that a view changes by {VIEW_NOISE:.0%}, "
            f"exactly over all batches of {NEGATIVES} negatives",
            chapter="conflict",
        ),
    ]


PREVALENCES = tuple(step / 20 for step in range(1, 21))
VIEW_NOISES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)


def conflict_explorer() -> Explorer:
    """Sliders `prevalence` and `view_noise`."""
    centres = torch.linspace(-2, 2, 81, dtype=torch.float64)
    edges = (centres[1:] + centres[:-1]) / 2

    def state(view_noise: float, prevalence: float) -> dict[str, object]:
        sky = sky_gradient(prevalence, view_noise)
        histogram = torch.bucketize(sky.gradient, edges).bincount(sky.chance, minlength=len(centres))
        return {
            "histogram": histogram.round(decimals=3),
            "pull": sky.chance @ sky.pull,
            "push": sky.chance @ sky.push,
            "mean": round(sky.mean, 4),
            "spread": round(sky.spread, 4),
            "lowered": sky.chance[sky.gradient > 1e-9].sum(),
        }

    return explorer(
        "conflict",
        [
            Slider("prevalence", "pictures with sky", PREVALENCES, 0.2, [f"{p:.0%}" for p in PREVALENCES]),
            Slider(
                "view_noise",
                "a view changes the sky by",
                VIEW_NOISES,
                0.3,
                [f"±{n:.0%}" for n in VIEW_NOISES],
            ),
        ],
        {
            "centres": centres.round(decimals=3),
            "prevalences": PREVALENCES,
            "states": [[state(noise, prevalence) for prevalence in PREVALENCES] for noise in VIEW_NOISES],
        },
    )
