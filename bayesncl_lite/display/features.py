"""The report's table, which has a row for each feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..auditing.audits import Audit
from ..losses import unit
from ..metrics import ACTIVE
from ..scoring.kinds import NO_KIND
from ..scoring.subject import support
from .collection import Collection

TOP_PICTURES = 8
NAMED_CLASSES = 3
NEAR_COPY = 0.9  # the cosine of two features' activations
DENSE = 0.9  # the share of entries that are active, among the features that ever are
# By the key in a row: the heading, and the decimal places.
COLUMNS = {
    "kind_size": ("pictures in its kind", 0),
    "purity": ("purity %", 1),
    "purity_shuffled": ("purity, shuffled %", 1),
    "consistency": ("SC %", 1),
    "consistency_shuffled": ("SC, shuffled %", 1),
    "consistency_held_out": ("SC, held out %", 1),
    "monosemanticity": ("mono\N{SOFT HYPHEN}semanticity", 3),
    "prevalence": ("prevalence %", 1),
    "open_rate": ("open rate %", 1),
    "passed": ("passed %", 1),
}
NEED_SPARSITY = ("consistency", "consistency_shuffled", "consistency_held_out", "prevalence")
Row = dict[str, Any]


def feature_table(collection: Collection, strongest: list[list[int]]) -> dict[str, Any]:
    """Its `rows`, in which a near copy follows its original, its `columns`, and whether it is `dense`."""
    g, audit, kinds = unit(collection.features.float()), collection.audit, collection.kinds
    active = support(collection.features)
    dense = int(active.sum()) > DENSE * len(g) * int((active > 0).sum())
    values = {
        "kind_size": kinds[kinds != NO_KIND].bincount(minlength=g.shape[1]),
        "prevalence": 100 * active / len(g),
    }
    if collection.z is not None and collection.is_open is not None:
        fires, is_open = collection.z.abs() > ACTIVE, collection.is_open
        values["open_rate"] = 100 * is_open.float().mean(dim=0)
        values["passed"] = 100 * (fires & is_open).sum(dim=0) / fires.sum(dim=0)
    rows: list[Row] = [{} for _ in strongest] if audit is None else audit.dimensions.to_dict("records")  # type: ignore[assignment]
    for k, row in enumerate(rows):
        row |= {"feature": k, "top": strongest[k][:TOP_PICTURES]}
        row |= {name: column[k].item() for name, column in values.items()}
        if audit is not None and collection.classes:
            row |= _by_class(audit, k, dense)
    if audit is None or dense:
        order = g.square().sum(dim=0).argsort(descending=True, stable=True).tolist()
    else:
        order = audit.ranked().index.tolist()
    groups = near_copies(g, order)
    for original, *copies in groups:
        for k in copies:
            rows[k]["copy_of"] = original
    columns = {k: v for k, v in COLUMNS.items() if k in rows[0] and not (dense and k in NEED_SPARSITY)}
    return {"rows": [rows[k] for group in groups for k in group], "columns": columns, "dense": dense}


def near_copies(g: Tensor, order: Sequence[int]) -> list[list[int]]:
    """The features of [N, K] in groups. Each that has no group yet, in `order`, takes its near copies."""
    columns, place = unit(g.T), {k: index for index, k in enumerate(order)}
    free, groups = torch.ones(g.shape[1], dtype=torch.bool), []
    for k in order:
        if free[k]:
            free[k] = False
            copies = (free & (columns @ columns[k] > NEAR_COPY)).nonzero()[:, 0]
            free[copies] = False
            groups.append([k, *sorted(copies.tolist(), key=place.__getitem__)])
    return groups


def _by_class(audit: Audit, feature: int, dense: bool) -> Row:
    """The class histogram: of the pictures on which the feature fires or, if dense, of its strongest."""
    strongest, purity_class = audit.strongest_counts[feature], audit.dimensions.purity_class[feature]
    counts = strongest if dense else audit.class_counts[feature]
    listed = counts.index.isin(audit.classes.index[audit.classes.dimension.isin([feature])])
    listed |= counts.index == (purity_class or audit.dimensions.top_class[feature])
    return {
        "classes": list(counts[counts > 0].nlargest(NAMED_CLASSES).items()),
        "counts": " ".join(map(str, counts)),
        "histogram": _bars(counts.to_numpy()),
        # The classes whose filter lists this row, each with its share of the strongest pictures.
        "shares": {
            int(c): round(100 * strongest.iloc[c] / strongest.sum(), 1) if purity_class else None
            for c in np.flatnonzero(listed)
        },
    }


def _bars(counts: np.ndarray) -> str:
    """An SVG path with a bar for each class, in a box that is one unit wide for each and 30 high."""
    heights = np.ceil(30 * counts / max(1, counts.max())).astype(int)
    return "".join(f"M{x}.5 30v-{heights[x]}" for x in np.flatnonzero(heights))
