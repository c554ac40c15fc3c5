"""The chapter "What works": its records as figures and tables, and the features that it trains on."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from bayesncl_book import tables
from bayesncl_book.studies.measures import unpacked
from bayesncl_book.studies.what_works import TOP_IMAGES
from bayesncl_lite import plots
from bayesncl_lite.config import Config
from bayesncl_lite.data import cifar
from bayesncl_lite.display.comparison import seeds_by_arm
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs.encoding import split_features
from bayesncl_lite.scoring.paired import above, effects, mean_and_spread
from bayesncl_lite.scoring.table import SCORES

SETTINGS = {
    "CIFAR-100": "photos",
    "Tiny ImageNet": "photos_tiny",
    "CIFAR-100, small backbone": "photos_small",
}
ON_DINOV2 = list(SETTINGS)[:2]
SAMPLE, SAMPLE_CLASSES = Path(__file__).with_name("dinov2-features.npz"), 20
STUDY_IMAGES = Config.preset("photos", data="cifar100", train_size=5_000, test_size=5_000)


def rows(setting: str, prefix: str = "held.") -> pd.DataFrame:
    """A setting's runs, by default with the scores at the deciding density in place of the plain ones."""
    found = tables.rows_of(SETTINGS[setting])
    return tables.scored(found, prefix) if prefix else found


def lead(setting: str, arm: str, over: str, score: str = "detection", prefix: str = "held.") -> pd.Series:
    """One arm's score minus another's, by seed."""
    return effects(rows(setting, prefix), above(arm, over, score))


def ranking() -> Figure:
    """Detection of every run on DINOv2, beside its chance level."""
    figure, axes = plt.subplots(1, len(ON_DINOV2), figsize=(7, 2.3), sharey=True)
    for axis, setting in zip(axes, ON_DINOV2, strict=True):
        seeds_by_arm(axis, rows(setting), "detection")
        axis.set(title=setting, xlim=(0, 50))
    return figure


def table(
    setting: str, scores: tuple[str, ...] = ("detection", "purity", "retrieval_p5", "density")
) -> pd.DataFrame:
    """Mean ± standard deviation over the seeds, with an untrained head last."""
    arms = dict(list(rows(setting).groupby("arm", sort=False)))
    arms["untrained head"] = rows(setting, "untrained.").query("arm == 'neighbours'")
    return pd.DataFrame(
        {
            SCORES[name].heading: {
                arm: mean_and_spread(runs[name], SCORES[name].places).replace("\n", " ")
                for arm, runs in arms.items()
            }
            for name in scores
        }
    )


def small_folders() -> pd.DataFrame:
    """Detection on held-out training images, as trained and at the deciding density, by arm and size."""
    found = tables.rows_of("photos_few")
    found = found.assign(arm=found.arm.str.partition(",")[0])
    return found.pivot(index="arm", columns="train_images", values=["detection", "held.detection"])


def side_by_side(arms: tuple[str, ...], quantiles: tuple[float, ...] = (0.75, 0.25)) -> Figure:
    """Seed 0's top test images of each method's best dimension, for the classes at these ranks of detection.

    Without CIFAR-100, a tile says only whether its image is of the class.
    """
    runs = rows("CIFAR-100").query("seed == 0").set_index("arm").loc[list(arms)]
    detection = unpacked(runs.class_detection)  # [arms, classes]
    top, labels = (
        unpacked(runs[k]).astype(int).reshape(len(arms), -1, TOP_IMAGES) for k in ("top_images", "top_labels")
    )
    chosen = detection.mean(axis=0).argsort()[[round(q * (detection.shape[1] - 1)) for q in quantiles]]
    images = load_data(STUDY_IMAGES).test.images if cifar.is_present("cifar100") else None
    figure, axes = plt.subplots(len(arms), len(chosen), figsize=(7, 0.5 + 0.55 * len(arms)), squeeze=False)
    for (row, column), axis in np.ndenumerate(axes):
        label = chosen[column]
        for place, (image, shown) in enumerate(zip(top[row, label], labels[row, label], strict=True)):
            tile = np.full((1, 1, 3), 0.85) if images is None else images[image].numpy()
            axis.imshow(tile, extent=(place, place + 0.95, 0, 0.95))
            if shown != label:
                axis.plot(place + 0.8, 0.8, "X", color=plots.VERMILION, markeredgecolor="white", markersize=9)
        axis.set(xlim=(0, TOP_IMAGES), ylim=(0, 0.95), xticks=[], yticks=[], frame_on=False)
        if column == 0:
            axis.set_ylabel(arms[row], rotation=0, ha="right", va="center", fontsize=9)
        if row == 0:
            axis.set_title(np.load(SAMPLE)["classes"][label].replace("_", " "))
    return figure


def sample() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """DINOv2's features [N, 384] of the study's training and test images in 20 classes, each with labels."""
    with np.load(SAMPLE) as arrays:
        train, test = (torch.from_numpy(arrays[split]).float() for split in ("train", "test"))
        return train, torch.from_numpy(arrays["train_labels"]), test, torch.from_numpy(arrays["test_labels"])


def save_sample() -> None:
    """Write SAMPLE again: every fifth class of CIFAR-100, in half precision."""
    data, model = load_data(STUDY_IMAGES), Encoder.of(STUDY_IMAGES)
    arrays, every = {"classes": np.array(data.classes)}, len(data.classes) // SAMPLE_CLASSES
    for name, split in (("train", data.train), ("test", data.test)):
        assert split.labels is not None
        kept = split.labels % every == 0
        arrays[name] = split_features(model, split)[kept].half().numpy()
        arrays[f"{name}_labels"] = (split.labels[kept] // every).numpy()
    np.savez_compressed(SAMPLE, **arrays)  # type: ignore[arg-type]


def in_brief() -> str:
    """The README's sentence."""
    first, second = (rows(setting).groupby("arm").detection.mean() for setting in ON_DINOV2)

    def both(arm: str) -> str:
        return f"{first[arm]:.0f}% and {second[arm]:.0f}%"

    return (
        f"On CIFAR-100 and Tiny ImageNet, its best dimension finds a class with an average precision of "
        f"{both('neighbours')}. NCL with two views of one picture gets {both('NCL with two views')}, "
        f"and a sparse autoencoder {both('autoencoder')}. "
        f"Plain k-means (`--method kmeans`) does as well as neighbours, with {both('k-means')}."
    )


if __name__ == "__main__":
    plt.style.use([plots.STYLE, {"svg.fonttype": "none", "svg.hashsalt": "what-works"}])
    ranking().savefig(sys.argv[1], facecolor="white", metadata={"Date": None, "Description": in_brief()})
    print(in_brief())
