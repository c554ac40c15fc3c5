import numpy as np


def check(v):
    assert v.toy == [75, 50, 100] and v.noise_sc > 20
    # Each has noise, the detectors, the detectors with noise, and the detectors mostly erased.
    sc, chance, held_out, detection = v.compared.values()
    assert abs(sc[0] - chance[0]) < 1 and chance[1] < sc[1] / 8
    assert min(sc[2:]) > sc[1] and min(chance[2:]) > 2 * chance[1]
    assert max(detection[2:]) < detection[1] and max(held_out[2:]) < 0.7 * held_out[1]
    assert detection[0] < 1.5 and detection[1] > 20 and detection[3] < 5 and held_out[0] < 2

    rare = dict.fromkeys(("NCL", "BayesNCL"), 0)
    for run in v.saved:
        support, scores = np.array(run["support"][0]), np.array(run["consistency"][0], dtype=float)
        rare[run["arm"]] += ((support > 0) & (support < 50)).sum()
        if run["arm"] == "BayesNCL":  # "the highest scores belong to the rarest features"
            assert support[np.nanargmax(scores)] < 10 and (support == 0).any()
    assert rare["BayesNCL"] > 9 * rare["NCL"]  # "nearly all"
