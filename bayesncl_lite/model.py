"""The encoder: a backbone, and a head on top of it."""

from typing import Self

import torch
from torch import Tensor, nn

from .config import Config
from .gates import Encoding
from .head import Head
from .parts import registry


class Encoder(nn.Module):
    """Maps float images [N, 3, H, W] in [0, 1] to an `Encoding`."""

    place: Tensor  # empty; it tells the device even where nothing has weights

    def __init__(self, backbone: nn.Module, head: Head, config: Config) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False).eval() if config.frozen else backbone
        self.head, self.config = head, config
        self.register_buffer("place", torch.empty(0), persistent=False)

    @classmethod
    def of(cls, config: Config) -> Self:
        """The untrained encoder that `config` describes."""
        backbone, width = registry.backbone_of(config)
        return cls(backbone, registry.head_of(config, width), config)

    def forward(self, images: Tensor) -> Encoding:
        return self.head(self.backbone(images))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.config.frozen)  # its batch statistics are frozen too
        return self

    @property
    def device(self) -> torch.device:
        return self.place.device

    @property
    def projector(self) -> nn.Module:
        """What makes `u`: the paper's projector, or the module of a registered head."""
        return self.head.get_submodule("projector")

    def weights(self) -> dict[str, Tensor]:
        """The state under the names that a run stores: the head's as they are, and `backbone.NAME`."""
        return self.head.state_dict() | self.backbone.state_dict(prefix="backbone.")

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict({k if k.startswith("backbone.") else f"head.{k}": x for k, x in weights.items()})
