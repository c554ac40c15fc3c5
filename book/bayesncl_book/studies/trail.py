"""How a reader checks a verdict: the name of its score, the figure that draws it, and its command."""

import re
import shlex
from typing import NamedTuple

from bayesncl_book.studies.claims import Verdict
from bayesncl_book.studies.grids import STUDIES, declared
from bayesncl_lite.config import BUILT_IN
from bayesncl_lite.scoring.table import SCORES

_PREFIXES = {
    "batch_statistics": "with batch statistics",
    "class_sorted": "in class-sorted batches",
    "matched": "after thinning",
    "random": "after a random mask",
    "threshold": "after thinning",
}
_NAMES = {
    "prevalence_pass": "rank correlation of prevalence with passing",
    "af_gv": "rank correlation of AF with GV",
    "gv_sc": "rank correlation of GV with SC",
    "blocked": "share of blocked features on the background",
    "passed": "share of passed features on the background",
    "r2": "R²",
    "cosine": "cosine",
    "cosine_untrained": "cosine before training",
}


def score_name(column: str) -> str:
    """A column of the records in words."""
    if found := re.fullmatch(r"retrieval_p(\d+)_d(\d+)", column.rpartition(".")[2]):
        name = f"retrieval P@{found[1]} by {found[2]} dimensions"
    elif column in SCORES:
        return SCORES[column].name
    else:
        last = column.removesuffix(".mean").rpartition(".")[2]
        name = _NAMES.get(last) or SCORES[last].name
    return f"{name} {_PREFIXES.get(column.partition('.')[0], '')}".strip()


class Drawn(NamedTuple):
    """A section whose figures draw some columns of a study's rows. A test holds each to that."""

    link: str
    study: str
    preset: str
    columns: str  # a regular expression
    datasets: tuple[str, ...] = ()  # none is all
    arms: tuple[str, ...] = ()


SC, HELD_OUT, RETRIEVAL = "consistency", "consistency_held_out", "retrieval_p5"
_HEADLINE, _PAIR = r"(batch_statistics\.)?consistency(_shuffled)?", ("NCL", "BayesNCL")
_REST = f"consistency_(excess|supported)|{HELD_OUT}"
_TINY = rf"(batch_statistics\.|class_sorted\.)?({SC}(_shuffled)?|purity|usable)"
_SWEEP = f"{SC}|{HELD_OUT}"
DRAWN = [
    Drawn("gain.ipynb#The-gain-appears", "main", "heads", _HEADLINE, ("cifar100",), _PAIR),
    Drawn("gain.ipynb#The-gain-appears", "end_to_end", "paper-cifar", _HEADLINE),
    Drawn("gain.ipynb#The-rest-of-Table-1", "main", "heads", f"{SC}|{HELD_OUT}|{RETRIEVAL}"),
    Drawn("cause.ipynb#A-gate-that-starts-open", "start", "heads", f"{SC}|purity|usable"),
    Drawn("cause.ipynb#Other-suspects", "causes", "heads", SC),
    Drawn("cause.ipynb#How-long-it-takes", "mechanism", "heads", SC),
    Drawn("imagenet.ipynb#Its-head-on-Tiny-ImageNet", "tiny_imagenet", "heads", _TINY),
    Drawn(
        "imagenet.ipynb#Is-it-the-background-that-is-blocked?", "tiny_imagenet", "heads", r"background\.\w+"
    ),
    Drawn("remains.ipynb#Beyond-chance", "main", "heads", _REST, arms=_PAIR),
    Drawn("remains.ipynb#What-learning-adds", "causes", "heads", "consistency_supported|prevalence_pass"),
    Drawn("remains.ipynb#Retrieval", "main", "heads", r"retrieval_p5_d\d+", ("cifar100",), _PAIR),
    Drawn("remains.ipynb#Retrieval", "retrieval", "heads", r"(matched\.)?retrieval_p5_d\d+"),
    Drawn("remains.ipynb#Gradients", "dynamics", "heads", r"gv(_steps)?\.af_gv\.mean"),
    Drawn("results.ipynb#Consistency", "main", "lite", f"{SC}|{HELD_OUT}|linear_top1"),
    Drawn("results.ipynb#Retrieval", "main", "lite", "retrieval_p5_d64", ("cifar100",), _PAIR),
    Drawn("results.ipynb#Retrieval", "main", "lite", "retrieval_p1_d64", ("cifar10",), _PAIR),
    Drawn("ablations.ipynb#The-prior", "prior", "heads", _SWEEP),
    Drawn("ablations.ipynb#The-KL-weight", "kl_weight", "heads", _SWEEP),
    Drawn("ablations.ipynb#The-design-of-the-gate", "gate_design", "heads", _SWEEP),
    Drawn("ablations.ipynb#Width", "width", "heads", _SWEEP),
    Drawn("ablations.ipynb#Batch-size", "batch_size", "heads", _SWEEP),
    Drawn("ablations.ipynb#Where-one-background-is-common", "sky", "lite", RETRIEVAL),
    Drawn("baselines.ipynb#The-pair-on-DINOv2", "dinov2", "heads", f"{_SWEEP}|{RETRIEVAL}"),
    Drawn(
        "baselines.ipynb#Two-other-ways-to-get-sparse-features",
        "dinov2",
        "heads",
        rf"(gate|ncl|sae|nmf)\.({HELD_OUT}|{RETRIEVAL})",
    ),
]
# These two chapters judge their own rows, and give each verdict's number in the section.
_OWN_SECTIONS = {
    ("ldm", "cifar10", True): "matching.ipynb#Back-to-NCL-and-BayesNCL",
    ("ldm", "cifar10", False): "matching.ipynb#All-twelve",
    ("prediction", "dots", False): "prediction.ipynb#Does-it-find-the-dot?",
    ("prediction", "swirl", False): "prediction.ipynb#Why-the-map-is-affine",
}


def figure_of(verdict: Verdict) -> str:
    """The address of the section that shows the verdict's numbers; empty if none does."""
    for each in DRAWN:
        if (
            (each.study, each.preset) == (verdict.study, verdict.preset)
            and verdict.dataset in (each.datasets or [verdict.dataset])
            and all(
                re.fullmatch(each.columns, column) and arm in (each.arms or [arm])
                for _, arm, column in verdict.terms
            )
        ):
            return each.link
    return _OWN_SECTIONS.get((verdict.study, verdict.dataset, verdict.source == "ours"), "")


def command_of(verdict: Verdict) -> str:
    """What trains the runs behind this verdict again, and no others."""
    if verdict.study == "prediction":
        return "python -m bayesncl_book.prediction.study"
    preset = verdict.preset or STUDIES[verdict.study].preset
    grid, words = declared(verdict.study, preset), ["bayesncl", "study", verdict.study]
    arms = {arm for _, arm, _ in verdict.terms}
    words += ["--preset", preset] * (preset != STUDIES[verdict.study].preset)
    words += ["--data", "FOLDER"] * (verdict.dataset not in BUILT_IN)
    words += ["--datasets", verdict.dataset] * (len(grid.datasets) > 1)
    words += ["--arms", *(arm for arm in grid.arms if arm in arms)] * (arms != set(grid.arms))
    return shlex.join([*words, "--fresh"])
