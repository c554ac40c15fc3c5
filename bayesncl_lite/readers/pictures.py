"""From a picture to pixels: a file, a PIL image or an array becomes a square of 8-bit RGB."""

import base64
import contextlib
import hashlib
import io
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, ImageStat, JpegImagePlugin, PngImagePlugin

from .. import legacy
from ..data.dataset import ReadingRules
from ..system import UserError, hashing

Picture = Path | Image.Image | np.ndarray  # an array is [H, W], [H, W, C] or [C, H, W]
Extent = tuple[float, float, bool]  # of pictures of over 8 bits: least and largest value, and whether floats
Levels = tuple[float, float]  # the values of black and white
MAX_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 250_000_000  # it is decoded straight to a smaller size
# Only these are opened, whatever a file is called: some of Pillow's other readers run outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif"),
    *(".heic", ".heif"),  # Pillow cannot read them, and a warning is better than silence
}
CHUNK = 32
# For a backbone without preprocessing of its own: of a longer picture, the centre would lose too much.
SQUEEZE_ABOVE = 1.55  # no usual format lies near it
LIGHT = 224  # of 255; a figure that is lighter would vanish on white


def content_hash(picture: Picture) -> str:
    """Of a file's bytes or an array's values. Files that cannot be read share one."""
    if isinstance(picture, Path):
        with contextlib.suppress(OSError):
            return hashing.contents(picture)[:32] if picture.is_file() else "unreadable"
        return "unreadable"
    values = np.asarray(picture)
    return hashlib.sha256(f"{values.dtype}{values.shape}".encode() + values.tobytes()).hexdigest()[:32]


def extent_of(images: Iterable[np.ndarray]) -> Extent | None:
    ends = [(float(x.min()), float(x.max()), x.dtype.kind == "f") for x in map(_finite, images)]
    if not ends:
        return None
    lows, highs, floats = zip(*ends, strict=True)
    return min(lows), max(highs), any(floats)


def levels_for(extent: Extent | None, of_run: Levels | None = None) -> Levels | None:
    """Black and white: the run's if they fit, or else the narrowest usual range that does."""
    if extent is None:
        return None
    low, top, floats = extent
    usual = [1, 255] if floats else [1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16))]
    white = next((float(white) for white in usual if top <= white + 1e-3), top)
    if of_run and top <= 2 * of_run[1] and not (floats and white == 1 < of_run[1]):
        return of_run
    return min(0.0, low), white


def to_bytes(values: np.ndarray, levels: Any) -> np.ndarray:
    black, white = levels
    scaled = (_finite(values).astype(np.float32) - black) * (255 / (white - black))
    return scaled.round().clip(0, 255).astype(np.uint8)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0)


