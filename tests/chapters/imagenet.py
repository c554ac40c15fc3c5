import numpy as np


def check(v):
    assert v.theirs["rest"] > 0.75 * v.theirs["whole"] and v.resnet50_faint == 0
    assert v.ours["rest"] > 0.75 * v.ours["whole"] and v.by_chance > 0.9 * v.ours["whole"]
    assert v.alive["NCL"] < v.alive["BayesNCL"] <= 0.5

    ncl, gated, opened = (
        {name: np.array(values) for name, values in v.tiny[arm].items()}
        for arm in ("NCL", "BayesNCL", "starts open")
    )
    assert ncl["seed"].tolist() == gated["seed"].tolist() == opened["seed"].tolist() == [0, 1, 2]
    for mode in ("", "batch_statistics.", "class_sorted."):
        sc, chance, usable = (mode + name for name in ("consistency", "consistency_shuffled", "usable"))
        gain = (gated[sc] - ncl[sc]).mean()
        assert (gated[sc] > ncl[sc]).all() and (gated[chance] - ncl[chance]).mean() > 0.9 * gain
        assert (opened[sc] - ncl[sc]).mean() < gain / 4
        assert (gated[usable] < np.minimum(ncl[usable], opened[usable])).all()
    assert min(ncl["consistency"].min(), gated["consistency"].min()) > max(v.paper.values())
    assert abs((gated["active_ratio"] - ncl["active_ratio"]).mean()) < 0.02
