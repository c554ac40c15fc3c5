"""Every score, declared once: its name, its words, what it needs and how it is computed.

The arguments of a score's function say what it needs, and it is given wherever all of them are at hand:

    g            features [N, K]
    classes      a `Labelled` of them; `retrieval` is the same, where images may be compared with each other
    z, mask      [N, K], the stages around a model's gate
    from_h       a `Task` of the classes; `background_from_h` and `background_from_g` are those of a scene
    embeddings   [N, D] of the same images
    collapsed    known to `evaluate` alone, as `audit` is to `audit`
"""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from ..metrics import interpretability, share_passed
from .collapse import blank_share
from .detection import detection
from .monosemanticity import chance_level, monosemanticity
from .subject import RETRIEVAL_NEIGHBOURS, Labelled, support

ENTROPY_KINDS = {"sum": "summed activation", "mean": "mean activation", "freq": "number of active images"}


class Score(NamedTuple):
    compute: Callable[..., float]  # the names of its arguments say what it needs
    heading: str  # of a table's column
    meaning: str
    unit: str = "%"
    places: int = 1
    long_name: str = ""
    compared: bool = False  # shown by `compare`

    @property
    def name(self) -> str:
        """For a sentence."""
        return self.long_name or self.heading

    @property
    def axis(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def explanation(self) -> str:
        return f"{self.meaning}, {self.unit}" if self.unit else self.meaning


def _entropy(kind: str) -> dict[str, Score]:
    name, meaning = f"entropy_{kind}", f"class entropy of a dimension by {ENTROPY_KINDS[kind]}"
    return {
        name: Score(lambda classes: getattr(classes.paper, name), f"H {kind}", meaning, "nats", 2),
        f"{name}_shuffled": Score(
            lambda classes, audit: float(np.mean([getattr(each, name) for each in classes.shuffled])),
            f"H {kind} shuffled",
            CHANCE,
            "nats",
            2,
        ),
    }


def _retrieval(k: int) -> Score:
    meaning = f"same-class share of the {k} nearest images, by K/4 dimensions"
    return Score(
        lambda retrieval: retrieval.retrieval[k],
        f"retrieval P@{k}",
        meaning,
        long_name="retrieval precision",
        compared=k == 5,
    )


CHANCE = "its chance level: labels shuffled"
# fmt: off
SCORES = {
    "detection": Score(
        lambda classes: classes.detection.mean,
        "detection", "average precision of each class's best dimension, on held-out images", compared=True),
    "detection_shuffled": Score(
        lambda classes: detection(classes.g, classes.labels, shuffled=True).mean,
        "its chance", CHANCE, long_name="detection with shuffled labels", compared=True),
    "consistency": Score(
        lambda classes: classes.paper.consistency,
        "SC", "SC: share of a dimension's images in its commonest class", compared=True),
    "consistency_shuffled": Score(
        lambda classes: classes.controls.consistency_shuffled,
        "shuffled", "SC with the labels shuffled: its chance level",
        long_name="SC with shuffled labels", compared=True),
    "consistency_excess": Score(
        lambda classes: classes.controls.consistency_excess,
        "excess", "SC minus that chance level", "points", long_name="SC's excess over chance"),
    "consistency_supported": Score(
        lambda classes: classes.controls.consistency_supported,
        "supported", "SC of dimensions active on 50 images or more", long_name="SC of supported dimensions"),
    "consistency_held_out": Score(
        lambda classes: classes.controls.consistency_held_out,
        "held-out", "SC with the class chosen on the other half of the images",
        long_name="held-out SC", compared=True),
    "consistency_gate_off": Score(
        lambda z, classes: interpretability(z, classes.labels).consistency,
        "gate off", "SC of the same model with every gate open"),
    "majority_share": Score(
        lambda classes: 100 * classes.labels.bincount().max().item() / len(classes.labels),
        "largest class", "share of the largest class, which a guess can reach on held-out images"),
    "purity": Score(
        lambda classes: classes.controls.purity,
        "purity", "commonest class's share of a usable dimension's strongest images", compared=True),
    "purity_shuffled": Score(
        lambda classes: classes.controls.purity_shuffled,
        "purity shuffled", CHANCE, long_name="purity with shuffled labels"),
    "purity_images": Score(
        lambda classes: classes.each.purity_images,
        "purity images", "images that purity takes: 50, or the size of the median class if less", "", 0),
    "usable": Score(
        lambda classes: classes.controls.usable,
        "usable", "dimensions active on at least that many images", "", 0, "usable dimensions",
        compared=True),
    "near_silent": Score(
        lambda classes: classes.controls.near_silent,
        "rare", "rare dimensions: active on 1 to 9 images", "", 0, "rare dimensions", compared=True),
    **_entropy("sum"),
    **_entropy("mean"),
    **_entropy("freq"),
    "active_ratio": Score(
        lambda g: (g != 0).any(dim=0).double().mean().item(),
        "active ratio", "share of dimensions that are ever non-zero", "", 2),
    "density": Score(
        lambda g: int(support(g).sum()) / g.numel(),
        "density", "share of feature entries that are active", "", 3, compared=True),
    "blank": Score(
        lambda g: blank_share(g),
        "blank", "share of images with no active feature", "", 2, "share of blank images"),
    "gates_open": Score(
        lambda mask: (mask > 0.5).float().mean().item(),
        "gates open", "share of gates that are open", "", 2, "share of gates open"),
    "passed": Score(
        lambda z, mask: share_passed(z, mask).item(),
        "passed", "share of active features whose gate is open", "", 2,
        "share of active features let through"),
    **{f"retrieval_p{k}": _retrieval(k) for k in RETRIEVAL_NEIGHBOURS},
    "knn_top1": Score(
        lambda from_h: from_h.knn(),
        "kNN", "accuracy of a vote of 20 neighbours on h", long_name="kNN accuracy", compared=True),
    "linear_top1": Score(
        lambda from_h: from_h.probe[0],
        "probe", "accuracy of a linear probe on h", long_name="probe accuracy"),
    "linear_top5": Score(
        lambda from_h: from_h.probe[1],
        "probe top-5", "the same, right within five guesses"),
    "background_top1": Score(
        lambda background_from_h: background_from_h.probe[0],
        "background from h", "accuracy of a linear probe for the background on h"),
    "background_gated_top1": Score(
        lambda background_from_g: background_from_g.probe[0],
        "background from g", "the same on g"),
    "monosemanticity": Score(
        lambda g, embeddings: monosemanticity(g, embeddings).nanmean().item(),
        "MS", "mean cosine of two images' embeddings, weighted by a dimension's activations",
        "", 3, "monosemanticity"),
    "monosemanticity_chance": Score(
        lambda embeddings: chance_level(embeddings),
        "MS chance", "its chance level: the mean cosine of any two images", "", 3),
    "collapsed": Score(
        lambda collapsed: int(collapsed),
        "collapsed", "1 if training has collapsed, so that the other scores mislead", "", 0),
    "test_images": Score(
        lambda g, collapsed: len(g),
        "test images", "images evaluated", "", 0),
    "selective": Score(
        lambda classes, audit: int(classes.selective.sum()),
        "selective", "dimensions that favour a class by more than luck explains", "", 0),
    "images": Score(
        lambda g, audit: len(g),
        "images", "rows of features", "", 0),
    "dimensions": Score(
        lambda g, audit: g.shape[1],
        "K", "K, the number of features", "", 0),
    "classes": Score(
        lambda classes, audit: len(classes.labels.unique()),
        "classes", "distinct labels", "", 0),
}
# fmt: on


class Scores(dict[str, float]):
    """Scores by name: a plain dict that shows itself as a table."""

    def table(self) -> pd.DataFrame:
        rows = {
            name: (
                f"{value:.2f}" if isinstance(value, float) else str(value),
                SCORES[name].explanation if name in SCORES else "",
            )
            for name, value in self.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "meaning"])

    def __str__(self) -> str:
        width = max(map(len, self), default=0)
        return "\n".join(
            f"{name:<{width}}  {value:>7}  {meaning}" for name, value, meaning in self.table().itertuples()
        )

    def _repr_html_(self) -> str:
        return self.table().to_html()


def scores_from(only: Collection[str] = SCORES, **at_hand: Any) -> Scores:
    """Every score, or `only` some, whose needs are among `at_hand` and are not None."""
    found = Scores()
    for name, score in SCORES.items():
        needs = [at_hand.get(need) for need in inspect.signature(score.compute).parameters]
        if name in only and all(value is not None for value in needs):
            found[name] = score.compute(*needs)
    return found


def class_scores(
    g: Tensor, labels: Tensor, only: Collection[str] = SCORES, retrieval: bool = False
) -> Scores:
    """The scores of features [N, K] against class numbers [N]. Retrieval takes longer, so it is asked for."""
    classes = Labelled(g, labels)
    return scores_from(only, g=g, classes=classes, retrieval=classes if retrieval else None)
