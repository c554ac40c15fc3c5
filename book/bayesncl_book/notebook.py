"""What every chapter does around its content: set up, say what it measured, and check answers."""

import ast
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import matplotlib.pyplot as plt
import torch
from IPython import get_ipython
from IPython.display import Markdown, display

from bayesncl_lite.config import PRESETS
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.plots import STYLE
from bayesncl_lite.readers import default_data
from bayesncl_lite.system import UserError

_DATA_NAMES = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "scenes": "generated scenes"}
# JupyterLab unfolds the output of a cell that runs. This hides it for as long as the cell's code is folded.
_FOLDED_OUTPUT = """<span class="of-a-solution"></span><style>
.jp-Cell:has(.jp-InputPlaceholder) .jp-OutputArea:has(.of-a-solution),
.jp-OutputArea-child:has(.of-a-solution) { display: none; }
</style>"""

kept = SimpleNamespace()  # everything that `record` has been given


def setup(data: str | None = None) -> str | None:
    """Set the figure style and the seed. Given `data`, resolve "auto" and say on the page what is used."""
    shell: Any = get_ipython()
    if shell:
        _refuse_unknown_parameters(shell.user_ns["In"])
        shell.events.register("pre_run_cell", _fold_a_solutions_output)
        shell.run_line_magic("matplotlib", "inline")
    plt.style.use(STYLE)
    torch.manual_seed(0)
    if data is None:
        return None
    chosen = default_data() if data == "auto" else data
    advice = (
        " For CIFAR-10, run `bayesncl download cifar10` first."
        if (data, chosen) == ("auto", "scenes")
        else ""
    )
    say(
        f"This page was run on **{_DATA_NAMES.get(chosen, chosen)}**.{advice} Its numbers follow its "
        "parameters. Its conclusions describe the book's own run, and may not hold with other parameters."
    )
    return chosen


def subset(train_size: int | None, test_size: int | None) -> dict[str, Any]:
    """A chapter's two sizes as settings of a run. None leaves the preset's."""
    settings: dict[str, Any] = {} if test_size is None else {"test_size": test_size}
    if train_size is not None:
        settings["train_size"] = train_size
        if 0 < train_size <= PRESETS["smoke"]["train_size"]:
            settings["compile"] = False  # it would take longer than the run
    return settings


def say(text: str) -> None:
    """Show Markdown as prose. A sentence with a measured number is an f-string, so it follows the run."""
    display(Markdown(text.strip()))


def record(**values: Any) -> None:
    """Keep values in `kept`, for later sentences and for the chapter's test."""
    vars(kept).update(
        {name: value.item() if hasattr(value, "item") else value for name, value in values.items()}
    )


def explorer(name: str, sliders: Sequence[Slider], data: dict[str, Any]) -> Explorer:
    """The explorer that `scripts/<name>.js` draws."""
    return Explorer(name, sliders, data, Path(__file__).parent / "scripts" / f"{name}.js")


def checker(test: Callable[[Any], object]) -> Callable[[Any], None]:
    """Turn a function that asserts things about an answer into one that tells the student the outcome.

    An answer is still to be written if it is `...`, or if calling it raises `NotImplementedError`.
    """

    @functools.wraps(test)
    def check(answer: Any) -> None:
        returned_nothing = False

        def watched(*arguments: Any, **options: Any) -> Any:
            nonlocal returned_nothing
            result = answer(*arguments, **options)
            returned_nothing = result is None
            return result

        try:
            if answer is ...:
                raise NotImplementedError
            with torch.random.fork_rng(devices=[]):  # so that an answer cannot change later cells
                test(functools.wraps(answer)(watched) if inspect.isfunction(answer) else answer)
            outcome, text = "right", "✓ **Right.**"
        except NotImplementedError:
            outcome, text = "unanswered", "**Not answered yet.** Fill in the cell and run it again."
        except Exception as error:
            reason = error if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
            if returned_nothing:
                reason = "Your function gave back nothing. Does it end with `return`?"
            elif isinstance(error, NameError):
                reason = f"{error}. Check its spelling, and that all the cells above have been run."
            outcome, text = "wrong", f"✗ **Not right yet.**\n\n```text\n{reason}\n```"
        display(Markdown(text), metadata={"check": test.__name__, "outcome": outcome})

    return check


def _fold_a_solutions_output(cell: Any) -> None:
    if re.match(r"#(@title)? Solution: ", cell.raw_cell):
        display({"text/html": _FOLDED_OUTPUT}, raw=True, metadata={"fold": True})


def _refuse_unknown_parameters(cells: list[str]) -> None:
    """papermill only warns about a misspelled parameter, and then runs with the default."""

    def assigned(cell: str) -> set[str]:
        return {
            n.id
            for n in ast.walk(ast.parse(cell))
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }

    for index, cell in enumerate(cells):
        if cell.startswith("# Parameters\n"):
            declared = assigned(cells[index - 1])
            given = {name for name in assigned(cell) if not name.startswith("PAPERMILL_")}
            if unknown := given - declared:
                raise UserError(f"unknown parameter {min(unknown)}; this chapter takes {sorted(declared)}")
