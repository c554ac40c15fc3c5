def check(v):
    common, common_noisy, shared, shared_noisy = v.exact  # each is a mean, a spread, and mean / pull
    assert all(abs(mean) < 0.2 * spread and left < 0.05 for mean, spread, left in (common, common_noisy))
    assert all(mean < -2 * spread and 0.45 < left < 0.55 for mean, spread, left in (shared, shared_noisy))
    assert 0.8 < shared_noisy[1] / common_noisy[1] < 1.2

    assert min(v.on_birds, v.on_planes) > 0.5 > v.commonest >= v.on_all  # shared, and none fills the batch

    assert v.mean_rare < 0 and abs(v.mean_common) < 0.6 * abs(v.mean_rare)
    assert v.spread_common > 4 * abs(v.mean_common)
    young, trained = v.left  # shares of the pull, as sky grows common
    assert young[0] > max(0.15, 2 * abs(young[-1])) and abs(young[-1]) < 0.1 and trained[-1] > 0.25
    assert v.most_often["young"] > 0.6 and v.most_often["trained"] < 0.3  # "split the sky"

    for link, sign in (("AF with GV", 1), ("GV with SC", -1)):
        ncl, gated = v.means[link, "paper"]
        assert sign * ncl > sign * gated > 0
        ncl, gated = v.means[link, "ours"]
        assert sign * gated > sign * ncl > 0  # "the reverse order"
    assert v.early[1] > v.early[0]
    assert max(v.means["AF with SC", "ours"]) < 0
    assert len(v.by_definition) == 4 and all(gated > ncl for ncl, gated in v.by_definition)
    assert [gated > ncl for ncl, gated in v.frozen] == [True, True, True, False]
    assert v.noise_only > 0.9
    *_, after_relu, where_it_fires = (ncl for ncl, _ in v.by_definition)
    assert after_relu > 0.4 and abs(where_it_fires) < 0.2  # "keeps its link", and "loses it"

    assert 5 < v.fewest[0] < v.fewest[1]
    assert v.without_conflict > 0.6
    assert v.shuffled < -0.4
