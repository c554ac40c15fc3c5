"""Make a chapter readable away from the repository: on GitHub, in VS Code and on Colab."""

import re
from collections.abc import Callable
from typing import Any

from cells import START, in_solution, is_folded

WIDGET = "application/vnd.jupyter.widget-view+json"
# In Markdown and in a table's HTML: another page, a heading, or a file of records.
LINK = re.compile(
    r'(\]\(|href=")((?:[\w./-]+\.(?:ipynb|md|bib|csv))(?:#[^\s)"]+)?|#[A-Z][^\s)"]*)'
)
READ_FIRST = """\
> This copy holds the results of the book's own run. To change anything, first run \
all its cells: *Run All Cells* in JupyterLab, *Run all* in VS Code and on Colab."""


def fold_for_colab(notebook: Any) -> None:
    """Colab folds by marks of its own, and shows a folded cell's title."""
    solutions = []
    for cell in notebook.cells:
        cell.metadata.id = cell.id
        if cell.source == "#### Solution":
            solutions.append(cell.id)
        elif is_folded(cell):
            cell.metadata.cellView = "form"
            cell.source = re.sub(r"^# ", "#@title ", cell.source)
    notebook.metadata.colab = {"collapsed_sections": solutions}


def add_outputs(notebook: Any, executed: Any, page: str) -> None:
    """Give a chapter the outputs of its run. `page` is its address."""
    cells = zip(
        notebook.cells, executed.cells, in_solution(notebook.cells), strict=True
    )
    for cell, done, solution in cells:
        if cell.source.startswith(START):
            cell.source = f"{READ_FIRST} [Read it on the site]({page})."
        if cell.cell_type != "code":
            continue
        cell.execution_count = done.execution_count
        cell.outputs = [output for output in done.outputs if _lasts(output)]
        if solution and cell.outputs:
            cell.metadata.setdefault("jupyter", {})["outputs_hidden"] = True
            cell.metadata.collapsed = True


def _lasts(output: Any) -> bool:
    """A widget needs its kernel, and its explorer follows it as plain HTML."""
    return not (
        output.get("name") == "stderr"
        or "fold" in output.get("metadata", {})
        or WIDGET in output.get("data", {})
    )


def relink(notebook: Any, address_of: Callable[[str], str]) -> None:
    """Replace each relative link, in the text and in what the cells say."""

    def replaced(text: str) -> str:
        return LINK.sub(lambda found: found[1] + address_of(found[2]), text)

    for cell in notebook.cells:
        cell.source = replaced(cell.source)
        for output in cell.get("outputs", []):
            for kind in {"text/markdown", "text/html"} & {*output.get("data", ())}:
                output.data[kind] = replaced(output.data[kind])
