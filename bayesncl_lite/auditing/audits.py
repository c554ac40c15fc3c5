"""The paper's metrics for any model's features, beside what chance would give."""

import dataclasses
import html
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..metrics import per_dimension, unit_rows
from ..readers.joining import Names, Rows, paired
from ..scoring.controls import check_density, thinned
from ..scoring.detection import average_precision
from ..scoring.monosemanticity import monosemanticity
from ..scoring.subject import Labelled, support
from ..scoring.table import ENTROPY_KINDS, Scores, scores_from
from ..system import UserError, hardware
from .inputs import Inputs, gather


@dataclass(frozen=True)
class Audit:
    """What `audit` found. It prints as a table of scores followed by the sentence."""

    scores: Scores
    dimensions: pd.DataFrame  # a row for each feature
    class_counts: pd.DataFrame  # [classes, K] images of each class on which each feature fires
    sentence: str
    account: str = ""  # what was read as features, labels and row names
    features: Tensor | None = None  # [N, K] as scored, for `report`
    names: Names = field(default_factory=dict)  # of the rows
    labels: Sequence[str] = ()  # each row's class
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)  # each one's best `dimension` and `detection`
    strongest_counts: pd.DataFrame = field(default_factory=pd.DataFrame)  # [classes, K] top images by class

    def ranked(self) -> pd.DataFrame:
        """`dimensions` sorted by `p_value`, smallest first. Without labels, by monosemanticity."""
        if "p_value" not in self.dimensions:
            return self.dimensions.sort_values("monosemanticity", ascending=False)
        return self.dimensions.sort_values(["p_value", "consistency"], ascending=[True, False])

    def __repr__(self) -> str:
        return f"{self.scores}\n\n{self.sentence}\n{self.account}".strip()

    def _repr_html_(self) -> str:
        paragraphs = (f"<p>{html.escape(text)}</p>" for text in (self.sentence, self.account) if text)
        return self.scores._repr_html_() + "".join(paragraphs)


class Audits(dict[str, Audit]):
    """An `Audit` for each model, by name. It shows their scores side by side."""

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({name: each.scores.table().value for name, each in self.items()})

    def __repr__(self) -> str:
        return "\n\n".join([self.table().to_string(), *(f"{k}: {each.sentence}" for k, each in self.items())])

    def _repr_html_(self) -> str:
        return self.table().to_html()


@hardware.isolated()
def audit(features: Any, labels: Any = None, *, density: float | None = None, embeddings: Any = None) -> Any:
    """Score how well each of the features [N, K] stands for one class, and return an `Audit`.

    `features` is an array, tensor, sparse matrix, data frame or column of vectors. `labels` holds N class
    numbers or names. Either may be a file. A dict of several models' features gives `Audits`.
    `density` first drops the smallest entries, until that share of all entries is left.
    `embeddings` [N, D] of the same rows add the monosemanticity score, which needs no labels.
    """
    check_density(density)
    with hardware.within_memory("the number of rows or of features"):
        if isinstance(features, Mapping):
            return _several(features, labels, density, embeddings)
        return _audited(gather(features, labels, embeddings), density)


def _audited(inputs: Inputs, density: float | None) -> Audit:
    values = inputs.features if density is None else _thinned(inputs.features, density)
    if inputs.labels is None:
        found = _unlabelled(values, inputs.columns)
    else:
        rows = slice(None) if inputs.labels.min() >= 0 else inputs.labels >= 0
        found = audit_classes(values[rows], inputs.labels[rows], inputs.classes, inputs.columns)
        found = dataclasses.replace(
            found, labels=np.array([*inputs.classes, ""])[inputs.labels.numpy()].tolist()
        )
    if inputs.embeddings is not None:
        found = _with_monosemanticity(found, values, inputs.embeddings)
    return dataclasses.replace(found, account=inputs.account, features=values, names=inputs.names)


def _several(models: Mapping, labels: Any, density: float | None, embeddings: Any) -> Audits:
    if not models:
        raise UserError("the dict of models is empty")
    found, earlier = Audits(), list[tuple[Rows, bool]]()
    for name, features in models.items():
        try:
            inputs = gather(features, labels, embeddings)
            rows = Rows(np.arange(len(inputs.features)), inputs.names)
            for theirs, by_name in earlier:
                if len(theirs.values) != len(rows.values):
                    raise UserError(
                        f"it has {len(rows.values)} rows, and an earlier model {len(theirs.values)}"
                    )
                paired(rows, theirs, "earlier models", may_join=by_name and inputs.by_name)
            earlier.append((rows, inputs.by_name))
            found[str(name)] = _audited(inputs, density)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    return found


def _thinned(features: Tensor, density: float) -> Tensor:
    if density * features.numel() < 1:
        raise UserError(f"density {density:g} leaves none of the {features.numel():,} entries")
    kept = features * (thinned(features, density) != 0)
    left = int(support(kept).sum()) / kept.numel()
    if left < 0.95 * density:
        warnings.warn(
            f"the density is {left:.3g}, not {density:g}: the features are sparser, or have ties",
            stacklevel=3,
        )
    return kept


