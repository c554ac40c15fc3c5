"""What a report is about: every picture of a run or an audit, with its name, label and features."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..auditing.audits import Audit, audit_classes
from ..data import ReadingRules
from ..data.dataset import UNLABELLED
from ..metrics import ACTIVE
from ..readers import objects
from ..readers.joining import Rows, paired
from ..readers.labels import class_numbers
from ..readers.source import warn_of_images
from ..runs.embedding import embed_all
from ..runs.folder import Run
from ..scoring.kinds import kinds_of
from ..system import UserError

SIDE = 128  # of the pictures on a card


@dataclass(frozen=True)
class Collection:
    """Row i of every tensor belongs to `names[i]`."""

    names: Sequence[str]
    features: Tensor  # [N, K]
    pictures: Callable[[], Iterable[tuple[int, np.ndarray]]] | None  # each row with its uint8 [H, H, 3]
    labels: Tensor | None = None  # [N] numbers of `classes`, or UNLABELLED
    classes: Sequence[str] = ()
    scored: Tensor | None = None  # the rows that `audit` is about; of a run, those held out
    audit: Audit | None = None
    h: Tensor | None = None  # [N, D] from a run's backbone
    z: Tensor | None = None  # [N, K] before the gate, if there is one
    is_open: Tensor | None = None  # [N, K]
    joined_by: str = ""  # how an audit's images were matched to its rows

    @functools.cached_property
    def kinds(self) -> Tensor:
        return kinds_of(self.features)

    def strongest(self, count: int) -> list[list[int]]:
        """For each feature, up to `count` rows on which it fires most."""
        values, rows = self.features.T.float().topk(min(count, len(self.features)))
        return [each[fires].tolist() for each, fires in zip(rows, values > ACTIVE, strict=True)]

    def feature_name(self, feature: int) -> str:
        """Its column's heading, if the features came in a table."""
        if self.audit is not None and "name" in self.audit.dimensions:
            return str(self.audit.dimensions["name"][feature])
        return str(feature)


def of_run(run: Run, device: str) -> Collection:
    split, embedding = embed_all(run, device)
    scored, audit, has_gate = None, None, bool((embedding.alpha < 1).any())
    labels = split.labels if run.data.held_out else None  # else they came too late to be scored
    if labels is not None:
        scored = torch.arange(len(run.data.test))
        audit = audit_classes(embedding.features[scored], labels[scored], run.data.classes)
    return Collection(
        embedding.names,
        embedding.features,
        None if run.config.stored else lambda: enumerate(split.images.numpy()),
        labels,
        () if labels is None else run.data.classes,
        scored,
        audit,
        h=embedding.backbone,
        z=embedding.z if has_gate else None,
        is_open=embedding.gates > 0.5 if has_gate else None,
    )


def of_audit(audit: Audit, images: object) -> Collection:
    """`images` are joined to the audit's rows by name, or else taken in order."""
    assert audit.features is not None, "`audit` keeps them"
    source = objects.source_of(images, SIDE, ReadingRules())
    if source.width:
        raise UserError("a report shows pictures, but images= holds features")
    listed = [entry.name for entry in source.entries]
    in_folder = any(path.is_dir() for path in objects.paths_in(images))
    files = Rows(np.array(listed), {"file names": listed} if in_folder else {})
    files, columns = paired(Rows(audit.features, audit.names), files, "images")
    names = files.values.tolist()

    def pictures() -> Iterable[tuple[int, np.ndarray]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            rows.setdefault(name, []).append(row)
        for entry, pixels in source.squares(SIDE, ReadingRules()):
            yield from ((row, pixels) for row in rows.get(entry.name, ()))
        warn_of_images(source.skipped, [], "the images")

    classes, labels, scored = audit.class_counts.index.tolist(), None, None
    if classes:
        labels = class_numbers(audit.labels, classes)
        scored = (labels != UNLABELLED).nonzero()[:, 0]
    joined_by = columns or "position"
    return Collection(names, audit.features, pictures, labels, classes, scored, audit, joined_by=joined_by)
