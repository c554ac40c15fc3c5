"""Data sets by name or by path."""

import dataclasses
import warnings
from collections import Counter
from pathlib import Path

from ..config import BUILT_IN, Config
from ..data import cifar, scenes
from ..data.dataset import Dataset, ReadingRules, Split, balanced_order, proportional_order
from ..system import UserError
from . import archives, old_runs, own_data, splitting
from .preprocessing import preprocessing_of
from .tables import Table


def default_data() -> str:
    """`cifar10` if it is in the data folder, else `scenes`."""
    return "cifar10" if cifar.is_present("cifar10") else "scenes"


def load_data(
    config: Config, reading: ReadingRules | None = None, record: splitting.SplitRecord | None = None
) -> Dataset:
    """The data that `config` names, cut to its sizes. Given a run's `record`, the images that it had."""
    whole = _with_class_names(_read(config, reading or ReadingRules(), record), config)
    train, test = whole.train, whole.test
    if config.holdout:
        if config.holdout > len(train) - 2:
            raise UserError(f"holdout {config.holdout} leaves too few of the {len(train)} training images")
        # The end of a balanced order holds only the largest class, and a user's classes may differ in size.
        order = (balanced_order if config.data in BUILT_IN else proportional_order)(train.labels, len(train))
        train, test = train.take(order[: -config.holdout]), train.take(order[-config.holdout :])
        test = splitting.unseen(test, splitting.copies_of(train, test), config.data)
    dataset = dataclasses.replace(
        whole, train=train.subset(config.train_size), test=test.subset(config.test_size)
    )
    if not record or record == (now := splitting.record_of(dataset)):
        return dataset
    dataset = splitting.as_recorded(whole, record, config.data, files=Path(config.data).is_dir())
    if record["test"] and splitting.hashes_in(record) != splitting.hashes_in(now):
        warnings.warn(
            f"{config.data} has changed since training; the run keeps its own test set, of which "
            f"{len(dataset.test):,} of {len(record['test']):,} images are left",
            stacklevel=2,
        )
    return dataset


def load_all(config: Config, reading: ReadingRules) -> Split:
    """Every readable image of a user's data, whatever the sizes and the split."""
    return _own(config, reading).whole


def reading_for(config: Config, reading: ReadingRules | None = None) -> ReadingRules:
    """`reading` with the preprocessing of the backbone, unless it has one or is that of an old run."""
    reading = reading or ReadingRules()
    if reading.preprocessing or reading.old:
        return reading
    return dataclasses.replace(reading, preprocessing=preprocessing_of(config.backbone))


def stored_side(config: Config, reading: ReadingRules) -> int:
    """The side of an image as it is stored, with any margin around the view: 256 px for 224."""
    if reading.preprocessing:
        return reading.preprocessing.side(config.image_size)
    if config.data in BUILT_IN:
        return 32
    return config.image_size if config.image_size <= 64 else round(config.image_size * 8 / 7)


def _read(config: Config, reading: ReadingRules, record: splitting.SplitRecord | None) -> Dataset:
    if (config.classes or config.labels) and (config.data in BUILT_IN or Path(config.data).is_file()):
        use = "classes picks among class folders" if config.classes else "labels is for a folder of images"
        raise UserError(f"{use}, but {config.data} is not a folder")
    if config.data in BUILT_IN:
        return dataclasses.replace(_built_in(config, reading), reading=reading)
    own = _own(config, reading)
    if reading.old and reading.old.keeps_split:
        return old_runs.split(own)
    # Holding out is for the scores that need labels, and is too late for labels that come after training.
    for_labels = bool(own.classes) and not (record and not record["test"])
    needs_test = for_labels or own.source.divided
    dataset = own.split(own.near_copies(), needs_test) if needs_test or config.holdout else own.unsplit()
    return splitting.scorable(dataset, own.path, needs_test)


def _own(config: Config, reading: ReadingRules) -> own_data.OwnData:
    path = Path(config.data).expanduser()
    if not path.exists():
        raise UserError(f"data must be {', '.join(BUILT_IN)} or a path that exists; got {config.data!r}")
    if not (path.is_dir() or archives.is_archive(path)):
        kinds = f"{', '.join(archives.SUFFIXES[:-1])} or {archives.SUFFIXES[-1]}"
        raise UserError(f"data must be a folder of images or a file that ends in {kinds}; got {path}")
    source_at = old_runs.source_at if reading.old else own_data.source_at
    source = source_at(path, config, reading)
    if not source.matrices:
        reading = reading_for(config, reading)
    return own_data.read(path, source, stored_side(config, reading), reading)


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
    path = cifar.archive_path(name)
    if not path.exists():
        return cifar.read_download(name)
    if ready := cifar.read_archive(name):
        return ready
    own = _own(Config(data=str(path), image_size=cifar.SIDE), ReadingRules())
    return own.split(own.near_copies())


def _with_class_names(data: Dataset, config: Config) -> Dataset:
    if not config.class_names:
        return data
    return dataclasses.replace(data, classes=_shown_names(data.classes, Path(config.class_names)))


def _shown_names(classes: tuple[str, ...], path: Path) -> tuple[str, ...]:
    """The first of each list of synonyms. Where two classes get one name, the old name is added."""
    given = {row.cells[0]: row.cells[1].split(",")[0] for row in Table(path) if len(row.cells) > 1}
    if given.keys().isdisjoint(classes):
        raise UserError(f"the first column of {path} holds none of the classes, such as {classes[:1]}")
    names = [given.get(name) or name for name in classes]
    counts = Counter(names)
    return tuple(
        new if counts[new] == 1 else f"{new} ({old})" for old, new in zip(classes, names, strict=True)
    )
