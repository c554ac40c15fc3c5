"""A run that is about to start or resume: its final settings, its data and the backbone that it freezes."""

import dataclasses
import functools
from typing import Any

import torch

from ..config import BUILT_IN, Config
from ..data import Dataset, ReadingRules
from ..parts import pretrained, registry
from ..readers import load_data
from ..readers.copies import Seen
from ..system import UserError, hardware
from ..system.locations import code_hash, commit
from .folder import FORMAT_VERSION, Run, without_seen
from .settings import for_data, on_backbone_of


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    data: Dataset
    device: torch.device
    source: Run | None = None  # the run to take the frozen backbone from
    frozen_weights: str = ""  # a hash of that run's weights
    seen_by_backbone: Seen = dataclasses.field(default_factory=Seen)  # its training images
    description: pretrained.Description = dataclasses.field(default_factory=dict)  # of a pretrained backbone
    imported: dict[str, str] | None = None  # the name and hash of a checkpoint of the authors' code

    @functools.cached_property
    def unseen_data(self) -> Dataset:
        """The data, without the test images that the frozen backbone was trained on."""
        return without_seen(self.data, self.seen_by_backbone, self.config)

    @functools.cached_property
    def standardiser_epsilon(self) -> float | None:
        """For a user's embeddings, batch norm's 1e-5 is taken relative to their least variance."""
        if self.data.train.views is None or not self.config.standardise or self.data.reading.old:
            return None
        variances = self.data.train.views.var(dim=(0, 1))
        return 1e-5 * min(variances[variances > 0].tolist(), default=1.0)

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        """The contents of run.json."""
        manifest = {
            "format_version": FORMAT_VERSION,
            "commit": commit(),
            "code": code_hash(),
            "parts": registry.registered_parts(self.config),
            "config": dataclasses.asdict(self.config),
            "data_fingerprint": self.data.fingerprint(),
            "book_order": self.data.reading.book_order,
            "levels": self.data.reading.levels,
            "frozen_weights": self.frozen_weights,
            "train_images": len(self.data.train),
            "hardware": hardware.describe(self.device),
            "dtype": hardware.precision_name(self.config.precision, self.device),
            "torch": torch.__version__,
        }
        if self.description:
            manifest["pretrained"] = self.description
        if self.standardiser_epsilon:
            manifest["standardiser_epsilon"] = self.standardiser_epsilon
        if self.imported:
            manifest["imported"] = self.imported
        return manifest


def prepare(config: Config, device: torch.device, earlier: Run | None, source: Run | None) -> Job:
    """Read the data, by the rules of the `earlier` run if that is to be resumed, and settle the settings."""
    frozen_weights, seen = "", Seen()
    if source:
        _check_source(source, config)
        config = on_backbone_of(source, config)
        frozen_weights = source.weights_digest()
        seen = source.seen_by_backbone if source.config.frozen else source.images_seen  # its head is not used
    elif earlier and config.frozen_from:  # it holds the frozen weights itself
        config = on_backbone_of(earlier, config)
        frozen_weights, seen = earlier.manifest.get("frozen_weights", ""), earlier.seen_by_backbone
    if earlier:
        description, reading = earlier.description, earlier.reading
    else:
        description = (source and source.description) or pretrained.describe(config)
        reading = ReadingRules(preprocessing=pretrained.preprocessing_in(description))
    data = load_data(config, reading)
    return Job(for_data(config, data), data, device, source, frozen_weights, seen, description)


def _check_source(source: Run, config: Config) -> None:
    if not source.finished:
        raise UserError(f"frozen_from names {source.folder}, which has not finished training")
    same_data = config.data in BUILT_IN and config.data == source.config.data
    if same_data and config.holdout > source.config.holdout:
        raise UserError(
            f"{source.folder} held out {source.config.holdout} images, and may have trained on any more"
        )
