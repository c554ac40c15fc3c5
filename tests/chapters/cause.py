import numpy as np
import torch

from bayesncl_lite.head import GatedHead
from bayesncl_lite.scoring.paired import interval

SC, HELD_OUT, OPEN = "consistency", "consistency_held_out", "starts open"


def unsettled(differences):
    _, low, high = interval(differences)
    return low < 0 < high


def check(v):
    check_packing(v)
    check_pretrained(v)
    assert all(np.ptp(quarters) < 2 for quarters in v.passed) and max(v.most) < 0.25
    assert v.passed[0][-1] < v.passed[0][0]  # "the paper's direction"
    check_starving(v)
    check_open_start(v)
    check_when_the_backbone_trains(v)


def check_packing(v):
    ncl, gated = v.papers.loc["NCL"], v.papers.loc["BayesNCL"]
    assert abs(gated.detection - ncl.detection) < 0.5 and gated.usable < 0.85 * ncl.usable
    assert min(v.ahead[kept] for kept in (64, 96, 128)) > 0 > v.ahead[256]
    assert v.frozen_detection["BayesNCL"] < v.frozen_detection["NCL"]
    retrieval, held_out = v.frozen_leads
    assert np.mean(retrieval) < 0 and interval(held_out)[1] > 0 and interval(v.thinned)[1] > 0


def check_pretrained(v):
    raw, centred = v.pretrained
    assert raw.active_ratio["NCL"] < 0.1 < 0.25 < centred.active_ratio["NCL"]
    assert raw.active_ratio["BayesNCL"] > 0.5
    gain, held_out = v.pretrained_leads
    assert np.mean(gain) > 10 and unsettled(gain) and interval(held_out)[1] > 0
    assert np.mean(held_out) > 5 > centred[HELD_OUT]["BayesNCL"] - centred[HELD_OUT]["NCL"]
    assert raw[HELD_OUT]["BayesNCL"] > centred[HELD_OUT].max()  # "the best of the four"


def check_starving(v):
    (cat, dog), closed, late = v.pushes
    assert cat > 0 > dog and closed == [0, 0] and max(late) < 0
    fates = v.fates.pivot(index=["arm", "seed"], columns="quarter", values="working")
    assert (fates[3]["BayesNCL"] > fates[0]["BayesNCL"] + 50).all()
    assert np.ptp(fates.loc["NCL"].mean()) < 10


def check_open_start(v):
    untrained = GatedHead(128, gate_start=0.8)(torch.randn(100, 128))
    assert (untrained.alpha > 0.5).float().mean() > 0.999  # "practically every gate"
    assert unsettled(v.tests[0]) and all(interval(each)[1] > 0 for each in v.tests[1:])
    for rows in v.scored:
        means = rows.groupby("arm").mean()
        left = (means.loc[OPEN] - means.loc["NCL"]) / (means.loc["BayesNCL"] - means.loc["NCL"])
        assert left[SC] < 0.5 and left.usable < 0.5  # "most"
        working = rows.pivot(index="seed", columns="arm", values="usable")
        assert (working.idxmin(axis=1) == "BayesNCL").all()
    assert v.scored[0].query("arm == @OPEN").gates_open.max() < 0.75  # it "is free to close", and does
    assert 0.85 < v.random_share < 1
    assert v.brief["NCL"] - v.brief["brief random gate"] > 0.8 * (v.brief["NCL"] - v.brief["BayesNCL"])


def check_when_the_backbone_trains(v):
    assert v.course[SC].corr(v.course.rare) > 0.8 and v.course.rare.idxmax() == v.course.index[0]
    for lead in v.leads:
        assert lead.working.iloc[len(lead) // 4] < 0.8 * lead.working.iloc[-1] < 0  # lost "early"
    frozen, _, papers = v.leads
    assert frozen[SC].iloc[-1] < frozen[SC].max() and frozen.dead.iloc[-1] > frozen.dead[frozen[SC].idxmax()]
    for small in v.small_leads:  # in every seed it "fades", and nearly all of the lost features die
        assert small[SC].iloc[-1] < small[SC].max() / 3 and small.rare.iloc[-1] < -small.working.iloc[-1] / 4
        assert small.rare.iloc[-1] < small.rare[small[SC].idxmax()] / 2
        assert small.dead.iloc[-1] - small.dead[small[SC].idxmax()] > small.rare.max() / 2
    assert papers[SC].min() > 0 and papers[SC].iloc[-1] > papers[SC].max() / 2  # "lasts"
    assert papers.rare.iloc[-1] > 0.75 * papers.rare.max()

    working = v.small.pivot(index="seed", columns="arm", values="usable")
    assert (working[OPEN] > 0.9 * working.NCL).all() and (working.BayesNCL < 0.7 * working[OPEN]).all()
    assert v.small.query("arm == @OPEN").gates_open.min() > 0.95
    assert v.reverse[0] > v.reverse[3] + 20
    assert v.dead["NCL"] > 100 > 20 > v.dead["BayesNCL"] and min(v.uncentred) > 0
