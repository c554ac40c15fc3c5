"""Run a model over many images without changing it. A frozen backbone's features are kept on disk."""

import contextlib
import copy
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..data import ReadingRules, Split, views
from ..data.dataset import Preprocessing
from ..data.neighbours import nearest_others
from ..data.pairs import NeighbourPairs, Pairs, StoredPairs
from ..data.stored_views import StoredViews
from ..gates import STAGES, Encoding
from ..model import Encoder
from ..parts.pretrained import Pretrained
from ..readers import pictures
from ..readers.cache import Store
from ..system import UserError, hardware, hashing, progress_bar
from . import feature_cache

BATCH_PIXELS = 2**18
MAX_HALF_ERROR = 0.03  # of `_rounding_error`; DINOv2's is below 0.02 in bf16

_half_errors: weakref.WeakKeyDictionary[nn.Module, float] = weakref.WeakKeyDictionary()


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


def preprocessing(model: Encoder) -> Preprocessing | None:
    """How the backbone wants its pictures, if it is a pretrained one that says so."""
    return model.backbone.preprocessing if isinstance(model.backbone, Pretrained) else None


def plain_views(model: Encoder, images: Tensor) -> Tensor:
    """uint8 [N, H, H, 3] -> the central float [N, 3, S, S], after any resizing that the backbone wants."""
    size = model.config.image_size
    if model.config.stored:
        if images.is_floating_point() and images.shape[1:] == (model.head.width,):
            return images.float()
        raise UserError("the run was trained on stored views, so it takes rows [N, D] and no images")
    if images.ndim != 4 or images.shape[3] != 3 or images.dtype != torch.uint8:
        raise UserError(f"images must be uint8 [N, H, W, 3]; got {images.dtype} {list(images.shape)}")
    images = _resized(model, images)
    height, width = images.shape[1:3]
    if height != width or (height < size and not model.config.pretrained):
        raise UserError(f"images must be square and {size} px or more; got {height} x {width}")
    return views.plain(images, min(size, height))


def _resized(model: Encoder, images: Tensor) -> Tensor:
    """Images of another size, such as CIFAR's, become squares just as a user's files do."""
    wanted = preprocessing(model)
    if wanted is None or images.shape[1] == images.shape[2] == wanted.side(model.config.image_size):
        return images
    side, reading = wanted.side(model.config.image_size), ReadingRules(preprocessing=wanted)
    squares = [pictures.square(image, side, reading) for image in images.cpu().numpy()]
    return torch.from_numpy(np.stack(squares)).to(images.device)


def _precision(model: Encoder) -> torch.dtype:
    """That of the run. Under `auto`, a pretrained backbone that half precision would spoil gets float32."""
    dtype = hardware.choose_precision(model.config.precision, model.device)
    if model.config.precision != "auto" or dtype == torch.float32 or preprocessing(model) is None:
        return dtype
    if model.backbone not in _half_errors:
        _half_errors[model.backbone] = _rounding_error(model, dtype)
    return dtype if _half_errors[model.backbone] <= MAX_HALF_ERROR else torch.float32


def _rounding_error(model: Encoder, dtype: torch.dtype) -> float:
    """The relative error in the features of a fixed image or of its negative, whichever is larger."""
    image = feature_cache.fixed_image(model.config.image_size)
    batch = plain_views(model, torch.cat([image, 255 - image])).to(model.device)
    with evaluating(model):
        exact = model.backbone(batch)
        with hardware.autocast(model.device, dtype):
            rounded = model.backbone(batch)
    return ((rounded - exact).norm(dim=1) / exact.norm(dim=1)).max().item()


def _plain_precision(model: Encoder) -> torch.dtype:
    """Only a pretrained backbone, which is most of a user's wait, encodes plain views in half precision."""
    return torch.float32 if preprocessing(model) is None else _precision(model)


def backbone_features(model: Encoder, images: Tensor) -> Tensor:
    """h [N, D] for uint8 images [N, H, W, 3], in float32 on the CPU."""

    def features(batch: Tensor) -> list[Tensor]:
        with hardware.autocast(model.device, _plain_precision(model)):
            return [model.backbone(plain_views(model, batch))]

    return _collect(model, images, features)[0]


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
    split = split if rows is None else split.take(rows)
    if not model.config.frozen:
        return backbone_features(model, split.images)
    return cached_features(model, plain_store(model), split.images, split.hashes, progress)


