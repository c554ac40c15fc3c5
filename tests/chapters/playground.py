def check(v):
    seeds = list(range(len(v.seeds["NCL"])))
    assert len(seeds) >= 10 and list(v.seeds.values()) == [seeds] * 4  # no arm lacks a seed
    assert v.held["all"] >= 0.8 * len(seeds) and v.held_out["all"] == 1  # the bold findings; "tried once"
    ncl, gated, opened = (v.mean[arm] for arm in ("NCL", "BayesNCL", "starts open"))
    assert ncl["usable"] > 0.9 * 256 and gated["near_silent"] > 5 * ncl["near_silent"]
    assert gated["usable"] < ncl["usable"]
    assert gated["consistency_held_out"] > ncl["consistency_held_out"]  # "Not all of it is chance"
    assert opened["gates_open"] > 0.99
