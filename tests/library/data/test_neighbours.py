"""Near copies, and the search for neighbours."""

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_lite.data import neighbours
from bayesncl_lite.data.neighbours import copy_groups, nearest, nearest_others, nearest_within


def clustered(rows, classes=8, spread=1.3, width=64):
    return torch.randn(classes, width)[torch.arange(rows) % classes] + spread * torch.randn(rows, width)


def bursts(rows):
    return rows.repeat_interleave(12, dim=0) + 0.1 * torch.randn(12 * len(rows), rows.shape[1])


@pytest.mark.parametrize(
    "units", [1, 1e-6, 1e6, torch.logspace(-4, 4, 64)], ids=["1", "small", "large", "mixed"]
)
def test_each_burst_is_one_group_in_any_units(units):
    groups = copy_groups(bursts(clustered(40)) * units).view(40, 12)
    assert (groups == groups[:, :1]).all() and len(groups.unique()) == 40


@pytest.mark.parametrize(
    "shape",
    [{}, {"classes": 10, "spread": 0.05}, {"classes": 60, "spread": 0.7}, {"width": 2}, {"width": 4}],
    ids=["loose classes", "tight classes", "small classes", "two columns", "four columns"],
)
def test_rows_that_are_merely_alike_are_no_copies(shape):
    assert len(copy_groups(clustered(600, **shape)).unique()) == 600


def test_a_bursts_neighbours_are_those_of_its_one_frame():
    rows, config = clustered(120), bl.Config(neighbours=10)
    alone = nearest_others(rows, config).repeat_interleave(12, dim=0)
    found = nearest_others(bursts(rows), config) // 12
    assert (found != torch.arange(1440)[:, None] // 12).all()
    assert all(len(set(row)) == 10 for row in found.tolist())
    assert (found[:, :, None] == alone[:, None]).any(dim=2).float().mean() > 0.9


def test_a_large_set_is_searched_in_linear_work_and_keeps_its_close_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_ROWS", 256)
    monkeypatch.setattr(neighbours, "LEAF_ROWS", 128)
    pairs = []
    monkeypatch.setattr(
        neighbours, "nearest", lambda x, *rest: pairs.append(len(x) ** 2) or nearest(x, *rest)
    )
    rows = clustered(2_000, classes=40, spread=0.7)
    cosines, found = nearest_within(rows, 10)
    assert sum(pairs) <= neighbours.TREES * 128 * len(rows)
    assert (cosines.diff() <= 0).all() and all(len(set(row)) == 10 for row in found.tolist())
    assert (found[:, :, None] == nearest(rows, None, 10)[1][:, None]).any(dim=2).float().mean() > 0.95
    groups = copy_groups(bursts(rows[:150])).view(150, 12)
    assert (groups == groups[:, :1]).all() and len(groups.unique()) == 150
