"""The command `bayesncl study`."""

import argparse
import functools
import math
from pathlib import Path

from bayesncl_lite.cli.arguments import add_settings, settings_of
from bayesncl_lite.config import PRESETS
from bayesncl_lite.display.comparison import Comparison
from bayesncl_lite.system import UserError, hashing, outputs
from bayesncl_lite.system.locations import code_hash

from .. import tables
from . import records
from .grids import STUDIES
from .kinds import running as kinds
from .runner import Job, OutOfTime, plan, run_study


def add_study(parser: argparse.ArgumentParser) -> None:
    names = [*STUDIES, kinds.NAME]
    parser.add_argument("name", choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--preset", choices=PRESETS, help="the scale (default: the study's own)")
    parser.add_argument(
        "--seeds", type=int, nargs="+", metavar="N", help="default: the study's own, mostly 0 1 2"
    )
    parser.add_argument("--arms", nargs="+", metavar="ARM", help="only these arms (default: all)")
    parser.add_argument("--datasets", nargs="+", metavar="NAME", help="only these data sets (default: all)")
    parser.add_argument(
        "--results", type=Path, metavar="DIR", help="where NAME.csv and its runs go (default: data/results)"
    )
    parser.add_argument(
        "--fresh",
        action="store_true",
        help="train every run again, in a new folder; a stopped repeat goes on",
    )
    parser.add_argument(
        "--minutes", type=float, default=math.inf, metavar="N", help="save and stop after about this long"
    )
    parser.add_argument("--dry-run", action="store_true", help="estimate the time and stop")
    add_settings(parser, without=("seed", "method"))
    parser.set_defaults(command=_study)


def _study(arguments: argparse.Namespace) -> None:
    if not arguments.minutes > 0:
        raise UserError(f"--minutes must be positive; got {arguments.minutes}")
    if arguments.name == kinds.NAME:
        _study_of_kinds(arguments)
        return
    name, jobs = arguments.name, _chosen_jobs(arguments)
    folder = arguments.results or records.results_folder()
    # It marks a repeat of these very runs, by this very code, until that repeat is complete.
    unfinished = f"{name}-{hashing.digest([job.key for job in jobs], code_hash())[:10]}.unfinished"
    if arguments.fresh:
        folder = records.repeat_folder(folder, unfinished)
        print(f"Repeating in {folder}")
    say = functools.partial(print, flush=True)
    if arguments.dry_run:
        run_study(name, jobs, folder, say, True)
        return
    plots = {job.dataset: folder / f"{name}-{job.dataset}.png" for job in jobs}
    inputs = [Path(arguments.data).expanduser()] if "data" in settings_of(arguments) else []
    outputs.writable([(plot, outputs.PLOT) for plot in plots.values()], inputs)
    if arguments.fresh:
        (folder / unfinished).touch()
    try:
        run_study(name, jobs, folder, say, False, arguments.minutes)
    except OutOfTime:
        saved = f"the rows in {folder} and the runs in {records.runs_folder(folder)}"
        say(f"Stopped after {arguments.minutes:g} minutes; with {saved}, the same command goes on")
        return
    _report(folder / f"{name}.csv", jobs[0], plots)
    (folder / unfinished).unlink(missing_ok=True)


def _study_of_kinds(arguments: argparse.Namespace) -> None:
    """Its grid is fixed, since one stage chooses the settings of the next."""
    options = ("preset", "seeds", "arms", "datasets", "fresh", "dry_run")
    other_options = any(getattr(arguments, name) for name in options) or math.isfinite(arguments.minutes)
    if other_options or settings_of(arguments).keys() != {"data"}:
        raise UserError(
            "study kinds takes --data TINY_IMAGENET and, to repeat it, --results DIR; nothing else"
        )
    folder = arguments.results or records.results_folder()
    kinds.run(Path(arguments.data).expanduser(), folder, functools.partial(print, flush=True))
    print(f"The rows are in {folder / kinds.NAME}.csv")


def _chosen_jobs(arguments: argparse.Namespace) -> list[Job]:
    jobs = plan(arguments.name, arguments.preset, arguments.seeds, **settings_of(arguments))
    for field, wanted in (("arm", arguments.arms), ("dataset", arguments.datasets)):
        known = list(dict.fromkeys(getattr(job, field) for job in jobs))
        if unknown := [name for name in wanted or () if name not in known]:
            raise UserError(f"study {arguments.name} has no {field} {unknown[0]!r}; it has {known}")
        jobs = [job for job in jobs if getattr(job, field) in (wanted or known)]
    if not jobs:
        raise UserError(f"study {arguments.name} has none of those arms on those data sets")
    return jobs


def _report(path: Path, job: Job, plots: dict[str, Path]) -> None:
    """Print and plot the rows of `path` that are at the job's scale."""
    rows = records.read_file(path)
    rows = rows[rows.scale == job.scale].drop_duplicates(records.KEY[:-1], keep="last")
    order = {arm: place for place, arm in enumerate(job.study.arms)}
    for dataset, plot in plots.items():
        group = rows[rows.dataset == dataset]
        group = group.sort_values("arm", key=lambda arms: arms.map(order), kind="stable")
        result = Comparison(group, "NCL" if "NCL" in set(group.arm) else group.arm.iloc[0])
        result.save_plot(plot)
        print(f"\n{dataset}. {result}\nThe plot is in {plot}\n")
    print(tables.beside_the_records(path, rows))
    print(f"The rows are in {path}")
