"""A frozen, pretrained model from timm or from Hugging Face's transformers as the backbone."""

import contextlib
import contextvars
import difflib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ..config import Config
from ..system import UserError, and_more, optional_library

_FETCH_WEIGHTS = contextvars.ContextVar("fetch_weights", default=True)


@contextlib.contextmanager
def without_download(active: bool = True) -> Iterator[None]:
    """Build only the architecture, for weights that are about to be read from a run."""
    token = _FETCH_WEIGHTS.set(not active)
    try:
        yield
    finally:
        _FETCH_WEIGHTS.reset(token)


class Pretrained(nn.Module):
    """Float images [N, 3, H, W] in [0, 1] -> pooled features [N, width]. Small images are enlarged first."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, config: Config, network: nn.Module, mean: Sequence[float], spread: Sequence[float]
    ) -> None:
        super().__init__()
        self.size, self.network = config.image_size, network
        for name, values in (("mean", mean), ("spread", spread)):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1))
        self.requires_grad_(False).eval()
        probe = torch.linspace(0, 1, 3 * self.size**2).view(1, 3, self.size, self.size)
        try:
            with torch.random.fork_rng([]):
                first, second = self(probe), self(probe)
        except (RuntimeError, AssertionError, ValueError, TypeError, AttributeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise UserError(
                f"{config.backbone} cannot take images of image_size {self.size}: {cause}"
            ) from None
        if first.ndim != 2 or len(first) != 1:
            raise UserError(
                f"{config.backbone} must give features [N, D]; for one image it gave {list(first.shape)}"
            )
        if not first.is_meta and (first - second).norm() > 1e-3 * first.norm():
            raise UserError(f"{config.backbone} gives other features at each call, so they cannot be stored")
        self.width = first.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] < self.size:
            images = F.interpolate(images, (self.size, self.size), mode="bilinear")
        return self.network((images - self.mean) / self.spread)


class _Pooled(nn.Module):
    """A transformers model's class token; else its pooled output; else its mean over positions."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = getattr(model, "vision_model", model)
        # Where there is a class token, the pooler is often an untrained layer on top of it.
        self.by_token = any(name.endswith("cls_token") for name in self.model.state_dict())
        resizable = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self.options)
        if self.by_token:
            return output.last_hidden_state[:, 0]
        pooled = getattr(output, "pooler_output", None)
        if pooled is not None:
            return pooled.flatten(1)
        states = output.last_hidden_state  # tokens [N, T, D], or a map [N, D, H, W]
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)


def from_timm(config: Config) -> tuple[nn.Module, int]:
    timm = optional_library("timm", f"backbone {config.backbone}", "timm")
    name = config.backbone.removeprefix("timm:")
    # Only a registered architecture can be built again without the network.
    known = timm.list_pretrained()
    if name not in known and name not in {full.split(".")[0] for full in known}:
        hint = "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
        raise UserError(f"timm has no pretrained model {name!r}{hint}")
    described = timm.get_pretrained_cfg(name)
    options = {"img_size": config.image_size} if described and described.fixed_input_size else {}
    with _loading(config) as fetch:
        network = timm.create_model(name, pretrained=fetch, num_classes=0, **options)
    backbone = Pretrained(config, network, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    return backbone, backbone.width


def from_transformers(config: Config) -> tuple[nn.Module, int]:
    """No code from the hub is run, and no pickle is read."""
    library = optional_library("transformers", f"backbone {config.backbone}", "transformers")
    name = config.backbone.removeprefix("hf:")
    with _loading(config) as fetch:
        described = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if hasattr(described, "mask_ratio"):
            described.mask_ratio = 0.0  # a masked autoencoder would hide patches even in evaluation
        options = {"trust_remote_code": False, "dtype": torch.float32}
        if not fetch:  # the run's weights hold the rest
            network = _Pooled(library.AutoModel.from_config(described, **options))
            backbone = Pretrained(config, network, [0.0] * 3, [1.0] * 3)
            return backbone, backbone.width
        model, loaded = library.AutoModel.from_pretrained(
            name, config=described, use_safetensors=True, output_loading_info=True, **options
        )
        network = _Pooled(model)
        unused = ["mask_token", "text_model", "_projection", "logit_"]
        if network.by_token:
            unused.append("pooler.")
        if missing := sorted(key for key in loaded["missing_keys"] if not any(x in key for x in unused)):
            raise UserError(f"its files lack the weights {and_more(missing)}, which would be random")
        processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        mean, spread, reversed_colours = _pixel_rule(processor)
        if reversed_colours:  # put into the first layer, so that the run's weights carry it
            first = next(m for m in network.modules() if isinstance(m, nn.Conv2d) and m.in_channels == 3)
            first.weight.data = first.weight.data.flip(1)
    backbone = Pretrained(config, network, mean, spread)
    return backbone, backbone.width


def _pixel_rule(processor: Any) -> tuple[list[float], list[float], bool]:
    """The mean and spread of red, green and blue that a processor applies, and whether it reverses them."""

    def centre(*colour: int) -> np.ndarray:
        pixels = np.asarray(
            processor(Image.new("RGB", (64, 64), colour), return_tensors="pt")["pixel_values"]
        )
        if pixels.ndim != 4 or pixels.shape[1] != 3:
            raise UserError("it takes patches and not whole images; choose a variant of fixed resolution")
        return pixels[0, :, pixels.shape[2] // 2, pixels.shape[3] // 2].astype(float)

    probe = np.array([200, 90, 30])
    black, white, found = centre(0, 0, 0), centre(255, 255, 255), centre(*probe.tolist())
    for order in (1, -1):
        spread = 1 / (white - black)[::order]
        mean = -black[::order] * spread
        if np.allclose(found[::order] * spread + mean, probe / 255, atol=2e-3):
            return mean.round(6).tolist(), spread.round(6).tolist(), order < 0
    raise UserError("its processor does more to a colour than shift and scale it")


@contextlib.contextmanager
def _loading(config: Config) -> Iterator[bool]:
    """Gives whether the weights are to be fetched."""
    try:
        yield _FETCH_WEIGHTS.get() and torch.get_default_device().type != "meta"
    except Exception as error:  # the hub's client raises many kinds
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UserError(f"could not load {config.backbone}: {cause}") from None
