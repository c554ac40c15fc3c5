"""The sample folder of the chapter "What works", and the explorer in which the power regroups it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
import torch
from torch import Tensor

from bayesncl_book.sheet import Sheet, sheet_explorer
from bayesncl_lite.config import Config
from bayesncl_lite.data import Dataset, cifar
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs.encoding import split_features
from bayesncl_lite.scoring.kinds import count_kinds, kind_f1

SAMPLE = Path(__file__).with_name("dinov2-features.npz")
IMAGES = Config.preset("photos", data="cifar100", train_size=5_000, test_size=100)
EVERY = 5  # the sample takes every fifth class
SHOWN_PER_CLASS = 7


@dataclasses.dataclass(frozen=True)
class Sample:
    """1,000 training images of CIFAR-100 in 20 classes."""

    features: Tensor  # [N, 384] from DINOv2
    labels: Tensor  # [N]
    classes: tuple[str, ...]

    @property
    def images(self) -> Tensor:
        """uint8 [N, 32, 32, 3]. Without CIFAR-100, a tile has only the colour of its class."""
        if cifar.is_present("cifar100"):
            return _chosen(load_data(IMAGES)).train.images
        colours = torch.from_numpy(matplotlib.colormaps["tab20"](self.labels.numpy(), bytes=True))
        return colours[:, None, None, :3].expand(-1, 32, 32, -1)


def sample() -> Sample:
    with np.load(SAMPLE) as arrays:
        features, labels = torch.from_numpy(arrays["features"]).float(), torch.from_numpy(arrays["labels"])
        return Sample(features, labels, tuple(arrays["classes"].tolist()))


def save_sample() -> None:
    """Write SAMPLE again, in half precision."""
    data = _chosen(load_data(IMAGES))
    assert data.train.labels is not None
    features = split_features(Encoder.of(IMAGES), data.train).half().numpy()
    labels = (data.train.labels // EVERY).numpy()
    np.savez_compressed(SAMPLE, features=features, labels=labels, classes=data.classes[::EVERY])


def _chosen(data: Dataset) -> Dataset:
    assert data.train.labels is not None
    return dataclasses.replace(data, train=data.train.where(data.train.labels % EVERY == 0))


def kinds_explorer(kinds_by_power: Mapping[float, Tensor], start: float = 0.6) -> Explorer:
    """The same few pictures of each class, in a box for each kind. The kinds [N] are of the whole sample."""
    folder = sample()
    shown = torch.cat(
        [(folder.labels == label).nonzero()[:SHOWN_PER_CLASS, 0] for label in folder.labels.unique()]
    )
    sheet = Sheet(folder)
    sheet.place(shown.tolist())
    states = [
        {
            "groups": _groups(kinds[shown]),
            "count": count_kinds(kinds),
            "f1": kind_f1(kinds, folder.labels),
            "chance": kind_f1(kinds, folder.labels, shuffled=True),
        }
        for kinds in kinds_by_power.values()
    ]
    hint = f"Each box is one kind. {len(shown)} of the {len(folder.labels):,} pictures are shown."
    if not cifar.is_present("cifar100"):
        hint += " Without CIFAR-100, each is a tile in the colour of its class."
    slider = Slider("power", "Power of the prevalence", list(kinds_by_power), start, hint=hint, paper=1.0)
    return sheet_explorer("kinds", [slider], {"states": states}, "kinds.js", sheet)


def _groups(kinds: Tensor) -> list[list[int]]:
    """The places of the pictures of each kind, largest kind first."""
    groups = [(kinds == kind).nonzero()[:, 0].tolist() for kind in kinds.unique()]
    return sorted(groups, key=len, reverse=True)
