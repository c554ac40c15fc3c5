from bayesncl_lite.scoring.paired import interval


def minus(scores, arm, over):
    return {name: arms[arm] - arms[over] for name, arms in scores.items()}


def check_five_methods(v):
    for scores in v.short.values():
        sc, shuffled, held_out = (scores[f"consistency{kind}"] for kind in ("", "_shuffled", "_held_out"))
        assert sc["NCL"] > 3 * sc["CL"] and held_out["NCL"] > 3 * held_out["CL"]
        assert sc["BayesNCL"] < sc["NCL"] + 2
        assert max(sc, key=sc.get) == max(shuffled, key=shuffled.get) == "Gumbel"
        assert abs(scores["linear_top1"]["BayesNCL"] - scores["linear_top1"]["NCL"]) < 1.5
    assert v.short["CIFAR-10"]["knn_top1"]["BayesNCL"] >= 55
    gaps = {name: minus(scores, "NCL", "CL") for name, scores in v.thinned.items()}
    assert all(gap["matched.consistency_held_out"] > 1 for gap in gaps.values())
    left = {name: gap["matched.consistency"] / gap["consistency"] for name, gap in gaps.items()}
    assert left["CIFAR-10"] < 0.5 < left["CIFAR-100"]  # as the protocol reports

    assert all(low < 0 < high for _, low, high in map(interval, v.over_rivals))
    ten = minus(v.frozen["CIFAR-10"], "BayesNCL", "NCL")
    assert 0 < ten["consistency"] < ten["consistency_shuffled"]
    links = minus(v.dynamics, "BayesNCL", "NCL")
    weakened = [gv for gv in ("gv", "gv_steps", "gv_z", "gv_active") if links[f"{gv}.af_gv.mean"] < 0]
    assert weakened == ["gv_active"]


def check(v):
    check_five_methods(v)
    opened, density, retrieval = (
        v.means["prior"][name] for name in ("gates_open", "density", "retrieval_p5")
    )
    opened, ncl_density = [share for arm, share in opened.items() if arm != "NCL"], density.pop("NCL")
    assert v.prior_seeds == 3 and len(opened) == 6 and opened == sorted(opened) and opened[0] < 0.1
    assert max(density.values()) < ncl_density / 2 and min(retrieval, key=retrieval.get) == "NCL"
    sc, shuffled = (
        {name: m[column] for name, m in v.means.items()} for column in ("consistency", "consistency_shuffled")
    )
    jump, by_luck = (scores["prior"]["0.4"] - scores["prior"]["0.2"] for scores in (sc, shuffled))
    assert by_luck > 0.9 * jump > 10 and sc["prior"]["0.5"] - sc["prior"]["0.4"] < jump / 4
    assert min(sc["prior"], key=sc["prior"].get) == "0.2" and v.means["prior"]["near_silent"]["0.2"] == 0
    assert v.means["prior"]["consistency_gate_off"]["0.2"] > 2 * sc["prior"]["0.2"]
    assert v.longest["0.6"] - v.longest["0.4"] > 5 > abs(v.longest["0.4"] - v.longest["0.2"])
    assert v.by_batch["0.6"] > 1.5 * v.by_batch["0.4"]
    hard, by_luck = (
        v.means["gate_design"][name]["BayesNCL"] - v.means["gate_design"][name]["soft"]
        for name in ("consistency", "consistency_shuffled")
    )
    assert by_luck > hard / 2 > 5 and v.together > 0.98
    rare = v.means["gate_design"]["near_silent"]
    assert min(v.hard_leads) > 0 > interval(v.hard_leads)[1] and rare["BayesNCL"] > rare["soft"]
    assert sc["gate_design"]["depth 1"] < sc["gate_design"]["BayesNCL"] < sc["gate_design"]["depth 3"]

    added = {arm: value - sc["kl_weight"]["NCL"] for arm, value in sc["kl_weight"].items()}
    assert min(added[arm] for arm in ("0", "3e-06", "3e-05")) > 15 > added["0.0003"] > 3 > 1 > added["0.003"]
    assert v.means["kl_weight"]["gates_open"]["0.003"] > 0.995

    narrow, middle, wide = (
        {name: m[f"BayesNCL {k}"] - m[f"NCL {k}"] for name, m in v.means["width"].items()}
        for k in (64, 256, 1024)
    )
    assert sc["width"]["NCL 64"] < sc["width"]["NCL 256"] < sc["width"]["NCL 1024"]
    assert 0 < narrow["consistency"] < middle["consistency"] < wide["consistency"]
    assert wide["consistency_shuffled"] > 0.9 * wide["consistency"] and wide["consistency_held_out"] < 0
    rare = v.means["width"]["near_silent"]
    assert rare["BayesNCL 1024"] - rare["BayesNCL 256"] > (1024 - 256) / 2
    assert wide["retrieval_p5"] > 2 and max(abs(narrow["retrieval_p5"]), abs(middle["retrieval_p5"])) < 0.5

    by_batch = v.means["batch_size"]
    lead = {name: m["BayesNCL 256"] - m["NCL 1024"] for name, m in by_batch.items()}
    assert lead["consistency_shuffled"] > 0.9 * lead["consistency"] > 10
    assert (
        abs(lead["consistency_held_out"]) < 1 and sc["batch_size"]["NCL 1024"] < sc["batch_size"]["NCL 256"]
    )

    assert v.sky_pairs == 9 and v.collapsed == {"ncl": 2, "bayesncl": 0} and min(v.sky_leads) > 2
    assert v.collapsed_at == [0.6, 0.95]
    assert v.sound_leads[2] < v.sound_leads[0] < v.sound_leads[1]
    assert min(v.sky_passing) >= 0
    blank, by_64, by_all = v.cut.values()
    assert blank["NCL"] > 3 * blank["BayesNCL"] and by_64["BayesNCL"] > by_64["NCL"] + 10
    assert min(by_all.values()) > 98
