"""Every score, declared once: what it needs, how it is computed, and its words."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from ..metrics import interpretability, share_passed
from .collapse import blank_share
from .detection import detection
from .kinds import MIN_IMAGES, count_kinds, kind_f1, kinds_of
from .monosemanticity import chance_level, monosemanticity
from .subject import RETRIEVAL_NEIGHBOURS, Labelled, Subject, support

ENTROPY_KINDS = {"sum": "summed activation", "mean": "mean activation", "freq": "number of active images"}


class Score(NamedTuple):
    needs: tuple[str, ...]  # the fields of a `Subject` that must be given
    compute: Callable[[Any], float]  # of that subject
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
    name, meaning = f"entropy_{kind}", f"class entropy of a feature by {ENTROPY_KINDS[kind]}"
    return {
        name: Score(("classes",), lambda s: getattr(s.classes.paper, name), f"H {kind}", meaning, "nats", 2),
        f"{name}_shuffled": Score(
            ("classes", "audit"),
            lambda s: float(np.mean([getattr(each, name) for each in s.classes.shuffled])),
            f"H {kind} shuffled",
            CHANCE,
            "nats",
            2,
        ),
    }


def _retrieval(k: int) -> Score:
    meaning = f"same-class share of the {k} nearest images, by K/4 features"
    return Score(
        ("classes", "retrieval"),
        lambda s: s.classes.retrieval[k],
        f"retrieval P@{k}",
        meaning,
        long_name="retrieval precision",
        compared=k == 5,
    )


CHANCE = "its chance level: labels shuffled"
# fmt: off
SCORES = {
    "detection": Score(
        ("classes",), lambda s: s.classes.detection.mean,
        "detection", "average precision of each class's best feature, on held-out images", compared=True),
    "detection_shuffled": Score(
        ("classes",), lambda s: detection(s.classes.g, s.classes.labels, shuffled=True).mean,
        "detection shuffled", CHANCE, long_name="detection with shuffled labels", compared=True),
    "kind_f1": Score(
        ("classes",), lambda s: kind_f1(kinds_of(s.g), s.classes.labels),
        "kind F1", "F1 of each class's best kind; an image's kind is its largest feature", compared=True),
    "kind_f1_shuffled": Score(
        ("classes",), lambda s: kind_f1(kinds_of(s.g), s.classes.labels, shuffled=True),
        "kind F1 shuffled", CHANCE, long_name="kind F1 with shuffled labels", compared=True),
    "kinds": Score(
        (), lambda s: count_kinds(kinds_of(s.g)),
        "kinds", f"kinds with {MIN_IMAGES} or more of the evaluated images", "", 0),
    "consistency": Score(
        ("classes",), lambda s: s.classes.paper.consistency,
        "SC", "SC: share of a feature's images in its commonest class", compared=True),
    "consistency_shuffled": Score(
        ("classes",), lambda s: s.classes.controls.consistency_shuffled,
        "SC shuffled", "SC with the labels shuffled: its chance level",
        long_name="SC with shuffled labels", compared=True),
    "consistency_excess": Score(
        ("classes",), lambda s: s.classes.controls.consistency_excess,
        "excess", "SC minus that chance level", "points", long_name="SC's excess over chance"),
    "consistency_supported": Score(
        ("classes",), lambda s: s.classes.controls.consistency_supported,
        "supported", "SC of features active on 50 images or more", long_name="SC of supported features"),
    "consistency_held_out": Score(
        ("classes",), lambda s: s.classes.controls.consistency_held_out,
        "held-out", "SC with the class chosen on the other half of the images",
        long_name="held-out SC", compared=True),
    "consistency_gate_off": Score(
        ("z", "classes"), lambda s: interpretability(s.z, s.classes.labels).consistency,
        "gate off", "SC of the same model with every gate open"),
    "majority_share": Score(
        ("classes",), lambda s: 100 * s.classes.labels.bincount().max().item() / len(s.classes.labels),
        "largest class", "share of the largest class, which a guess can reach on held-out images"),
    "purity": Score(
        ("classes",), lambda s: s.classes.controls.purity,
        "purity", "commonest class's share of a working feature's strongest images", compared=True),
    "purity_shuffled": Score(
        ("classes",), lambda s: s.classes.controls.purity_shuffled,
        "purity shuffled", CHANCE, long_name="purity with shuffled labels"),
    "purity_images": Score(
        ("classes",), lambda s: s.classes.each.purity_images,
        "purity images", "images that purity takes: 50, or the size of the median class if less", "", 0),
    "usable": Score(
        ("classes",), lambda s: s.classes.controls.usable,
        "working", "working features: active on at least that many images", "", 0, "working features",
        compared=True),
    "near_silent": Score(
        ("classes",), lambda s: s.classes.controls.near_silent,
        "on 1-9", "features that are active on only 1 to 9 images", "", 0, "features on 1 to 9 images",
        compared=True),
    **_entropy("sum"),
    **_entropy("mean"),
    **_entropy("freq"),
    "active_ratio": Score(
        (), lambda s: (s.g != 0).any(dim=0).double().mean().item(),
        "active ratio", "share of features that are ever non-zero", "", 2),
    "density": Score(
        (), lambda s: int(support(s.g).sum()) / s.g.numel(),
        "density", "share of feature entries that are active", "", 3, compared=True),
    "blank": Score(
        (), lambda s: blank_share(s.g),
        "blank", "share of images with no active feature", "", 2, "share of blank images"),
    "gates_open": Score(
        ("mask",), lambda s: (s.mask > 0.5).float().mean().item(),
        "gates open", "share of gates that are open", "", 2, "share of gates open"),
    "passed": Score(
        ("z", "mask"), lambda s: share_passed(s.z, s.mask).item(),
        "passed", "share of active features whose gate is open", "", 2,
        "share of active features let through"),
    **{f"retrieval_p{k}": _retrieval(k) for k in RETRIEVAL_NEIGHBOURS},
    "knn_top1": Score(
        ("from_h",), lambda s: s.from_h.knn(),
        "kNN", "accuracy of a vote of 20 neighbours on h", long_name="kNN accuracy", compared=True),
    "linear_top1": Score(
        ("from_h",), lambda s: s.from_h.probe[0],
        "linear probe", "accuracy of a linear probe on h", long_name="linear probe accuracy"),
    "linear_top5": Score(
        ("from_h",), lambda s: s.from_h.probe[1],
        "probe top-5", "the same, right within five guesses"),
    "background_top1": Score(
        ("background_from_h",), lambda s: s.background_from_h.probe[0],
        "background from h", "accuracy of a linear probe for the background on h"),
    "background_gated_top1": Score(
        ("background_from_g",), lambda s: s.background_from_g.probe[0],
        "background from g", "the same on g"),
    "monosemanticity": Score(
        ("embeddings",), lambda s: monosemanticity(s.g, s.embeddings).nanmean().item(),
        "MS", "mean cosine of two images' embeddings, weighted by a feature's activations",
        "", 3, "monosemanticity"),
    "monosemanticity_chance": Score(
        ("embeddings",), lambda s: chance_level(s.embeddings),
        "MS chance", "its chance level: the mean cosine of any two images", "", 3),
    "collapsed": Score(
        ("collapsed",), lambda s: int(s.collapsed),
        "collapsed", "1 if training has collapsed, so that the other scores mislead", "", 0),
    "test_images": Score(
        ("collapsed",), lambda s: len(s.g),
        "test images", "images evaluated", "", 0),
    "selective": Score(
        ("classes", "audit"), lambda s: int(s.classes.selective.sum()),
        "selective", "features that favour a class by more than chance explains", "", 0),
    "images": Score(
        ("audit",), lambda s: len(s.g),
        "images", "rows of features", "", 0),
    "dimensions": Score(
        ("audit",), lambda s: s.g.shape[1],
        "K", "K, the number of features", "", 0),
    "classes": Score(
        ("classes", "audit"), lambda s: len(s.classes.labels.unique()),
        "classes", "distinct labels", "", 0),
}
# fmt: on
# The scores to decide by, which `bayesncl train` prints.
HEADLINE = (
    *("detection", "detection_shuffled", "kind_f1", "kind_f1_shuffled", "kinds"),
    *("consistency", "consistency_shuffled", "knn_top1"),
)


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


def scores_from(only: Collection[str] = SCORES, **given: Any) -> Scores:
    """Every score, or `only` some, that can be computed from the `given` fields of a `Subject`."""
    subject, scores = Subject(**given), Scores()
    for name, score in SCORES.items():
        if name in only and all(getattr(subject, field) is not None for field in score.needs):
            scores[name] = score.compute(subject)
    return scores


def class_scores(
    g: Tensor, labels: Tensor, only: Collection[str] = SCORES, retrieval: bool = False
) -> Scores:
    """The scores of features [N, K] against class numbers [N]. Retrieval takes longer, so it is asked for."""
    classes = Labelled(g, labels)
    return scores_from(only, g=g, classes=classes, retrieval=retrieval or None)
