"""A source's pictures as squares of pixels. The cache keeps each under a hash of its bytes."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import ReadingRules, Split
from ..system import hashing, progress_bar
from . import cache, pictures
from .source import Entry, Source, is_dark, warn_of_faults

VERSION = 5  # raise it when decoding changes


def decoded(
    source: Source, path: Path, side: int, reading: ReadingRules
) -> tuple[Split, list[Entry], ReadingRules]:
    """The pixels and hashes of the readable images, their entries, and `reading` with the set's levels."""
    name = hashing.digest(str(path.resolve()), side)
    version = hashing.digest(VERSION, source.signature, reading.oldest_rules, reading.old_names)
    notes = cache.remembered(name, version, lambda: _survey(source, side, reading))
    reading = dataclasses.replace(reading, levels=pictures.levels_for(notes["extent"], reading))
    store, found = _fill(source, dict(notes["keys"]), side, reading)
    entries = [source.entries[place] for place in found]
    images = store.read(list(found.values()))
    dark = [entry.name for entry, image in zip(entries, images.numpy(), strict=True) if is_dark(image)]
    warn_of_faults(notes["skipped"], dark, path, cache.notes_file(name))
    hashes = tuple(map(store.values_hash, found.values()))
    return Split(images, hashes=hashes), entries, reading


def _survey(source: Source, side: int, reading: ReadingRules) -> dict[str, Any]:
    """What takes a pass over the files, and holds for as long as they stay the same."""
    reading = dataclasses.replace(reading, levels=pictures.levels_for(source.extent, reading))
    keys, seen = {}, Counter[str]()
    for place, picture in enumerate(source.pictures()):
        content = pictures.content_hash(picture)
        keys[place] = f"{content}_{seen[content]}"  # with a row for each copy, a set can be mapped whole
        seen[content] += 1
    _, found = _fill(source, keys, side, reading)
    return {"skipped": source.skipped, "extent": source.extent, "keys": list(found.items())}


def _fill(
    source: Source, keys: dict[int, str], side: int, reading: ReadingRules
) -> tuple[cache.Store, dict[int, str]]:
    """Decode what the store lacks. `keys` are by place in the source; those that can be read come back."""
    how = (VERSION, side, reading.levels, reading.preprocessing, reading.oldest_rules, reading.old_pixels)
    store, places = cache.Store("images", hashing.digest(how), (side, side, 3), np.uint8), list(keys)

    def compute(missing: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        wanted = {places[index] for index in missing}
        chosen = (picture for place, picture in enumerate(source.pictures()) if place in wanted)
        with progress_bar(len(missing), "reading images", show=len(missing) > 500, unit="image") as bar:
            for index, pixels in zip(missing, pictures.decode_all(chosen, side, reading), strict=True):
                bar.update()
                if isinstance(pixels, str):
                    source.skipped[source.entries[places[index]].name] = pixels
                else:
                    yield index, pixels

    store.fill(list(keys.values()), compute)
    return store, {place: key for place, key in keys.items() if key in store}
