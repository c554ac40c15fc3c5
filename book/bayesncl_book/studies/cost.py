"""What training costs in floating-point operations, by torch's own counter."""

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from bayesncl_lite.config import Config
from bayesncl_lite.gates import Encoding
from bayesncl_lite.model import Encoder


def blank_views(model: Encoder, rows: int, device: torch.device) -> Tensor:
    """Random input of the shape that a step takes. A frozen backbone's steps start from its features."""
    config = model.config
    if config.frozen:
        return torch.rand(rows, model.head.width, device=device)
    images = torch.rand(rows, 3, config.image_size, config.image_size, device=device)
    return images.contiguous(memory_format=torch.channels_last)


def _encoded(model: Encoder, rows: int) -> Encoding:
    return (model.head if model.config.frozen else model)(blank_views(model, rows, torch.device("meta")))


def flops_per_pair(config: Config) -> float:
    """Convolutions and matrix products of one step, forward and backward, over the batch size."""
    meta = torch.device("meta")
    with meta:
        model = Encoder.of(config.replace(objective="infonce"))
    with FlopCounterMode(display=False) as counter:
        model.head.loss(_encoded(model, 2 * config.batch_size)).backward()
    return counter.get_total_flops() / config.batch_size


def forward_flops(config: Config) -> int:
    """One image through the heads and, unless it is frozen, the backbone. A multiply-add counts as two."""
    meta = torch.device("meta")
    with meta:
        model = Encoder.of(config).eval()
    with FlopCounterMode(display=False) as counter:
        _encoded(model, 1)
    return counter.get_total_flops()
