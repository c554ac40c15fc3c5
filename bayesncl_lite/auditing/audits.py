"""The paper's metrics for any model's features, beside what chance would give."""

import dataclasses
import html
import numbers
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..metrics import ACTIVE, interpretability, magnitudes, per_dimension
from ..scoring import class_scores
from ..scoring.controls import dimension_controls, thinned
from ..scoring.monosemanticity import chance_level, monosemanticity
from ..scoring.names import Scores
from ..system import UserError, hardware
from .inputs import Inputs, Names, gather, row_order

ENTROPIES = ("entropy_sum", "entropy_mean", "entropy_freq")
FALSE_ALARM = 0.05  # the chance that any dimension at all is called selective when none is


@dataclass(frozen=True)
class Audit:
    """What `audit` found. It prints as a table of scores followed by the sentence."""

    scores: Scores
    dimensions: pd.DataFrame  # a row for each dimension
    class_counts: pd.DataFrame  # [classes, K] images of each class on which each dimension is active
    sentence: str
    account: str = ""  # what was read as features, labels and row names
    features: Tensor | None = None  # [N, K] as scored, for `report`
    names: Names = field(default_factory=dict)  # of the rows

    def ranked(self) -> pd.DataFrame:
        """`dimensions`, starting with those that luck explains least; without labels, by monosemanticity."""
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


def audit(features: Any, labels: Any = None, *, density: float | None = None, embeddings: Any = None) -> Any:
    """Ask whether each dimension of features [N, K] stands for one class, and return an `Audit`.

    `features` is an array, a tensor or a data frame, and `labels` holds N class numbers or names.
    Alternatively both are paths of files. A dict of several models' features gives `Audits`.
    `density` first drops the smallest entries, until that share of all entries is left.
    `embeddings` [N, D] of the same rows add the monosemanticity score, which needs no labels.
    """
    if not (density is None or (isinstance(density, numbers.Real) and 0 < density <= 1)):
        raise UserError(f"density is a share, above 0 and at most 1; got {density!r}")
    with hardware.within_memory("the number of rows or of dimensions"):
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
    if inputs.embeddings is not None:
        found = _with_monosemanticity(found, values, inputs.embeddings)
    return dataclasses.replace(found, account=inputs.account, features=values, names=inputs.names)


def _several(models: Mapping, labels: Any, density: float | None, embeddings: Any) -> Audits:
    if not models:
        raise UserError("the dict of models is empty")
    found, earlier = Audits(), list[tuple[Names, int, bool]]()
    for name, features in models.items():
        try:
            inputs = gather(features, labels, embeddings)
            for names, rows, by_name in earlier:
                row_order(inputs.names, names, "earlier models", may_join=by_name and inputs.by_name)
                if rows != len(inputs.features):
                    raise UserError(f"it has {len(inputs.features)} rows, and an earlier model {rows}")
            earlier.append((inputs.names, len(inputs.features), inputs.by_name))
            found[str(name)] = _audited(inputs, density)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    return found


def _support(features: Tensor) -> Tensor:
    return torch.stack([(size > ACTIVE).sum(dim=0) for size in magnitudes(features)]).sum(dim=0)


def _thinned(features: Tensor, density: float) -> Tensor:
    if density * features.numel() < 1:
        raise UserError(f"density {density:g} leaves none of the {features.numel():,} entries")
    kept = features * (thinned(features, density) != 0)
    if (left := int(_support(kept).sum()) / kept.numel()) < 0.95 * density:
        warnings.warn(
            f"the density is {left:.3g}, not {density:g}: the features are sparser, or tie", stacklevel=3
        )
    return kept


def _unlabelled(features: Tensor, columns: Sequence[str]) -> Audit:
    support, (rows, width) = _support(features), features.shape
    table = {
        **({"name": columns} if columns else {}),
        "support": support,
        "prevalence": support.double() / rows,
    }
    scores = Scores(density=int(support.sum()) / (rows * width), images=rows, dimensions=width)
    return Audit(scores, pd.DataFrame(table).rename_axis("dimension"), pd.DataFrame(), "")


