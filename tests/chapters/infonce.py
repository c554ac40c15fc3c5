import math


def check(v):
    assert v.margin > 1  # "which no cosine can reach"
    assert v.found > v.found_untrained > 100 / 511

    assert v.along < 1e-9
    assert abs(v.hinge_gap - math.log(2)) < 0.01
    right, confused = v.growth_raw
    assert right > 0 > confused
    assert min(v.growth_normalised) > 0
