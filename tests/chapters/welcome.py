def check(v):
    counts = [sum(mask) for mask in v.masks_at_start]
    assert counts == sorted(counts) and counts[0] == 0 and counts[-1] == 12  # leftwards, gates switch off
    assert len(set(counts)) >= 8  # a few at a time
    assert all(mask == sorted(mask) for mask in v.masks_at_start)  # the commonest first
    assert len(set(v.open_at_paper_weight)) == 1  # "whatever the prior"

    assert (v.first["support"], v.first["sc"], v.first["sc_shuffled"]) == (1, 100, 100)
    assert v.detector["sc_shuffled"] < v.detector["sc"] / 3

    before, after = v.pairs
    assert after > 5 * v.others  # "alike"
    if v.photographs:
        assert after > 0.9 * before

    assert v.paper > v.gain > v.shuffled > v.gain / 2  # "mostly by chance"
    gain, shuffled, retrieval = v.resnet
    assert v.paper > gain > 0 and shuffled > gain / 2 and retrieval > 0
    assert min(v.more_rare) > 0 and min(v.held_out) > 0
    half_closed, opened = v.by_start
    assert opened < half_closed
