"""One self-contained HTML page about a run, or about audited features with their images."""

import dataclasses
import functools
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..auditing.audits import Audit, Audits, audit_classes
from ..data import ReadingRules, objects
from ..data.joining import Rows, paired
from ..data.pictures import data_url
from ..data.splitting import warn_of_faults
from ..losses import unit
from ..metrics import ACTIVE
from ..model import Encoder
from ..runs.encoding import head_stages, on_device, split_features
from ..runs.evaluation import evaluate
from ..runs.folder import Run, method_name, opened
from ..scoring.table import SCORES
from ..system import UserError, hardware, outputs
from ..system.files import write_atomically
from .explanation import THUMBNAIL, evidence, overlay, rendered, thumbnail

TOP_IMAGES = 8
NAMED_CLASSES = 3
HEATMAPS = 128  # each costs as much as 65 test images
Row = dict[str, Any]
CURVES = {
    "loss": "loss",
    "kl": "KL term",
    **{name: SCORES[name].name for name in ("gates_open", "passed", "density")},
}


def report(
    run: Run | Audit | str | Path, out: str | Path | None = None, device: str = "auto", *, images: Any = None
) -> Path:
    """Write a page about a run to `out`, by default `report.html` in its folder, and return the path.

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
        content = _about_audit(run, images)
    else:
        run = opened(run)
        if images is not None:
            raise UserError("a run's report shows its own test images; images= is for an audit")
        (path,) = outputs.writable([(out or run.default_output("report.html"), outputs.REPORT)], run.inputs)
        content = _about_run(run, device)
    text = rendered("report.html", isfinite=math.isfinite, **content)
    write_atomically(path, text.encode(errors="backslashreplace"))
    return path


def _about_run(run: Run, device: str) -> dict[str, Any]:
    scores, test = evaluate(run, device), run.data.test
    model = on_device(run.model, hardware.choose_device(device))
    g, z, mask = head_stages(model, split_features(model, test), ("g", "z", "mask"))
    audited = None if test.labels is None else audit_classes(g, test.labels, run.data.classes)
    rows = _rows(g, audited, mask)
    fires = z.abs() > ACTIVE
    passed = 100 * (fires & (mask > 0.5)).sum(dim=0) / fires.sum(dim=0)
    for row in rows:
        row |= {"passed": passed[row["dimension"]].item(), "shut": bool(passed[row["dimension"]] == 0)}
    if not run.config.stored:
        _add_images(rows, lambda row: test.images[row], test.names, model)
    return {
        "title": f"{method_name(run.config)} on {run.data.name}",
        "run": run,
        "settings": dataclasses.asdict(run.config),
        "scores": list(scores.table().itertuples()),
        "curves": _curves(run.history),
        "audit": audited,
        "dimensions": rows,
    }


def _about_audit(audited: Audit, images: Any) -> dict[str, Any]:
    source, features = objects.source_of(images, THUMBNAIL, ReadingRules()), audited.features
    assert features is not None, "`audit` keeps them"
    if source.width:
        raise UserError("a report shows pictures, but images= holds features")
    names = [entry.name for entry in source.entries]
    in_folder = any(path.is_dir() for path in objects.paths_in(images))
    files = Rows(np.array(names), {"file names": names} if in_folder else {})
    files, columns = paired(Rows(features, audited.names), files, "images")
    names = files.values.tolist()
    audited = dataclasses.replace(
        audited, sentence=f"{audited.sentence} Images were joined to rows by {columns or 'position'}."
    )
    rows = _rows(features, audited)
    wanted = {names[n] for row in rows for n in row["top"]}
    pixels = {entry.name: x for entry, x in source.squares(THUMBNAIL, ReadingRules()) if entry.name in wanted}
    warn_of_faults(source.skipped, [], "the images")
    for row in rows:
        row["top"] = [n for n in row["top"] if names[n] in pixels]
    _add_images(rows, lambda n: torch.tensor(pixels[names[n]]), names)
    scores = list(audited.scores.table().itertuples())
    return {"title": "Audited features", "run": None, "scores": scores, "audit": audited, "dimensions": rows}


def _curves(history: pd.DataFrame) -> dict[str, str]:
    """A picture for each curve, by its title."""
    import matplotlib  # slow to import
    from matplotlib.figure import Figure

    from ..plots import STYLE

    pictures = {}
    for column, name in CURVES.items():
        if column in history and history[column].any():
            with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
                axis = Figure(figsize=(2.8, 2.1)).subplots()
                axis.plot(history.epoch, history[column], marker="." if len(history) < 30 else "")
                axis.set(xlabel="epoch", title=name)
                axis.locator_params(axis="x", integer=True, nbins=5)
                axis.figure.savefig(drawing := io.BytesIO(), format="svg", metadata={"Date": None})  # type: ignore[union-attr]
            pictures[name] = data_url(drawing.getvalue(), "svg+xml")
    return pictures


def _rows(features: Tensor, audited: Audit | None, mask: Tensor | None = None) -> list[Row]:
    """For features and a mask [N, K]. With an audit, the rows are in the order of its ranking."""
    g = unit(features)
    top = features.float().topk(min(TOP_IMAGES, len(g)), dim=0).indices  # [images, K]
    shown, prevalence = g.gather(0, top) > ACTIVE, (g.abs() > ACTIVE).sum(dim=0) / len(g)
    open_rate = None if mask is None else (mask > 0.5).sum(dim=0) / len(g)
    rows: list[Row] = [
        {
            "dimension": k,
            "top": top[:, k][shown[:, k]].tolist(),
            "prevalence": 100 * prevalence[k].item(),
            **({} if open_rate is None else {"open_rate": 100 * open_rate[k].item()}),
        }
        for k in range(g.shape[1])
    ]
    if audited is None:
        return rows
    for row, scored in zip(rows, audited.dimensions.to_dict("records"), strict=True):
        row |= {str(name): value for name, value in scored.items() if name != "prevalence"}
        if not audited.class_counts.empty:
            counts = audited.class_counts[row["dimension"]]
            row["classes"] = list(counts[counts > 0].nlargest(NAMED_CLASSES).items())
            row["counts"], row["histogram"] = " ".join(map(str, counts)), _bars(counts.to_numpy())
    return [rows[k] for k in audited.ranked().index]


def _add_images(
    rows: list[Row],
    image_at: Callable[[int], Tensor],
    names: Sequence[str] | None,
    model: Encoder | None = None,
) -> None:
    """Thumbnails of each row's top images; with the `model`, also a heatmap in the first rows."""

    @functools.cache
    def shown(index: int) -> dict[str, str]:
        return {"url": thumbnail(image_at(index)), "name": names[index] if names else f"image {index}"}

    for row in rows:
        row["images"] = [shown(index) for index in row["top"]]
    if model is not None:
        for row in [row for row in rows if row["top"]][:HEATMAPS]:
            image = image_at(row["top"][0])[None]
            row["heatmap"] = thumbnail(overlay(image, evidence(model, image)[:, row["dimension"]])[0])


def _bars(counts: np.ndarray) -> str:
    """An SVG path with a bar for each class, in a box that is one unit wide for each and 30 high."""
    heights = np.ceil(30 * counts / max(1, counts.max())).astype(int)
    return "".join(f"M{x}.5 30v-{heights[x]}" for x in np.flatnonzero(heights))
