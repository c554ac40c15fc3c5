from types import SimpleNamespace

from bayesncl_book.pair import ALIKE


def check(v):
    counts = [sum(mask) for mask in v.masks_at_start]
    assert counts == sorted(counts) and counts[0] == 0 and counts[-1] == 12  # leftwards, gates switch off
    assert len(set(counts)) >= 8  # a few at a time
    assert all(mask == sorted(mask) for mask in v.masks_at_start)  # the commonest first
    assert len(set(v.open_at_paper_weight)) == 1  # "whatever the prior"

    assert (v.first["support"], v.first["sc"], v.first["sc_shuffled"]) == (1, 100, 100)
    assert v.detector["sc_shuffled"] < v.detector["sc"] / 3

    before, after = v.pairs
    assert after > 5 * v.others
    if v.photographs:
        assert after > 0.9 * before > ALIKE

    found = SimpleNamespace(**v.found)
    assert found.gain > 0 and found.shuffled > 0.8 * found.gain  # "about all of the gain"
    assert found.raised < found.gain / 10  # "the gain goes"
    assert found.correlation > 0.9  # "about what chance predicts"
    assert found.working[1] < found.working[0] and found.rare[1] > found.rare[0]
    for ncl, gated in (found.detection, found.retrieval_all):  # "about the same class information"
        assert abs(gated - ncl) < ncl / 10
    assert min(v.held_out) > 0
    ncl, gated = v.alive
    assert ncl < 0.5 and gated > ncl  # "loses most of them"
    half_closed, opened = v.by_start
    assert half_closed < 0 and opened > half_closed / 2  # an open start saves most of the lost features
