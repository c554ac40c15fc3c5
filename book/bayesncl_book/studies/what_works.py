"""The studies of the chapter "What works". The protocol has their rules and predictions."""

from typing import Any

from bayesncl_book.studies import measures, tiny_imagenet
from bayesncl_book.studies.design import Arms, Study
from bayesncl_lite.data.neighbours import nearest_others
from bayesncl_lite.runs.encoding import split_features
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.runs.rows import floor_of
from bayesncl_lite.scoring.controls import thinned
from bayesncl_lite.scoring.detection import detection
from bayesncl_lite.scoring.table import class_scores

HELD = {"held": 16 / 256, "sparse": 4 / 256}  # the density that decides, and a much lower one
TOP_IMAGES = 6
KEPT = ("detection", "detection_shuffled", "purity", "usable", "density", "blank", "retrieval_p5")


def at_equal_density(run: Run) -> dict[str, float]:
    """`held.<score>` and `sparse.<score>`; with neighbours, also `untrained.<score>` and `same_class`."""
    g, labels, columns = run.encode().g, measures.labels_of(run), dict[str, float]()
    for prefix, density in HELD.items():
        scores = class_scores(thinned(g, density), labels, KEPT, retrieval=True)
        columns |= {f"{prefix}.{name}": value for name, value in scores.items()}
    classes = run.data.train.labels
    if run.config.neighbours and not run.config.is_baseline and classes is not None:
        floor = floor_of(run, HELD["held"])
        columns |= {f"untrained.{name}": floor[name] for name in KEPT}
        nearest = nearest_others(split_features(run.model, run.data.train), run.config, progress=False)
        columns["same_class"] = 100 * (classes[nearest] == classes[:, None]).float().mean().item()
    return columns


def with_top_images(run: Run) -> dict[str, float | str]:
    """Also each class's detection at the deciding density, and the top test images of its best dimension."""
    g, labels = thinned(run.encode().g, HELD["held"]), measures.labels_of(run)
    found = detection(g, labels)
    top = g[:, found.precision.argmax(dim=1)].topk(TOP_IMAGES, dim=0).indices.T  # [classes, TOP_IMAGES]
    return {
        **at_equal_density(run),
        "class_detection": measures.packed(found.by_class.tolist(), 1),
        "top_images": measures.packed(top.flatten().tolist()),
        "top_labels": measures.packed(labels[top].flatten().tolist()),
    }


# Ten tries for each method. The last four of each were added after the first six had run on CIFAR-100's
# held-out images, where the best tries lay at an edge of their grids.
_NEIGHBOURS = [(10, 1_000, 0.2), (5, 1_000, 0.2), (20, 1_000, 0.2), (10, 400, 0.2), (10, 1_000, 0.3)]
_NEIGHBOURS += [(10, 400, 0.3), (10, 1_000, 0.15), (10, 1_000, 0.1), (20, 1_000, 0.1), (10, 2_500, 0.15)]
_K_MEANS = [(active, name) for name in ("standardised", "raw") for active in (16, 32, 64)]
_K_MEANS += [(active, "standardised") for active in (8, 12, 20, 24)]
_AUTOENCODER = [
    (active, *rest) for active in (16, 32) for rest in ((1_000, 1e-3), (1_000, 5e-3), (4_000, 1e-3))
]
_AUTOENCODER += [(16, 1_000, 0.02), (16, 1_000, 0.05), (16, 400, 0.02), (8, 1_000, 0.02)]
TRIES: Arms = {
    **{
        f"neighbours: {k}, {steps} steps, tau {tau}": {"neighbours": k, "steps": steps, "temperature": tau}
        for k, steps, tau in _NEIGHBOURS
    },
    **{
        f"k-means: {active} active, {name}": {
            "method": "kmeans",
            "active": active,
            "standardise": name != "raw",
        }
        for active, name in _K_MEANS
    },
    **{
        f"autoencoder: {active} active, {steps} steps at {rate:g}": {
            "method": "autoencoder",
            "active": active,
            "steps": steps,
            "autoencoder_rate": rate,
        }
        for active, steps, rate in _AUTOENCODER
    },
}
SIZES = {"train_size": 5_000, "test_size": 5_000}
# What the tries start from, whatever the preset then becomes.
BEFORE_THE_CHOICE = {
    "method": "ncl",
    "max_epochs": 0,
    "neighbours": 10,
    "steps": 1_000,
    "temperature": 0.2,
    "active": 16,
    "autoencoder_rate": 1e-3,
}


def _on_both(name: str, question: str, arms: Arms, **rest: Any) -> dict[str, Study]:
    usual: dict[str, Any] = {"preset": "photos", "measure": at_equal_density, **rest}
    return {
        name: Study(question, arms, **usual),
        f"{name}_tiny": Study(
            "The same on Tiny ImageNet. Needs --data.",
            arms,
            ("tiny-imagenet",),
            prepare=tiny_imagenet.packed,
            **usual,
        ),
    }


STUDIES = _on_both(
    "photos_choice",
    "Which settings of each method detect classes best on held-out training images?",
    TRIES,
    changes=SIZES | BEFORE_THE_CHOICE | {"holdout": 2_500},
    seeds=lambda dataset, arm: 1,
)
WINNERS: Arms = {
    "neighbours": TRIES["neighbours: 10, 2500 steps, tau 0.15"],
    "k-means": TRIES["k-means: 16 active, standardised"],
    "autoencoder": TRIES["autoencoder: 16 active, 1000 steps at 0.005"],
}
FINAL: Arms = {
    "NCL with two views": {"neighbours": 0, "cached_views": 3},
    "neighbours": WINNERS["neighbours"],
    "neighbours with the gate": {**WINNERS["neighbours"], "method": "bayesncl"},
    "k-means": WINNERS["k-means"],
    "autoencoder": WINNERS["autoencoder"],
}
STUDIES |= _on_both(
    "photos",
    "On frozen DINOv2, do neighbours as partners detect classes better than k-means and an autoencoder?",
    FINAL,
    measure=with_top_images,
    changes=SIZES | BEFORE_THE_CHOICE,
)
STUDIES["photos_small"] = Study(
    "Do they on the book's small backbone, where few neighbours share a class?",
    {arm: settings for arm, settings in FINAL.items() if "gate" not in arm},
    preset="photos",
    measure=at_equal_density,
    changes=BEFORE_THE_CHOICE
    | {"backbone": "small", "frozen_from": "cl", "image_size": 32, "normalisation": "plain"}
    | {"train_size": 25_000, "test_size": 5_000},
)
STUDIES["photos_few"] = Study(
    "Which of the two leaders does better on held-out training images, with a small folder of ten classes?",
    {
        f"{arm}, {size} images": {**settings, "train_size": size}
        for size in (240, 1_200)
        for arm, settings in (
            ("neighbours", WINNERS["neighbours"]),
            ("k-means", WINNERS["k-means"]),
            ("k-means with 32 centres", {**WINNERS["k-means"], "dimensions": 32, "active": 2}),
            # Added after the three above had run, when 2,500 steps proved too many for 1,200 images.
            ("k-means with 128 centres", {**WINNERS["k-means"], "dimensions": 128, "active": 8}),
            *(
                (f"neighbours for {n} epochs", {**WINNERS["neighbours"], "steps": n * max(1, size // 256)})
                for n in (150, 400)
            ),
        )
    },
    ("cifar10",),
    preset="photos",
    measure=at_equal_density,
    changes=BEFORE_THE_CHOICE | {"holdout": 500},
    seeds=lambda dataset, arm: 1,
)
