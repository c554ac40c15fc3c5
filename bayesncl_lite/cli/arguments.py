"""The flags and the output that several commands share."""

import argparse
import dataclasses
import json
import math
from collections.abc import Collection, Mapping
from typing import Any

from ..config import GROUPS, PRESETS, Config


def print_json(values: Mapping[str, object]) -> None:
    """One flat object. JSON has no NaN, so a score that is undefined is null."""
    defined = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()}
    print(json.dumps(defined))


def add_run(parser: argparse.ArgumentParser, movable: bool = True) -> None:
    """The run to open and the device; if it needs its images, where they are now."""
    parser.add_argument("run", metavar="RUN", help="a run folder, or the name of one of the book's models")
    parser.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    if movable:
        parser.add_argument("--data", metavar="PATH", help="where the run's images are, if they have moved")
        parser.add_argument("--classes", metavar="FILE", help="the same for its list of classes")
        parser.add_argument("--labels", metavar="FILE", help="the same for its table of labels")
        parser.add_argument(
            "--class-names", metavar="FILE", help="a table with the name to show for each class"
        )


def places_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("data", "classes", "labels", "class_names")}


def add_preset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--preset", choices=PRESETS, help="the recipe (default: that of smoke, on all of your own data)"
    )


def add_settings(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """A flag for each field of `Config`, in groups."""
    for field in dataclasses.fields(Config):
        if field.name in GROUPS:
            group = parser.add_argument_group(f"settings: {GROUPS[field.name]}")
        if field.name in without:
            continue
        meaning, rule, kind = field.metadata["meaning"], field.metadata["rule"], type(field.default)
        parsing: dict[str, Any] = {"type": kind, "metavar": {int: "N", float: "X"}.get(kind, "NAME")}
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            default=argparse.SUPPRESS,
            help=f"{meaning} ({rule})" if rule else meaning,
            **({"action": argparse.BooleanOptionalAction} if kind is bool else parsing),
        )


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings whose flags were given."""
    return {f.name: getattr(arguments, f.name) for f in dataclasses.fields(Config) if f.name in arguments}
