def check(v):
    assert v.sizes == (300, 0)  # without labels nothing is held out
    assert v.cards == v.all_kinds and 5 <= v.kinds <= 60
    assert v.labelled > 240 and v.by_chance + 0.2 < v.right < 1  # a first draft, far above chance
    assert abs(v.most_alike - v.similarity) < 0.02 and abs(v.parts - v.similarity) < 1e-3
