from bayesncl_lite.metrics import ACTIVE


def check(v):
    assert v.blocked < v.closed / 20 and v.blocked < v.firing < 256 / 4  # "seldom", and "most are zero"
    low, high = (v.shares[end(v.shares)] for end in (min, max))
    assert low[0] < high[0] - 0.1  # to the left, gates close
    assert v.explained_by == "cifar100-bayesncl"  # as the command does, whatever is downloaded
    assert sorted(v.explained) == [k for k, z in enumerate(v.z_of_first) if z > ACTIVE]
    if v.photographs:
        assert all((count > 0) == (prior < 0.5) for prior, count in v.leftovers.items())

    assert (v.first["support"], v.first["sc"], v.first["sc_shuffled"]) == (1, 100, 100)
    assert v.detector["sc_shuffled"] < v.detector["sc"] / 3
    assert v.scores["NCL"]["gates open (%)"] == v.scores["NCL"]["let through (%)"] == 100
    assert ("starts open" in v.scores) == v.photographs
    if v.photographs:
        assert v.scores["BayesNCL"]["rare"] > 2 * v.scores["NCL"]["rare"]
