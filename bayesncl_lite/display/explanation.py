"""`explain`, and what it finds in one picture."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..metrics import ACTIVE
from ..readers import objects
from ..runs.embedding import inputs_for
from ..runs.folder import Run, opened
from ..scoring.kinds import NO_KIND, kinds_of
from ..system import UserError, hardware
from .explained import Explained
from .similarity import Similarity


class Explanation(Explained):
    """The features of one picture."""

    template = "explanation.html"

    @property
    def image(self) -> Tensor | None:
        """uint8 [H, H, 3], as the model saw it."""
        return None if self.images is None else self.images[0]

    def table(self) -> pd.DataFrame:
        """A row for each feature that fires, the strongest first: `dimension`, `z`, `alpha` and `blocked`."""
        z, alpha, mask = (stage[0] for stage in (self.encoding.z, self.encoding.alpha, self.encoding.mask))
        firing = z.abs().argsort(descending=True, stable=True)[: int((z.abs() > ACTIVE).sum())]
        columns = {
            "dimension": firing,
            "z": z[firing],
            "alpha": alpha[firing],
            "blocked": mask[firing] <= 0.5,
        }
        return pd.DataFrame({name: values.numpy() for name, values in columns.items()})

    @property
    def sentence(self) -> str:
        table, closed = self.table(), int((self.encoding.mask <= 0.5).sum())
        words = [f"{len(table)} of the {self.encoding.z.shape[1]} features fire."]
        kind = kinds_of(self.encoding.g)
        if closed:
            blocked = int(table.blocked.sum())
            verb = "blocks" if blocked == 1 else "block"
            words.append(
                f"Of the {closed} closed gates, {blocked} {verb} a feature; the rest are on silent ones."
            )
        elif self.has_gate:
            words.append("No gate is closed.")
        elif kind != NO_KIND:
            words.append(f"The largest is feature {int(kind)}, so that is the picture's kind.")
        return " ".join(words)

    def leading(self) -> pd.DataFrame:
        """Every blocked feature, and then the strongest of the others."""
        table = self.table()
        shown = table[self._worth_showing(table, table.z**2) | table.blocked]
        return shown.sort_values("blocked", ascending=False, kind="stable")

    def states(self) -> list[int]:
        """For each feature: 2 if it fires, plus 1 if its gate is closed."""
        return (2 * (self.encoding.z[0].abs() > ACTIVE) + (self.encoding.mask[0] <= 0.5)).tolist()


@hardware.isolated()
def explain(
    run: Run | str | Path, image: Any, other: Any = None, *, feature: int | None = None, device: str = "auto"
) -> Any:
    """Which features fire on one picture, as an `Explanation`; or what two share, as a `Similarity`.

    A picture is a file, a PIL image, or an array or tensor shaped [H, W], [H, W, C] or [C, H, W]. For a run
    on stored views it is the picture's features, [D] or [1, D]. The page has a heatmap of `feature`, by
    default the largest. `device` encodes the run's own pictures, which the page shows as examples.
    """
    run, given = opened(run), [image] if other is None else [image, other]
    hardware.choose_device(device)
    rows = torch.stack([_read(run, each) for each in given])
    with hardware.seeded(hardware.CPU, 0):
        encoding = run.encode(rows)
    count = encoding.g.shape[1]
    if feature is not None and feature not in range(count):
        raise UserError(f"feature must be a whole number from 0 to {count - 1}; got {feature!r}")
    files = tuple(path for each in given for path in objects.paths_in(each))
    result = Explanation if other is None else Similarity
    images = None if run.config.stored else rows
    return result(run, images, encoding, files, None if feature is None else int(feature), device)


def _read(run: Run, image: Any) -> Tensor:
    """One picture as the run takes it: uint8 [H, H, 3], or features [D]."""
    is_row = run.config.stored and getattr(image, "ndim", 0) == 2
    source, readable = inputs_for(run, image if is_row or isinstance(image, str | Path) else [image])
    if len(source.entries) > 1:
        raise UserError(
            f"each argument of explain is one picture; got {len(source.entries)}. For many, use embed"
        )
    found = [torch.tensor(values) for _, values in readable]
    if not found:
        raise UserError(f"cannot read {image}: {min(source.skipped.values())}")
    return found[0]
