"""Train a run's gate again under other settings, with its backbone and projector frozen."""

import copy
import functools
from pathlib import Path

import torch
from torch import Tensor, nn

from .data.pairs import Pairs
from .model import Encoder
from .optim import LARS, scheduled_rate
from .parts import registry
from .runs.encoding import evaluating, training_pairs
from .runs.folder import Run, method_name, opened
from .system import UserError, hardware

IMAGES, BATCH = 2048, 64
LEARNING_RATE = 1.0


@hardware.isolated()
def refit_gate(
    run: Run | str | Path,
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
    run = opened(run)
    if run.model.head.gate is None:
        raise UserError(f"only a bayesncl run has a gate to refit; this run is {method_name(run.config)}")
    if steps < 0:
        raise UserError(f"steps must be zero or more; got {steps}")
    changes = {"prior": prior, "kl_weight": kl_weight, "renormalise": renormalise}
    config = run.config.replace(**{name: value for name, value in changes.items() if value is not None})
    with hardware.seeded(hardware.CPU, 0):
        head = registry.head_of(config, run.model.head.width).eval().requires_grad_(False)
    head.load_state_dict(run.model.head.state_dict())
    assert head.gate is not None
    layer: nn.Linear = head.gate[-1].requires_grad_()  # type: ignore[assignment]
    h = _stored_views(run)
    if start_open:
        with torch.no_grad():
            layer.bias.add_(0.01 - head.gate(head.standardise(h.flatten(0, 1))).amin(dim=0))

    optimizer = LARS(layer.parameters(), LEARNING_RATE, config.momentum, config.weight_decay, config.trust)
    generator = torch.Generator().manual_seed(config.seed)
    head.training = True  # for the gate's noise; the parts that keep statistics stay as they are
    with hardware.seeded(hardware.CPU, config.seed):
        for step in range(steps):
            rows = torch.randperm(h.shape[1], generator=generator)[:BATCH]
            loss = head.loss(head(h[:, rows].flatten(0, 1)))
            optimizer.param_groups[0]["lr"].fill_(scheduled_rate(step, 0, steps, 0.0, LEARNING_RATE))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    optimizer.zero_grad()
    return Encoder(copy.deepcopy(run.model.backbone), head.requires_grad_(), config).eval()


@functools.lru_cache(maxsize=2)
def _stored_views(run: Run) -> Tensor:
    """The backbone's features [2, n, D] of n pairs, which are drawn as the run's were."""
    model, train, config = run.model, run.data.train.subset(IMAGES), run.config.replace(compile=False)
    stored = train.views is not None or config.neighbours > 0
    pairs = (
        training_pairs(model, train, progress=False) if stored else Pairs(train.images, config, hardware.CPU)
    )
    with hardware.seeded(hardware.CPU, config.seed), evaluating(model):
        views = (pairs.views(rows) for rows in torch.arange(len(train)).split(BATCH))
        return torch.cat([(x if stored else model.backbone(x)).unflatten(0, (2, -1)) for x in views], dim=1)
