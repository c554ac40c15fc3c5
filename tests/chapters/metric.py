def check(v):
    assert v.toy == [75, 50, 100] and v.noise_sc > 20
    # Each has noise, the detectors, the detectors with noise, and a twentieth of them.
    sc, shuffled, detection = v.compared.values()
    assert abs(sc[0] - shuffled[0]) < 1 and shuffled[1] < sc[1] / 8
    assert min(sc[2:]) > sc[1] and max(detection[2:]) < detection[1]
    assert 0.9 < v.chance < 1.5 and detection[0] < 1.5 and detection[1] > 20 and detection[3] < 5
    assert v.held_out[0] < 2 and v.held_out[3] < 0.7 * v.held_out[1]
    assert v.purities[0] < v.purities[1] / 5
    assert all(model["consistency_supported"] < model["consistency"] for model in v.models)