def plain_store(model: Encoder) -> Store:
    """Where a frozen backbone's features of plain views are kept, by the hash of each image."""
    size = model.config.image_size

    def reference(image: Tensor) -> Tensor:
        return _encode_views(model, plain_views(model, image), torch.float32)

    settings = (size, preprocessing(model), str(_plain_precision(model)))
    return feature_cache.store_for(model.backbone, settings, reference, size)


def cached_features(
    model: Encoder, store: Store, images: Tensor, hashes: Sequence[str] | None = None, progress: bool = False
) -> Tensor:
    """`backbone_features` for a frozen backbone. Only the images that its `plain_store` lacks are encoded."""

    def views_at(rows: list[int]) -> Tensor:
        return plain_views(model, images[rows])

    keys = hashes or [hashing.hash_of(image) for image in images.numpy()]
    return _cached(model, store, keys, views_at, _plain_precision(model), progress)[:, 0]


def training_pairs(model: Encoder, split: Split, progress: bool = True) -> Pairs:
    """New views of the images or, for a frozen backbone, its features of stored ones."""
    config, device = model.config, model.device
    if not config.frozen:
        return Pairs(split.images, config, device)
    stored = view_features(model, split, progress)
    if not config.neighbours:
        return StoredPairs(stored, config, device)
    h = stored[:, 0] if stored.shape[1] == 1 else split_features(model, split, progress=progress)
    return NeighbourPairs(stored, nearest_others(h.to(device), config, progress), config, device)


def view_features(model: Encoder, split: Split, progress: bool = True) -> Tensor:
    """[N, cached_views, D]. The views do not depend on the run's seed."""
    if split.views is not None:
        return split.views
    config, device, count = model.config, model.device, model.config.cached_views
    if count == 1:
        return split_features(model, split, progress=progress)[:, None]
    if ":" in config.backbone and config.image_size < 64:
        warnings.warn(
            f"image_size {config.image_size} is very small for {config.backbone}; try 128 or 224",
            stacklevel=2,
        )
    side = _resized(model, split.images[:1]).shape[1]
    stored = StoredViews(split, config, side, device, _batch_size(model, count))

    def views_at(rows: list[int]) -> Tensor:
        return stored.apply(_resized(model, split.images[rows]), stored.draws_at(rows))

    def reference(image: Tensor) -> Tensor:
        return _encode_views(model, stored.apply(image, stored.draws_for(0)), torch.float32)

    dtype = _precision(model)
    settings = (stored.recipe, preprocessing(model), str(dtype))
    store = feature_cache.store_for(model.backbone, settings, reference, side)
    return _cached(model, store, stored.keys(), views_at, dtype, progress)


def _cached(
    model: Encoder,
    store: Store,
    keys: Sequence[str],
    views_at: Callable[[list[int]], Tensor],
    dtype: torch.dtype,
    progress: bool,
) -> Tensor:
    """[N, V, D]. `views_at(rows)` gives the V views of each of those rows, if they have to be encoded."""
    size = _batch_size(model, store.shape[0])

    def compute(missing: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        with progress_bar(len(missing), "encoding", show=progress, unit="image") as bar:
            for start in range(0, len(missing), size):
                rows = missing[start : start + size]
                h = _encode_views(model, views_at(rows), dtype)
                yield from zip(rows, h.view(len(rows), *store.shape).numpy(), strict=True)
                bar.update(len(rows))

    store.fill(keys, compute)
    return store.read(keys)


def _batch_size(model: Encoder, views_each: int) -> int:
    return max(1, BATCH_PIXELS // model.config.image_size**2 // views_each)


def _encode_views(model: Encoder, batch: Tensor, dtype: torch.dtype) -> Tensor:
    """Float [N, 3, S, S] -> h [N, D], in float32 on the CPU."""
    batch = batch.to(model.device).contiguous(memory_format=hardware.layout(model.device))
    with evaluating(model), hardware.autocast(model.device, dtype):
        h = model.backbone(batch).float().cpu()
    if not h.isfinite().all():
        raise UserError(f"{model.config.backbone} gave features that are not finite, in {dtype}")
    return h
