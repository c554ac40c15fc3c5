import pytest


def check(v):
    assert all(commonest > max(75, rest - 5) for commonest, rest in v.as_trained)
    assert v.as_trained[-1][0] > 85  # on scenes, where the gate has had 15 epochs
    commonest, rest = v.refitted[-1]  # on scenes
    assert 50 < commonest < rest - 15  # "most of them still pass"
    assert v.removed < 0.05 and v.highest < 50

    assert all(v.covered[5.5]) and not any(v.covered[3e-5])
    ungated, by_hand, heavy, papers = v.toy  # gates closed, similarity, blank
    assert ungated[1] > 0.3 and by_hand[1] == 0 and heavy == ungated
    assert papers[0] > 6 and papers[1] == 0 and papers[2] > 50

    assert all(after > 5 * others for _, after, others in v.by_prior.values())  # "alike"
    if v.photographs:
        assert all(after > 0.9 * before for before, after, _ in v.by_prior.values())

    gated, before = v.table["BayesNCL"], v.table["BayesNCL, before the gate"]
    assert gated["same background only"] == pytest.approx(before["same background only"], rel=0.1)
    assert gated["same background only"] > max(10 * gated["neither"], v.table["NCL"]["same background only"])
    assert gated["background probe (%)"] > v.always_sky + 20
    assert v.table["untrained"]["background probe (%)"] > 90
    assert v.table["NCL"]["object probe (%)"] > v.table["untrained"]["object probe (%)"] + 20  # it learned

    heat, area = (
        {group: row[column] for group, row in v.where.items()} for column in ("heatmap (%)", "area (%)")
    )
    assert abs(heat["as trained, blocked"] - heat["as trained, kept"]) < 6
    gap, in_area = (x["refitted, blocked"] - x["refitted, kept"] for x in (heat, area))
    assert gap > in_area + 3 and in_area > 0 and all(40 < heat[group] < area[group] for group in area)

    assert all(stated < measured <= mended for measured, stated, mended in v.information)
    assert v.mask_nats > 2 * v.identity_nats
    assert v.per_gate == sorted(v.per_gate)
