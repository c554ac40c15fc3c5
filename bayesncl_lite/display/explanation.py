"""`explain`: what a run sees in one picture, or what two pictures share."""

import abc
import functools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import torch
from torch import Tensor

from ..config import BUILT_IN
from ..gates import Encoding
from ..metrics import ACTIVE
from ..readers import objects
from ..readers.pictures import data_url
from ..runs.embedding import embed_all, inputs_for
from ..runs.folder import Run, method_name, opened
from ..scoring.kinds import NO_KIND, kinds_of
from ..system import UserError, hardware, outputs
from .heatmaps import GRID, evidence, heatmap, overlay  # noqa: F401
from .pages import counted, rendered, thumbnail, write_page

SHOWN_FEATURES, SHOWN_PICTURES, THUMBNAIL = 12, 6, 112
SLIGHT = 0.01  # a feature with a smaller share of the whole is not shown, unless it is the largest
PAGE = outputs.Kind("an explanation", (".html", ".htm"), rb"\A<!doctype html>\s*<html [^>]*data-explanation")


@dataclass(frozen=True, repr=False, eq=False)
class _Explained(abc.ABC):
    """It prints as a sentence and a table, and shows its pictures in a notebook."""

    template: ClassVar[str]
    run: Run
    images: Tensor | None  # uint8 [N, H, H, 3], as the model saw them
    encoding: Encoding  # with a row for each
    inputs: tuple[Path, ...]  # the pictures' files, which `save` never replaces
    feature: int | None  # the one to draw a heatmap of; by default, the first in the table
    device: str

    @abc.abstractmethod
    def table(self) -> pd.DataFrame: ...

    @property
    @abc.abstractmethod
    def sentence(self) -> str: ...

    @abc.abstractmethod
    def leading(self) -> pd.DataFrame:
        """The rows of the table that a page shows."""

    @property
    def has_gate(self) -> bool:
        return bool((self.encoding.alpha < 1).any())

    @property
    def model_name(self) -> str:
        config = self.run.config
        return f"{self.run.folder.name} ({method_name(config)}, trained on {Path(config.data).name})"

    def save(self, path: str | Path) -> Path:
        """Write what a notebook shows as an HTML page."""
        (path,) = outputs.writable([(path, PAGE)], [*self.inputs, *self.run.inputs])
        return write_page(path, self._repr_html_(whole_page=True))

    def __repr__(self) -> str:
        table = self.table()
        rows = self.leading() if len(table) == self.encoding.z.shape[1] else table  # a dense head lists all
        rows = rows if self.has_gate else rows.drop(columns=["alpha", "blocked"], errors="ignore")
        parts = [f"Model: {self.model_name}\n{self.sentence}"]
        if len(rows):
            parts.append(rows.to_string(index=False, float_format="%.3f"))
        if len(rows) < len(table):
            parts.append(f"Not shown: {counted(len(table) - len(rows), 'weaker feature')}.")
        return "\n\n".join(parts)

    def _repr_html_(self, whole_page: bool = False) -> str:
        rows = self.leading().to_dict("records")
        drawn = rows[0]["dimension"] if rows and self.feature is None else self.feature
        return rendered(
            self.template,
            whole_page=whole_page,
            explained=self,
            rows=rows,
            more=len(self.table()) - len(rows),
            drawn=drawn,
            pictures=self._pictures(drawn),
            examples=self._examples,
        )

    @hardware.isolated()
    def _pictures(self, feature: int | None) -> list[dict[str, str]]:
        """Each picture, with its heatmap if there is a feature to draw."""
        pictures = []
        for image in () if self.images is None else self.images:
            pictures.append({"plain": data_url(image)})
            if feature is not None:
                pictures[-1]["heatmap"] = data_url(
                    heatmap(self.run.model, image, feature), "jpeg", quality=85
                )
        return pictures

    @functools.cached_property
    def _examples(self) -> dict[int, list[dict[str, str]]]:
        """For each feature that is shown, the run's own pictures on which it is strongest."""
        if self.images is None:
            return {}
        try:
            split, embedding = embed_all(self.run, self.device)
        except UserError as error:
            if self.run.config.data not in BUILT_IN:  # the book's models are meant to work without CIFAR
                warnings.warn(f"the page lacks each feature's strongest pictures: {error}", stacklevel=2)
            return {}
        examples = {}
        for k in self.leading().dimension:
            values, rows = embedding.z[:, k].topk(min(SHOWN_PICTURES, len(split)))
            examples[k] = [
                {"url": thumbnail(split.images[row].numpy(), THUMBNAIL), "name": embedding.names[row]}
                for row in rows[values > ACTIVE].tolist()
            ]
        return examples

    def _worth_showing(self, table: pd.DataFrame, sizes: pd.Series) -> pd.Series:
        large = (table.index < SHOWN_FEATURES) & (sizes >= SLIGHT * sizes.sum())
        return large | (table.index == 0) | (table.dimension == self.feature)


