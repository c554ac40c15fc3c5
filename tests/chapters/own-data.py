def check(v):
    assert v.sizes == (240, 60) and v.report == 10
    assert v.scores["detection"] > v.scores["detection_shuffled"] + 20 and not v.scores["collapsed"]
    assert sum(v.commonest) > 0.5 * 36  # most pictures in a row are of one kind
    assert v.from_matrix[-1] < v.from_matrix[0]
    assert v.chord_losses[-1] < v.chord_losses[0] - 1
