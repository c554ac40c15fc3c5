import numpy as np

from bayesncl_lite.scoring.paired import interval

SC, ARMS = "consistency", ("NCL", "BayesNCL", "starts open")


def arrays(arms):
    return {arm: {name: np.array(values) for name, values in runs.items()} for arm, runs in arms.items()}


def check(v):
    (cat, dog), closed, late = v.pushes
    assert cat > 0 > dog and closed == [0, 0] and max(late) < 0

    for tests in v.tests.values():
        assert [interval(each)[1] > 0 for each in tests] == [False, True, True]
    assert interval(v.tests["stored statistics"][2])[1] < 0.5  # "narrowly"
    for row in "DEF":
        ncl, gated, opened = (arrays(v.scored[row])[arm] for arm in ARMS)
        assert ncl["seed"].tolist() == gated["seed"].tolist() == opened["seed"].tolist() == [0, 1, 2]
        assert (gated["usable"] < np.minimum(ncl["usable"], opened["usable"])).all()
    start = arrays(v.scored["D"])
    assert not any(runs["skipped_steps"].any() for runs in start.values())  # as the protocol says
    assert start["starts open"]["gates_open"].max() < 0.75 and start["starts open"]["passed"].max() < 0.95
    assert (start["starts open"][SC] > start["NCL"][SC]).all()
    assert 0.9 < v.purity["NCL"] - v.purity["starts open"] < 1.1  # we had predicted under one

    fates = {arm: np.array(quarters) for arm, quarters in v.fates.items()}  # [quarters, seeds]
    assert (fates["BayesNCL"][3] > fates["BayesNCL"][0] + 50).all()
    assert all(np.ptp(fates[arm].mean(axis=1)) < 10 for arm in ("NCL", "starts open"))
    check_suspects(v)
    check_uncentred(v)
    check_end_to_end(v)
    check_resnet(v)
    check_narrow_resnet(v)


def check_suspects(v):
    others, acts, stored = map(arrays, (v.others, v.acts, v.stored_acts))

    def share(arms, column, arm, over="NCL"):
        """Of BayesNCL's difference from NCL."""
        paper = arms["BayesNCL"][column] - arms["NCL"][column]
        return (arms[arm][column] - arms[over][column]).mean() / paper.mean()

    assert 0.85 < share(others, SC, "random gate") < 1 and 0.5 < share(others, SC, "no renormalising") < 0.7
    assert others["no renormalising"]["gates_open"].mean() > 0.995
    assert share(others, SC, "BayesNCL without decay", "NCL without decay") > 0.9
    assert not any(acts[arm]["skipped_steps"].any() for arm in ("NCL", "BayesNCL"))  # as the protocol says
    brief = "brief random gate"
    assert share(acts, "usable", brief) > 0.8 and 0 < share(stored, SC, brief) < 0.5 < share(acts, SC, brief)
    assert share(acts, SC, "NCL 128") < 0


def check_uncentred(v):
    ncl, gated, opened = ({name: np.array(values) for name, values in each.items()} for each in v.courses)
    assert min(ncl["dead"][0], opened["dead"][0]) > 100 > 20 > gated["dead"][0]
    for each in (ncl, gated, opened):
        assert np.corrcoef(each[SC], each["near_silent"])[0, 1] > 0.9
    assert gated["near_silent"].argmax() > ncl["near_silent"].argmax()
    lead = gated[SC] - ncl[SC]
    assert lead[0] < 0 < lead[-1] < lead.max() / 3

    ncl, gated, _ = (arrays(v.scored["H"])[arm] for arm in ARMS)
    assert all((gated[count] > ncl[count]).all() for count in ("usable", "active_ratio"))
    assert gated["active_ratio"].max() < 0.5


