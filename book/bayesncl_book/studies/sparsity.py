"""Compare methods at equal density, by dropping each one's smallest entries."""

import dataclasses

from torch import Tensor

from bayesncl_book.studies import measures
from bayesncl_lite.config import Config
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.runs.encoding import head_stages, split_features, stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.scoring.controls import ConsistencyControls, thinned
from bayesncl_lite.scoring.detection import detection
from bayesncl_lite.scoring.table import class_scores

DENSITIES = (0.005, 0.01, 0.02, 0.04, 0.08)
KEPT = (16, 32, 64, 128, 256)  # dimensions; the last is all of them


def scores_of(g: Tensor, labels: Tensor) -> dict[str, float]:
    """SC with its controls, and retrieval as `evaluate` measures it."""
    found = class_scores(g, labels, retrieval=True)
    kept = ("consistency", *(field.name for field in dataclasses.fields(ConsistencyControls)), "retrieval_p5")
    return {name: found[name] for name in kept}


def _on_training_images(run: Run) -> Tensor:
    return head_stages(run.model, split_features(run.model, run.data.train), ("g",))[0]


def _thinned(run: Run, other: Run, *densities: float) -> list[Tensor]:
    """Test features [N, K] at the density of `other`, then at `densities`, as set on the training images."""
    matched = (_on_training_images(other) > ACTIVE).float().mean().item()
    seen, g = _on_training_images(run), run.encode().g
    return [thinned(g, density, g, seen.relu()) for density in (matched, *densities)]


def _with_the_gate(run: Run) -> Run:
    paper = {name: getattr(Config, name) for name in ("method", "prior", "gate", "gate_start", "remedy")}
    return measures.sibling(run, **paper)


def _at_the_density_of(run: Run, other: Run) -> dict[str, float | str]:
    """`curve.<score>` at DENSITIES, and `matched.<score>` at the density of `other`."""
    matched, *curve = (scores_of(g, measures.labels_of(run)) for g in _thinned(run, other, *DENSITIES))
    curves = {f"curve.{name}": measures.packed((point[name] for point in curve), 4) for name in matched}
    return {f"matched.{name}": value for name, value in matched.items()} | curves


def at_ncls_density(run: Run) -> dict[str, float | str]:
    """Thinned to the density of the same seed's NCL."""
    return _at_the_density_of(run, measures.sibling(run, method="ncl"))


def at_the_gates_density(run: Run) -> dict[str, float | str]:
    """`over_training`, and the scores when thinned to the density of the same seed's BayesNCL."""
    return measures.over_training(run) | _at_the_density_of(run, _with_the_gate(run))


def by_dimensions_kept(run: Run) -> dict[str, float]:
    """`retrieval_p5_d<dimensions kept>`; and `matched.<score>`, with those, at the gate's density."""
    labels, (sparse,) = measures.labels_of(run), _thinned(run, _with_the_gate(run))
    trained = measures.retrieval_at(run.encode().g, labels, KEPT, (5,))
    matched = scores_of(sparse, labels) | measures.retrieval_at(sparse, labels, KEPT, (5,))
    return trained | {f"matched.{name}": value for name, value in matched.items()}


def by_batch_statistics(run: Run) -> dict[str, float]:
    """`batch_statistics.<score>`, with batch norm in training mode."""
    (g,) = stages_by_batch_statistics(run.model, run.data.test.images, ("g",))
    return {f"batch_statistics.{k}": v for k, v in scores_of(g, measures.labels_of(run)).items()}


def in_both_modes(run: Run) -> dict[str, float | str]:
    """`over_training`, `by_batch_statistics`, and retrieval with 1/16 to all of the dimensions kept."""
    cuts = [run.config.dimensions // part for part in (16, 8, 4, 2, 1)]
    retrieval = measures.retrieval_at(run.encode().g, measures.labels_of(run), cuts, (5,))
    return measures.over_training(run) | by_batch_statistics(run) | retrieval


def along_the_way(run: Run) -> dict[str, float | str]:
    """`dimensions_over_training`, and detection and the live share in both modes of batch norm."""
    labels = measures.labels_of(run)
    (by_batch,) = stages_by_batch_statistics(run.model, run.data.test.images, ("g",))
    columns = measures.dimensions_over_training(run) | by_batch_statistics(run)
    columns["batch_statistics.active_ratio"] = (by_batch != 0).any(dim=0).float().mean().item()
    for prefix, g in (("", run.encode().g), ("batch_statistics.", by_batch)):
        columns[f"{prefix}detection"] = detection(g, labels).mean
        columns[f"{prefix}detection_shuffled"] = detection(g, labels, shuffled=True).mean
    return columns


def whole_story(run: Run) -> dict[str, float | str]:
    """`retrieval`, `at_the_gates_density` and `by_batch_statistics`."""
    return {**measures.retrieval(run), **at_the_gates_density(run), **by_batch_statistics(run)}


def whole_story_with_dynamics(run: Run) -> dict[str, float | str]:
    """Also `by_dimensions_kept`. For runs that are too dear to be shared between studies."""
    return by_dimensions_kept(run) | whole_story(run) | measures.dimensions_over_training(run)
