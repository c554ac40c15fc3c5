"""Fills in the templates. A page has its style, script and pictures inside it, so it needs no network."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..readers.pictures import data_url
from ..system.files import write_atomically

TEMPLATES = Path(__file__).with_name("templates")


def rendered(template: str, **content: Any) -> str:
    """Text in `content` is escaped, so it stays text."""
    import jinja2  # only a page needs it

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["counted"] = counted
    return environment.get_template(template).render(content, isfinite=math.isfinite)


def write_page(path: Path, text: str) -> Path:
    write_atomically(path, text.encode(errors="backslashreplace"))
    return path


def counted(count: int, noun: str) -> str:
    """As in "1 kind" and "1,000 pictures"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def thumbnail(pixels: np.ndarray, side: int) -> str:
    """uint8 [H, H, 3] as a JPEG data URL of at most `side` pixels."""
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    return data_url(image, "jpeg", quality=90 if image.width <= 64 else 70, optimize=True)
