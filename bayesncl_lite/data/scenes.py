"""Generated 32 px pictures of an object on a background, with both labels known.

The background is drawn independently of the object, so it says nothing about the class.
"""

import functools
import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from ..system import UserError
from .dataset import Dataset, Split

BODY, TRIM, DARK = (255, 0, 0), (0, 255, 0), (0, 0, 255)

# On a 100 x 100 canvas, back to front. Four numbers bound an ellipse; more are a polygon's corners.
SHAPES: dict[str, list[tuple[tuple[int, int, int], tuple[int, ...]]]] = {
    "bird": [
        (BODY, (30, 56, 2, 44, 6, 68, 34, 70)),
        (BODY, (22, 46, 74, 78)),
        (BODY, (60, 32, 86, 58)),
        (TRIM, (83, 39, 99, 47, 83, 52)),
        (TRIM, (60, 58, 56, 30, 40, 12, 18, 6, 28, 34, 38, 60)),
        (DARK, (71, 39, 79, 47)),
    ],
    "plane": [
        (TRIM, (62, 44, 38, 14, 28, 14, 42, 44)),
        (TRIM, (24, 46, 10, 24, 2, 24, 6, 52)),
        (BODY, (2, 40, 99, 63)),
        (TRIM, (64, 54, 34, 90, 22, 90, 40, 54)),
        (DARK, (76, 44, 90, 46, 94, 51, 76, 51)),
    ],
    "balloon": [
        (DARK, (33, 60, 44, 84, 56, 84, 67, 60, 62, 60, 53, 80, 47, 80, 38, 60)),
        (BODY, (16, 2, 84, 70)),
        (TRIM, (38, 2, 62, 70)),
        (DARK, (39, 82, 61, 82, 58, 98, 42, 98)),
    ],
    "boat": [
        (DARK, (48, 4, 53, 4, 53, 72, 48, 72)),
        (TRIM, (55, 6, 90, 62, 55, 62)),
        (TRIM, (46, 20, 46, 62, 16, 62)),
        (BODY, (3, 68, 97, 68, 80, 92, 18, 92)),
    ],
    "car": [
        (BODY, (2, 50, 18, 46, 30, 24, 64, 24, 78, 46, 98, 52, 98, 72, 2, 72)),
        (TRIM, (26, 47, 34, 30, 61, 30, 70, 47)),
        (DARK, (13, 60, 37, 84)),
        (DARK, (63, 60, 87, 84)),
    ],
    "fish": [
        (TRIM, (32, 50, 2, 24, 10, 50, 2, 76)),
        (TRIM, (42, 34, 48, 14, 70, 30)),
        (BODY, (22, 26, 98, 76)),
        (TRIM, (50, 27, 62, 75)),
        (DARK, (76, 40, 86, 50)),
    ],
    "tree": [
        (DARK, (43, 70, 57, 70, 57, 99, 43, 99)),
        (BODY, (50, 30, 90, 80, 10, 80)),
        (BODY, (50, 14, 80, 56, 20, 56)),
        (TRIM, (50, 1, 70, 32, 30, 32)),
    ],
    "house": [
        (DARK, (66, 12, 77, 12, 77, 40, 66, 40)),
        (BODY, (16, 46, 84, 46, 84, 92, 16, 92)),
        (TRIM, (50, 8, 97, 48, 3, 48)),
        (DARK, (26, 62, 44, 62, 44, 92, 26, 92)),
        (TRIM, (56, 58, 75, 58, 75, 76, 56, 76)),
    ],
    "flower": [
        (DARK, (47, 50, 53, 50, 53, 99, 47, 99)),
        (DARK, (50, 76, 78, 88)),
        *[
            (BODY, (x - 14, y - 14, x + 14, y + 14))
            for x, y in ((50, 15), (72, 31), (64, 56), (36, 56), (28, 31))
        ],
        (TRIM, (37, 25, 63, 51)),
    ],
    "cat": [
        (BODY, (36, 96, 10, 86, 4, 52, 13, 50, 19, 80, 36, 85)),
        (BODY, (28, 42, 82, 99)),
        (BODY, (38, 28, 38, 1, 54, 14, 64, 14, 80, 1, 80, 28)),
        (BODY, (36, 11, 82, 51)),
        (TRIM, (48, 56, 72, 94)),
        (DARK, (46, 25, 55, 34)),
        (DARK, (63, 25, 72, 34)),
    ],
}
OBJECTS = tuple(SHAPES)
SIDE = 32
CHUNK = 500
MAX_SCENES = 2_000_000  # 6 GB

# Top colour, bottom colour, pattern colour, the pattern's cells (rows, columns), and where it starts to show.
_LOOKS = {
    "sky": ((0.25, 0.52, 0.93), (0.62, 0.82, 0.99), (0.97, 0.98, 1.00), (5, 3), 0.68),
    "grass": ((0.45, 0.72, 0.28), (0.22, 0.52, 0.18), (0.16, 0.40, 0.13), (7, 28), 0.50),
    "water": ((0.05, 0.52, 0.62), (0.02, 0.26, 0.46), (0.42, 0.78, 0.84), (24, 5), 0.62),
    "sand": ((0.95, 0.84, 0.60), (0.85, 0.68, 0.42), (0.74, 0.57, 0.35), (14, 14), 0.58),
    "night": ((0.04, 0.04, 0.18), (0.22, 0.16, 0.40), (1.00, 0.98, 0.80), (32, 32), 0.96),
}
BACKGROUNDS = tuple(_LOOKS)
# Few paints: with many, colour alone tells pictures apart and a contrastive model never learns the shapes.
_BODY_PAINTS = torch.tensor([(0.90, 0.16, 0.14), (0.98, 0.52, 0.10), (0.99, 0.86, 0.18)])
_TRIM_AND_DARK = torch.tensor([(0.97, 0.97, 0.95), (0.24, 0.16, 0.12)])


