"""The `bayesncl` command. A subcommand's module, and torch with it, is imported only when it is used."""

import argparse
import importlib
import io
import sys
import warnings
from collections.abc import Container, Sequence
from typing import Any, NoReturn

from ..system import UserError

# Each subcommand's module and its purpose. The module's `add_NAME` adds the arguments.
COMMANDS = {
    "train": ("training", "train a model, or resume one"),
    "evaluate": ("training", "score a run on its test split"),
    "download": ("training", "fetch CIFAR into the data folder"),
    "import": ("training", "turn a checkpoint of BayesNCL's or NCL's own code into a run"),
    "audit": ("inspection", "score any model's features against class labels"),
    "report": ("inspection", "write one HTML page about a run"),
    "explain": ("inspection", "show which features fire on one picture, and which are blocked"),
    "embed": ("inspection", "write a run's features and gates for some images"),
    "compare": ("experiments", "train with several values of a setting, and compare them over seeds"),
    "study": ("experiments", "run a declared grid and record a row for each run"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # an abbreviation would let a misspelling pass

    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def build_parser(wanted: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the `wanted` subcommands get their arguments."""
    parser = _Parser(prog="bayesncl", description="Train, evaluate and audit gated non-negative features.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module, purpose) in COMMANDS.items():
        command = commands.add_parser(name, help=purpose)
        if name in wanted:
            getattr(importlib.import_module(f".{module}", __package__), f"add_{name}")(command)
    return parser


def _report(kind: str, message: object) -> None:
    print(f"bayesncl: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name may not fit the terminal's encoding
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("warning", message)
        try:
            argv = sys.argv[1:] if argv is None else argv
            arguments, rest = build_parser(argv[:1]).parse_known_args(argv)
            if "files" in arguments and not any(word.startswith("-") for word in rest):
                arguments.files += rest  # argparse ends a list of files at the first flag
            elif rest:
                raise UserError(f"unrecognized arguments: {' '.join(rest)}")
            arguments.command(arguments)
        except (UserError, OSError) as error:
            _report("error", error)
            return 2
        except KeyboardInterrupt:
            _report("stopped", "run the same command again to resume")
            return 130
    return 0
