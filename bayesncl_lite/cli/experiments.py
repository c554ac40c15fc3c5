"""`compare`, and `study`, the one command that loads the book's package."""

import argparse
import importlib
import itertools
import sys
from pathlib import Path
from typing import Any

from ..comparing import plan, train_and_score
from ..config import Config
from ..runs.folder import PLACES
from ..system import UserError, hashing, outputs
from ..system.files import replacing
from ..system.formats import write_csv
from ..system.locations import CHECKOUT, data_folder, shared_runs
from .arguments import add_preset, add_settings, settings_of


def add_study(parser: argparse.ArgumentParser) -> None:
    if CHECKOUT and str(CHECKOUT / "book") not in sys.path:  # a bare checkout has nothing installed
        sys.path.append(str(CHECKOUT / "book"))
    importlib.import_module("bayesncl_book.studies.command").add_study(parser)


def add_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="NAME=A,B",
        help="a setting and its values, of which the first is the baseline; several give every combination",
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], metavar="N", help="default: 0 1 2")
    add_preset(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="a .csv for the rows, with a .png beside it (default: in the data folder)",
    )
    parser.add_argument(
        "--density", type=float, metavar="X", help="score every arm at this share of active entries"
    )
    parser.add_argument("--runs", metavar="DIR", help="keep the runs here (default: in the data folder)")
    parser.add_argument("--fresh", action="store_true", help="train every run again")
    add_settings(parser, without=("seed",))
    parser.set_defaults(command=_compare)


def _varied(text: str) -> tuple[str, dict[str, Any]]:
    """NAME=A,B as the setting's name, and each value by its text."""
    name, _, values = text.partition("=")
    name, words = name.strip().replace("-", "_"), [word.strip() for word in values.split(",")]
    if not all(words) or len(words) < 2:
        raise UserError(f"--vary takes a setting and two values or more, as in prior=0.2,0.8; got {text!r}")
    kind = type(getattr(Config, name, ""))  # `Config` itself refuses an unknown name

    def parse(word: str) -> Any:
        if kind is bool:
            return {"true": True, "false": False}[word.lower()]
        return kind(word) if kind in (int, float) else word

    try:
        parsed = {word: parse(word) for word in words}
    except (KeyError, ValueError):
        wanted = "true or false" if kind is bool else f"of type {kind.__name__}"
        raise UserError(f"the values of {name} must be {wanted}; got {values!r}") from None
    if len(set(parsed.values())) < len(words):
        raise UserError(f"--vary {text} has a value twice")
    return name, parsed


def _compare(arguments: argparse.Namespace) -> None:
    shared, varied = settings_of(arguments), list(map(_varied, arguments.vary))
    names = [*shared, *(name for name, _ in varied)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{twice[0]} is given twice")
    choices = [[(f"{name}={word}", name, value) for word, value in values.items()] for name, values in varied]
    arms = {
        " ".join(label for label, _, _ in parts): {name: value for _, name, value in parts}
        for parts in itertools.product(*choices)
    }
    own_name = (
        f"{hashing.digest(arms, arguments.seeds, arguments.preset, arguments.density, shared)[:10]}.csv"
    )
    inputs = [
        Path(each[key]).expanduser() for each in (shared, *arms.values()) for key in PLACES if key in each
    ]
    out = Path(arguments.out or data_folder() / "comparisons" / own_name)
    out, plot = outputs.writable([(out, outputs.COMPARISON), (out.with_suffix(".png"), outputs.PLOT)], inputs)
    jobs = plan(arms, arguments.seeds, arguments.preset, shared)
    # A command starts from the package's files alone, so it can safely share finished runs with earlier ones.
    result = train_and_score(jobs, arguments.density, arguments.runs, arguments.fresh, shared=shared_runs())
    with replacing(out) as file:
        write_csv(result.rows, file)
    result.save_plot(plot)
    print(f"{result}\nThe rows are in {out}, and their plot in {plot}")
