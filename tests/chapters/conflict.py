def check(v):
    assert v.sky_through_norm > 0.1
    common, common_noisy, shared, shared_noisy = v.exact  # each is a mean, a spread, and mean / pull
    assert all(abs(mean) < 0.2 * spread and left < 0.05 for mean, spread, left in (common, common_noisy))
    assert all(mean < -2 * spread and 0.45 < left < 0.55 for mean, spread, left in (shared, shared_noisy))
    assert 0.8 < shared_noisy[1] / common_noisy[1] < 1.2

    assert min(v.on_birds, v.on_planes) > 0.5 > v.commonest >= v.on_all  # shared, and none fills the batch

    assert v.on_sky["young"] > v.off_sky["young"] + 30 and v.conflicting["young"] > 0
    assert v.on_sky["trained"] < 50 and v.conflicting["trained"] < v.conflicting["young"] / 4
    assert v.mean_rare < 0 and abs(v.mean_common) < 0.6 * abs(v.mean_rare)
    assert v.spread_common > 4 * abs(v.mean_common)
    young, trained = v.left  # shares of the pull, as sky grows common
    assert young[0] > max(0.15, 2 * abs(young[-1])) and abs(young[-1]) < 0.1 and trained[-1] > 0.25

    assert v.af_gv_ncl > 0.4 and v.af_gv_bayesncl > 0.4
    assert v.noise_only > 0.9
    assert v.lowest_control > 0

    assert 5 < v.fewest[0] < v.fewest[1]
    assert v.without_conflict > 0.6
    assert v.shuffled < -0.4 and v.gv_shuffled < 0
