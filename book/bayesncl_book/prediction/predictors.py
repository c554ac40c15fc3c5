"""Latent models of sequences: z [B, T, K] -> a Gaussian over each step but the first, given its past."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import MultivariateNormal

from bayesncl_book.prediction.kalman import Filtered, LinearSystem, kalman_filter
from bayesncl_lite.head import mlp


class Covariance(nn.Module):
    """A learned covariance matrix, positive definite whatever its parameters."""

    def __init__(self, size: int, deviation: float) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.full((size, 1), deviation).log())
        self.shear = nn.Parameter(torch.zeros(size, size))

    def forward(self) -> Tensor:
        factor = self.log_scale.exp() * (torch.eye(len(self.shear)) + self.shear.tril(-1))
        return factor @ factor.T + 1e-8 * torch.eye(len(factor))


class KalmanPredictor(nn.Module):
    """A learned linear system with 2K states: K that z shows with noise, and K that it does not show."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(dimensions))
        # The hidden states start coupled to the shown ones; uncoupled, they would get no gradient.
        self.transition = nn.Parameter(
            torch.kron(torch.tensor([[0.5, 0.5], [0, 0.5]]), torch.eye(dimensions))
        )
        self.process_noise = Covariance(2 * dimensions, 0.1)
        self.observation_noise = Covariance(dimensions, 0.1)
        self.initial = Covariance(2 * dimensions, 0.3)

    def filter(self, z: Tensor, hidden: Sequence[int] = ()) -> Filtered:
        """The filter's beliefs, measured from `centre`."""
        readout = torch.eye(len(self.centre), len(self.transition))
        system = LinearSystem(
            self.transition, self.process_noise(), readout, self.observation_noise(), self.initial()
        )
        return kalman_filter(z - self.centre, system, hidden)

    def forward(self, z: Tensor) -> MultivariateNormal:
        beliefs = self.filter(z)
        mean, covariance = beliefs.prediction[:, 1:] + self.centre, beliefs.prediction_covariance[1:]
        return MultivariateNormal(mean, covariance, validate_args=False)


class NetworkPredictor(nn.Module):
    """The mean of z_t is a small network's function of z_(t-1). The covariance is the same everywhere."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.change = mlp(dimensions, 32, dimensions)
        self.noise = Covariance(dimensions, 0.1)

    def forward(self, z: Tensor) -> MultivariateNormal:
        return MultivariateNormal(z[:, :-1] + self.change(z[:, :-1]), self.noise(), validate_args=False)
