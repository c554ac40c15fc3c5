"""Small sets of pictures whose right results are known."""

import numpy as np
from PIL import Image

COLOURS = {"blue": (40, 60, 210), "green": (40, 200, 60), "red": (210, 50, 40)}
NAMES = list(COLOURS)


def square(number, colour=None):
    """Any encoder tells these apart. By default the colours take turns."""
    noise = np.random.default_rng(number).normal(0, 20, (32, 32, 3))
    return (noise + COLOURS[colour or NAMES[number % 3]]).clip(0, 255).astype(np.uint8)


def blocks(number):
    """These say nothing about any label."""
    return np.random.default_rng(number).integers(0, 256, (2, 2, 3), np.uint8).repeat(16, 0).repeat(16, 1)


def scene(number, width=64, height=64):
    """Smooth patches of colour, as a photograph has. No two are alike."""
    patches = np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC))


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def awkward_folder(folder):
    """Wide 12-bit pictures, some of them twice: all that is read otherwise than it was at first."""
    for number in range(24):
        ramp = np.arange(96, dtype=np.uint16)[None].repeat(32, 0) * 40 + number % 18 * 16
        save(ramp, folder / "ab"[number % 2] / f"{number}.png")
    return folder
