"""A bird and a plane in the sky, on which the book tests the paper's story: the explorer `pair`."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bayesncl_book.gallery import Gallery, Gated
from bayesncl_book.sheet import Sheet, prior_slider, sheet_explorer
from bayesncl_lite import metrics
from bayesncl_lite.data import scenes
from bayesncl_lite.display.similarity import shared_features
from bayesncl_lite.explorers.base import Explorer
from bayesncl_lite.losses import unit
from bayesncl_lite.readers import default_data
from bayesncl_lite.readers.pictures import data_url
from bayesncl_lite.system import UserError

BLUE_OVER_RED = 30  # of 255, in a pixel that counts as sky
PAIRS, SWITCHES, TILES = 4, 3, 4
FIRST_SHOWN = 1  # of the photographs, the pair whose bird and plane are easiest to make out
ALIKE = 0.2  # a mean similarity below this is not worth the word
PREVALENCE_FLOOR = 0.01  # or IPW would give a feature that seldom fires a huge weight
WAYS = {
    "plain": lambda gated: gated.z,
    "gate": lambda gated: gated.g,
    "ipw": lambda gated: with_ipw(gated.z),
}
# Model-labelled, from the 20 test pictures of CIFAR-10 that excite each most. The keys are priors, or NCL.
NAMES: dict[float | str, dict[int, str]] = {
    0.2: {12: "long, on blue", 44: "blue", 84: "flat, on white", 220: "thin, on pale sky"},
    0.4: {55: "limbs, on white", 101: "a thing on blue", 175: "long, on blue", 184: "a dark mass"},
    0.6: {44: "blue", 101: "a thing on blue", 175: "long, on blue", 220: "thin, on pale sky"},
    0.8: {
        12: "long, on blue",
        44: "blue",
        51: "flat, on grey sky",
        55: "limbs, on white",
        101: "a thing on blue",
    },
    0.9: {12: "long, on blue", 44: "blue", 84: "dark and flat", 88: "a dark mass", 101: "a thing on blue"},
    "NCL": {
        47: "long, on blue",
        54: "a dark mass",
        95: "blue",
        101: "flat, in the sky",
        170: "a thing on blue",
    },
}


def with_ipw(z: Tensor) -> Tensor:
    """Unit rows [N, K] whose dot products weight each feature by one over its prevalence among the rows."""
    prevalence = (z > metrics.ACTIVE).float().mean(dim=0)
    return unit(z / prevalence.clamp(min=PREVALENCE_FLOOR).sqrt())


class Skies:
    """The birds and planes in the sky among CIFAR-10's test pictures, or among scenes without CIFAR-10."""

    def __init__(self) -> None:
        self.gallery = gallery = Gallery(default_data())
        self.photographs = gallery.photographs
        edge = torch.ones(gallery.images.shape[1:3], dtype=torch.bool)
        edge[1:-1, 1:-1] = False
        red, green, blue = gallery.images[:, edge].int().unbind(dim=-1)  # [N, border pixels] each
        if gallery.test.backgrounds is None:
            self.in_sky = ((blue > red + BLUE_OVER_RED) & (blue > green)).all(dim=1)
        else:
            self.in_sky = gallery.test.backgrounds == scenes.BACKGROUNDS.index("sky")
        bluest = (blue - red).sum(dim=1).argsort(descending=True, stable=True)
        self.is_bird = gallery.labels == gallery.classes.index("bird")
        is_plane = gallery.labels == gallery.classes.index("airplane" if self.photographs else "plane")
        self.birds = bluest[(self.is_bird & self.in_sky)[bluest]]  # rows, the bluest first
        self.planes = bluest[(is_plane & self.in_sky)[bluest]]

    @functools.cached_property
    def shown(self) -> list[tuple[int, int]]:
        """The rows of the pairs on offer. Many pairs of scenes share no feature, so they need a rule too."""
        if self.photographs:
            return list(zip(self.birds[:PAIRS].tolist(), self.planes[:PAIRS].tolist(), strict=True))
        gated, ungated = (
            z[self.birds] @ z[self.planes].T for z, _ in (self.gallery.bayesncl, self.gallery.ncl)
        )
        alike, pairs = gated * ungated, []  # [birds, planes]
        for _ in range(PAIRS):
            bird, plane = divmod(int(alike.argmax()), len(self.planes))
            pairs.append((int(self.birds[bird]), int(self.planes[plane])))
            alike[bird], alike[:, plane] = -1, -1
        return pairs

    @property
    def source(self) -> str:
        """What is shown and how it was chosen, in Markdown."""
        count = f"{len(self.birds)} birds and {len(self.planes)} planes"
        mean = "*all pairs* is the mean over every such bird and plane"
        if self.photographs:
            return (
                f"CIFAR-10's test set has {count} whose whole border is blue. The pairs shown are the "
                f"bluest, and {mean}. The models never saw CIFAR-10. They were trained on CIFAR-100, "
                "and only their last layers learned, on top of a small frozen backbone."
            )
        return (
            f"These generated scenes have {count} in the sky. The pairs shown are those that the briefly "
            f"trained models find most alike, and {mean}. For photographs, run `bayesncl download cifar10`, "
            "and then this page again."
        )

    def gate_effect(self, gated: Gated) -> str:
        """What a model's gate does to the mean similarity of all pairs, in Markdown."""
        before, after = self.similarity(gated.z), self.similarity(gated.g)
        if before < ALIKE:
            finding = "Here most birds and planes differ even without the gate, so it has little to fix."
        elif after < ALIKE:
            finding = "The gate sets the birds and the planes apart."
        else:
            finding = "The gate leaves the birds and the planes alike."
        return (
            f"**{finding}** Their mean similarity is {before:.2f} before the gate and {after:.2f} after it. "
            f"The same birds score {self.to_others(gated.g):.2f} against pictures with other backgrounds."
        )

    def parts(self, features: Tensor) -> Tensor:
        """[K]: each feature's part in the mean similarity of all pairs, for unit rows [N, K]."""
        return features[self.birds].mean(dim=0) * features[self.planes].mean(dim=0)

    def similarity(self, features: Tensor) -> float:
        """The mean over all pairs."""
        return self.parts(features).sum().item()

    def to_others(self, features: Tensor) -> float:
        """The mean similarity of a bird in the sky and any picture that is not."""
        return (features[self.birds] @ features[~self.in_sky].T).mean().item()

    def to_birds_elsewhere(self, features: Tensor) -> float:
        """The mean similarity of a bird in the sky and a bird that is not."""
        return (features[self.birds] @ features[self.is_bird & ~self.in_sky].T).mean().item()


