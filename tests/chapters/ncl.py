from collections import namedtuple

Score = namedtuple("Score", "sc shuffled density")


def check(v):
    assert v.free_lowest < -0.1
    assert v.least_angle > 5 and v.strongest_is_own_class
    assert -1 < v.turning_point < -0.5

    cl, thin, rotated, ncl = (Score(*row) for row in v.scores.values())
    assert ncl.density < 50
    assert abs(cl.sc - v.chance) < 0.2
    assert ncl.sc > ncl.shuffled > v.chance + 1
    assert all(abs(each.density - ncl.density) < 0.1 for each in (thin, rotated))
    assert thin.sc > thin.shuffled + 3  # "zeros alone take CL to"
    for other in (thin, rotated):  # "part of the lead is real"
        assert ncl.sc - ncl.shuffled > other.sc - other.shuffled + 3

    assert v.blurred_distance > 0.01
    assert v.either_sign < thin.sc - 1
