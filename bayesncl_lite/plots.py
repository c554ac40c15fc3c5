"""The book's figure style, and the pictures that several chapters draw."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from torch import Tensor

# Okabe and Ito's colour-blind-safe palette. `explorers/base.css` has the same values.
BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, GREY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#7F7F7F",
)
METHOD_NAMES = {
    "cl": "CL",
    "ncl": "NCL",
    "topk": "Top-k",
    "bayesncl": "BayesNCL",
    "ipw": "IPW",
    "kmeans": "k-means",
    "autoencoder": "autoencoder",
}
METHOD_COLOURS = {
    "untrained": GREY,
    "CL": ORANGE,
    "NCL": BLUE,
    "Top-k": GREEN,
    "Gumbel": PINK,
    "BayesNCL": VERMILION,
    "IPW": GREEN,
    "starts open": GREEN,
    "k-means": ORANGE,
    "autoencoder": PINK,
}
STYLE: dict[Any, Any] = {
    "figure.figsize": (7, 3),
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": plt.cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, GREY]),
    "legend.frameon": False,
    "image.cmap": "viridis",
}


def colour(method: str) -> str:
    """A method's colour, by its setting (`ncl`) or its name (`NCL`)."""
    return METHOD_COLOURS[METHOD_NAMES.get(method, method)]


def arm_colour(arm: str, method: str = "bayesncl") -> str:
    """The colour of the method that an arm is named after, or else of `method`."""
    return METHOD_COLOURS.get(arm) or METHOD_COLOURS.get(arm.split()[0], colour(method))


def image_rows(rows: Sequence[Tensor], labels: Sequence[str] = ()) -> Figure:
    """Rows of uint8 images [n, H, W, 3], each with a label at its left. Rows may differ in length."""
    columns = max(1, *map(len, rows))
    side = min(0.9, 5.8 / columns)
    figure, axes = plt.subplots(len(rows), squeeze=False, figsize=(7, (side + 0.08) * len(rows)))
    for index, (axis, images) in enumerate(zip(axes[:, 0], rows, strict=True)):
        for column, image in enumerate(images):
            axis.imshow(image.numpy(), extent=(column, column + 0.95, 0, 0.95), interpolation="nearest")
        axis.set(xlim=(0, columns), ylim=(0, 0.95), xticks=[], yticks=[], aspect="equal", frame_on=False)
        if labels:
            axis.set_ylabel(labels[index], rotation=0, ha="right", va="center", fontsize=9, parse_math=False)
    return figure


def top_images(features: Tensor, images: Tensor, dimension: int, count: int = 10) -> Tensor:
    """The images on which one of the features [N, K] is largest; fewer if it is seldom positive."""
    values, rows = features[:, dimension].topk(min(count, len(features)))
    return images[rows[values > 0]]
