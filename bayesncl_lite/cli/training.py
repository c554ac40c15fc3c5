"""`train`, `evaluate`, `import` and `download`."""

import argparse
import dataclasses
import os
from pathlib import Path

from ..config import Config
from ..data import cifar
from ..runs import importing
from ..runs.evaluation import evaluate
from ..runs.folder import load
from ..runs.training import train
from ..scoring.table import HEADLINE
from .arguments import add_preset, add_run, add_settings, places_of, print_json, settings_of


def add_train(parser: argparse.ArgumentParser) -> None:
    add_preset(parser)
    parser.add_argument(
        "--out", metavar="DIR", help="the run folder (default: under runs/ in the data folder)"
    )
    parser.add_argument("--fresh", action="store_true", help="train again, and set an earlier run aside")
    parser.add_argument("--no-evaluate", action="store_true", help="do not print the main scores afterwards")
    add_settings(parser)
    parser.set_defaults(command=_train)


def add_evaluate(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    parser.add_argument(
        "--batch-statistics", action="store_true", help="batch norm in training mode, as the authors evaluate"
    )
    parser.set_defaults(command=_evaluate)


def add_import(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="a .ckpt file, or its state_dict")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="the new run folder")
    parser.add_argument(
        "--data", metavar="NAME", required=True, help="cifar10, cifar100 or a folder, to score on"
    )
    others = {field.name for field in dataclasses.fields(Config)} - {*importing.SETTINGS}
    add_settings(parser, without=("data", *others))
    parser.set_defaults(command=_import)


def add_download(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=cifar.NAMES)
    parser.set_defaults(command=_download)


def _train(arguments: argparse.Namespace) -> None:
    settings = settings_of(arguments)
    run = train(preset=arguments.preset, out=arguments.out, fresh=arguments.fresh, **settings)
    if os.environ.get("RANK", "0") == "0":
        print(f"The run is in {run.folder}")
        if not arguments.no_evaluate:
            if not run.data.held_out:
                print("With no labels nothing is held out, so this describes the training images:")
            # Every feature of a softmax fires on every image, so its SC says nothing.
            shown = [name for name in HEADLINE if not (run.config.is_ipw and name.startswith("consistency"))]
            print(evaluate(run, settings.get("device", "auto"), scores=shown))


def _evaluate(arguments: argparse.Namespace) -> None:
    run = load(arguments.run, **places_of(arguments))
    scores = evaluate(run, arguments.device, batch_statistics=arguments.batch_statistics)
    (print_json if arguments.json else print)(scores)


def _import(arguments: argparse.Namespace) -> None:
    paths = arguments.checkpoint.expanduser(), arguments.out.expanduser()
    run = importing.import_checkpoint(*paths, **settings_of(arguments))
    config = run.config
    print(
        f"Read {config.method} with {config.backbone} and {config.dimensions} features, "
        f"for {config.image_size} px images with {config.normalisation}'s mean and standard deviation."
    )
    print(f"The run is in {run.folder}")


def _download(arguments: argparse.Namespace) -> None:
    print(f"{arguments.name} is in {cifar.download(arguments.name)}")
