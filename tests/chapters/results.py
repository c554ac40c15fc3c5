def check(v):
    for scores in v.means.values():
        sc, shuffled, held_out = (scores[f"consistency{kind}"] for kind in ("", "_shuffled", "_held_out"))
        for kind in ("", "_excess", "_supported", "_held_out"):
            assert scores[f"consistency{kind}"]["NCL"] > 3 * scores[f"consistency{kind}"]["CL"]
        assert sc["BayesNCL"] < sc["NCL"] + 2
        assert max(sc, key=sc.get) == max(shuffled, key=shuffled.get) == "Gumbel"
        assert held_out["Gumbel"] < held_out["NCL"] + 0.5
        assert abs(scores["linear_top1"]["BayesNCL"] - scores["linear_top1"]["NCL"]) < 1.5
    gain = {name: arms["BayesNCL"] - arms["NCL"] for name, arms in v.means["cifar100"].items()}
    assert gain["consistency_shuffled"] > gain["consistency"] > 0
    assert max(gain[f"entropy_{kind}"] for kind in ("sum", "mean", "freq")) < 0
    assert v.means["cifar100"]["consistency_shuffled"]["NCL"] > v.means["cifar100"]["consistency"]["NCL"] / 2
    assert v.means["cifar10"]["knn_top1"]["BayesNCL"] >= 55
    assert v.means["cifar100"]["density"]["NCL"] < 0.2 and v.less_work > 2000
    for gv in ("gv", "gv_steps"):
        af_gv, gv_sc = (v.links[f"{gv}.{pair}.mean"] for pair in ("af_gv", "gv_sc"))
        assert 0.5 < af_gv["NCL"] <= af_gv["BayesNCL"] and -0.5 > gv_sc["NCL"] >= gv_sc["BayesNCL"]
    for gap in v.gaps.values():
        lead, by_luck, held_out = (
            gap[f"matched.consistency{kind}"] for kind in ("", "_shuffled", "_held_out")
        )
        assert by_luck > lead / 2 > 0 and held_out > 1
    assert v.closed["cifar100"] < 0.5 < v.closed["cifar10"]
