"""The controls of semantic consistency, purity and thinning."""

import math
from collections import Counter
from statistics import mean

import pytest
import torch
import torch.nn.functional as F

from bayesncl_lite import metrics
from bayesncl_lite.scoring import controls
from bayesncl_lite.scoring.table import class_scores


def test_controls_see_through_rare_noise():
    features, labels = (torch.rand(2000, 1000) < 0.001).float(), torch.arange(2000) % 10
    found = controls.consistency_controls(features, labels)
    assert metrics.interpretability(features, labels).consistency > 55
    assert found.consistency_excess == pytest.approx(0, abs=1.5)
    assert found.consistency_held_out == pytest.approx(10, abs=1.5)
    assert math.isnan(found.consistency_supported)
    assert found.near_silent == features.any(dim=0).sum()


def test_controls_credit_real_detectors():
    labels = torch.arange(2000) % 10
    found = controls.consistency_controls(F.one_hot(labels).float(), labels)
    assert (found.consistency_held_out, found.consistency_supported, found.density) == (100, 100, 0.1)
    assert found.consistency_shuffled < 15


def test_masks_reach_the_density_asked_for():
    torch.manual_seed(1)
    z = F.normalize(torch.randn(100, 50).relu())
    by_size = controls.thinned(z, 0.1)
    assert (by_size > 0).sum() == 500
    assert z[by_size > 0].min() > z[by_size == 0].max()
    torch.testing.assert_close(controls.thinned(z, 0.9), z)


def test_purity_is_the_commonest_class_among_a_dimensions_strongest_images():
    g, labels = (
        torch.rand(300, 6) * (torch.rand(300, 6) < torch.tensor([0.05, 0.1, 0.3, 0.5, 0.9, 1])),
        torch.arange(300) % 5,
    )
    unit, found = F.normalize(g), controls.consistency_controls(g, labels)
    usable = [column for column in unit.T if (column > 1e-5).sum() >= 50]
    shares = [2 * max(Counter(labels[column.topk(50).indices].tolist()).values()) for column in usable]
    assert found.usable == len(usable) == 4 and found.purity == pytest.approx(mean(shares), abs=0.51)
    perfect = controls.consistency_controls(F.one_hot(labels % 3).float(), labels % 3)
    assert perfect.purity == 100 and 36 < perfect.purity_shuffled < 46


def test_purity_takes_no_more_images_than_a_class_has():
    labels = torch.arange(300) % 20
    scores = class_scores(F.one_hot(labels).float(), labels)
    assert [scores[name] for name in ("purity_images", "usable", "purity")] == [15, 20, 100]
