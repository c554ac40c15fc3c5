def check(v):
    assert {arcs[0] for arcs in v.arcs.values()} == {1}
    assert v.arcs["logdet"][-1] == 4 < v.arcs["kernel"][-1] < 20 and v.arcs["knn"][-1] >= 23
    assert v.match_before < 0.9 and v.match_after > 0.99

    kernel, knn, logdet = (v.errors[name] for name in ("kernel", "knn", "logdet"))
    assert max(map(abs, knn[:3])) < 0.1
    assert kernel[2] > 1 and logdet[2] > 1  # "the other two miss the clusters"
    assert abs(logdet[3]) < 1 and abs(knn[3]) > 3 and abs(kernel[3]) > 3

    assert v.gaps == sorted(v.gaps) and v.gaps[0] < 0.01 and v.gaps[-1] > 0.5
    assert v.lossy > 0.02

    estimator, space, dropping_the_term = v.intervals
    assert estimator[0] > 0 and space[0] < 0 < space[1]
    assert dropping_the_term[0] < -1 < dropping_the_term[1] < 0

    assert v.rank_sizes["estimator"] > 10 * v.rank_sizes["mutual information"]
    probe, rank, held_out = (v.means[c] for c in ("linear_top1", "effective_rank", "consistency_held_out"))
    assert min(score for arm, score in probe.items() if "ncl" not in arm) > v.untrained
    for space in ("plane", "sphere"):
        assert all(probe[f"{space}-{name}-mi"] > probe[f"{space}-{name}"] for name in ("knn", "logdet"))
        for term in ("", "-mi"):
            assert max(rank[f"{space}-kernel{term}"], rank[f"{space}-knn{term}"]) < 48
            assert rank[f"{space}-logdet{term}"] > 128
    signed, ncl, gated = (f"{method}sphere-logdet-mi" for method in ("", "ncl-", "bayesncl-"))
    assert probe[signed] > probe[ncl] > probe[gated] and held_out[signed] < held_out[gated] < held_out[ncl]
    assert v.means["gates_open"][gated] < 0.25 < v.means["gates_open"]["bayesncl-sphere-kernel-mi"]
