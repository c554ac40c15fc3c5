from types import SimpleNamespace

from bayesncl_lite.scoring.paired import interval


def check(v):
    """Nothing here counts the seeds of `resnet18`: a new one fails only by changing what the page says."""
    sc, retrieval, noisy, weakens, blocks, _ = v.claims
    for effect, verdict, _ in (sc, retrieval, noisy):
        assert effect > 0 and verdict != "not reproduced"
    assert weakens[0] < 0 and blocks[1] == "uninformative" and v.commonest < 0.5

    found = SimpleNamespace(**v.found)
    assert 0 < found.gain < found.paper_gain and found.shuffled > 0.8 * found.gain
    assert found.raised < found.gain / 4 and found.held_out[1] < found.held_out[0] + 0.5
    assert found.working[1] < found.working[0] and found.rare[1] > found.rare[0] + 10
    assert abs(found.detection[1] - found.detection[0]) < 2 and found.passed > 0.99
    assert found.retrieval_all[0] > found.retrieval_all[1]
    assert v.correlation > 0.95 and v.fewer > 0.9

    assert interval(v.frozen["consistency"])[1] > 0 > interval(v.frozen["retrieval_p5"])[0]
    assert interval(v.frozen["consistency_held_out"])[1] > 0
    raw, centred = map(interval, v.pretrained)
    assert raw[1] > 0 > centred[1] and v.pretrained_active[0] < 0.5 < v.pretrained_active[1]
    assert min(v.sky_passing) >= 0

    failed = {source for source, holds in v.theory.items() if not holds}
    assert failed == {"Proposition 4.2", "Eq. 8, as trained", "Theorem 4.5", "Theorem 4.7", "Theorem 4.9"}
