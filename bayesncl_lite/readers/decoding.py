"""A source's pictures as squares of pixels. The cache keeps each under a hash of its bytes."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import ReadingRules, Split
from ..system import hashing
from . import cache, pictures
from .source import Entry, Source, is_dark, warn_of_images

VERSION = 5  # raise it when decoding changes


def decoded(
    source: Source, path: Path, side: int, reading: ReadingRules
) -> tuple[Split, list[Entry], ReadingRules]:
    """The pixels and hashes of the readable images, their entries, and `reading` with the set's levels."""
    name = hashing.digest(str(path.resolve()), side)
    version = hashing.digest(VERSION, source.signature, reading.old)
    notes = cache.remembered(name, version, lambda: _survey(source, side, reading))
    store, found = _fill(source, dict(notes["keys"]), notes["extent"], side, reading)
    reading = dataclasses.replace(reading, levels=pictures.levels_for(notes["extent"], reading.levels))
    entries = [source.entries[place] for place in found]
    images = store.read(list(found.values()))
    dark = [entry.name for entry, image in zip(entries, images.numpy(), strict=True) if is_dark(image)]
    warn_of_images(notes["skipped"], dark, path, cache.notes_file(name))
    hashes = tuple(map(store.values_hash, found.values()))
    return Split(images, hashes=hashes), entries, reading


def _survey(source: Source, side: int, reading: ReadingRules) -> dict[str, Any]:
    """What takes a pass over the files, and holds for as long as they stay the same."""
    keys, seen = {}, Counter[str]()
    for place, picture in enumerate(source.pictures()):
        content = pictures.content_hash(picture)
        keys[place] = f"{content}_{seen[content]}"  # with a row for each copy, a set can be mapped whole
        seen[content] += 1
    _, found = _fill(source, keys, source.extent, side, reading)
    return {"skipped": source.skipped, "extent": source.extent, "keys": list(found.items())}


def _fill(
    source: Source, keys: dict[int, str], extent: pictures.Extent | None, side: int, reading: ReadingRules
) -> tuple[cache.Store, dict[int, str]]:
    """Decode what the store lacks. `keys` are by place in the source; those that can be read come back."""
    levels = pictures.levels_for(extent, reading.levels)
    how = (VERSION, side, levels, reading.preprocessing, reading.is_oldest, reading.old is not None)
    store, places = cache.Store("images", hashing.digest(how), (side, side, 3), np.uint8), list(keys)

    def compute(missing: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        index_of = {places[index]: index for index in missing}
        return ((index_of[place], pixels) for place, pixels in source.decode(index_of, side, reading))

    store.fill(list(keys.values()), compute)
    return store, {place: key for place, key in keys.items() if key in store}
