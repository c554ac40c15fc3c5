"""Test pictures, and what the book's trained models make of them."""

import functools
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from bayesncl_book import models
from bayesncl_lite import metrics
from bayesncl_lite.losses import unit
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.refit import refit_gate
from bayesncl_lite.runs.encoding import head_stages, split_features
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.scoring.controls import MIN_SUPPORT
from bayesncl_lite.system import UserError

TRAINED_ON = {"cifar100": "cifar100", "cifar10": "cifar100", "scenes": "scenes"}  # by the pictures shown
STRONG = 0.5  # a feature in use passes this on some picture, where z has length one
SCENES, REFITTED_PRIORS = 2_000, (0.2, 0.4, 0.6, 0.8, 0.9)


class Gated(NamedTuple):
    """What a model makes of the test pictures. Both are [N, K]."""

    z: Tensor
    mask: Tensor

    @property
    def g(self) -> Tensor:
        return unit(self.z * self.mask)

    @property
    def leftovers(self) -> Tensor:
        """[K]: never strong, and behind a gate that never opens. Weight decay has left only their bias."""
        strongest = self.z.amax(dim=0)
        return (strongest > metrics.ACTIVE) & (strongest < STRONG) & (self.mask == 0).all(dim=0)

    def shares(self) -> tuple[float, float]:
        """The share of gates that are open, and that of active features let through, leftovers aside."""
        return self.mask.mean().item(), metrics.share_passed(self.z * ~self.leftovers, self.mask).item()


class Gallery:
    """The test pictures of `data`, and the book's models. "auto" is CIFAR-100 if it is downloaded.

    Either set of photographs is shown to the models of CIFAR-100, which were trained longest.
    """

    def __init__(self, data: str = "auto") -> None:
        data = models.best_data(data)
        if data == "auto":
            data = "scenes"
        if data not in TRAINED_ON:
            raise UserError(f"data must be auto or one of {', '.join(TRAINED_ON)}; got {data!r}")
        self.name, self.photographs = data, data != "scenes"
        self._family = TRAINED_ON[data]
        config = models.CONFIGS[f"{self._family}-bayesncl"]
        self.run = models.load_or_train(config, test_size=0 if self.photographs else SCENES, progress=False)
        dataset = load_data(self.run.config.replace(data=data))
        self.test, self.classes = dataset.test, dataset.classes
        assert self.test.labels is not None
        self.images, self.labels = self.test.images, self.test.labels
        order = torch.randperm(len(self.test), generator=torch.Generator().manual_seed(0))
        self.shuffled = self.labels[order]
        self._h = split_features(self.run.model, self.test, progress=False)

    def first_of(self, name: str) -> int:
        """The row of a class's first test picture."""
        return int((self.labels == self.classes.index(name)).nonzero()[0])

    @functools.cached_property
    def bayesncl(self) -> Gated:
        return self._gated(self.run.model, self._h)

    @functools.cached_property
    def ncl(self) -> Gated:
        return self._shipped(f"{self._family}-ncl")

    @functools.cached_property
    def arms(self) -> dict[str, Gated]:
        """NCL, BayesNCL and, for the photographs, the gate that starts open."""
        arms = {"NCL": self.ncl, "BayesNCL": self.bayesncl}
        if self.photographs:
            arms["starts open"] = self._shipped(f"{self._family}-starts-open")
        return arms

    @functools.cached_property
    def priors(self) -> dict[float, Gated]:
        """By prior, at the paper's KL weight. Scenes have one model, so there its gate is refitted."""
        if not self.photographs:
            return {prior: self._gated(refit_gate(self.run, prior), self._h) for prior in REFITTED_PRIORS}
        folders = [self.run.folder, *models.SHIPPED.glob(f"{self._family}-prior-*")]
        return dict(sorted((models.CONFIGS[each.name].prior, self._shipped(each.name)) for each in folders))

    def _shipped(self, name: str) -> Gated:
        if name == self.run.folder.name:
            return self.bayesncl
        model = Run(models.SHIPPED / name).model
        # The models of the photographs share one frozen backbone.
        return self._gated(model, self._h if self.photographs else split_features(model, self.test))

    @staticmethod
    def _gated(model: Encoder, h: Tensor) -> Gated:
        return Gated(*head_stages(model, h, ("z", "mask")))

    def dimensions(self, gated: Gated) -> pd.DataFrame:
        """A row for each feature that is ever active after its gate, the highest SC first."""
        true, shuffled = (metrics.per_dimension(gated.g, labels) for labels in (self.labels, self.shuffled))
        columns = {
            "support": true.support,
            "sc": true.consistency,
            "top_class": true.top_class,
            "sc_shuffled": shuffled.consistency,
            "top_class_shuffled": shuffled.top_class,
        }
        table = pd.DataFrame({name: values.numpy() for name, values in columns.items()})
        # Of equals the last comes first: the shuffle happens to give the first one's picture its own label.
        used = table[table.support > 0][::-1]
        return used.sort_values(["sc", "support"], ascending=[False, True], kind="stable")

    def summary(self, gated: Gated) -> dict[str, float]:
        """A model's scores, named for a table."""
        table, (opened, passed) = self.dimensions(gated), gated.shares()
        return {
            "gates open (%)": 100 * opened,
            "let through (%)": 100 * passed,
            "working": int((table.support >= MIN_SUPPORT).sum()),
            "rare": int((table.support < MIN_SUPPORT).sum()),
            "SC (%)": table.sc.mean(),
            "SC, shuffled (%)": table.sc_shuffled.mean(),
        }
