"""The signature explorer: drag the prior, and watch the gates of twelve named things switch off."""

import functools
from pathlib import Path
from typing import Any

import torch

from ..data import scenes
from . import factors
from .base import Explorer, Slider

SCRIPT = Path(__file__).with_suffix(".js")
PAPER_PRIOR, PAPER_WEIGHT = 0.8, 3e-5
# The stops crowd just above one half, where the prior's pull fades and the last gates go.
PRIORS = (
    *(0.05, 0.2, 0.3, 0.4, 0.5, 0.51, 0.52, 0.53, 0.54, 0.56, 0.58),
    *(0.6, 0.63, 0.66, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99),
)
KL_WEIGHTS = (0.0, PAPER_WEIGHT, 1e-3, 0.01, 0.03, 0.1, 0.3)
SHARED = ("sky", "grass", "water", "tree")  # what the bird's picture and the plane's have in common


def gate_explorer() -> Explorer:
    """Gates trained by `factors.fit_gates` at every stop of the sliders `prior` and `kl_weight`."""
    on_prior = "Training pulls each gate's chance of being open towards p, so a low p favours closing."
    on_weight = "The weight of the loss term that pulls the gates towards p. At 0 the prior is ignored."
    sliders = [
        Slider("prior", "Prior p", PRIORS, 0.98, hint=on_prior, paper=PAPER_PRIOR),
        Slider("kl_weight", "KL weight λ", KL_WEIGHTS, 0.1, hint=on_weight, paper=PAPER_WEIGHT),
    ]
    return Explorer("gates", sliders, _data(), SCRIPT)


@functools.cache
def _data() -> dict[str, Any]:
    fit = factors.fit_gates(torch.tensor(PRIORS), torch.tensor(KL_WEIGHTS)[:, None])  # [weights, priors, K]
    bird, plane = (factors.picture(name, *SHARED) for name in ("bird", "plane"))
    prevalence = torch.tensor(list(factors.PREVALENCE.values()))
    return {
        "names": factors.NAMES,
        "prevalence": prevalence,
        "shared": SHARED,
        "shapes": {name: _shapes(name) for name in factors.NAMES if name in scenes.SHAPES},
        "backgrounds": {name: _colours(name) for name in factors.NAMES if name in scenes.BACKGROUNDS},
        "priors": PRIORS,
        "paper_index": KL_WEIGHTS.index(PAPER_WEIGHT),
        "mask": fit.mask.int(),
        "passed": (fit.mask * prevalence).sum(dim=-1) / prevalence.sum(),
        "time_open": fit.time_open,
        "similarity": factors.similarity(bird, plane, fit.mask),
        "ungated_similarity": bird @ plane,
    }


def _shapes(name: str) -> list[tuple[int, tuple[int, ...]]]:
    """A sprite's outlines, each with the number of its paint."""
    parts = (scenes.BODY, scenes.TRIM, scenes.DARK)
    return [(parts.index(part), points) for part, points in scenes.SHAPES[name]]


def _colours(background: str) -> list[str]:
    """The colours at the top and the bottom of a background, read off rendered scenes."""
    index = torch.full((16,), scenes.BACKGROUNDS.index(background))
    images = scenes.render(torch.zeros_like(index), index, torch.Generator().manual_seed(0))
    return ["#" + bytes(images[:, row].flatten(0, 1).median(dim=0).values.tolist()).hex() for row in (0, -1)]
