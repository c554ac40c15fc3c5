"""Pictures or rows that are listed but not yet read: what every reader gives."""

import functools
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..data.dataset import ReadingRules
from ..system import and_more, progress_bar
from .pictures import Extent, Picture, decode_all, extent_of, levels_for

LISTED_SKIPS = 20
NEARLY_BLACK = 16  # of 255


class Entry(NamedTuple):
    name: str
    label: str | None  # the class name
    split: str | None  # train or test; None leaves it to `splitting`


@dataclass(frozen=True)
class Source:
    """Images, or rows of embeddings, that are listed but not yet read."""

    entries: list[Entry]
    pictures: Callable[[], Iterable[Picture]]  # one for each entry
    deep: Callable[[], Iterable[np.ndarray]]  # the values of those that have more than 8 bits
    classes: tuple[str, ...] = ()  # in the order of their numbers
    divided: bool = False  # the user has chosen the splits
    signature: str = ""  # changes when the files do
    matrices: Sequence[np.ndarray] = ()  # of embeddings: float32 [N, V, D] for each of one or two arrays
    skipped: dict[str, str] = field(default_factory=dict)  # what `decode` could not read, and why
    dark: list[str] = field(default_factory=list)  # what `squares` found nearly black

    @property
    def width(self) -> int | None:
        """D, if the rows are embeddings and not pictures."""
        return self.matrices[0].shape[2] if self.matrices else None

    @functools.cached_property
    def extent(self) -> Extent | None:
        return extent_of(self.deep())

    def decode(
        self, rows: Collection[int], side: int, reading: ReadingRules
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each of `rows` that can be read, in order, with its pixels as uint8 [side, side, 3]."""
        reading = replace(reading, levels=levels_for(self.extent, reading.levels))
        chosen = (picture for row, picture in enumerate(self.pictures()) if row in rows)
        with progress_bar(len(rows), "reading images", show=len(rows) > 500, unit="image") as bar:
            for row, pixels in zip(sorted(rows), decode_all(chosen, side, reading), strict=True):
                bar.update()
                if isinstance(pixels, str):
                    self.skipped[self.entries[row].name] = pixels
                else:
                    yield row, pixels

    def squares(self, side: int, reading: ReadingRules) -> Iterator[tuple[Entry, np.ndarray]]:
        """Each image that can be read, without the cache."""
        for row, pixels in self.decode(range(len(self.entries)), side, reading):
            if is_dark(pixels):
                self.dark.append(self.entries[row].name)
            yield self.entries[row], pixels


def is_dark(pixels: np.ndarray) -> bool:
    return bool(pixels.max() <= NEARLY_BLACK)


def warn_of_images(skipped: dict[str, str], dark: list[str], where: object, full_list: object = None) -> None:
    """Name the unreadable files (only the first few, if a file has the full list) and the dark ones."""
    shown = list(skipped.items())[: LISTED_SKIPS if full_list else None]
    for name, cause in shown:
        warnings.warn(f"skipped {name} in {where}: {cause}", stacklevel=2)
    if len(shown) < len(skipped):
        warnings.warn(f"skipped {len(skipped) - len(shown)} more files; {full_list} lists all", stacklevel=2)
    if dark:
        advice = "if its values use only the low end of their range, rescale them to 8 bits"
        warnings.warn(f"{and_more(dark)} in {where} is nearly black; {advice}", stacklevel=2)
