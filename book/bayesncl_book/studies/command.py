"""The command `bayesncl study`."""

import argparse
import functools
import math
from pathlib import Path

from bayesncl_lite.cli.arguments import add_settings, settings_of
from bayesncl_lite.config import PRESETS
from bayesncl_lite.display.comparison import Comparison
from bayesncl_lite.system import UserError

from .. import tables
from . import records
from .grids import STUDIES
from .runner import OutOfTime, plan, run_study


def add_study(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=STUDIES, metavar="NAME", help=", ".join(STUDIES))
    parser.add_argument("--preset", choices=PRESETS, help="the scale (default: the study's own, mostly lite)")
    parser.add_argument(
        "--seeds", type=int, nargs="+", metavar="N", help="default: the study's own, mostly 0 1 2"
    )
    parser.add_argument("--arms", nargs="+", metavar="ARM", help="only these arms (default: all)")
    parser.add_argument("--datasets", nargs="+", metavar="NAME", help="only these data sets (default: all)")
    parser.add_argument(
        "--results", type=Path, metavar="DIR", help="where NAME.csv and its runs go (default: data/results)"
    )
    parser.add_argument("--fresh", action="store_true", help="train every run again, in a new folder")
    parser.add_argument(
        "--minutes", type=float, default=math.inf, metavar="N", help="save and stop after about this long"
    )
    parser.add_argument("--dry-run", action="store_true", help="estimate the time and stop")
    add_settings(parser, without=("seed", "method"))
    parser.set_defaults(command=_study)


def _study(arguments: argparse.Namespace) -> None:
    if not arguments.minutes > 0:
        raise UserError(f"--minutes must be positive; got {arguments.minutes}")
    jobs = plan(arguments.name, arguments.preset, arguments.seeds, **settings_of(arguments))
    for field, wanted in (("arm", arguments.arms), ("dataset", arguments.datasets)):
        known = list(dict.fromkeys(getattr(job, field) for job in jobs))
        if unknown := [name for name in wanted or () if name not in known]:
            raise UserError(f"study {arguments.name} has no {field} {unknown[0]!r}; it has {known}")
        jobs = [job for job in jobs if getattr(job, field) in (wanted or known)]
    folder = arguments.results or records.results_folder()
    if arguments.fresh:
        folder = records.new_folder(folder)
        print(f"Repeating in {folder}; after a stop, go on with --results {folder} in place of --fresh")
    say = functools.partial(print, flush=True)
    try:
        run_study(arguments.name, jobs, folder, say, arguments.dry_run, arguments.minutes)
    except OutOfTime:
        say(f"Stopped after {arguments.minutes:g} minutes, with all saved; the same command goes on")
        return
    if arguments.dry_run:
        return
    rows = records.read_file(folder / f"{arguments.name}.csv")
    rows = rows[rows.scale == jobs[0].scale].drop_duplicates(records.KEY[:-1], keep="last")
    order = {arm: place for place, arm in enumerate(jobs[0].study.arms)}
    for dataset, group in rows.groupby("dataset", sort=False):
        group = group.sort_values("arm", key=lambda arms: arms.map(order), kind="stable")
        result = Comparison(group, "NCL" if "NCL" in set(group.arm) else group.arm.iloc[0])
        result.save_plot(plot := folder / f"{arguments.name}-{dataset}.png")
        print(f"\n{dataset}. {result}\nThe plot is in {plot}\n")
    print(tables.beside_the_books(arguments.name, rows))
    print(f"The rows are in {folder / arguments.name}.csv")
