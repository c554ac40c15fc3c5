import numpy as np

from bayesncl_lite.scoring.paired import interval

SC = "consistency"


def rise(means):
    return means.loc["BayesNCL"] - means.loc["NCL"]


def check(v):
    check_what_reproduces(v)
    check_that_it_is_chance(v)
    check_every_pair(v)
    check_the_papers_tables(v)


def check_what_reproduces(v):
    assert v.theirs[SC]["BayesNCL"] > 2 * v.theirs[SC]["NCL"]
    assert 0.4 * v.found.paper_gain < v.found.gain < v.found.paper_gain  # "a clear gain"
    falling = ["entropy_sum", "entropy_mean", "entropy_freq", "active_ratio"]
    assert (rise(v.ours)[falling] < 0).all() and (rise(v.theirs)[falling] < 0).all()
    assert (v.ours.active_ratio - v.theirs.active_ratio).abs().max() < 0.05
    assert v.ours.linear_top1["BayesNCL"] < v.theirs.linear_top1["BayesNCL"] - 1
    ours = v.retrieval.loc[v.table_11.index]
    assert v.table_11.count().sum() == 12 and (ours - v.table_11).abs().max(axis=None) < 2
    assert (np.sign(rise(ours.T)) == np.sign(rise(v.table_11.T))).all()  # "at the same places"


def check_that_it_is_chance(v):
    found = v.found
    assert 0.8 < found.shuffled / found.gain < 1.25  # "about as large"
    assert found.held_out[1] < found.held_out[0] and -0.5 < found.detection[1] - found.detection[0] < 0.5
    lost = found.working[0] - found.working[1]
    assert lost > found.rare[1] - found.rare[0] > lost / 2 > 10  # "most of the lost ones still flicker"
    assert v.rare[SC] / 2 < v.rare["shuffled"] < v.rare[SC]
    assert v.size["rare_size"] < v.size["working_size"] / 100

    gains = v.sweep["BayesNCL"] - v.sweep["NCL"]
    assert gains[SC].loc[found.cutoff :].max() < found.gain / 5  # "it goes", and stays gone
    assert gains.stored_sc[0.003] < found.gain / 5  # in the other mode too
    for arm in ("NCL", "BayesNCL"):
        assert abs(v.sweep[arm].working.iloc[0] - v.sweep[arm].working[found.cutoff]) < 0.5
    assert found.passed > 0.99 and abs(v.forced) < 0.2


def check_every_pair(v):
    pairs = v.pairs
    assert pairs.gain.corr(pairs.shuffled) > 0.95 and (pairs.gain - pairs.shuffled).abs().mean() < 1.5
    large = pairs[pairs.gain > 5]
    assert len(large) > len(pairs) / 2 and (large.shuffled > large.gain / 2).all()  # in each pair
    assert pairs.working.notna().all() and set(pairs.suffix[pairs.working >= 0]) == {" uncentred"}
    _, low, high = interval(pairs.gain[pairs.study == "lasting"])
    assert low < 0 < high and (pairs.gain[pairs.study == "dinov2"] < 0).all()
    (narrow,) = pairs[pairs.study == "depth"].itertuples()
    assert 0 < narrow.shuffled < narrow.gain < 3 and -30 < narrow.working < 0
    assert (v.pretrained.gain > v.pretrained.shuffled + 5).all()  # "beats chance"


def check_the_papers_tables(v):
    for means in (v.ours, v.theirs):
        assert means.entropy_mean["BayesNCL"] > means.entropy_sum["BayesNCL"] + 0.1
    hundred, ten, imagenet = v.lines
    assert hundred["correlation"] > 0.9 and abs(hundred["slope"] - 0.9) < 0.05
    assert 0 < v.theirs[SC]["NCL"] - hundred["intercept"] < 2
    assert abs(v.implied[0] - v.implied[1]) < 5
    assert v.implied[1] < 100 * v.found.rare[1] / (v.found.rare[1] + v.found.working[1])  # "only the weakest"
    assert ten["slope"] < 0.5 and imagenet["correlation"] < 0.6

    assert v.imagenet["whole"] > v.found.paper_gain and v.imagenet["rest"] > 0.75 * v.imagenet["whole"]
    assert v.resnet50 == [0, 0]
    assert v.widest["rest"] > 0.75 * v.widest["whole"] and v.wide_chance > 0.95 * v.widest["whole"]
    gain, shuffled = v.tiny
    assert interval(gain)[1] > 0 and np.mean(shuffled) > 0.9 * np.mean(gain)
