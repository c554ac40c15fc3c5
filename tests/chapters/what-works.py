from bayesncl_lite.scoring.paired import interval


def check(v):
    assert v.paired["detection"] > v.alone["detection"] + 10 and v.paired["detection_shuffled"] < 15
    assert 0.4 < v.same_class < 0.8

    def lows(leads):
        assert [len(each) for each in leads] == [3, 3]
        return min(interval(each)[1] for each in leads)

    assert lows(v.over_views) > 10 and lows(v.over_views_sparse) > 5
    assert lows(v.over_autoencoder) > 0
    for leads in (v.purity, v.retrieval):
        assert min(each.mean() for each in leads) > 0 and sum(interval(each)[1] > 0 for each in leads) == 1
    assert all(interval(each)[1] < 0 < interval(each)[2] < 3 for each in v.over_k_means)
    assert all(interval(each)[1] < 0 for each in v.gate)
    assert all(abs(each.mean()) < 2 for each in (*v.gate, *v.over_k_means))
    assert v.density["NCL with two views"] < v.density["neighbours with the gate"] / 2
    assert v.density["neighbours with the gate"] < v.density["neighbours"]

    assert v.shared[0] < v.shared[1] / 2 and v.small["neighbours"] <= v.small["NCL with two views"]
    assert max(v.small.values()) < v.weakest_on_dinov2

    def best_k_means(scores):
        return max(score for arm, score in scores.items() if "k-means" in arm)

    short = "neighbours for 150 epochs"
    assert v.few["detection", 1200][short] > v.few["detection", 1200]["neighbours"]
    assert v.few["held.detection", 1200][short] < best_k_means(v.few["held.detection", 1200])
    for column in (("detection", 1200), ("detection", 240), ("held.detection", 240)):
        assert v.few[column][short] > best_k_means(v.few[column])
    assert v.few["held.detection", 240]["neighbours"] > v.few["held.detection", 240][short]
