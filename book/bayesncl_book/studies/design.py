"""What a study declares before it is run. An arm is a label with the settings that it changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bayesncl_lite.runs.folder import Run

SEEDS = (0, 1, 2)

Arms = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Study:
    question: str
    arms: Arms
    datasets: tuple[str, ...] = ("cifar100",)
    preset: str = "lite"
    # What the study changes at the `lite` preset only. By default that is a quick trial of three epochs.
    at_lite: Mapping[str, Any] = field(default_factory=lambda: {"epochs": 3})
    measure: Callable[[Run], Mapping[str, Any]] | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)  # at every preset
    seeds: Callable[[str, str], int] = lambda dataset, arm: len(SEEDS)  # how many; 0 leaves the arm out
    own_encoders: bool = False  # each seed trains the encoder that it freezes
    prepare: Callable[[Path], Path] | None = None  # turns what --data names into what training reads
    on_gpu: bool = False  # check the device first
    keeps_features: bool = False  # save each run's test features beside the rows
