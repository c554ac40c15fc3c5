"""The pictures in a report. They get smaller as the collection grows, so that the page opens quickly."""

from collections.abc import Iterable

from .collection import SIDE, Collection
from .kinds import Kind, evenly
from .pages import thumbnail

MANY, SMALL_SIDE = 2_500, 80  # in a larger collection, only the pictures on cards keep their size
MAX_THUMBNAILS = 10_000


def thumbnails(
    collection: Collection, kinds: list[Kind], on_cards: set[int], others: Iterable[int]
) -> list[str]:
    """A data URL for each row, or "" if it has none.

    Beyond `MAX_THUMBNAILS`, each kind is sampled evenly. Rows `on_cards` and `others` always get one.
    """
    count = len(collection.names)
    urls, wanted = [""] * count, {*on_cards, *others}
    wanted.update(evenly([row for kind in kinds for row in kind.rows], MAX_THUMBNAILS))
    for row, pixels in collection.pictures() if collection.pictures else ():
        if row in wanted:
            urls[row] = thumbnail(pixels, SIDE if count <= MANY or row in on_cards else SMALL_SIDE)
    return urls
