"""Train a run's gate again under other settings, with its backbone and projector frozen."""

import copy
import functools

import torch
from torch import Tensor, nn

from .data.pairs import Pairs, StoredPairs
from .model import Encoder
from .optim import LARS, scheduled_rate
from .runs.encoding import evaluating
from .runs.folder import CPU, Run, method_name
from .system import UserError, hardware

IMAGES, BATCH = 2048, 64
LEARNING_RATE = 1.0


@hardware.with_gradients()
def refit_gate(
    run: Run,
    prior: float | None = None,
    kl_weight: float | None = None,
    *,
    renormalise: bool | None = None,
    start_open: bool = False,
    steps: int = 60,
) -> Encoder:
    """A copy of a BayesNCL run's encoder whose gate has had its last layer trained for `steps` more steps.

    The gate and the objective are the run's, and so by default are `prior`, `kl_weight` and `renormalise`.
    `start_open` first opens every gate on every picture.
    Without `renormalise`, the loss compares gated features without scaling them back to length one.
    """
    if run.model.gate is None:
        raise UserError(f"only a bayesncl run has a gate to refit; this run is {method_name(run.config)}")
    if steps < 0:
        raise UserError(f"steps must be zero or more; got {steps}")
    changes = {"prior": prior, "kl_weight": kl_weight, "renormalise": renormalise}
    config = run.config.replace(**{name: value for name, value in changes.items() if value is not None})
    model = copy.deepcopy(run.model)
    model.config, model.prior, model.kl_weight = config, config.prior, config.kl_weight
    model.renormalise = config.renormalise
    layer: nn.Linear = model.gate[-1]  # type: ignore[index,assignment]
    x, u = _stored_views(run)
    if start_open:
        with torch.no_grad():
            layer.bias.add_(0.01 - model.gate(x).amin(dim=(0, 1)))  # type: ignore[misc]

    optimizer = LARS(layer.parameters(), LEARNING_RATE, config.momentum, config.weight_decay, config.trust)
    generator = torch.Generator().manual_seed(config.seed)
    model.training = True  # for the gate's noise; the parts that keep statistics stay as they are
    with hardware.seeded(CPU, config.seed):
        for step in range(steps):
            rows = torch.randperm(x.shape[1], generator=generator)[:BATCH]
            loss = model.loss(model.gated(x[:, rows].flatten(0, 1), u[:, rows].flatten(0, 1)))
            optimizer.param_groups[0]["lr"].fill_(scheduled_rate(step, 0, steps, 0.0, LEARNING_RATE))
            optimizer.zero_grad()
            loss.backward(inputs=list(layer.parameters()))
            optimizer.step()
    optimizer.zero_grad()
    return model.eval()


@functools.lru_cache(maxsize=2)
def _stored_views(run: Run) -> tuple[Tensor, Tensor]:
    """The heads' input [2, n, D] and the projector's output [2, n, K], for two views of n images."""
    model, train, config = run.model, run.data.train.subset(IMAGES), run.config.replace(compile=False)
    pairs = Pairs(train.images, config, CPU) if train.views is None else StoredPairs(train.views, config, CPU)
    with hardware.seeded(CPU, config.seed), evaluating(model):
        batches = (model.backbone(pairs.views(rows)) for rows in torch.arange(len(train)).split(BATCH))
        x = torch.cat([model.standardise(h).unflatten(0, (2, -1)) for h in batches], dim=1)
        return x, model.projector(x)
