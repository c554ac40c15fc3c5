"""The result files: one CSV for each study, one row for each run."""

import functools
import itertools
import re
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from bayesncl_lite.system import UserError, hashing
from bayesncl_lite.system.files import write_atomically
from bayesncl_lite.system.formats import escape_formula, read_own_csv
from bayesncl_lite.system.locations import CHECKOUT, shared_runs

FORMAT_VERSION = 1
KEY = ["scale", "dataset", "arm", "seed", "run"]
FINGERPRINTS = ["data_fingerprint", "scoring_fingerprint", "test_fingerprint"]
FROZEN = "frozen_weights"
_NUMBERS = re.compile(r"(?:-?(?:\d+\.?\d*(?:e[-+]\d+)?|nan|inf)(?: |$))+")
# A wheel carries the book's records, so that a downloaded chapter finds them.
SHIPPED = CHECKOUT / "data/results" if CHECKOUT else Path(__file__).parent.parent / "_records"


def results_folder() -> Path:
    """Where new rows go: `data/results` in the checkout or, when installed, in the working directory."""
    return (CHECKOUT or Path.cwd()) / "data/results"


def repeat_folder(parent: Path, unfinished: str) -> Path:
    """The repeat below `parent` that holds the file `unfinished`, or else a new place."""
    if stopped := sorted(parent.glob(f"repeat-*/{unfinished}")):
        return stopped[0].parent
    return next(path for n in itertools.count(1) if not (path := parent / f"repeat-{n}").exists())


def runs_folder(results: Path) -> Path:
    """The book's rows share the chapters' runs. Any other results have runs of their own."""
    return shared_runs() if results.resolve() == results_folder().resolve() else results / "runs"


def read_file(path: Path, **options: Any) -> pd.DataFrame:
    """One study's rows; none if the file does not exist."""
    if not path.exists():
        return pd.DataFrame(columns=KEY)
    as_text = {"dtype": dict.fromkeys(["arm", "run", "commit", "code", FROZEN, *FINGERPRINTS], str)}
    rows = read_own_csv(path, ["format_version", "seed"], KEY, **as_text | options)
    version = rows.format_version.astype(float).max()
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format {version:g}; this version reads up to {FORMAT_VERSION}, so upgrade"
        )
    return rows


def read(study: str, scale: str | None = None) -> pd.DataFrame:
    """The book's rows for a study together with the reader's own; with `scale`, only those at that preset."""
    paths = [folder / f"{study}.csv" for folder in dict.fromkeys((SHIPPED, results_folder()))]
    files = [_parsed(path, hashing.contents(path) if path.exists() else "") for path in paths]
    rows = pd.concat([rows for rows in files if len(rows)] or files[:1], ignore_index=True)
    rows = rows.drop_duplicates(KEY[:-1], keep="last")
    return rows if scale is None else rows[rows.scale == scale]


@functools.lru_cache(maxsize=64)
def _parsed(path: Path, contents: str) -> pd.DataFrame:
    """A page of verdicts asks for the same file a hundred times."""
    return read_file(path)


def append(path: Path, row: dict[str, Any]) -> None:
    """Add a row, unless it is there. Earlier rows keep their text, and a kill leaves the file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = {_cell(name): _cell(value) for name, value in row.items()}
    with filelock.FileLock(path.with_suffix(".lock")):
        earlier = read_file(path, dtype=str, keep_default_na=False).to_dict("records")
        if not any(all(other[key] == text[key] for key in KEY) for other in earlier):
            rows = pd.DataFrame([*earlier, {"format_version": str(FORMAT_VERSION)} | text])
            write_atomically(path, rows.to_csv(index=False, lineterminator="\n"))


def _cell(value: Any) -> str:
    """Numbers stay numbers, and text stays text in a spreadsheet."""
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if _NUMBERS.fullmatch(text) else escape_formula(text)


@functools.cache
def paper() -> pd.DataFrame:
    """The figures of the BayesNCL paper: table, study, dataset, arm, metric, value."""
    return pd.read_csv(SHIPPED / "paper/bayesncl.csv", dtype={"table": str, "arm": str})


def paper_value(study: str, dataset: str, arm: str, metric: str) -> float:
    """One of the paper's figures, or NaN if it gives none."""
    figures = paper()
    wanted = (figures[["study", "dataset", "arm", "metric"]] == [study, dataset, arm, metric]).all(axis=1)
    return float(figures.value[wanted].mean())
