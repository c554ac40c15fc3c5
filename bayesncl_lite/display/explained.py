"""What the results of `explain` have in common: how they print, and their page."""

import abc
import functools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pandas as pd
from torch import Tensor

from ..config import BUILT_IN
from ..gates import Encoding
from ..metrics import ACTIVE
from ..readers.pictures import data_url
from ..runs.embedding import embed_all
from ..runs.folder import Run, method_name
from ..system import UserError, hardware, outputs
from .heatmaps import heatmap
from .pages import counted, rendered, thumbnail, write_page

SHOWN_FEATURES, SHOWN_PICTURES, THUMBNAIL = 12, 6, 112
SLIGHT = 0.01  # a feature with a smaller share of the whole is not shown, unless it is the largest
PAGE = outputs.Kind("an explanation", (".html", ".htm"), rb"\A<!doctype html>\s*<html [^>]*data-explanation")


@dataclass(frozen=True, repr=False, eq=False)
class Explained(abc.ABC):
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
        table, rows = self.table(), self.leading().to_dict("records")
        drawn = int(table.dimension[0]) if rows and self.feature is None else self.feature
        return rendered(
            self.template,
            whole_page=whole_page,
            explained=self,
            rows=rows,
            more=len(table) - len(rows),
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
