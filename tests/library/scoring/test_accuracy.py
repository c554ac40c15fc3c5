"""kNN, retrieval and the linear probe."""

import math
from collections import Counter
from statistics import mean

import pytest
import torch
import torch.nn.functional as F

from bayesncl_lite.data import neighbours
from bayesncl_lite.scoring import accuracy
from bayesncl_lite.scoring.accuracy import linear_probe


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


def test_the_linear_probe_learns_what_is_there_and_no_more():
    y = torch.arange(2000) % 10
    signal, noise = F.one_hot(y) + 0.1 * torch.randn(2000, 10), torch.randn(2000, 10)
    assert linear_probe(signal[:1000], y[:1000], signal[1000:], y[1000:])[0] > 98
    top1, top5 = linear_probe(noise[:1000], y[:1000], noise[1000:], y[1000:])
    assert top1 == pytest.approx(10, abs=4) and top5 == pytest.approx(50, abs=6)
