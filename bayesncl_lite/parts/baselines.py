"""Two baselines that are fitted to frozen features without a contrastive loss."""

from collections.abc import Iterator
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import gates
from ..config import Config
from ..gates import Encoding
from ..head import Head
from ..losses import unit

ROWS_PER_CENTRE = 10  # at least, or k-means would give the rows of a small set a centre each


class Baseline(Head):
    """A linear layer, of whose outputs each row keeps the `active` largest."""

    def __init__(self, width: int, config: Config) -> None:
        super().__init__(width, config.standardise)
        self.config = config
        self.projector = nn.Linear(width, config.dimensions)

    def forward(self, h: Tensor) -> Encoding:
        u = self.scores(self.standardise(h))  # [N, K]
        return gates.ungated(h, self.sparse(u))._replace(u=u)

    def scores(self, x: Tensor) -> Tensor:
        return self.projector(x)

    def sparse(self, u: Tensor) -> Tensor:
        return F.relu(u) * gates.top_k(u, min(self.config.active, u.shape[1]))

    def fit(self, features: Tensor, steps_per_epoch: int) -> Iterator[float]:
        """Fit the head to features [M, D] on the CPU, and yield the loss of each epoch."""
        if isinstance(self.standardise, nn.BatchNorm1d):
            variance, mean = torch.var_mean(features, dim=0)
            self.standardise.running_mean, self.standardise.running_var = mean, variance
        return self.epochs(self.eval().standardise(features), steps_per_epoch)

    def epochs(self, x: Tensor, steps_per_epoch: int) -> Iterator[float]:
        raise NotImplementedError("each baseline is fitted in its own way")


class KMeans(Baseline):
    """scikit-learn's k-means on rows of unit length. A feature is the cosine to one centre."""

    def scores(self, x: Tensor) -> Tensor:
        return self.projector(unit(x))

    def epochs(self, x: Tensor, steps_per_epoch: int) -> Iterator[float]:
        from sklearn import cluster  # slow to import

        count = min(self.config.dimensions, max(2, len(x) // ROWS_PER_CENTRE))  # the other features stay dead
        found = cluster.KMeans(count, n_init=1, random_state=self.config.seed % 2**32).fit(unit(x).numpy())
        centres = torch.zeros(self.config.dimensions, self.width)
        centres[:count] = unit(torch.from_numpy(found.cluster_centers_))
        self.projector.load_state_dict({"weight": centres, "bias": torch.zeros(len(centres))})
        yield found.inertia_ / len(x)


class Autoencoder(Baseline):
    """The encoder of a TopK sparse autoencoder, which rebuilds a row as a sum of unit-length directions."""

    def epochs(self, x: Tensor, steps_per_epoch: int) -> Iterator[float]:
        config = self.config
        directions = nn.Parameter(unit(torch.randn(config.dimensions, self.width)))  # [K, D]
        optimizer = torch.optim.Adam([*self.projector.parameters(), directions], lr=config.autoencoder_rate)
        for _ in range(config.epochs):
            losses = []
            for rows in torch.randperm(len(x)).split(config.batch_size)[:steps_per_epoch]:
                rebuilt = self.sparse(self.scores(x[rows])) @ unit(directions)
                loss = F.mse_loss(rebuilt, x[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            yield fmean(losses)


BY_METHOD = {"kmeans": KMeans, "autoencoder": Autoencoder}