def _unlabelled(features: Tensor, columns: Sequence[str]) -> Audit:
    active = support(features)
    table = {
        **({"name": columns} if columns else {}),
        "support": active,
        "prevalence": active.double() / len(features),
    }
    scores = scores_from(g=features, audit=True)
    return Audit(scores, pd.DataFrame(table).rename_axis("dimension"), pd.DataFrame(), "")


def _with_monosemanticity(found: Audit, features: Tensor, embeddings: Tensor) -> Audit:
    added = scores_from(("monosemanticity", "monosemanticity_chance"), g=features, embeddings=embeddings)
    each, scores = monosemanticity(features, embeddings), Scores(found.scores | added)
    sentence = (
        f"{found.sentence} Two images that activate the same feature have embeddings with a cosine of "
        f"{scores['monosemanticity']:.3f} on average, "
        f"where any two have {scores['monosemanticity_chance']:.3f}."
    )
    dimensions = found.dimensions.assign(monosemanticity=each.numpy())
    return dataclasses.replace(found, scores=scores, dimensions=dimensions, sentence=sentence.strip())


def audit_classes(
    features: Tensor, labels: Tensor, classes: Sequence[str], columns: Sequence[str] = ()
) -> Audit:
    """`audit` for features [N, K] and labels [N] that are already checked. The labels index `classes`."""
    labelled = Labelled(features, labels)
    each, controls, names = per_dimension(features, labels), labelled.each, np.array(classes)
    not_dead = (each.support > 0).numpy()
    dimensions = pd.DataFrame(
        {
            **({"name": columns} if columns else {}),
            "top_class": np.where(not_dead, names[each.top_class.numpy()], ""),
            "support": each.support,
            "prevalence": each.support.double() / len(labels),
            "consistency": each.consistency,
            "consistency_shuffled": controls.shuffled,
            "consistency_held_out": controls.held_out,
            **{f"entropy_{kind}": getattr(each, f"entropy_{kind}") for kind in ENTROPY_KINDS},
            "p_value": labelled.p_values,
            "selective": labelled.selective,
            "purity": controls.purity,
            "purity_shuffled": controls.purity_shuffled,
            "purity_class": np.where(
                controls.purity.isfinite(), names[controls.strongest.argmax(dim=0).numpy()], ""
            ),
        }
    ).rename_axis("dimension")
    scores = scores_from(g=features, classes=labelled, audit=True)
    present = names[: len(controls.counts)].tolist()
    best = _best_features(labelled, features, labels)
    by_class = pd.DataFrame({"dimension": best, "detection": labelled.detection.by_class}, index=present)
    return Audit(
        scores,
        dimensions,
        pd.DataFrame(controls.counts.long().numpy(), index=present),
        _sentence(scores, int(not_dead.sum())),
        labels=names[labels.numpy()].tolist(),
        classes=by_class[labels.bincount().numpy() > 0],
        strongest_counts=pd.DataFrame(controls.strongest.long().numpy(), index=present),
    )


def _best_features(labelled: Labelled, features: Tensor, labels: Tensor) -> pd.arrays.IntegerArray:
    """[classes]: the feature that finds each class best among those that fire on it, or NA if none does."""
    precision = labelled.detection.precision  # [classes, K]
    if precision[labels.unique()].isnan().any():  # a class of one image is missing from one half
        on_all = average_precision(torch.cat(list(unit_rows(features))), labels, len(precision))
        precision = precision.where(precision.isfinite(), on_all)
    fires = labelled.each.counts > 0
    best = precision.nan_to_num(0).masked_fill(~fires, -1).argmax(dim=1)
    return pd.arrays.IntegerArray(best.numpy(), mask=~fires.any(dim=1).numpy())


def _sentence(scores: Scores, not_dead: int) -> str:
    if not not_dead:
        return "No feature is active on any image, so there is nothing to score."
    selective = int(scores["selective"])
    words = []
    if np.isfinite(scores["detection"]):
        words.append(
            f"A class's best feature finds it with an average precision of {scores['detection']:.1f}%, "
            f"where shuffled labels give {scores['detection_shuffled']:.1f}%."
        )
    words += [
        f"On average {scores['consistency']:.1f}% of the images that activate a feature share one class, "
        f"where shuffled labels give {scores['consistency_shuffled']:.1f}%."
    ]
    if np.isfinite(scores["consistency_held_out"]):
        words.append(
            f"On held-out images that class is right {scores['consistency_held_out']:.1f}% of the time, "
            f"where always naming the largest class gives {scores['majority_share']:.1f}%."
        )
    words.append(
        f"Of the {not_dead} features that ever fire, {selective or 'none'} "
        f"{'favours' if selective < 2 else 'favour'} a class by more than chance explains."
    )
    if scores["near_silent"]:
        words.append(
            f"Features that fire on fewer than ten images ({scores['near_silent']} of {not_dead}) "
            "score highly in consistency whatever they encode."
        )
    if scores["density"] * scores["dimensions"] / not_dead > 0.9:
        words.append(
            "Nearly every entry is non-zero. Consistency counts non-zero entries, so it cannot tell these "
            "features from noise: rectify or threshold them first."
        )
    return " ".join(words)
