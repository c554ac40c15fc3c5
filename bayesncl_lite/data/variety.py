"""How varied a set of features is, and the power of the IPW loss that suits it. No label is used."""

import numpy as np
from torch import Tensor

from .neighbours import standardised

SAMPLE_ROWS = 20_000
# Chosen on DINOv2's features of training images, where 10 classes span about 65 directions and 100 about 110.
DIRECTIONS_AT_POWER_ONE = 130
LOWEST_POWER = 0.45
# The highest power by the number of rows, so that a small, varied folder does not fall into tiny kinds.
SIZES, HIGHEST_POWERS = (1_000, 5_000), (0.6, 0.85)


def effective_dimension(h: Tensor) -> float:
    """The number of directions in which rows [N, D] vary: the participation ratio of their correlations."""
    x = standardised(h[:: 1 + len(h) // SAMPLE_ROWS])
    covariance = x.T @ x / len(x)  # [D, D]
    return (covariance.trace().square() / covariance.square().sum()).nan_to_num(0).item()


def prevalence_power_for(h: Tensor) -> float:
    """A more varied set has more classes, so it gets a higher power, which gives more kinds."""
    highest = np.interp(len(h), SIZES, HIGHEST_POWERS)
    return float(np.clip(effective_dimension(h) / DIRECTIONS_AT_POWER_ONE, LOWEST_POWER, highest))