def _with_monosemanticity(found: Audit, features: Tensor, embeddings: Tensor) -> Audit:
    each, chance = monosemanticity(features, embeddings), chance_level(embeddings)
    scores = Scores(
        found.scores | {"monosemanticity": each.nanmean().item(), "monosemanticity_chance": chance}
    )
    sentence = (
        f"{found.sentence} Two images that activate one dimension have embeddings with a cosine of "
        f"{scores['monosemanticity']:.3f} on average, where any two have {chance:.3f}."
    )
    return Audit(
        scores, found.dimensions.assign(monosemanticity=each.numpy()), found.class_counts, sentence.strip()
    )


def audit_classes(
    features: Tensor, labels: Tensor, classes: Sequence[str], columns: Sequence[str] = ()
) -> Audit:
    """`audit` for features [N, K] and labels [N] that are known to be sound and to index `classes`."""
    each, controls = per_dimension(features, labels), dimension_controls(features, labels)
    counts, sizes = controls.counts, labels.bincount()
    p_values = _p_values(counts, sizes)
    alive = (each.support > 0).numpy()
    dimensions = pd.DataFrame(
        {
            **({"name": columns} if columns else {}),
            "top_class": np.where(alive, np.array(classes)[each.top_class.numpy()], ""),
            "support": each.support,
            "prevalence": each.support.double() / len(labels),
            "consistency": each.consistency,
            "consistency_shuffled": controls.shuffled,
            "consistency_held_out": controls.held_out,
            **{name: getattr(each, name) for name in ENTROPIES},
            "p_value": p_values,
            "selective": p_values * max(1, alive.sum()) < FALSE_ALARM,
            "purity": controls.purity,
            "purity_shuffled": controls.purity_shuffled,
        }
    ).rename_axis("dimension")

    generator = torch.Generator().manual_seed(0)
    repeats = max(1, min(10, 2**24 // features.numel()))  # a large matrix averages out within one shuffle
    orders = [torch.randperm(len(labels), generator=generator) for _ in range(repeats)]
    shuffled = [interpretability(features, labels[order]) for order in orders]
    scores = class_scores(features, labels, controls)
    for name in ENTROPIES:  # each beside its chance level
        scores[name] = scores.pop(name)
        scores[f"{name}_shuffled"] = float(np.mean([getattr(result, name) for result in shuffled]))
    scores["selective"] = int(dimensions.selective.sum())
    scores.update(images=len(labels), dimensions=features.shape[1], classes=int((sizes > 0).sum()))
    class_counts = pd.DataFrame(counts.long().numpy(), index=list(classes)[: len(counts)])
    return Audit(scores, dimensions, class_counts, _sentence(scores, int(alive.sum())))


def _p_values(counts: Tensor, sizes: Tensor) -> np.ndarray:
    """[K]: an upper bound on the chance that shuffled labels crowd any class into a dimension as much.

    Fisher's one-sided exact test of the most over-represented class, times the number of classes.
    """
    from scipy.stats import hypergeom  # slow to import

    total, support = int(sizes.sum()), counts.sum(dim=0)
    share = sizes.double()[:, None] / total
    surprise = ((counts - share * support) / (share * (1 - share)).sqrt()).nan_to_num(-torch.inf)
    best = surprise.argmax(dim=0)
    found = counts.gather(0, best[None])[0]
    tail = hypergeom.sf(found.numpy() - 1, total, sizes[best].numpy(), support.long().numpy())
    return np.minimum(1, tail * int((sizes > 0).sum()))


def _sentence(scores: Scores, alive: int) -> str:
    if not alive:
        return "No dimension is active on any image, so there is nothing to score."
    selective = int(scores["selective"])
    words = [
        f"On average {scores['consistency']:.1f}% of the images that activate a dimension share one class, "
        f"where shuffled labels give {scores['consistency_shuffled']:.1f}%."
    ]
    if np.isfinite(scores["consistency_held_out"]):
        words.append(
            f"On held-out images that class is right {scores['consistency_held_out']:.1f}% of the time, "
            f"where always naming the largest class gives {scores['majority_share']:.1f}%."
        )
    words.append(
        f"Of the {alive} active dimensions, {selective or 'none'} "
        f"{'favours' if selective < 2 else 'favour'} a class by more than luck explains."
    )
    if scores["near_silent"]:
        words.append(
            f"Dimensions that are active on fewer than ten images ({scores['near_silent']} of {alive}) "
            "score highly whatever they encode."
        )
    if scores["density"] * scores["dimensions"] / alive > 0.9:
        words.append(
            "Nearly every entry is non-zero, and consistency only asks which are: "
            "rectify or threshold the features, or it cannot tell them from noise."
        )
    return " ".join(words)
