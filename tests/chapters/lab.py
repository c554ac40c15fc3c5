from bayesncl_book import playground
from bayesncl_lite.metrics import ACTIVE


def check(v):
    # "the same runs". Stored views need no encoder, so `train` drops the preset's.
    assert v.settings == playground.CONFIG.replace(data="", frozen_from="").identity()
    ncl, gated, opened = v.table.values()
    assert abs(gated["SC"] - v.packaged) < 1e-3
    gain = gated["SC"] - ncl["SC"]
    assert gain > 4 and gated["shuffled"] - ncl["shuffled"] > gain / 2  # "most of it is chance"
    assert opened["SC"] - ncl["SC"] < gain / 4 and opened["gates open (%)"] > 99
    assert gated["rare"] > 3 * max(ncl["rare"], opened["rare"])
    # One run's purity moves by a point with the processor, so the text takes it from the recorded seeds.
    purity = playground.recorded().query("scored_on == 'test'").set_index(["arm", "seed"]).purity
    assert (purity["BayesNCL"] < purity["NCL"]).all()
    assert sorted(v.explained) == [k for k, g in enumerate(v.first_image) if g > ACTIVE] != []
    left = list(v.gain_by_least.values())
    assert left == sorted(left, reverse=True) and 0 < left[-1] < gain / 2
