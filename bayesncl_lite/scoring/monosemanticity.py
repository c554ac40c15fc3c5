"""The score of Pach et al. (arXiv:2504.02821): how alike the images are that activate a feature."""

import torch
from torch import Tensor

from ..losses import unit

CHUNK = 4096


def monosemanticity(features: Tensor, embeddings: Tensor) -> Tensor:
    """[K] for features [N, K] and any embeddings [N, D] of the same images. It needs no labels.

    With a feature scaled to run from 0 to 1, it is the mean cosine of two different images i and j,
    weighted by a_i a_j. The sum over all pairs is |sum a_i e_i|^2, less the pairs with i = j, so the work is
    linear in N. NaN where fewer than two images lie above the feature's minimum.
    """
    low = features.amin(dim=0).double()  # the scale of a cancels, and only its minimum matters
    total, squares, selves, count = torch.zeros(4, features.shape[1], dtype=torch.float64)
    summed = torch.zeros(features.shape[1], embeddings.shape[1], dtype=torch.float64)
    for rows, vectors in zip(features.split(CHUNK), embeddings.split(CHUNK), strict=True):
        a, e = rows.double() - low, unit(vectors.double())  # [n, K], [n, D]
        summed += a.T @ e
        total += a.sum(dim=0)
        squares += a.square().sum(dim=0)
        selves += e.square().sum(dim=1) @ a.square()
        count += (a > 0).sum(dim=0)
    score = (summed.square().sum(dim=1) - selves) / (total.square() - squares)
    return score.masked_fill(count < 2, torch.nan)


def chance_level(embeddings: Tensor) -> float:
    """What any feature scores on average when the images are shuffled: the mean cosine of two images."""
    vectors = [unit(chunk.double()) for chunk in embeddings.split(CHUNK)]
    summed, selves = sum(e.sum(dim=0) for e in vectors), sum(e.square().sum() for e in vectors)
    return float(
        (torch.as_tensor(summed).square().sum() - selves) / (len(embeddings) * (len(embeddings) - 1))
    )
