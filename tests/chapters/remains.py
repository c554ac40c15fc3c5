import numpy as np

from bayesncl_lite.scoring.paired import interval

HELD_OUT = "consistency_held_out"


def rise(means):
    return {name: value - means["NCL"][name] for name, value in means["BayesNCL"].items()}


def check(v):
    sc, detection, density = (v.models[name] for name in ("consistency", "detection", "density"))
    for gate in ("BayesNCL", "starts open"):
        assert detection[gate] < detection[f"NCL as {gate}"] < detection["NCL"]
        assert abs(density[gate] - density[f"NCL as {gate}"]) < 1e-4
    assert max(sc, key=sc.get) == min(detection, key=detection.get) == "BayesNCL"

    long, uncut, raw, centred, dino = map(rise, (v.long, v.uncut, v.raw, v.centred, v.dino))
    assert long["consistency_supported"] > 1 and max(v.at_density) < -2
    _, low, high = interval(v.at_support)
    assert -0.5 < low < 0 < high < 0.5
    assert v.long["NCL"]["matched.retrieval_p5"] < v.long["BayesNCL"]["retrieval_p5"] - 1

    learned, random = v.passed["BayesNCL"], v.passed["random gate"]
    assert np.ptp(learned) < 2 and random[0] < learned[0] - 10 and min(random[1:]) > 90
    assert v.long["BayesNCL"]["prevalence_pass"] > 0 and max(v.commonest) < 0.25

    assert long["batch_statistics.retrieval_p5"] < 0
    assert uncut["retrieval_p5_d128"] > 1 and uncut["retrieval_p5_d256"] < 0

    links = rise(v.dynamics)
    readings = ("gv", "gv_steps", "gv_z", "gv_active")
    assert [gv for gv in readings if links[f"{gv}.af_gv.mean"] < 0] == ["gv_active"]

    assert raw[HELD_OUT] > 5 > centred[HELD_OUT]
    assert v.raw["NCL"]["active_ratio"] < 0.1 < 0.25 < v.centred["NCL"]["active_ratio"]
    assert v.raw["BayesNCL"]["active_ratio"] > 0.5
    assert v.raw["BayesNCL"][HELD_OUT] > v.centred["NCL"][HELD_OUT] + 2
    assert dino["batch_statistics.consistency"] < 0 and v.dino["NCL"]["density"] < 0.02

    resnet, gated = rise(v.resnet), v.resnet["BayesNCL"]
    assert 0 < resnet["detection"] < gated["detection"] - v.resnet["NCL"]["matched.detection"] < 1  # "slight"
    assert abs(resnet["detection"]) < 0.2 and gated["purity"] > v.resnet["NCL"]["matched.purity"]  # "level"
    assert 1 < resnet["purity"] < 2  # we had predicted under one
    assert gated["prevalence_pass"] < 0 and gated["passed"] > 0.99
    assert resnet["batch_statistics.retrieval_p5"] > 0
    assert resnet["retrieval_p5_d128"] > 0 > resnet["retrieval_p5_d256"]
    assert all(resnet[f"{gv}.af_gv.mean"] > 0 for gv in readings)
