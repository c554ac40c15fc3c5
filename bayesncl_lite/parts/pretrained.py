"""A frozen, pretrained model from timm or from Hugging Face's transformers as the backbone."""

import contextlib
import contextvars
import copy
import inspect
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ..config import Config
from ..data.dataset import Preprocessing
from ..readers.preprocessing import naming_load_errors, preprocessing_of, processed, timm_description
from ..system import UserError, and_more, optional_library

Description = dict[str, Any]  # what a run keeps beside a pretrained model's weights; see `describe`

_STORED = contextvars.ContextVar[Description | None]("stored_description", default=None)


def describe(config: Config) -> Description:
    """The backbone's `preprocessing`, and a Hugging Face model's `architecture`, as JSON takes them."""
    description: Description = {}
    if config.backbone.startswith("hf:"):
        description["architecture"] = json.loads(_architecture(config, {}).to_json_string(use_diff=False))
    if preprocessing := preprocessing_of(config.backbone):
        description["preprocessing"] = preprocessing._asdict()
    return description


def preprocessing_in(description: Description) -> Preprocessing | None:
    return Preprocessing(**description["preprocessing"]) if "preprocessing" in description else None


@contextlib.contextmanager
def without_download(description: Description) -> Iterator[None]:
    """Build only the architecture, for weights that are about to be read from a run."""
    token = _STORED.set(description)
    try:
        yield
    finally:
        _STORED.reset(token)


def _stored() -> Description | None:
    """None if the model is to be downloaded. A model on the meta device has no weights."""
    return {} if torch.get_default_device().type == "meta" else _STORED.get()


class Pretrained(nn.Module):
    """Float images [N, 3, H, W] in [0, 1] -> pooled features [N, width]. Small images are enlarged first.

    `preprocessing` says how a picture is to be resized and cropped before that. Runs of format 1 have none.
    """

    mean: Tensor
    spread: Tensor  # the standard deviation, under the name that stored runs have for it

    def __init__(
        self,
        config: Config,
        network: nn.Module,
        mean: Sequence[float],
        std: Sequence[float],
        preprocessing: Preprocessing | None = None,
    ) -> None:
        super().__init__()
        self.size, self.network, self.preprocessing = config.image_size, network, preprocessing
        for name, values in (("mean", mean), ("spread", std)):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1))
        self.requires_grad_(False).eval()
        image = torch.linspace(0, 1, 3 * self.size**2).view(1, 3, self.size, self.size)
        try:
            with torch.random.fork_rng([]):
                first, second = self(image), self(image)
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
    name, stored = config.backbone.removeprefix("timm:"), _stored()
    options = {"img_size": config.image_size} if timm_description(config.backbone).fixed_input_size else {}
    with naming_load_errors(config.backbone):
        network = timm.create_model(name, pretrained=stored is None, num_classes=0, **options)
    mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    preprocessing = preprocessing_of(config.backbone) if stored is None else preprocessing_in(stored)
    backbone = Pretrained(config, network, mean, std, preprocessing)
    return backbone, backbone.width


def from_transformers(config: Config) -> tuple[nn.Module, int]:
    """No code from the hub is run, and no pickle is read."""
    library = optional_library("transformers", f"backbone {config.backbone}", "transformers")
    name, stored = config.backbone.removeprefix("hf:"), _stored()
    architecture = _architecture(config, stored or {})
    options = {"trust_remote_code": False, "dtype": torch.float32}
    if stored is not None:  # the run's weights include the mean and the standard deviation
        with naming_load_errors(config.backbone):
            network = _Pooled(library.AutoModel.from_config(architecture, **options))
        backbone = Pretrained(config, network, [0.0] * 3, [1.0] * 3, preprocessing_in(stored))
        return backbone, backbone.width
    with naming_load_errors(config.backbone):
        model, loaded = library.AutoModel.from_pretrained(
            name, config=architecture, use_safetensors=True, output_loading_info=True, **options
        )
        network = _Pooled(model)
        unused = ["mask_token", "text_model", "_projection", "logit_"]
        if network.by_token:
            unused.append("pooler.")
        if missing := sorted(key for key in loaded["missing_keys"] if not any(x in key for x in unused)):
            raise UserError(f"its files lack the weights {and_more(missing)}, which would be random")
    mean, std, reversed_colours = _normalisation(config.backbone)
    if reversed_colours:  # put into the first layer, so that the run's weights carry it
        first = next(m for m in network.modules() if isinstance(m, nn.Conv2d) and m.in_channels == 3)
        first.weight.data = first.weight.data.flip(1)
    backbone = Pretrained(config, network, mean, std, preprocessing_of(config.backbone))
    return backbone, backbone.width


def _architecture(config: Config, stored: Description) -> Any:
    """A Hugging Face model's configuration: the run's copy, or else the hub's."""
    library = optional_library("transformers", f"backbone {config.backbone}", "transformers")
    with naming_load_errors(config.backbone):
        if saved := stored.get("architecture"):
            return library.CONFIG_MAPPING[saved["model_type"]].from_dict(copy.deepcopy(saved))
        name = config.backbone.removeprefix("hf:")
        architecture = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if hasattr(architecture, "mask_ratio"):
        architecture.mask_ratio = 0.0  # a masked autoencoder would hide patches even in evaluation
    return architecture


def _normalisation(backbone: str) -> tuple[list[float], list[float], bool]:
    """A processor's mean and standard deviation of red, green and blue, and whether it reverses the three."""

    def centre(*colour: int) -> np.ndarray:
        pixels = processed(backbone, Image.new("RGB", (64, 64), colour))
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]

    orange = np.array([200, 90, 30])
    black, white, found = centre(0, 0, 0), centre(255, 255, 255), centre(*orange.tolist())
    for order in (1, -1):
        std = 1 / (white - black)[::order]
        mean = -black[::order] * std
        if np.allclose(found[::order] * std + mean, orange / 255, atol=2e-3):
            return mean.round(6).tolist(), std.round(6).tolist(), order < 0
    raise UserError(f"the image processor of {backbone} does more to a colour than shift and scale it")
