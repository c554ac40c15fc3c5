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
from ..config import Config
from ..data import ReadingRules
from ..metrics import ACTIVE
from ..model import Encoder
from ..readers import objects
from ..readers.joining import Rows, paired
from ..readers.pictures import data_url
from ..readers.source import warn_of_faults
from ..runs.encoding import head_stages, on_device, split_features
from ..runs.evaluation import evaluate
from ..runs.folder import Run, method_name, opened
from ..scoring.table import SCORES
from ..system import UserError, hardware, outputs, progress_bar
from ..system.files import write_atomically
from .dimensions import NEAR_COPY, Row, cards_of, rows_of
from .explanation import THUMBNAIL, evidence, overlay, rendered, thumbnail

CARD_IMAGES, CARD_SIDE = 6, 128
HEATMAPS, PRETRAINED_HEATMAPS = 128, 4  # each costs as much as 65 test images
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
    text = rendered("report.html", isfinite=math.isfinite, near_copy=NEAR_COPY, **content)
    write_atomically(path, text.encode(errors="backslashreplace"))
    return path


def _about_run(run: Run, device: str) -> dict[str, Any]:
    scores, test = evaluate(run, device), run.data.test
    model = on_device(run.model, hardware.choose_device(device))
    g, z, mask = head_stages(model, split_features(model, test), ("g", "z", "mask"))
    audited = None if test.labels is None else audit_classes(g, test.labels, run.data.classes)
    rows, fires, is_open = rows_of(g, audited), z.abs() > ACTIVE, mask > 0.5
    passed = 100 * (fires & is_open).sum(dim=0) / fires.sum(dim=0)
    for row in rows if not is_open.all() else ():
        k = row["dimension"]
        row |= {"open_rate": 100 * is_open[:, k].float().mean().item(), "passed": passed[k].item()}
    cards = cards_of(rows, audited)
    if not run.config.stored:
        _add_images(rows, cards, lambda row: test.images[row], test.names, audited)
        _add_heatmaps(rows, test.images, model)
    return {
        "title": f"{method_name(run.config)} on {run.data.name}",
        "run": run,
        "encoder": _encoder(run.config),
        "cards": cards,
        "settings": dataclasses.asdict(run.config),
        "scores": list(scores.table().itertuples()),
        "curves": _curves(run.history),
        "audit": audited,
        "dimensions": rows,
    }


def _encoder(config: Config) -> str:
    if config.stored:
        return "not known to this run, which was given its features"
    state = "frozen" if config.frozen else "trained with the head"
    return f"{config.backbone.rpartition(':')[2]} at {config.image_size} px, {state}"


def _about_audit(audited: Audit, images: Any) -> dict[str, Any]:
    source, features = objects.source_of(images, CARD_SIDE, ReadingRules()), audited.features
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
    rows = rows_of(features, audited)
    wanted = {names[n] for row in rows for n in row["top"]}
    pixels = {entry.name: x for entry, x in source.squares(CARD_SIDE, ReadingRules()) if entry.name in wanted}
    warn_of_faults(source.skipped, [], "the images")
    for row in rows:
        row["top"] = [n for n in row["top"] if names[n] in pixels]
    cards, scores = cards_of(rows, audited), list(audited.scores.table().itertuples())
    _add_images(rows, cards, lambda n: torch.tensor(pixels[names[n]]), names, audited)
    about = {"title": "Audited features", "run": None, "scores": scores, "audit": audited}
    return about | {"dimensions": rows, "cards": cards}


def _curves(history: pd.DataFrame) -> dict[str, str]:
    """A picture for each curve, by its title."""
    import matplotlib  # slow to import
    from matplotlib.figure import Figure

    from ..plots import STYLE

    pictures = {}
    for column, name in CURVES.items():
        if column in history and history[column].nunique() > 1:
            with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
                axis = Figure(figsize=(2.8, 2.1)).subplots()
                axis.plot(history.epoch, history[column], marker="." if len(history) < 30 else "")
                axis.set(xlabel="epoch", title=name)
                axis.locator_params(axis="x", integer=True, nbins=5)
                drawing = io.BytesIO()
                axis.figure.savefig(drawing, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
            pictures[name] = data_url(drawing.getvalue(), "svg+xml")
    return pictures


def _add_images(
    rows: list[Row],
    cards: list[Row],
    image_at: Callable[[int], Tensor],
    names: Sequence[str] | None,
    audited: Audit | None,
) -> None:
    """Each row's top images as thumbnails, and each card's at a larger size."""

    @functools.cache
    def shown(index: int, side: int) -> dict[str, str]:
        return {
            "url": thumbnail(image_at(index), side),
            "name": names[index] if names else f"image {index}",
            "label": audited.labels[index] if audited and audited.labels else "",
        }

    for row in rows:
        row["images"] = [shown(index, THUMBNAIL) for index in row["top"]]
    for card in cards:
        card["images"] = [shown(index, CARD_SIDE) for index in card["row"]["top"][:CARD_IMAGES]]


def _add_heatmaps(rows: list[Row], images: Tensor, model: Encoder) -> None:
    count = PRETRAINED_HEATMAPS if model.config.pretrained else HEATMAPS
    chosen = [row for row in rows if row["top"]][:count]
    with progress_bar(len(chosen), "heatmaps", unit="heatmap") as bar:
        for row in chosen:
            image = images[row["top"][0]][None]
            row["heatmap"] = thumbnail(overlay(image, evidence(model, image)[:, row["dimension"]])[0])
            bar.update()
