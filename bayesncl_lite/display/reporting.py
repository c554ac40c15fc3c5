"""`report`: one HTML page on which to browse, name and export the kinds of a run or of audited features."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..auditing.audits import Audit, Audits
from ..config import BUILT_IN, Config
from ..readers import objects
from ..runs.evaluation import evaluate
from ..runs.folder import MANIFEST, WEIGHTS, Run, method_name, opened
from ..scoring.table import SCORES, Scores
from ..system import UserError, hardware, hashing, outputs
from . import classes
from .collection import Collection, of_audit, of_run
from .features import NEAR_COPY, feature_table
from .kinds import CARD_PICTURES, disagreements, kinds_in
from .pages import rendered, write_page
from .thumbnails import MAX_THUMBNAILS, thumbnails

STATIC_CARDS = 100  # their pictures show even where scripts are switched off
FIRST_DISAGREEMENTS = 120
CURVES = {
    "loss": "loss",
    "kl": "KL term",
    **{name: SCORES[name].name for name in ("gates_open", "passed", "density")},
}


@hardware.isolated()
def report(
    run: Run | Audit | str | Path, out: str | Path | None = None, device: str = "auto", *, images: Any = None
) -> Path:
    """Write a page about a run to `out`, by default `report.html` in its folder, and return the path.

    The page sorts all the run's pictures into kinds, which can be named there and exported as labels.
    In place of a run it takes an `Audit`. That needs `out`, and the `images` of its rows, in any
    form that `embed` takes. They are joined to the rows by name, or else taken in order.
    """
    if isinstance(run, Audits):
        raise UserError(f"a report is about one model; choose one of {', '.join(run)}")
    if not isinstance(out, str | Path | None):
        raise UserError(f"out must be a path; got {type(out).__name__}. Give images as images=")
    if isinstance(run, Audit):
        if images is None or out is None:
            raise UserError(
                "a report of an audit needs a file and the images: report(audit, 'a.html', images=...)"
            )
        (path,) = outputs.writable([(out, outputs.REPORT)], objects.paths_in(images))
        collection = of_audit(run, images)
        identity = hashing.digest(hashing.hash_of(collection.features.contiguous().numpy()), collection.names)
        about = {"title": "Audited features", "run": None, "scores": run.scores, "identity": identity}
    else:
        run = opened(run)
        if images is not None:
            raise UserError("a run's report shows the run's own images; images= is for an audit")
        (path,) = outputs.writable([(out or run.default_output("report.html"), outputs.REPORT)], run.inputs)
        collection = of_run(run, device)
        about = _about_run(run, device, has_gate=collection.is_open is not None)
    return write_page(path, rendered("report.html", **about, **_sections(collection)))


def _sections(collection: Collection) -> dict[str, Any]:
    kinds, strongest = kinds_in(collection), collection.strongest(CARD_PICTURES)
    best, shared = classes.best_features(collection), classes.shared_features(collection)
    disagreeing = disagreements(collection, kinds)
    static = {row for kind in kinds[:STATIC_CARDS] for row in kind.sample}
    on_cards = static | {row for each in shared for row in each.rows}
    on_cards |= {row for each in best if each.feature is not None for row in strongest[each.feature]}
    others = [row for rows in (*strongest, *(kind.sample for kind in kinds)) for row in rows]
    others += [row for row, _ in disagreeing[:FIRST_DISAGREEMENTS]]
    labels = [] if collection.labels is None else collection.labels.tolist()
    return {
        "collection": collection,
        "labels": labels,
        "kinds": kinds,
        "strongest": strongest,
        "best_features": best,
        "shared_features": shared,
        "table": feature_table(collection, strongest),
        "thumbnails": thumbnails(collection, kinds, on_cards, others),
        "static": static,
        "near_copy": NEAR_COPY,
        "max_thumbnails": MAX_THUMBNAILS,
        "script_data": {
            "files": list(collection.names),
            "labels": labels,
            "classes": list(collection.classes),
            "kinds": {
                kind.feature: {"rows": kind.rows, "strengths": [float(f"{x:.3g}") for x in kind.strengths]}
                for kind in kinds
            },
            "disagreements": disagreeing,
            "pageSize": FIRST_DISAGREEMENTS,
        },
    }


def _about_run(run: Run, device: str, has_gate: bool) -> dict[str, Any]:
    scores = evaluate(run, device)
    of_gate = () if has_gate else [name for name, score in SCORES.items() if {"z", "mask"} & {*score.needs}]
    return {
        "title": f"{method_name(run.config)} on {run.data.name}",
        "run": run,
        # The browser keeps the typed names under this. It follows the run's content, so it survives a move.
        "identity": hashing.of_files([run.folder / MANIFEST, run.folder / WEIGHTS]),
        "encoder": _encoder(run.config),
        "built_in": run.config.data in BUILT_IN,
        "settings": dataclasses.asdict(run.config),
        "scores": Scores({name: value for name, value in scores.items() if name not in of_gate}),
        "curves": _curves(run.history),
    }


def _encoder(config: Config) -> str:
    if config.stored:
        return "unknown, since the run was given its features"
    state = "frozen" if config.frozen else "trained with the head"
    return f"{config.backbone.rpartition(':')[2]} at {config.image_size} px, {state}"


def _curves(history: pd.DataFrame) -> list[dict[str, Any]]:
    """Each column that changed in training, as the points of an SVG line in a box of 100 by 100."""
    curves = []
    for column, title in CURVES.items():
        if column in history and history[column].nunique() > 1:
            values = history[column].dropna()
            x, y = np.linspace(0, 100, len(values)), 100 * (values.max() - values) / np.ptp(values)
            points = " ".join(f"{across:.1f},{down:.1f}" for across, down in zip(x, y, strict=True))
            curves.append({"title": title, "points": points, "low": values.min(), "high": values.max()})
    return curves
