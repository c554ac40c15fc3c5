"""One image, in whatever form it comes, as a square of 8-bit RGB."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, PngImagePlugin

from ..system import UserError
from .dataset import ReadingRules

MAX_PIXELS = 80_000_000
# Pillow is held to these, whatever a file is called: some of its other readers start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif"),
    *(".heic", ".heif"),  # Pillow cannot read them, and a warning is better than silence
}
CHUNK = 256
WHOLE_ABOVE = 1.5  # of a longer picture, the central square would drop over a third
# Pillow refuses a PNG whose colour profile or notes unpack to more than this. Its own default is 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits a pixel, which Pillow would clip at 255 and not scale."""
    return image.mode.startswith("I") or image.mode == "F"


def levels_of(images: Iterable[np.ndarray]) -> tuple[float, float] | None:
    """Black and white for a whole set of such images: the least usual range that holds all their values."""
    ends = [(float(x.min()), float(x.max()), x.dtype.kind == "f") for x in map(_finite, images)]
    if not ends:
        return None
    lows, highs, floats = zip(*ends, strict=True)
    black, top = min(0.0, *lows), max(highs)
    usual = [1, 255] if any(floats) else [1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16))]
    return black, next((float(white) for white in usual if top <= white + 1e-3), top)


def to_bytes(values: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    black, white = levels
    scaled = (_finite(values).astype(np.float32) - black) * (255 / (white - black))
    return scaled.round().clip(0, 255).astype(np.uint8)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0)


def square(image: Image.Image, side: int, reading: ReadingRules) -> np.ndarray:
    """uint8 [side, side, 3]. What is transparent becomes white."""
    if is_deep(image):
        values = np.asarray(image)
        levels = reading.levels or levels_of([values])
        if reading.first_rules:
            levels = 0, 65_535 if image.mode != "F" else 1 if _finite(values).max() <= 1 else 255
        image = Image.fromarray(to_bytes(values, levels))  # type: ignore[arg-type]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(fitted(image.convert("RGB"), side, reading))


def fitted(image: Image.Image, side: int, reading: ReadingRules) -> Image.Image:
    """The central square or, of a long picture, the whole of it squeezed into one."""
    whole = max(image.size) > WHOLE_ABOVE * min(image.size) and not reading.first_rules
    return (Image.Image.resize if whole else ImageOps.fit)(image, (side, side), Image.Resampling.BICUBIC)  # type: ignore[operator]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = UserError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit; shrink it or remove it")
    if not path.is_file():
        raise OSError("not a regular file")
    try:
        with Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None


def deep_images(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    """The values of those files that have more than 8 bits. `decode` reports what cannot be read."""
    Image.init()
    for path in paths:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception), _opened(path) as image:
            if is_deep(image):
                yield np.asarray(image)


def decode(path: Path, side: int, reading: ReadingRules) -> np.ndarray | str:
    """The file's first frame, upright and squared, or else why it cannot be read."""
    Image.init()
    try:
        with _opened(path) as image:
            image.draft(None, (2 * side, 2 * side))  # JPEG can decode straight to a smaller size
            image.load()
            with contextlib.suppress(Exception):  # damaged EXIF data leaves the pixels usable
                ImageOps.exif_transpose(image, in_place=True)
            return square(image, side, reading)
    except UserError:
        raise
    except Image.UnidentifiedImageError:
        return "not an image in a supported format"
    except Exception as error:  # each of Pillow's readers has its own ways to fail
        return str(error) or type(error).__name__


def decode_all(paths: Sequence[Path], side: int, reading: ReadingRules) -> Iterator[np.ndarray | str]:
    """`decode` on several threads, in order, and never far ahead of the caller."""
    Image.init()  # before the threads, which would race to do it
    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
        for start in range(0, len(paths), CHUNK):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="PIL")
                decoded = list(
                    pool.map(lambda path: decode(path, side, reading), paths[start : start + CHUNK])
                )
            yield from decoded


def data_url(picture: torch.Tensor | Image.Image | bytes, kind: str = "png", **options: Any) -> str:
    """For a web page: uint8 [H, W, 3] or an image, saved with `options`, or the bytes of a file."""
    if isinstance(picture, torch.Tensor):
        picture = Image.fromarray(picture.numpy())
    if isinstance(picture, Image.Image):
        picture.save(file := io.BytesIO(), kind, **options)
        picture = file.getvalue()
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
