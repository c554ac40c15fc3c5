"""Run a model over many images without changing it. A frozen backbone's features are kept on disk."""

import contextlib
import copy
import hashlib
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from ..data import Split, views
from ..data.neighbours import nearest_others
from ..data.pairs import NeighbourPairs, Pairs, StoredPairs
from ..gates import STAGES, Encoding
from ..model import Encoder
from ..parts import registry
from ..parts.backbones import pixel_norm
from ..readers import cache
from ..system import UserError, disk_arrays, hardware, hashing, progress_bar, source

BATCH_PIXELS = 2**18


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode with no gradients, so that weights and batch-norm statistics stay as they are."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def on_device(model: Encoder, device: torch.device) -> Encoder:
    """A CPU model itself, or a copy of it on an accelerator."""
    if device.type == "cpu":
        return model
    return copy.deepcopy(model).to(device).to(memory_format=hardware.layout(device))


def plain_views(model: Encoder, images: Tensor) -> Tensor:
    """uint8 [N, H, H, 3] -> the central float [N, 3, S, S]. A pretrained backbone enlarges small images."""
    size = model.config.image_size
    if model.config.stored:
        if images.is_floating_point() and images.shape[1:] == (model.head.width,):
            return images.float()
        raise UserError("the run was trained on stored views, so it takes features [N, D] and no images")
    if images.ndim != 4 or images.shape[3] != 3 or images.dtype != torch.uint8:
        raise UserError(f"images must be uint8 [N, H, W, 3]; got {images.dtype} {list(images.shape)}")
    height, width = images.shape[1:3]
    if height != width or (height < size and not model.config.pretrained):
        raise UserError(f"images must be square and {size} px or more; got {height} x {width}")
    return views.plain(images, min(size, height))


def backbone_features(model: Encoder, images: Tensor) -> Tensor:
    """h [N, D] for uint8 images [N, H, W, 3], in float32 on the CPU."""
    return _collect(model, images, lambda batch: [model.backbone(plain_views(model, batch))])[0]


def head_stages(model: Encoder, h: Tensor, stages: tuple[str, ...]) -> list[Tensor]:
    """The named stages of an `Encoding` for backbone features [N, D]. Fewer stages take less memory."""

    def chosen(batch: Tensor) -> list[Tensor]:
        encoding = model.head(batch)
        return [getattr(encoding, stage) for stage in stages]

    return _collect(model, h, chosen)


def encode(model: Encoder, images: Tensor) -> Encoding:
    """Every stage for uint8 images [N, H, W, 3], in float32 on the CPU."""
    return encode_features(model, backbone_features(model, images))


def encode_features(model: Encoder, h: Tensor) -> Encoding:
    """The same for the backbone's features [N, D]."""
    return Encoding(*head_stages(model, h, STAGES))  # type: ignore[arg-type]


