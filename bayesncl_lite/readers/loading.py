"""Data sets by name or by path."""

import dataclasses
from collections import Counter
from pathlib import Path

from ..config import BUILT_IN, Config
from ..data import cifar, scenes
from ..data.dataset import Dataset, ReadingRules, balanced_order, proportional_order
from ..system import UserError
from . import archives, decoding, folders, splitting
from .tables import Table


def default_data() -> str:
    """`cifar10` if it is in the data folder, else `scenes`."""
    return "cifar10" if cifar.is_present("cifar10") else "scenes"


def load_data(
    config: Config, reading: ReadingRules | None = None, record: splitting.SplitRecord | None = None
) -> Dataset:
    """The data that `config` names, cut to its sizes. Given a run's `record`, the images that it had."""
    whole = _read(config, reading or ReadingRules())
    if config.class_names:
        whole = dataclasses.replace(whole, classes=_shown_names(whole.classes, Path(config.class_names)))
    train, test = whole.train, whole.test
    if config.holdout:
        if config.holdout > len(train) - 2:
            raise UserError(f"holdout {config.holdout} leaves too few of the {len(train)} training images")
        # The end of a balanced order holds only the largest class, and a user's classes may differ in size.
        order = (balanced_order if config.data in BUILT_IN else proportional_order)(train.labels, len(train))
        train, test = train.take(order[: -config.holdout]), train.take(order[-config.holdout :])
        test = splitting.unseen(test, train.hashes or (), config.data)
    dataset = dataclasses.replace(
        whole, train=train.subset(config.train_size), test=test.subset(config.test_size)
    )
    if record and record != splitting.record_of(dataset):
        return splitting.as_recorded(whole, record, config.data)
    return dataset


def stored_side(config: Config) -> int:
    """Large images keep a margin for the central crop: 256 px for 224. Small ones are kept whole."""
    if config.data in BUILT_IN:
        return 32
    return config.image_size if config.image_size <= 64 else round(config.image_size * 8 / 7)


def _read(config: Config, reading: ReadingRules) -> Dataset:
    path = Path(config.data).expanduser()
    if (config.classes or config.labels) and (config.data in BUILT_IN or path.is_file()):
        use = "classes picks among class folders" if config.classes else "labels is for a folder of images"
        raise UserError(f"{use}, but {config.data} is not a folder")
    if config.data in BUILT_IN:
        return dataclasses.replace(_built_in(config, reading), reading=reading)
    if not path.exists():
        raise UserError(f"data must be {', '.join(BUILT_IN)} or a path that exists; got {config.data!r}")
    if not (path.is_dir() or archives.is_archive(path)):
        raise UserError(f"data must be a folder of images or an .npz or .npy file; got {path}")
    if archives.views_width(path):
        return splitting.scorable(archives.read_views(path, reading), path)
    if path.is_dir():
        source = folders.for_training(path, config.classes, config.labels, reading)
    else:
        source = archives.read(path, reading)
    dataset = decoding.decoded(source, path, stored_side(config), reading, (config.classes, config.labels))
    return splitting.scorable(dataset, path)


def _built_in(config: Config, reading: ReadingRules) -> Dataset:
    if config.image_size != 32 and not config.pretrained:
        raise UserError(f"{config.data} has 32 px images, but image_size is {config.image_size}")
    if config.data == "scenes":
        sizes = (config.train_size or 25_000) + config.holdout, config.test_size or 10_000
        return scenes.dataset(*sizes, config.sky_prevalence)
    data = read_cifar(config.data)
    return cifar.in_book_order(data) if reading.book_order else data


def read_cifar(name: str) -> Dataset:
    """An archive in another form than the usual one is read as any user's file is."""
    path, rules = cifar.archive_path(name), ReadingRules()
    if not path.exists():
        return cifar.read_download(name)
    return cifar.read_archive(name) or decoding.decoded(archives.read(path, rules), path, cifar.SIDE, rules)


def _shown_names(classes: tuple[str, ...], path: Path) -> tuple[str, ...]:
    """Of a list of synonyms the first is shown. Two classes of one name keep their own beside it."""
    given = {row.cells[0]: row.cells[1].split(",")[0] for row in Table(path) if len(row.cells) > 1}
    if given.keys().isdisjoint(classes):
        raise UserError(f"the first column of {path} holds none of the classes, such as {classes[:1]}")
    names = [given.get(name) or name for name in classes]
    counts = Counter(names)
    return tuple(
        new if counts[new] == 1 else f"{new} ({old})" for old, new in zip(classes, names, strict=True)
    )