def pair_explorer(skies: Skies, ways: Sequence[str] = ("plain", "gate", "ipw")) -> Explorer:
    """Compare a bird and a plane in each of `ways`, and switch their shared features off by hand.

    With "gate" among them the models are BayesNCL's, over the slider `prior`. Otherwise the model is NCL.
    """
    if not ways or not set(ways) <= set(WAYS):
        raise UserError(f"ways must be some of {', '.join(WAYS)}; got {list(ways)}")
    gallery, sheet = skies.gallery, Sheet(skies.gallery)
    models: dict[Any, Gated] = gallery.priors if "gate" in ways else {"NCL": gallery.ncl}

    def states(key: float | str, gated: Gated) -> list[dict[str, Any]]:
        names = NAMES.get(key, {}) if skies.photographs else {}
        by_way = [WAYS[way](gated) for way in ways]
        found = []
        for bird, plane in skies.shown:
            in_common = _shared(gated, bird, plane)
            shared, others = in_common[:SWITCHES], in_common[SWITCHES:]
            features = [
                {
                    "k": k,
                    "name": names.get(k),
                    "top": sheet.top(gated.z[:, k], TILES),
                    "open": gated.mask[[bird, plane], k].int(),
                }
                for k in shared
            ]
            outcomes = [_switched(skies, sheet, each, bird, plane, shared) for each in by_way]
            passing = int((gated.mask[bird, others] * gated.mask[plane, others]).sum())
            rest = {"count": len(others), "blocked": len(others) - passing}
            found.append({"features": features, "others": rest, "outcomes": outcomes})
        return found

    data = {
        "ways": ways,
        "first_shown": FIRST_SHOWN,
        "pairs": [[data_url(gallery.images[row]) for row in rows] for rows in skies.shown],
        "all_pairs": len(skies.birds) * len(skies.planes),
        "states": [states(key, gated) for key, gated in models.items()],
    }
    sliders = [prior_slider(gallery)] if "gate" in ways else []
    return sheet_explorer("pair", sliders, data, "pair.js", sheet)


def _shared(gated: Gated, bird: int, plane: int) -> list[int]:
    """The features of both pictures, leftovers aside, by their part in the similarity before the gate."""
    features, _ = shared_features(gated.z[bird], gated.z[plane])
    return features[~gated.leftovers[features]].tolist()


def _switched(
    skies: Skies, sheet: Sheet, features: Tensor, bird: int, plane: int, shared: list[int]
) -> list[dict[str, Any]]:
    """An outcome for each setting of the switches. Bit i of its index takes `shared[i]` off every row."""
    outcomes = []
    for setting in range(2 ** len(shared)):
        off = torch.tensor([k for i, k in enumerate(shared) if setting >> i & 1], dtype=torch.long)
        g = unit(features.index_fill(1, off, 0))  # [N, K]
        to_bird = g @ g[bird]
        to_bird[bird] = 0
        closeness, nearest = to_bird.topk(TILES)
        nearest = nearest[closeness > metrics.ACTIVE]
        outcomes.append(
            {
                "parts": [round(part, 3) for part in (g[bird, shared] * g[plane, shared]).tolist()],
                "similarity": round(to_bird[plane].item(), 4),
                "mean": round(skies.similarity(g), 4),
                "nearest": sheet.top(to_bird, TILES),
                "birds": int(skies.is_bird[nearest].sum()),
                "match": int((g[nearest].sum(dim=0) * g[bird]).argmax()),  # what brings them nearest
            }
        )
    return outcomes