def check_end_to_end(v):
    ncl, gated, opened = (arrays(v.scored["I"])[arm] for arm in ARMS)
    assert ncl["seed"].tolist() == gated["seed"].tolist() == opened["seed"].tolist() == [0, 1, 2]
    peak, end, open_peak = ({name: np.array(values) for name, values in each.items()} for each in v.leads)
    assert all(end[SC] < peak[SC] / 3) and all(peak[SC] > 0) and all(gated[SC] < ncl[SC])  # "fades"
    assert all(peak["near_silent"] > 20) and all(peak["consistency_shuffled"] > 0.8 * peak[SC])
    assert all(end["near_silent"] < peak["near_silent"] / 2)
    assert all(end["dead"] - peak["dead"] > peak["near_silent"] / 2)  # "most of those then die"
    assert all(gated["retrieval_p5"] > ncl["retrieval_p5"]) and all(gated["detection"] < ncl["detection"])
    for score in (SC, "detection", "retrieval_p5", "linear_top1"):  # "three seeds do not settle"
        _, low, high = interval(gated[score] - ncl[score])
        assert low < 0 < high
    assert set(np.sign(gated["linear_top1"] - ncl["linear_top1"])) == {-1, 1}  # "both ways"
    usable = [arrays(v.stored_ends)[arm]["usable"] for arm in ARMS]
    assert all(usable[1] < usable[0])
    assert all(usable[2] > 0.9 * usable[0]) and all(usable[1] < 0.7 * usable[2])  # "loses fewer"
    assert all(arrays(v.stored_ends)[ARMS[2]]["gates_open"] > 0.95)  # "hardly closes"
    assert interval(peak[SC] - open_peak[SC])[1] > 0  # "a lower peak"
    _, low, high = interval(peak[SC] / 2 - open_peak[SC])
    assert low < 0 < high  # "inconclusive"

    # The predictions, in the protocol's order.
    assert all(peak["step"] < end["step"] / 2) and all(end[SC] < peak[SC] / 2)
    by_rank, by_value = v.correlations
    assert by_rank < 0.8 < by_value and np.median(v.rare) <= 1  # the one that failed
    assert all(gated[SC] - ncl[SC] < 3) and all(gated["detection"] - ncl["detection"] < 1)
    assert all(gated["active_ratio"] < ncl["active_ratio"]) and all(ncl["active_ratio"] < 0.87)
    assert all(open_peak[SC] < peak[SC] / 2)


def check_resnet(v):
    lead, steps, gated = np.array(v.resnet_lead[SC]), v.resnet_lead["step"], v.resnet_course
    top = lead.argmax()
    assert len(steps) == 20 and steps[top] < steps[-1] / 2
    assert lead.min() > 0 and lead[top] / 2 < lead[-1] < lead[top]  # "lasts", against our prediction
    assert np.corrcoef(gated[SC], gated["near_silent"])[0, 1] > 0.9
    assert gated["dead"][-1] - gated["dead"][top] < gated["near_silent"][top] / 4  # "few of them die"
    assert v.resnet_fates["BayesNCL"][0] > v.resnet_fates["BayesNCL"][3] + 20
    assert np.ptp(v.resnet_fates["NCL"]) < 10


def check_narrow_resnet(v):
    ncl, gated, opened = ({name: values[0] for name, values in v.scored["N"][arm].items()} for arm in ARMS)
    shallow = arrays(v.scored["I"])
    assert ncl["active_ratio"] >= gated["active_ratio"] > 0.95  # above the paper's, against our prediction
    assert all(runs["active_ratio"].max() < 0.8 for runs in shallow.values())  # "far fewer"
    assert ncl["linear_top1"] < shallow["NCL"]["linear_top1"].min() - 5  # "learns less"
    peak, end, open_peak = v.narrow_leads
    assert 0 < gated[SC] - ncl[SC] < 3 and peak[SC] < min(v.leads[0][SC]) / 2  # "small"
    assert 0 < peak["near_silent"] < min(v.leads[0]["near_silent"]) / 2  # "few"
    assert gated["consistency_shuffled"] - ncl["consistency_shuffled"] < (gated[SC] - ncl[SC]) / 2
    assert gated["retrieval_p5"] > ncl["retrieval_p5"] and gated["detection"] < ncl["detection"]
    assert 0.5 < end[SC] / peak[SC] < 0.6  # "just over half"
    assert peak["step"] < end["step"] / 2 and v.narrow_by_rank < 0.8
    assert open_peak[SC] < peak[SC] / 2 and opened["gates_open"] > gated["gates_open"] + 0.2
