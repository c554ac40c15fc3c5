"""A directive that estimates each chapter's reading time from its cells."""

import math
import re
from pathlib import Path
from typing import Any

import nbformat
from cells import in_solution, is_folded, is_prose, is_set_up
from command_tables import Table
from docutils import nodes
from sphinx.application import Sphinx

WORDS_A_MINUTE, CODE_LINES_A_MINUTE = 150, 10
NOT_READ = re.compile(r"<img .*?>|<!--.*?-->|\]\(.*?\)|\{.*?\}", re.DOTALL)


def minutes(cells: list[Any]) -> float:
    total = 0.0
    exercise = False
    for cell, solution in zip(cells, in_solution(cells), strict=True):
        text, written = cell.source, cell.cell_type == "markdown"
        if written and re.search(r"(?m)^#{1,3} ", text):
            exercise = "### Exercise" in text
        if exercise or solution or "remove-cell" in cell.metadata.get("tags", ()):
            continue
        if written or is_prose(cell):
            total += len(NOT_READ.sub(" ", text).split()) / WORDS_A_MINUTE
            total += text.count("$$") // 2 + text.count("**Figure.**")
        elif not (is_folded(cell) or is_set_up(cell)):
            total += len(re.findall(r"(?m)^ *\S", text)) / CODE_LINES_A_MINUTE
    return total


class ReadingTimes(Table):
    def run(self) -> list[nodes.Node]:
        root, rows = Path(self.env.srcdir), []
        contents = (root / "_toc.yml").read_text("utf-8")
        for page in re.findall(r"(?:root|file): (\S+)", contents):
            if (path := root / f"{page}.ipynb").exists():
                self.env.note_dependency(path)
                cells = nbformat.read(path, 4).cells
                rounded = 5 * math.ceil(minutes(cells) / 5)
                exercises = sum(cell.source == "#### Solution" for cell in cells)
                rows.append((f"[]({path.name})", rounded, exercises or ""))
        rule = (
            f"The rule is {WORDS_A_MINUTE} words or {CODE_LINES_A_MINUTE} lines of "
            "code a minute, and a minute for each figure and displayed formula, "
            "rounded up to five. Time at the explorers is extra."
        )
        table = self.table(("chapter", "minutes", "exercises"), rows)
        return [*table, nodes.paragraph(text=rule)]


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("reading-times", ReadingTimes)
    return {"parallel_read_safe": True}
