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
from bayesncl_lite.data import neighbours
from bayesncl_lite.scoring import accuracy, controls
from bayesncl_lite.scoring.accuracy import linear_probe
from bayesncl_lite.scoring.detection import average_precision, detection
from bayesncl_lite.scoring.table import class_scores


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


def test_retrieval_and_knn_match_loops_across_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", 300)
    x, y = torch.rand(40, 8), torch.arange(40) % 3
    kept = F.normalize(x[:, x.sum(0).argsort()[-5:]])
    ranked = [sorted(set(range(40)) - {i}, key=lambda j, i=i: -kept[i] @ kept[j]) for i in range(40)]
    want = [100 * mean(int(y[j] == y[i]) for i in range(40) for j in ranked[i][:k]) for k in (1, 3)]
    assert accuracy.retrieval_precision(x, y, 5, (1, 3)) == pytest.approx(want)

    right = 0
    for query, label in zip(x[25:], y[25:], strict=True):
        votes = Counter()
        cosines = F.cosine_similarity(query[None], x[:25]).tolist()
        for cosine, vote in sorted(zip(cosines, y[:25].tolist(), strict=True))[-20:]:
            votes[vote] += math.exp(cosine / 0.07)
        right += votes.most_common(1)[0][0] == label.item()
    assert accuracy.knn_accuracy(x[:25], y[:25], x[25:], y[25:]) == pytest.approx(100 * right / 15)


def test_the_probe_learns_what_is_there_and_no_more():
    y = torch.arange(2000) % 10
    signal, noise = F.one_hot(y) + 0.1 * torch.randn(2000, 10), torch.randn(2000, 10)
    assert linear_probe(signal[:1000], y[:1000], signal[1000:], y[1000:])[0] > 98
    top1, top5 = linear_probe(noise[:1000], y[:1000], noise[1000:], y[1000:])
    assert top1 == pytest.approx(10, abs=4) and top5 == pytest.approx(50, abs=6)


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


def test_average_precision_is_scikit_learns_also_with_ties():
    from sklearn.metrics import average_precision_score

    g, labels = (4 * torch.randn(200, 5)).relu().round(), torch.arange(200) % 4
    wanted = [[100 * average_precision_score(labels == c, column) for column in g.T] for c in range(4)]
    torch.testing.assert_close(average_precision(g, labels, 4), torch.tensor(wanted).float())


def test_detection_counts_classes_and_gains_nothing_from_order_copies_or_luck():
    labels = torch.arange(400) // 100  # sorted, so that a tie broken by row order would find a class
    perfect, noise = F.one_hot(labels).float(), torch.rand(400, 300)
    assert detection(perfect, labels).mean == 100 and detection(perfect, labels, shuffled=True).mean < 30
    assert detection(torch.zeros(400, 3), labels).mean == 25
    one_class = perfect[:, :1].repeat(1, 50)
    assert detection(one_class, labels).by_class.tolist() == [100, 25, 25, 25]
    found = detection(noise, labels)
    assert found.mean < 31 and found.precision.amax(dim=1).mean() > found.mean + 3  # the choice is held out
