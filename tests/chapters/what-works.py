import pytest

from bayesncl_book.studies.kinds import grid
from bayesncl_book.what_works import lead, means
from bayesncl_lite.scoring.paired import interval


def low(*arguments, **options):
    return interval(lead(*arguments, **options))[1]


def ties(*arguments):
    _, lowest, highest = interval(lead(*arguments))
    return lowest < 0 < highest


def check(v):
    assert v.losses[0] == pytest.approx(v.losses[1])
    assert v.counts[0] < 20 < v.counts[0.6] < v.counts[1] and v.counts[1] > 60
    assert v.scores[0.6] > v.scores[1]

    assert all(low(method) > 0 for method in set(v.rows.method) - {grid.IPW, grid.TOLD_TUNED})
    assert lead(grid.LOUVAIN).mean() < 2 and ties(grid.TOLD_TUNED) and ties(grid.TUNED, "detection")
    assert low(grid.POWER_0, "detection") > 5 and low(grid.GATED, "detection") > 0
    assert (
        low(grid.NEIGHBOURS, method=grid.GATED) > 0
        and low(grid.GATED, "detection", method=grid.NEIGHBOURS) > 0
    )

    by_shape = v.rows.pivot_table("kind_f1", "scale", "method")
    assert (by_shape[grid.LOUVAIN] > by_shape[grid.IPW]).sum() == 3 and len(by_shape) == 7
    assert (
        lead(grid.POWER_0, where="classes == 100").mean()
        > 2 * lead(grid.POWER_0, where="classes < 100").mean()
    )
    assert lead(grid.POWER_1, "detection").mean() < 2 and low(grid.K_MEANS, method=grid.POWER_1) < 0
    assert lead(grid.TOLD).mean() < 5
    assert by_shape.index[by_shape[grid.TOLD] > by_shape[grid.IPW]].tolist() == ["5,000 in 25"]
    assert lead(grid.K_MEANS, "detection", "images == 400").mean() < 3

    found = v.rows[v.rows.method == grid.IPW]
    assert (found.kinds > found.classes).mean() > 0.75
    assert low(grid.IPW, where="classes == 100", method=grid.POWER_1) > 0
    assert all(low(grid.IPW, where="scale == '5,000 in 25'", method=m) > 0 for m in (grid.LOUVAIN, grid.TOLD))
    assert means("kind_f1")[grid.VIEWS] < means("kind_f1")[grid.NEIGHBOURS] - 10