def _is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits a pixel, which Pillow would clip at 255 and not scale."""
    return image.mode.startswith("I") or image.mode == "F"


def square(picture: Picture, side: int, reading: ReadingRules) -> np.ndarray:
    """uint8 [side, side, 3], and upright."""
    if isinstance(picture, Path):
        with _opened(picture) as image:
            image.draft(None, (2 * side, 2 * side))
            return square(image, side, reading)
    if isinstance(picture, Image.Image):
        image = _upright(picture)
        if _is_deep(image):
            image = _from_values(np.asarray(image), reading)
    else:
        image = _from_values(picture, reading)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        background = legacy.BACKGROUND if reading.old else _background_for(image)
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    return np.asarray(_squared(image.convert("RGB"), side, reading))


def shrunk(image: Image.Image, side: int, reading: ReadingRules) -> np.ndarray:
    """`square`, except that an image of over 8 bits keeps its values, to be scaled with its whole set."""
    if reading.is_oldest or not _is_deep(image):
        return square(image, side, reading)
    values = np.asarray(_upright(image))
    small = _squared(Image.fromarray(values.astype(np.float32)), side, reading)
    return np.asarray(small).clip(values.min(), values.max()).astype(values.dtype.type)


def _background_for(image: Image.Image) -> str:
    """White, unless the visible part of the RGBA image is nearly white."""
    visible = ImageStat.Stat(image.convert("L"), mask=image.getchannel("A"))
    return "black" if visible.sum[0] > LIGHT * visible.count[0] else "white"


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with contextlib.suppress(Exception):  # damaged EXIF data leaves the pixels intact
        return ImageOps.exif_transpose(image)
    return image


def _from_values(values: np.ndarray, reading: ReadingRules) -> Image.Image:
    if values.ndim == 3:
        values = values if values.shape[2] in (1, 3, 4) else values.transpose(1, 2, 0)
        values = values[..., 0] if values.shape[2] == 1 else values
    if values.dtype == np.uint8:
        return Image.fromarray(values)
    if reading.is_oldest:
        return Image.fromarray(to_bytes(values, legacy.oldest_levels(_finite(values))))
    return Image.fromarray(to_bytes(values, reading.levels or levels_for(extent_of([values]))))


def _squared(image: Image.Image, side: int, reading: ReadingRules) -> Image.Image:
    """The central square, or the whole picture squeezed into one."""
    wanted, longer, shorter = reading.preprocessing, max(image.size), min(image.size)
    if wanted is None:
        squeeze_above = reading.old.squeeze_above if reading.old else SQUEEZE_ABOVE
        if longer > squeeze_above * shorter:
            return image.resize((side, side), Image.Resampling.BICUBIC)
        return ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
    if wanted.squeeze:
        return image.resize((side, side), wanted.resample)
    # As timm and transformers do: resize the shorter side to `side`, and put the view in the middle.
    resized, view = side * longer // shorter, math.ceil(side * wanted.crop - 1e-6)
    margin = min((resized - view) // 2 - (side - view) // 2, resized - side)
    start, end = margin * longer / resized, (margin + side) * longer / resized
    box = (start, 0, end, shorter) if image.width > image.height else (0, start, shorter, end)
    return image.resize((side, side), wanted.resample, box)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if not path.is_file():
        raise OSError("not a regular file")
    with path.open("rb") as file:
        is_jpeg = file.read(3) == b"\xff\xd8\xff"
    limit = MAX_JPEG_PIXELS if is_jpeg else MAX_PIXELS
    formats = [name for name in FORMATS if name in Image.registered_extensions().values()]
    with contextlib.suppress(Image.DecompressionBombError):
        # `Image.open` has a limit of its own, which is below what phones save.
        image = JpegImagePlugin.JpegImageFile(path) if is_jpeg else Image.open(path, formats=formats)
        with image:
            if image.width * image.height <= limit:
                yield image
                return
    raise UserError(f"{path} has more than {limit:,} pixels, the limit; shrink it or remove it")


@contextlib.contextmanager
def _lenient_pillow() -> Iterator[None]:
    """Without Pillow's warnings, and with room for a PNG whose colour profile or notes exceed 1 MB."""
    limit = PngImagePlugin.MAX_TEXT_CHUNK
    PngImagePlugin.MAX_TEXT_CHUNK = max(limit, PngImagePlugin.MAX_TEXT_MEMORY)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        PngImagePlugin.MAX_TEXT_CHUNK = limit


def deep_images(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    """The values of those files that have more than 8 bits. `decode` reports what cannot be read."""
    for path in (path for path in paths if path.suffix.lower() not in (".jpg", ".jpeg")):
        values = None
        with _lenient_pillow(), contextlib.suppress(Exception), _opened(path) as image:
            values = np.asarray(image) if _is_deep(image) else None
        if values is not None:
            yield values


def decode(picture: Picture, side: int, reading: ReadingRules) -> np.ndarray | str:
    """`square`, or the reason why the picture cannot be read."""
    try:
        return square(picture, side, reading)
    except UserError:
        raise
    except Image.UnidentifiedImageError:
        return "not an image in a supported format"
    except Exception as error:  # each of Pillow's readers has its own ways to fail
        return str(error) or type(error).__name__


def decode_all(pictures: Iterable[Picture], side: int, reading: ReadingRules) -> Iterator[np.ndarray | str]:
    """`decode` on several threads, in order, and never far ahead of the caller."""
    Image.init()  # before the threads, which would race to do it
    waiting = iter(pictures)
    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
        while chunk := list(itertools.islice(waiting, CHUNK)):
            with _lenient_pillow():
                decoded = list(pool.map(lambda picture: decode(picture, side, reading), chunk))
            yield from decoded


def data_url(picture: torch.Tensor | Image.Image | bytes, kind: str = "png", **options: Any) -> str:
    """For a web page: uint8 [H, W, 3] or an image, saved with `options`, or the bytes of a file."""
    if isinstance(picture, torch.Tensor):
        picture = Image.fromarray(picture.numpy())
    if isinstance(picture, Image.Image):
        file = io.BytesIO()
        picture.save(file, kind, **options)
        picture = file.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
