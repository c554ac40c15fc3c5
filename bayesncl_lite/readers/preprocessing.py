"""How a pretrained model wants its pictures resized and cropped, as its makers describe it."""

import contextlib
import difflib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from ..data.dataset import Preprocessing
from ..system import UserError, optional_library


def preprocessing_of(backbone: str) -> Preprocessing | None:
    """That of a timm or Hugging Face model. Other backbones have none of their own."""
    if backbone.startswith("hf:"):
        return _measured(backbone)
    if not backbone.startswith("timm:"):
        return None
    described = timm_description(backbone)
    resample = Image.Resampling[described.interpolation.upper()]
    return Preprocessing(min(1.0, described.crop_pct), described.crop_mode == "squash", resample.value)


def timm_description(backbone: str) -> Any:
    """timm's `PretrainedCfg`. Only a registered architecture can be built again without the network."""
    timm, name = optional_library("timm", f"backbone {backbone}", "timm"), backbone.removeprefix("timm:")
    known = timm.list_pretrained()
    if name not in known and name not in {full.split(".")[0] for full in known}:
        hint = "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
        raise UserError(f"timm has no pretrained model {name!r}{hint}")
    return timm.get_pretrained_cfg(name)


@functools.cache
def image_processor(backbone: str) -> Any:
    library = optional_library("transformers", f"backbone {backbone}", "transformers")
    with naming_load_errors(backbone):
        return library.AutoImageProcessor.from_pretrained(
            backbone.removeprefix("hf:"), trust_remote_code=False
        )


def processed(backbone: str, image: Image.Image) -> np.ndarray:
    """[3, H, W]: what the image processor of a Hugging Face model makes of a picture."""
    pixels = np.asarray(image_processor(backbone)(image, return_tensors="pt")["pixel_values"], float)
    if pixels.ndim != 4 or pixels.shape[1] != 3:
        raise UserError(
            f"{backbone} takes patches and not whole images; choose a variant of fixed resolution"
        )
    return pixels[0]


@functools.cache
def _measured(backbone: str) -> Preprocessing:
    """Each family of processors has its own settings, so we look at how much of a wide ramp it keeps."""

    def green(values: np.ndarray | int) -> np.ndarray:
        image = Image.fromarray(np.broadcast_to(values, (1024, 2048)).astype(np.uint8))
        return processed(backbone, image.convert("RGB"))[1]

    def share_kept(profile: np.ndarray) -> float:
        return np.polyfit(np.arange(len(profile)), profile, 1)[0] * len(profile) / full_range

    full_range = (green(255) - green(0)).max() * 256 / 255
    across, down = green(np.arange(2048) // 8), green(np.arange(1024)[:, None] // 4)
    width_kept, height_kept = share_kept(across.mean(axis=0)), share_kept(down.mean(axis=1))
    resized_height = max(len(down), round(len(down) / height_kept))  # 256, where the crop has 224
    resample = getattr(image_processor(backbone), "resample", Image.Resampling.BICUBIC)
    return Preprocessing(len(down) / resized_height, bool(width_kept > 0.75 * height_kept), int(resample))


@contextlib.contextmanager
def naming_load_errors(backbone: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises many kinds
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UserError(f"could not load {backbone}: {cause}") from None
