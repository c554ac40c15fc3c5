"""What a report says about each dimension, and which dimensions it opens on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..auditing.audits import Audit
from ..losses import unit
from ..metrics import ACTIVE
from ..scoring.subject import support

TOP_IMAGES = 8
NAMED_CLASSES = 3
NEAR_COPY = 0.9  # the cosine of two dimensions' activations
UNLABELLED_CARDS = 60
Row = dict[str, Any]


def rows_of(features: Tensor, audited: Audit | None) -> list[Row]:
    """A row for each dimension of [N, K], best first. A near copy follows the row that it is a copy of."""
    g = unit(features)
    top = features.float().topk(min(TOP_IMAGES, len(g)), dim=0).indices  # [images, K]
    shown, prevalence = g.gather(0, top) > ACTIVE, support(features) / len(g)
    rows: list[Row] = [
        {"dimension": k, "top": top[:, k][shown[:, k]].tolist(), "prevalence": 100 * prevalence[k].item()}
        for k in range(g.shape[1])
    ]
    if audited is None:
        order = g.square().sum(dim=0).argsort(descending=True, stable=True).tolist()
    else:
        order = audited.ranked().index.tolist()
        for row, scored in zip(rows, audited.dimensions.to_dict("records"), strict=True):
            row |= {str(name): value for name, value in scored.items() if name != "prevalence"}
            if not audited.class_counts.empty:
                row |= _by_class(audited, row["dimension"])
    groups = near_copies(g, order)
    for group in groups:
        for k in group:
            rows[k] |= {"leader": rows[group[0]], "copies": [rows[other] for other in group if other != k]}
    return [rows[k] for group in groups for k in group]


def near_copies(g: Tensor, order: Sequence[int]) -> list[list[int]]:
    """The dimensions of [N, K] in groups. Each that is still free, in `order`, takes its near copies."""
    columns, place = unit(g.T), {k: index for index, k in enumerate(order)}
    free, groups = torch.ones(g.shape[1], dtype=torch.bool), []
    for k in order:
        if free[k]:
            free[k] = False
            copies = (free & (columns @ columns[k] > NEAR_COPY)).nonzero()[:, 0]
            free[copies] = False
            groups.append([k, *sorted(copies.tolist(), key=place.__getitem__)])
    return groups


def cards_of(rows: list[Row], audited: Audit | None) -> list[Row]:
    """Each class with its best dimension, the best found first; without labels, the first of each group."""
    if audited is None or audited.classes.empty:
        return [{"row": row} for row in rows if row["leader"] is row and row["top"]][:UNLABELLED_CARDS]
    by_dimension = {row["dimension"]: row for row in rows}
    best = audited.classes.sort_values("detection", ascending=False, kind="stable")
    return [
        {"name": name, "detection": detection, "row": by_dimension[dimension]}
        for name, dimension, detection in best[["dimension", "detection"]].itertuples()
    ]


def _by_class(audited: Audit, dimension: int) -> Row:
    """Classes are numbered as in the report's list of them."""
    counts, strongest = audited.class_counts[dimension], audited.strongest_counts[dimension].to_numpy()
    purity_class, names = audited.dimensions.purity_class[dimension], counts.index
    own = names.isin(audited.classes.index[audited.classes.dimension == dimension])
    own |= names == (purity_class or audited.dimensions.top_class[dimension])
    return {
        "classes": list(counts[counts > 0].nlargest(NAMED_CLASSES).items()),
        "counts": " ".join(map(str, counts)),
        "histogram": _bars(counts.to_numpy()),
        # The classes under which the row is listed, each with its share of the strongest images.
        "shares": {
            int(c): round(100 * strongest[c] / strongest.sum(), 1) if purity_class else None
            for c in np.flatnonzero(own)
        },
    }


def _bars(counts: np.ndarray) -> str:
    """An SVG path with a bar for each class, in a box that is one unit wide for each and 30 high."""
    heights = np.ceil(30 * counts / max(1, counts.max())).astype(int)
    return "".join(f"M{x}.5 30v-{heights[x]}" for x in np.flatnonzero(heights))
