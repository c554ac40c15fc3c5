"""Compare methods at equal density, by dropping each one's smallest entries."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from bayesncl_book.studies import measures
from bayesncl_lite.config import Config
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.runs.encoding import head_stages, split_features, stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.scoring.controls import ConsistencyControls, thinned
from bayesncl_lite.scoring.table import class_scores

DENSITIES = (0.005, 0.01, 0.02, 0.04, 0.08)
KEPT = (16, 32, 64, 128, 256)  # dimensions; the last is all of them
TRAIN_DENSITY = "train_density"  # the column that other runs are thinned to
DEFAULT_GATE = {name: getattr(Config, name) for name in ("method", "prior", "gate", "gate_start", "remedy")}

Columns = Mapping[str, float | str]


@dataclasses.dataclass(frozen=True)
class Thinning:
    """A measure that needs the density of another run of the same seed, which differs by `other`."""

    columns: Callable[[Run, float], Columns]
    other: Mapping[str, Any]

    def __call__(self, run: Run, density: float | None = None) -> Columns:
        """Without `density`, the other run is opened, or trained, to find it."""
        own = train_density(run)
        if density is None:
            itself = run.config.replace(**self.other) == run.config
            density = own if itself else train_density(measures.sibling(run, **self.other))
        return {**self.columns(run, density), TRAIN_DENSITY: own}


def scores_of(g: Tensor, labels: Tensor) -> dict[str, float]:
    """Detection, SC with its controls, and retrieval as `evaluate` measures it."""
    controls = [field.name for field in dataclasses.fields(ConsistencyControls)]
    return class_scores(g, labels, ("detection", "consistency", *controls, "retrieval_p5"), retrieval=True)


def _on_training_images(run: Run) -> Tensor:
    return head_stages(run.model, split_features(run.model, run.data.train), ("g",))[0]


def train_density(run: Run) -> float:
    return (_on_training_images(run) > ACTIVE).float().mean().item()


def _thinned(run: Run, *densities: float) -> list[Tensor]:
    """Test features [N, K] at each density, by a threshold that is set on the training images."""
    seen, g = _on_training_images(run), run.encode().g
    return [thinned(g, density, g, seen.relu()) for density in densities]


def _at_density(run: Run, density: float) -> Columns:
    """`matched.<score>` at `density`, and `curve.<score>` at DENSITIES."""
    matched, *curve = (scores_of(g, measures.labels_of(run)) for g in _thinned(run, density, *DENSITIES))
    curves = {f"curve.{name}": measures.packed((point[name] for point in curve), 4) for name in matched}
    return {f"matched.{name}": value for name, value in matched.items()} | curves


def _by_dimensions_kept(run: Run, density: float) -> Columns:
    """`retrieval_p5_d<dimensions kept>`; and `matched.<score>`, with those, at `density`."""
    labels, (sparse,) = measures.labels_of(run), _thinned(run, density)
    trained = measures.retrieval_at(run.encode().g, labels, KEPT, (5,))
    matched = scores_of(sparse, labels) | measures.retrieval_at(sparse, labels, KEPT, (5,))
    return trained | {f"matched.{name}": value for name, value in matched.items()}


def by_batch_statistics(run: Run) -> dict[str, float]:
    """`batch_statistics.<score>`, with batch norm in training mode, as the authors score."""
    (g,) = stages_by_batch_statistics(run.model, run.data.test.images, ("g",))
    found = class_scores(g, measures.labels_of(run), retrieval=True)
    return {f"batch_statistics.{name}": value for name, value in found.items()}


def in_both_modes(run: Run) -> dict[str, float | str]:
    """`over_training`, `by_batch_statistics`, and retrieval with 1/16 to all of the dimensions kept."""
    cuts = [run.config.dimensions // part for part in (16, 8, 4, 2, 1)]
    retrieval = measures.retrieval_at(run.encode().g, measures.labels_of(run), cuts, (5,))
    return measures.over_training(run) | by_batch_statistics(run) | retrieval


def dynamics_in_both_modes(run: Run) -> dict[str, float | str]:
    """`dimensions_over_training` and `by_batch_statistics`."""
    return measures.dimensions_over_training(run) | by_batch_statistics(run)


def _full_scores(run: Run, density: float) -> Columns:
    thinning = {**measures.over_training(run), **_at_density(run, density)}
    return {**measures.retrieval(run), **thinning, **by_batch_statistics(run)}


def _full_scores_with_dynamics(run: Run, density: float) -> Columns:
    """For runs that are too expensive to train again for another study."""
    by_kept = _by_dimensions_kept(run, density)
    dimensions = measures.dimensions_over_training(run) | measures.open_share_at_start(run)
    return {**by_kept, **_full_scores(run, density), **dimensions}


at_ncls_density = Thinning(_at_density, {"method": "ncl"})
by_dimensions_kept = Thinning(_by_dimensions_kept, DEFAULT_GATE)
full_scores = Thinning(_full_scores, DEFAULT_GATE)
full_scores_with_dynamics = Thinning(_full_scores_with_dynamics, DEFAULT_GATE)