def stages_by_batch_statistics(model: Encoder, images: Tensor, stages: tuple[str, ...]) -> list[Tensor]:
    """`head_stages` for images, with each batch norm using the statistics of unshuffled batches of them."""
    model = copy.deepcopy(model).eval()
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.running_mean = module.running_var = None
    device, count = model.device, max(1, len(images) // model.config.batch_size)
    with torch.no_grad():
        batches = (batch.to(device) for batch in images.tensor_split(count))
        encodings = (model(plain_views(model, batch)) for batch in batches)
        found = [[getattr(encoding, stage).cpu() for stage in stages] for encoding in encodings]
    return [torch.cat(column) for column in zip(*found, strict=True)]


def _collect(model: Encoder, rows: Tensor, compute: Callable[[Tensor], list[Tensor]]) -> list[Tensor]:
    # Filled in place: small results kept between a batch's large buffers would fragment the heap.
    outputs: list[Tensor] = []
    device, size = model.device, max(16, BATCH_PIXELS // model.config.image_size**2)
    with evaluating(model):
        for start in range(0, len(rows), size):
            found = compute(rows[start : start + size].to(device))
            outputs = outputs or [torch.empty(len(rows), part.shape[1]) for part in found]
            for output, part in zip(outputs, found, strict=True):
                output[start : start + size] = part
    return outputs


def split_features(model: Encoder, split: Split, rows: Tensor | None = None, progress: bool = True) -> Tensor:
    """h [N, D] for the plain views of a split's images, or of those at `rows`."""
    if split.views is not None:
        return split.views[slice(None) if rows is None else rows, 0]
    if not model.config.frozen:
        return backbone_features(
            model, split.images if rows is None else disk_arrays.select(split.images, rows)
        )
    h = _cached(model, split, 1, (), lambda images: plain_views(model, images), progress)[:, 0]
    return h if rows is None else h[rows]


def training_pairs(model: Encoder, split: Split, progress: bool = True) -> Pairs:
    """New views of the images or, for a frozen backbone, its features of stored ones."""
    config, device = model.config, model.device
    if not config.frozen:
        return Pairs(split.images, config, device)
    stored = view_features(model, split, progress)
    if not config.neighbours:
        return StoredPairs(stored, config, device)
    h = split_features(model, split, progress=progress)
    return NeighbourPairs(stored, nearest_others(h.to(device), config, progress), config, device)


def view_features(model: Encoder, split: Split, progress: bool = True) -> Tensor:
    """[N, cached_views, D]. The views do not depend on the run's seed."""
    if split.views is not None:
        return split.views
    config, device = model.config, model.device
    if config.cached_views == 1:
        return split_features(model, split, progress=progress)[:, None]
    dtype = hardware.choose_precision(config.precision, device)
    side = split.images.shape[1]
    if ":" in config.backbone and config.image_size < 64:
        warnings.warn(
            f"image_size {config.image_size} is very small for {config.backbone}; try 128 or 224",
            stacklevel=2,
        )

    def random_views(images: Tensor) -> Tensor:
        images = images.repeat_interleave(config.cached_views, dim=0)
        draws = views.draw(len(images), side, config.min_area, config.jitter, config.blur, device)
        return views.apply(
            images, draws, min(side, config.image_size), blur=config.blur > 0, bicubic=config.bicubic
        )

    recipe = (config.min_area, config.jitter, config.blur, config.bicubic)
    with hardware.seeded(device, 0):
        return _cached(model, split, config.cached_views, recipe, random_views, progress, dtype)


def _cached(
    model: Encoder,
    split: Split,
    count: int,
    recipe: tuple,
    make_views: Callable[[Tensor], Tensor],
    progress: bool,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    config, device, shape = model.config, model.device, (len(split), count, model.head.width)

    def batches() -> Iterator[Tensor]:
        with (
            progress_bar(len(split), "frozen features", show=progress, unit="image") as bar,
            evaluating(model),
        ):
            for images in split.images.split(max(1, BATCH_PIXELS // config.image_size**2 // count)):
                batch = make_views(images.to(device)).contiguous(memory_format=hardware.layout(device))
                with hardware.autocast(device, dtype):
                    h = model.backbone(batch).float().cpu()
                if not h.isfinite().all():
                    raise UserError(f"{config.backbone} gave features that are not finite, in {dtype}")
                bar.update(len(images))
                yield h

    code = source.fingerprint("parts.backbones", "parts.pretrained", "data.views")
    if "backbone" in registry.registered_parts(config) or code.endswith(source.PATCHED):
        return torch.cat(list(batches())).view(shape)
    weights = hashlib.sha256()
    for tensor in model.backbone.state_dict().values():
        weights.update(tensor.cpu().numpy().tobytes())
    network = (config.backbone, pixel_norm(config), weights.hexdigest(), code)
    key = hashing.digest(network, split.digest(), config.image_size, count, recipe, str(dtype))
    return cache.cached_array("features", key, shape, np.float32, batches)
