"""The nearest rows by cosine, found in blocks, so that no N x N matrix is ever made."""

import torch
from torch import Tensor

from ..config import Config
from ..losses import unit
from ..system import progress_bar

BLOCK_ENTRIES = 2**25


def nearest(queries: Tensor, bank: Tensor | None, k: int, progress: bool = False) -> tuple[Tensor, Tensor]:
    """Cosines and indices [N, k] of the rows of `bank` nearest each query; with no bank, of other queries."""
    keys = unit(queries if bank is None else bank)
    k = min(k, len(keys) - (bank is None))
    rows = max(1, BLOCK_ENTRIES // len(keys))
    cosines = keys.new_empty(len(queries), k)
    indices = torch.empty_like(cosines, dtype=torch.long)
    bar = progress_bar(len(queries), "finding neighbours", show=progress, unit="image")
    for start in range(0, len(queries), rows):
        similarity = unit(queries[start : start + rows]) @ keys.T  # [rows, bank]
        if bank is None:
            similarity.diagonal(start).fill_(-torch.inf)
        cosines[start : start + rows], indices[start : start + rows] = similarity.topk(k, dim=1)
        bar.update(len(similarity))
    bar.close()
    return cosines, indices


def nearest_others(h: Tensor, config: Config, progress: bool = True) -> Tensor:
    """[N, neighbours]: for each of the training features h [N, D], the other rows that are nearest."""
    if config.standardise:
        variance, mean = torch.var_mean(h, dim=0)
        h = (h - mean) * (variance + 1e-5).rsqrt()
    return nearest(h, None, config.neighbours, progress)[1]
