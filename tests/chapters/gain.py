def check(v):
    assert v.seeds == (5, 3)  # "Over five seeds"
    assert all(a > b for a, b in zip(v.held_out["BayesNCL"], v.held_out["NCL"], strict=True))
    ncl, gated = v.mean["NCL"], v.mean["BayesNCL"]
    rise = {name: gated[name] - ncl[name] for name in ncl}
    assert abs(rise["consistency"] / (v.paper_sc["BayesNCL"] - v.paper_sc["NCL"]) - 1) < 0.2
    for means in (v.mean, v.short):
        sc, shuffled, held_out = (
            means["BayesNCL"][f"consistency{kind}"] - means["NCL"][f"consistency{kind}"]
            for kind in ("", "_shuffled", "_held_out")
        )
        assert shuffled > sc / 2 > 3 and 0 < held_out < 3

    sc, rare = v.course["consistency"], v.course["near_silent"]
    peak = sc.index(max(sc))
    assert peak < 5 and rare[peak] > 2 * rare[-1] and v.course["dead"][-1] > v.course["dead"][peak]
    assert v.together > 0.9 and gated["near_silent"] > 10 > ncl["near_silent"]
    assert gated["consistency_gate_off"] > ncl["consistency"] + 0.8 * rise["consistency"]
    assert v.prevalence_pass > 0

    assert rise["consistency_excess"] > 1
    score = v.causes["consistency"]
    added = {arm: value - score["NCL"] for arm, value in score.items()}
    assert 0.85 < added["random gate"] / added["BayesNCL"] < 1
    assert v.causes["retrieval_p5"]["random gate"] > v.causes["retrieval_p5"]["BayesNCL"]
    assert v.causes["consistency_held_out"]["random gate"] < v.causes["consistency_held_out"]["BayesNCL"]
    assert 0.5 < added["no renormalising"] / added["BayesNCL"] < 0.7
    assert v.passing["random gate"] > v.passing["BayesNCL"] + 0.3
    assert v.causes["gates_open"]["no renormalising"] > 0.99
    assert added["BayesNCL without decay"] - added["NCL without decay"] > 0.9 * added["BayesNCL"]
    assert 0.05 < v.causes["gap"]["BayesNCL without decay"] < v.causes["gap"]["BayesNCL"]

    cifar, imagenet = v.lines["cifar100"], v.lines["imagenet100"]
    assert cifar["correlation"] > 0.9 > 0.6 > imagenet["correlation"] and abs(cifar["slope"] - 0.9) < 0.05
    assert cifar["intercept"] < v.paper_sc["NCL"] and v.lines["cifar10"]["slope"] < 0.5
    assert v.lead["rest"] > 0.75 * v.lead["consistency"] and v.resnet50_faint == 0

    assert 1 < ncl["matched.consistency_held_out"] / gated["consistency_held_out"] < 1.5
    assert ncl["matched.retrieval_p5"] < gated["retrieval_p5"] < ncl["retrieval_p5"]
    held_out, retrieval = (v.choice[f"matched.{name}"] for name in ("consistency_held_out", "retrieval_p5"))
    eligible = [arm for arm in held_out if retrieval[arm] > retrieval["BayesNCL"]]
    assert max(eligible, key=held_out.get) == "Top-32"
    assert v.choice["matched.consistency_shuffled"]["Top-8"] > 0.9 * v.choice["matched.consistency"]["Top-8"]
    held_out = v.rival["matched.consistency_held_out"]
    assert held_out["Top-32"] < held_out["BayesNCL"]
    assert len(v.retrieval_leads) == 3 and min(v.retrieval_leads) > 0
    plain, with_gate = (v.uncut[arm] for arm in ("NCL", "BayesNCL"))
    half, whole = "retrieval_p5_d128", "retrieval_p5_d256"
    assert abs(with_gate[half] - with_gate[whole]) < 0.1 and with_gate[half] > plain[half] + 1
    assert all(with_gate[f"retrieval_p5_d{kept}"] < plain[f"retrieval_p5_d{kept}"] for kept in (16, 32))
    assert with_gate[whole] < plain[f"matched.{whole}"] < plain[whole] and 1.2 < v.uncut_times < 1.5
    assert rise["batch_statistics.consistency"] < rise["consistency"]
    assert [name for name, link in v.link.items() if link["BayesNCL"] < link["NCL"]] == ["gv_active"]

    assert v.table_seeds == [3, 3]
    sc, held_out = (v.on_hundred[f"consistency{kind}"] for kind in ("", "_held_out"))
    assert max(sc["NCL"], sc["Top-k"]) < min(sc["BayesNCL"], sc["Gumbel"])
    assert max(held_out, key=held_out.get) == "BayesNCL"
    assert max(v.on_hundred["retrieval_p5"], key=v.on_hundred["retrieval_p5"].get) == "Gumbel"
    on_ten = {name: means["BayesNCL"] - means["NCL"] for name, means in v.on_ten.items()}
    assert 0 < on_ten["consistency"] < min(on_ten["consistency_shuffled"], rise["consistency"])
    assert on_ten["consistency"] < v.on_ten["consistency"]["NCL"] / 4 and on_ten["consistency_held_out"] < 0
    assert v.paper_ten["BayesNCL"] - v.paper_ten["NCL"] < v.paper_sc["BayesNCL"] - v.paper_sc["NCL"]

    plain, with_gate = v.whole["NCL"], v.whole["BayesNCL"]
    added = {name: with_gate[name] - plain[name] for name in plain}
    assert v.whole_seeds == 1 and len(v.whole_leads) == 10 and min(v.whole_leads) > 0
    assert added["consistency"] > rise["consistency"] and added["consistency_held_out"] > 1
    assert added["consistency_shuffled"] > 0.75 * added["consistency"] and -1 < added["linear_top1"] < 0
    assert with_gate["near_silent"] > 10 and plain["near_silent"] == 0 and v.whole_passing > 0
    assert abs(v.on_line - with_gate["consistency"]) < 1
    assert plain["matched.consistency_held_out"] > with_gate["consistency_held_out"]
    assert max(lead for name, lead in added.items() if name.startswith("retrieval_p5_d")) < 0
    in_training_mode = "batch_statistics.consistency"
    assert added[in_training_mode] / added["consistency"] < rise[in_training_mode] / rise["consistency"]
    assert added[f"{in_training_mode}_held_out"] < 0 and abs(added["batch_statistics.retrieval_p5"]) < 0.5