class Explanation(_Explained):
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
        words, kind = (
            [f"{len(table)} of the {self.encoding.z.shape[1]} features fire."],
            kinds_of(self.encoding.g),
        )
        if closed:
            blocked = int(table.blocked.sum())
            words.append(
                f"Of the {closed} closed gates, {blocked} block a feature; the rest are on silent ones."
            )
        elif self.has_gate:
            words.append("No gate is closed.")
        elif kind != NO_KIND:
            words.append(f"The largest is feature {int(kind)}, so that is the picture's kind.")
        return " ".join(words)

    def leading(self) -> pd.DataFrame:
        table = self.table()
        blocked = table.blocked & (table.blocked.cumsum() <= SHOWN_FEATURES)
        return table[self._worth_showing(table, table.z**2) | blocked]

    def states(self) -> list[int]:
        """For each feature: 2 if it fires, plus 1 if its gate is closed."""
        return (2 * (self.encoding.z[0].abs() > ACTIVE) + (self.encoding.mask[0] <= 0.5)).tolist()


class Similarity(_Explained):
    """What two pictures share."""

    template = "similarity.html"

    @property
    def similarity(self) -> float:
        """The cosine of their features g."""
        return (self.encoding.g[0] @ self.encoding.g[1]).item()

    def table(self) -> pd.DataFrame:
        """A row for each feature that fires on both: `dimension`, its values `a` and `b`, and their product.

        That product is its `part` in the similarity, and the largest comes first.
        """
        a, b = self.encoding.g
        shared, parts = shared_features(a, b)
        columns = {"dimension": shared, "a": a[shared], "b": b[shared], "part": parts}
        return pd.DataFrame({name: values.numpy() for name, values in columns.items()})

    @property
    def sentence(self) -> str:
        table = self.table()
        words = [f"Their similarity is {self.similarity:.2f}."]
        if table.empty:
            words.append("No feature fires on both.")
        else:
            words.append(
                f"They share {counted(len(table), 'feature')}, "
                f"and feature {table.dimension[0]} has the largest part, {table.part[0]:.2f}."
            )
        if self.has_gate:
            words.append(f"With every gate open it would be {self.encoding.z[0] @ self.encoding.z[1]:.2f}.")
        return " ".join(words)

    def leading(self) -> pd.DataFrame:
        table = self.table()
        return table[self._worth_showing(table, table.part.abs())]


def shared_features(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The features that fire in both of two rows [K], and the part of each in `a @ b`, the largest first."""
    parts, features = (a * b).sort(descending=True, stable=True)
    in_both = ((a.abs() > ACTIVE) & (b.abs() > ACTIVE))[features]
    return features[in_both], parts[in_both]


@hardware.isolated()
def explain(
    run: Run | str | Path, image: Any, other: Any = None, *, feature: int | None = None, device: str = "auto"
) -> Any:
    """Which features fire on one picture, as an `Explanation`; or what two share, as a `Similarity`.

    A picture is a file, a PIL image, or an array or tensor shaped [H, W], [H, W, C] or [C, H, W]. For a run
    on stored views it is the picture's features, [D] or [1, D]. The page has a heatmap of `feature`, by
    default the first in the table. `device` encodes the run's own pictures, which the page shows as examples.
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
