"""How a reader checks a verdict: its formula, its rows, the figure that draws it, and its command."""

import re
import shlex
from typing import NamedTuple

from bayesncl_book.studies.claims import BY_BATCH, Verdict
from bayesncl_book.studies.grids import STUDIES, declared
from bayesncl_lite.config import BUILT_IN
from bayesncl_lite.scoring.table import SCORES

_PREFIXES = {
    "batch_statistics": "with batch statistics",
    "class_sorted": "in class-sorted batches",
    "matched": "after thinning",
}
_NAMES = {
    "prevalence_pass": "rank correlation of prevalence with passing",
    "af_gv": "rank correlation of AF with GV",
    "gv_sc": "rank correlation of GV with SC",
    "r2": "R²",
    "cosine": "cosine",
    "cosine_untrained": "cosine before training",
}


def score_name(column: str) -> str:
    """A column of the records in words."""
    if found := re.fullmatch(r"retrieval_p(\d+)_d(\d+)", column.rpartition(".")[2]):
        name = f"retrieval P@{found[1]} by {found[2]} features"
    elif column in SCORES:
        return SCORES[column].name
    else:
        last = column.removesuffix(".mean").rpartition(".")[2]
        name = _NAMES.get(last) or SCORES[last].name
    return f"{name} {_PREFIXES.get(column.partition('.')[0], '')}".strip()


def formula_of(verdict: Verdict) -> str:
    """The scores behind the effect, their mode of batch norm, and the sum of their means that gives it."""
    columns = dict.fromkeys(column for *_, column in verdict.terms)
    names = " and ".join(score_name(column.removeprefix(BY_BATCH)) for column in columns)
    by_batch = {column.startswith(BY_BATCH) for column in columns}
    if len(by_batch) > 1:
        names = " and ".join(map(score_name, columns))
    elif by_batch == {True}:
        names += ", batch statistics"
    elif verdict.means and verdict.source != "ours" and "top1" not in "".join(columns):
        names += ", stored statistics"  # the authors use the other mode, which these rows lack
    if not verdict.means:
        return names
    weights = [weight for weight, *_ in verdict.terms]
    parts = [f"{arm} {mean:z.2f}" for (_, arm, _), mean in zip(verdict.terms, verdict.means, strict=True)]
    if len(parts) == 4 and weights[::2] == [-weight for weight in weights[1::2]]:  # two differences
        weights, parts = weights[::2], [f"({parts[0]} − {parts[1]})", f"({parts[2]} − {parts[3]})"]
    total = " ".join(map(_weighted, weights, parts))
    total = total.removeprefix("+ ") if weights[0] > 0 else f"0 {total}"
    return f"{names}: {re.sub(r' -(?=[0-9])', ' −', total)}"


def _weighted(weight: float, part: str) -> str:
    sign = "+" if weight > 0 else "−"
    return f"{sign} {part}" if abs(weight) == 1 else f"{sign} {abs(weight):g} × {part}"


def rows_of(verdict: Verdict) -> str:
    """Which rows of the study's file the verdict reads, and which columns. Its formula names the arms."""
    columns = ", ".join(dict.fromkeys(column for *_, column in verdict.terms))
    chosen = f"scale={verdict.scale_key or verdict.preset}, dataset={verdict.dataset}"
    return f"{verdict.study}.csv[{chosen}]: {columns}"


class Drawn(NamedTuple):
    """A section whose figures draw some columns of a study's rows. A test holds each to that."""

    link: str
    study: str
    preset: str
    columns: str  # a regular expression


SC, HELD_OUT, RETRIEVAL = "consistency", "consistency_held_out", "retrieval_p5"
DRAWN = [
    Drawn(
        "verdicts.ipynb#Our-run-of-the-ResNet-18",
        "resnet18",
        "paper-cifar",
        rf"{BY_BATCH}({SC}(_shuffled)?|{RETRIEVAL})|gv\.af_gv\.mean",
    ),
    Drawn("ablations.ipynb#Five-methods", "main", "lite", f"{SC}|{HELD_OUT}|linear_top1"),
    Drawn("ablations.ipynb#On-the-frozen-network", "main", "heads", f"{BY_BATCH}{SC}(_shuffled)?"),
    Drawn("ablations.ipynb#Gradient-variance", "dynamics", "heads", r"gv(_steps)?\.af_gv\.mean"),
    Drawn("ablations.ipynb#The-prior", "prior", "heads", SC),
    Drawn("ablations.ipynb#The-KL-weight", "kl_weight", "heads", SC),
    Drawn("ablations.ipynb#The-design-of-the-gate", "gate_design", "heads", SC),
    Drawn("ablations.ipynb#Width", "width", "heads", SC),
    Drawn("ablations.ipynb#Batch-size", "batch_size", "heads", SC),
    Drawn("ablations.ipynb#Where-one-background-is-common", "sky", "lite", RETRIEVAL),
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
        same_runs = (each.study, each.preset) == (verdict.study, verdict.preset)
        if same_runs and all(re.fullmatch(each.columns, column) for *_, column in verdict.terms):
            return each.link
    return _OWN_SECTIONS.get((verdict.study, verdict.dataset, verdict.source == "ours"), "")


def command_of(verdict: Verdict) -> str:
    """What trains the runs behind this verdict again, and no others."""
    if verdict.study == "prediction":
        return "python -m bayesncl_book.prediction.study"
    preset = verdict.preset or STUDIES[verdict.study].preset
    grid, words = declared(verdict.study, preset), ["bayesncl", "study", verdict.study]
    arms = {arm for _, arm, _ in verdict.terms}
    if preset != STUDIES[verdict.study].preset:
        words += ["--preset", preset]
    if verdict.dataset not in BUILT_IN:
        words += ["--data", "FOLDER"]
    if len(grid.datasets) > 1:
        words += ["--datasets", verdict.dataset]
    if arms != set(grid.arms):
        words += ["--arms", *(arm for arm in grid.arms if arm in arms)]
    if verdict.seed_list:
        words += ["--seeds", *map(str, verdict.seed_list)]
    return shlex.join([*words, "--fresh"])


def duration_of(verdict: Verdict) -> str:
    """How long the recorded runs trained, and on what; empty if their rows do not say."""
    if not verdict.train_seconds:
        return ""
    minutes = verdict.train_seconds / 60
    time = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.1f} hours"
    return f"Training took {time} on {' and '.join(verdict.hardware)}"
