"""Heads besides the paper's: a user's module, and two rivals that are fitted without a contrastive loss."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import gates
from ..config import Config
from ..gates import Encoding
from ..head import Head
from ..losses import unit, widen
from ..system import UserError, described, optional_library

HISTORY_NAMES = {
    "epoch",
    "loss",
    "contrastive",
    "kl",
    "gates_open",
    "passed",
    "density",
    "skipped",
    "seconds",
}


class RegisteredHead(Head):
    """A user's module, which gives features [N, K], or those and a dict of extra losses."""

    def __init__(self, module: nn.Module, width: int, config: Config) -> None:
        super().__init__(width, config.standardise and config.frozen, config.temperature)
        self.projector, self.label = module, f"the head {config.head!r}"

    def forward(self, h: Tensor) -> Encoding:
        output = self.projector(self.standardise(h))
        u, extra = output if type(output) is tuple and len(output) == 2 else (output, {})
        if not (isinstance(u, Tensor) and u.ndim == 2 and len(u) == len(h) and isinstance(extra, dict)):
            wanted = f"features [{len(h)}, K], or those and a dict of losses"
            raise UserError(f"{self.label} must return {wanted}; got {described(output)}")
        for name, loss in extra.items():
            if not (isinstance(loss, Tensor) and loss.ndim == 0):
                raise UserError(f"the loss {name!r} of {self.label} must be a scalar; got {described(loss)}")
            if name in HISTORY_NAMES:
                raise UserError(
                    f"the history has a column {name!r}, so {self.label} needs a new name for its loss"
                )
        return gates.ungated(h, widen(u))._replace(losses={str(k): x.float() for k, x in extra.items()})


class FittedHead(Head):
    """A head that fits itself to a frozen backbone's features. Each row keeps its `active` largest scores."""

    def __init__(self, width: int, config: Config) -> None:
        super().__init__(width, config.standardise)
        self.config, self.projector = config, nn.Linear(width, config.dimensions)

    def forward(self, h: Tensor) -> Encoding:
        u = self.scores(self.standardise(h))  # [N, K]
        kept = F.relu(u) * gates.top_k(u, min(self.config.active, u.shape[1]))
        return gates.ungated(h, kept)._replace(u=u)

    def scores(self, x: Tensor) -> Tensor:
        return self.projector(x)

    def fit(self, features: Tensor, steps_per_epoch: int) -> Iterator[float]:
        """Fit the head to features [M, D] on the CPU, and yield the loss of each epoch."""
        if isinstance(self.standardise, nn.BatchNorm1d):
            variance, mean = torch.var_mean(features, dim=0)
            self.standardise.running_mean, self.standardise.running_var = mean, variance
        return self.epochs(self.eval().standardise(features), steps_per_epoch)

    def epochs(self, x: Tensor, steps_per_epoch: int) -> Iterator[float]:
        raise NotImplementedError("each rival fits itself in its own way")


class KMeansHead(FittedHead):
    """scikit-learn's k-means on rows of unit length. A dimension is the cosine to one centre."""

    def scores(self, x: Tensor) -> Tensor:
        return self.projector(unit(x))

    def epochs(self, x: Tensor, steps_per_epoch: int) -> Iterator[float]:
        cluster = optional_library("sklearn.cluster", "method kmeans", "scikit-learn")
        count = min(self.config.dimensions, len(x))  # with fewer rows than dimensions, the rest stay silent
        found = cluster.KMeans(count, n_init=1, random_state=self.config.seed % 2**32).fit(unit(x).numpy())
        centres = torch.zeros(self.config.dimensions, self.width)
        centres[:count] = unit(torch.from_numpy(found.cluster_centers_))
        self.projector.load_state_dict({"weight": centres, "bias": torch.zeros(len(centres))})
        yield found.inertia_ / len(x)


class AutoencoderHead(FittedHead):
    """The encoder of overcomplete's TopK sparse autoencoder, which Adam trains to rebuild the features."""

    def epochs(self, x: Tensor, steps_per_epoch: int) -> Iterator[float]:
        import matplotlib.cm

        # overcomplete 0.3 calls this as it is imported, and matplotlib 3.11 has removed it.
        vars(matplotlib.cm).setdefault("get_cmap", matplotlib.colormaps.get_cmap)
        library = optional_library("overcomplete.sae", "method autoencoder", "overcomplete")
        config = self.config
        model = library.TopKSAE(self.width, config.dimensions, top_k=min(config.active, config.dimensions))
        optimizer = torch.optim.Adam(model.parameters(), lr=config.autoencoder_rate)
        (encoder,) = (layer for layer in model.encoder.modules() if isinstance(layer, nn.Linear))
        for _ in range(config.epochs):
            losses = []
            for rows in torch.randperm(len(x)).split(config.batch_size)[:steps_per_epoch]:
                *_, rebuilt = model(x[rows])
                loss = F.mse_loss(rebuilt, x[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            self.projector.load_state_dict(encoder.state_dict())
            yield math.fsum(losses) / len(losses)


RIVALS = {"kmeans": KMeansHead, "autoencoder": AutoencoderHead}
