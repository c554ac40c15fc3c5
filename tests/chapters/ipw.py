import pytest


def check(v):
    assert v.by_hand == pytest.approx([1.6, 0.86], abs=0.005)

    sky, thing, neighbours = v.table.values()
    assert sky["dot product"] > 2 * thing["dot product"] and sky["IPW"] > 2 * thing["IPW"]
    assert sky["IPW"] < 0.95 * sky["dot product"] and abs(neighbours["IPW"] - neighbours["dot product"]) < 2
    assert neighbours["hand-made gate"] < neighbours["dot product"] - 2
    if v.photographs:  # the hand-made gate "did little else"
        assert sky["hand-made gate"] > 0.9 * sky["dot product"]
    else:
        assert sky["IPW"] < 0.9 * sky["dot product"]
        assert sky["hand-made gate"] < min(sky["dot product"], sky["random gate"]) / 2
    assert v.carriers > 1 and v.commonest < 0.5

    assert v.best_power == 0
