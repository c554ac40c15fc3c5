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
    assert v.least_gain > 0 and gain["consistency_shuffled"] > gain["consistency"]
    assert max(gain[f"entropy_{kind}"] for kind in ("sum", "mean", "freq")) < 0
    assert v.means["cifar100"]["consistency_shuffled"]["NCL"] > v.means["cifar100"]["consistency"]["NCL"] / 2
    assert v.means["cifar10"]["knn_top1"]["BayesNCL"] >= 55
    assert v.ncl_density < 20 and 50 < v.gates_open < 80 and v.less_work > 2000
    for gv in ("gv", "gv_steps"):
        assert 0.5 < getattr(v, f"{gv}_af_gv_NCL") <= getattr(v, f"{gv}_af_gv_BayesNCL")
        assert -0.5 > getattr(v, f"{gv}_gv_sc_NCL") >= getattr(v, f"{gv}_gv_sc_BayesNCL")
    for thin in v.thin.values():
        lead, by_luck, held_out = (
            thin[f"matched.consistency{kind}"]["NCL"] - thin[f"matched.consistency{kind}"]["CL"]
            for kind in ("", "_shuffled", "_held_out")
        )
        assert by_luck > lead / 2 > 0 and held_out > 1
    assert v.closed["cifar100"] < 0.5 < v.closed["cifar10"]
