import numpy as np


def check(v):
    quarters = np.reshape(v.losses, (4, -1)).mean(axis=1)
    assert len(v.losses) == v.epochs and (np.diff(quarters) < 0).all()
    assert quarters[-1] < np.log(2 * 128 - 1) - 2  # far below InfoNCE's chance level
    assert v.runs == 9 and len(set(v.knn)) == 1
    assert abs(v.own_audited - v.own_compared) < 1e-6  # the run that was watched is the one that is compared
    assert max(v.thinned) < 1.01 * min(v.thinned) < 0.6 * min(v.density.values())
    assert v.after["NCL"] > v.before["NCL"] + 1
    assert len(v.dead) == v.epochs and max(v.level) - min(v.level) > 0.01  # the thresholds are learned
    assert min(v.usable.values()) > 20
    assert all(score > chance + 0.1 for score, chance in v.alike)
    assert v.other_losses[-1] < v.other_losses[0] and v.backbone > v.floor + 5
