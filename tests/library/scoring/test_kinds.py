import pytest
import torch
from sklearn.metrics import f1_score

from bayesncl_lite.scoring.kinds import NO_KIND, count_kinds, kind_f1, kinds_of


def test_a_kind_is_the_largest_feature_and_a_blank_image_has_none():
    kinds = kinds_of(torch.tensor([[0.1, 0.9], [0.0, 0.0], [0.8, 0.2], [0.0, 1.0], [0.3, 0.4]]))
    assert kinds.tolist() == [1, NO_KIND, 0, 1, 1] and count_kinds(kinds) == 1


def test_kind_f1_is_each_classes_best_f1():
    labels = torch.tensor([0, 1, 2, 5])[torch.randint(4, (200,))]
    kinds = torch.where(torch.rand(200) < 0.6, labels, torch.randint(-1, 9, (200,)))
    best = [max(f1_score(labels == label, kinds == kind) for kind in range(9)) for label in (0, 1, 2, 5)]
    assert kind_f1(kinds, labels) == pytest.approx(100 * sum(best) / 4)
    assert kind_f1(kinds, labels, shuffled=True) < 40 < 60 < kind_f1(kinds, labels)


def test_blank_images_are_no_kind_that_could_match_a_class():
    assert kind_f1(torch.tensor([NO_KIND, NO_KIND, 0, 0]), torch.tensor([0, 0, 1, 1])) == 50