def generate(count: int, prevalence: float = 0.6, seed: int = 0) -> Split:
    """`count` scenes; the objects take turns. A longer set begins with the shorter one.

    `prevalence` is the share of sky. The other backgrounds split the rest.
    """
    return with_backdrops(count, prevalence, seed)[0]


def with_backdrops(count: int, prevalence: float = 0.6, seed: int = 0) -> tuple[Split, Tensor]:
    """`generate`, and [N, 32, 32]: how much of each pixel is background, from 0 to 1."""
    if not 1 <= count <= MAX_SCENES:
        raise UserError(f"the count of scenes must be positive and {MAX_SCENES:,} at most; got {count:,}")
    if not 0 <= prevalence <= 1:
        raise UserError(f"the share of sky backgrounds must be between 0 and 1; got {prevalence}")
    other = (1 - prevalence) / (len(BACKGROUNDS) - 1)
    shares = torch.tensor([prevalence if name == "sky" else other for name in BACKGROUNDS])
    labels = torch.arange(CHUNK) % len(OBJECTS)
    chunks = []
    for index in range(math.ceil(count / CHUNK)):
        generator = torch.Generator().manual_seed(seed * 100_003 + index)
        backgrounds = torch.multinomial(shares, CHUNK, replacement=True, generator=generator)
        chunks.append((*_paint(labels, backgrounds, generator), labels, backgrounds))
    images, showing, labels, backgrounds = (torch.cat(parts)[:count] for parts in zip(*chunks, strict=True))
    return Split(images, labels, backgrounds), showing


@functools.lru_cache(maxsize=2)
def dataset(train_size: int, test_size: int, sky_prevalence: float) -> Dataset:
    train, test = generate(train_size, sky_prevalence, seed=0), generate(test_size, sky_prevalence, seed=1)
    return Dataset("scenes", train, test, OBJECTS, BACKGROUNDS)


def render(objects: Tensor, backgrounds: Tensor, generator: torch.Generator) -> Tensor:
    """Paint [N] object indices on [N] background indices: uint8 [N, 32, 32, 3]."""
    return _paint(objects, backgrounds, generator)[0]


def _paint(objects: Tensor, backgrounds: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    n = len(objects)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(n, *shape, generator=generator)

    angle, zoom, mirror = uniform(-0.55, 0.55), 1 / uniform(0.55, 0.92), uniform(-1, 1).sign()
    cos, sin = angle.cos() * zoom, angle.sin() * zoom
    shift = uniform(-1, 1, 2) * (zoom[:, None] - 1)  # keeps the object in the frame
    placement = torch.stack([cos * mirror, -sin * mirror, shift[:, 0], sin, cos, shift[:, 1]], 1)
    grid = F.affine_grid(placement.view(n, 2, 3), [n, 3, SIDE, SIDE], align_corners=False)
    parts = F.grid_sample(_masks()[objects], grid, align_corners=False)  # [N, part, H, W]

    body = _BODY_PAINTS[torch.randint(len(_BODY_PAINTS), (n, 1), generator=generator)]
    paints = torch.cat([body, _TRIM_AND_DARK.expand(n, 2, 3)], dim=1)  # [N, part, 3]
    figure = torch.einsum("nphw,npc->nchw", parts, paints + uniform(-0.06, 0.06, 3, 3))

    showing = 1 - parts.sum(dim=1, keepdim=True)  # [N, 1, H, W]
    picture = figure + showing * _backdrops(backgrounds, generator)
    picture = picture * uniform(0.88, 1.05, 1, 1, 1)
    return (picture.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous(), showing[:, 0].half()


def _backdrops(backgrounds: Tensor, generator: torch.Generator) -> Tensor:
    canvas = torch.empty(len(backgrounds), 3, SIDE, SIDE)
    height = torch.linspace(0, 1, SIDE)[:, None]
    for index, (*colours, cells, onset) in enumerate(_LOOKS.values()):
        top, bottom, pattern = torch.tensor(colours)[..., None, None]
        chosen = backgrounds == index
        noise = torch.rand(int(chosen.sum()), 1, *cells, generator=generator)
        noise = F.interpolate(noise, size=SIDE, mode="bicubic")
        canvas[chosen] = top.lerp(bottom, height).lerp(pattern, ((noise - onset) / (1 - onset)).clamp(0, 1))
    return canvas + 0.08 * (torch.rand(len(canvas), 3, 1, 1, generator=generator) - 0.5)


@functools.cache
def _masks() -> Tensor:
    """[objects, 3, 32, 32] in [0, 1]: how much of each pixel is body, trim and dark."""
    drawn = []
    for shapes in SHAPES.values():
        canvas = Image.new("RGB", (400, 400))
        pen = ImageDraw.Draw(canvas)
        for part, points in shapes:
            (pen.ellipse if len(points) == 4 else pen.polygon)([4 * p for p in points], fill=part)
        drawn.append(np.asarray(canvas.resize((32, 32), Image.Resampling.BOX)))
    return torch.from_numpy(np.stack(drawn)).permute(0, 3, 1, 2) / 255
