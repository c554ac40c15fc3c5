import dataclasses
import math
from collections import Counter
from statistics import mean

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from bayesncl_lite import UserError, metrics


@pytest.mark.parametrize("case", ["balanced", "imbalanced"])
def test_metrics_match_the_reference(expected, case):
    values = expected[case]
    scores = metrics.interpretability(torch.tensor(values["features"]), torch.tensor(values["labels"]))
    for name, value in dataclasses.asdict(scores).items():
        assert value == pytest.approx(values[name], abs=1e-5), name


@given(st.integers(0, 10_000), st.integers(2, 30), st.integers(1, 6), st.integers(1, 4))
def test_metrics_match_a_loop(seed, n, k, classes):
    torch.manual_seed(seed)
    features = torch.randn(n, k, dtype=torch.float64) * (torch.rand(n, k) < 0.4)
    features[0, 0] = 1
    labels = torch.randint(classes, (n,)).tolist()

    def entropy(weights):
        return -sum(w / sum(weights) * math.log(w / sum(weights)) for w in weights if w)

    rows = []
    for column in F.normalize(features).abs().T.tolist():
        if counts := Counter(label for label, size in zip(labels, column, strict=True) if size > 1e-5):
            groups = [[s for y, s in zip(labels, column, strict=True) if y == c] for c in set(labels)]
            tables = (list(map(sum, groups)), list(map(mean, groups)), counts.values())
            rows.append((100 * max(counts.values()) / counts.total(), *map(entropy, tables)))
    want = (*map(mean, zip(*rows, strict=True)), len(rows) / k)
    assert dataclasses.astuple(metrics.interpretability(features, torch.tensor(labels))) == pytest.approx(
        want
    )


def test_the_mean_entropy_drops_a_faint_dimension_that_the_sum_keeps():
    features = torch.zeros(200, 2)
    features[:, 0], features[0, 1] = 1, 1e-4
    scores = metrics.interpretability(features, torch.arange(200) % 2)
    assert (scores.entropy_sum, scores.entropy_mean) == pytest.approx((math.log(2) / 2, math.log(2)))


def test_silent_features_have_no_consistency():
    scores = metrics.interpretability(torch.zeros(4, 3), torch.arange(4))
    assert math.isnan(scores.consistency) and scores.active_ratio == 0


@pytest.mark.parametrize(
    ("features", "labels", "cause"),
    [
        (torch.ones(4, 2), torch.arange(3), "4 rows of features but 3 labels"),
        (torch.full((2, 2), torch.nan), torch.arange(2), "NaN"),
        (torch.ones(2, 2), torch.tensor([-1, 0]), "integers from 0"),
    ],
)
def test_bad_input_is_named(features, labels, cause):
    with pytest.raises(UserError, match=cause):
        metrics.interpretability(features, labels)
