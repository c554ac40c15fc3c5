"""Nearest rows by cosine: exact search, a search for large sets, near copies, and partners for training."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..config import Config
from ..losses import unit
from ..system import progress_bar

BLOCK_ENTRIES = 2**25
EXACT_ROWS = 16_384  # a larger set is searched within the leaves of random trees
TREES, LEAF_ROWS, TREE_WIDTH = 8, 1_024, 64

COPY_DISTANCE = 0.5  # between rows of length one, which is a cosine of 0.875
COPY_GAP, CHANCE_GAPS = 2.0, 1e-4
MOST_COPIES = 48
LEAST_GROUPS = 12  # a tight group that holds more than a twelfth of a set is a class, and no burst
ROUNDING = 1e-3  # smaller distances cannot be told apart by cosines in single precision


def nearest(queries: Tensor, bank: Tensor | None, k: int) -> tuple[Tensor, Tensor]:
    """Cosines and indices [N, k] of the rows of `bank` nearest each query; with no bank, of other queries.

    The search is exact. It goes in blocks, so that no N x N matrix is ever made.
    """
    keys = unit(queries if bank is None else bank)
    k = min(k, len(keys) - (bank is None))
    rows = max(1, BLOCK_ENTRIES // len(keys))
    cosines = keys.new_empty(len(queries), k)
    indices = torch.empty_like(cosines, dtype=torch.long)
    for start in range(0, len(queries), rows):
        similarity = unit(queries[start : start + rows]) @ keys.T  # [rows, bank]
        if bank is None:
            similarity.diagonal(start).fill_(-torch.inf)
        cosines[start : start + rows], indices[start : start + rows] = similarity.topk(k, dim=1)
    return cosines, indices


def nearest_within(x: Tensor, k: int, progress: bool = False) -> tuple[Tensor, Tensor]:
    """`nearest(x, None, k)` in time N log N. In a large set it misses some neighbours, but few close ones."""
    if len(x) <= EXACT_ROWS:
        return nearest(x, None, k)
    generator, x = torch.Generator().manual_seed(0), unit(x)
    sample = x[torch.randperm(len(x), generator=generator)[:EXACT_ROWS]].cpu()
    axes = torch.linalg.eigh(sample.T.cov().view(x.shape[1], -1)).eigenvectors[:, -TREE_WIDTH:]
    reduced = (x @ axes.to(x.device)).cpu()  # [N, TREE_WIDTH] principal components
    cosines = x.new_full((len(x), k), -torch.inf)
    indices = torch.zeros_like(cosines, dtype=torch.long)
    in_leaf = torch.zeros(len(x), dtype=torch.bool, device=x.device)
    with progress_bar(TREES * len(x), "finding neighbours", show=progress, unit="image") as bar:
        for _ in range(TREES):
            for rows in _leaves(reduced, torch.arange(len(x)), max(LEAF_ROWS, 4 * k), generator):
                rows = rows.to(x.device)
                new_cosines, new_indices = nearest(x[rows], None, k)
                in_leaf[rows] = True  # earlier finds that lie in this leaf would be counted twice
                old_cosines = cosines[rows].masked_fill(in_leaf[indices[rows]], -torch.inf)
                in_leaf[rows] = False
                cosines[rows], best = torch.cat([old_cosines, new_cosines], dim=1).topk(k, dim=1)
                indices[rows] = torch.cat([indices[rows], rows[new_indices]], dim=1).gather(1, best)
                bar.update(len(rows))
    return cosines, indices


def _leaves(x: Tensor, rows: Tensor, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Cut `rows` in two along a random direction in which they vary, until no part has over `size`."""
    parts = math.ceil(len(rows) / size)
    if parts == 1:
        yield rows
        return
    centred = x[rows] - x[rows].mean(dim=0)
    direction = centred.T @ (centred @ torch.randn(x.shape[1], generator=generator))
    rows, cut = rows[(centred @ direction).argsort()], len(rows) * (parts // 2) // parts
    yield from _leaves(x, rows[:cut], size, generator)
    yield from _leaves(x, rows[cut:], size, generator)


def standardised(x: Tensor) -> Tensor:
    """Each column with zero mean and unit variance, whatever its units were. A constant one becomes zero."""
    std, mean = torch.std_mean(x, dim=0)
    return (x - mean).mul_(torch.where(std > 0, 1 / std, 0))


def copy_groups(x: Tensor, progress: bool = False) -> Tensor:
    """[N] group numbers, counted from 0, for rows [N, D]. Rows share a number if they are near copies.

    Near copies, such as a file that was saved again or the frames of a burst, are close to each other and
    stand apart from all the rest. So a row's neighbours are taken in order of distance, and those before a
    gap, at which the distance doubles, are its copies. Things that are merely alike leave no such gap.
    """
    if len(x) < 3 or x.shape[1] < 2:
        return torch.arange(len(x))
    most = min(MOST_COPIES, max(4, len(x) // LEAST_GROUPS))
    cosines, indices = (found.cpu() for found in nearest_within(standardised(x), most + 1, progress))
    distances = (2 - 2 * cosines).clamp(min=ROUNDING**2).sqrt()  # [N, most + 1], rising
    # Among rows that have d degrees of freedom, a gap of g comes by chance once in g**d.
    gap = max(COPY_GAP, CHANCE_GAPS ** (-1 / (x.shape[1] - 1)))
    gap_follows = gap * distances[:, :-1] < distances[:, 1:]
    before_a_gap = gap_follows.flip(1).cumsum(dim=1).flip(1) > 0
    rows, ranks = (before_a_gap & (distances[:, :-1] < COPY_DISTANCE)).nonzero().T
    if not len(rows):
        return torch.arange(len(x))
    from scipy.sparse import coo_array, csgraph  # slow to import

    links = coo_array((torch.ones(len(rows)), (rows, indices[rows, ranks])), shape=(len(x), len(x)))
    return torch.from_numpy(csgraph.connected_components(links, directed=False)[1]).long()


def nearest_others(h: Tensor, config: Config, progress: bool = True) -> Tensor:
    """[N, neighbours]: for each of the training features h [N, D], the other rows that are nearest.

    A group of near copies counts as one image, so a row's neighbours come from as many other groups.
    """
    groups = copy_groups(h, progress).to(h.device)
    sizes, x = groups.bincount(), unit(standardised(h) if config.standardise else h)
    centres = x.new_zeros(len(sizes), x.shape[1]).index_add_(0, groups, x)
    others = nearest_within(centres, config.neighbours, progress)[1][groups]  # [N, k] group numbers
    starts, turns = sizes.cumsum(dim=0) - sizes, torch.arange(len(h), device=h.device)[:, None]
    return groups.argsort(stable=True)[starts[others] + turns % sizes[others]]
