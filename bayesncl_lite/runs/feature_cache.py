"""Where a frozen backbone's features are kept. An encoder is known by its weights and by what it computes."""

import itertools
import json
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..readers.cache import Store
from ..system import hashing

KEY = "features"  # in the metadata of a run's weights: the `address` of its backbone's store
REFERENCE = "reference"  # the key of the features of a fixed image
TOLERANCE = 1e-3  # processors round differently

_references: weakref.WeakKeyDictionary[nn.Module, dict[str, Tensor]] = weakref.WeakKeyDictionary()


def store_for(backbone: nn.Module, settings: tuple, encode: Callable[[Tensor], Tensor], side: int) -> Store:
    """The store that holds what `encode` gives: uint8 [1, side, side, 3] -> [V, D].

    If a change of code has made the same weights compute something else, that gets another store.
    """
    name = hashing.digest(hashing.of_tensors([*backbone.parameters(), *backbone.buffers()]), settings)
    known = _references.setdefault(backbone, {})
    if name not in known:
        known[name] = encode(fixed_image(side))
    reference, numbers = known[name], itertools.count()
    while True:
        store = Store("features", f"{name}-{next(numbers)}", reference.shape, np.float32)
        store.fill([REFERENCE], lambda places: [(place, reference.numpy()) for place in places])
        if (store.read([REFERENCE])[0] - reference).norm() <= TOLERANCE * reference.norm():
            return store


def address(store: Store) -> str:
    return json.dumps([store.folder.name, store.shape])


def read_if_complete(address: str, keys: Sequence[str]) -> Tensor | None:
    """[N, 1, D] from the store at `address`, or None if it lacks any of them."""
    name, shape = json.loads(address)
    store = Store("features", name, shape, np.float32)
    return None if store.missing(keys) else store.read(keys)


def fixed_image(side: int) -> Tensor:
    """uint8 [1, side, side, 3], with smooth parts, edges and fine detail."""
    y, x, channel = torch.meshgrid(torch.arange(side), torch.arange(side), torch.arange(3), indexing="ij")
    return ((x * y * (channel + 1) * 512 // side**2 + 85 * channel + x * y % 7 * 5) % 256).byte()[None]
