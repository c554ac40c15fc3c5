"""Average precision and detection."""

import torch
import torch.nn.functional as F

from bayesncl_lite.scoring.detection import average_precision, detection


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
