"""The kinds of cell that a chapter has. See contributing.md."""

import re
from typing import Any

# A solution is folded cell by cell, since Shift+Enter opens a folded heading.
FOLDED_TEXT = re.compile(
    r"<details><summary>Read (?:the solution|on)</summary>\n\n(.+)\n\n</details>",
    re.DOTALL,
)
FOLDED_CODE = "# Solution: click for its code and its output\n"
START = "> **To begin, run the cells:**"


def in_solution(cells: list[Any]) -> list[bool]:
    """For each cell, whether it belongs to a solution."""
    inside = [False]
    for cell in cells:
        heading = cell.cell_type == "markdown" and re.search(
            r"(?m)^#{1,4} ", cell.source
        )
        inside.append(cell.source == "#### Solution" if heading else inside[-1])
    return inside[1:]


def is_folded(cell: Any) -> bool:
    return bool(cell.metadata.get("jupyter", {}).get("source_hidden"))


def is_prose(cell: Any) -> bool:
    """Whether a code cell is a title and then `notebook.say`."""
    return bool(re.match(r"#.*\nnotebook\.say\(", cell.source))


def is_set_up(cell: Any) -> bool:
    """Whether a code cell holds a chapter's parameters, or its imports."""
    tags = cell.metadata.get("tags", ())
    return "parameters" in tags or "notebook.setup(" in cell.source


def unfold(cell: Any) -> None:
    """Undo the folding of a solution's cell, for a page that folds it as a whole."""
    if found := FOLDED_TEXT.fullmatch(cell.source):
        cell.source = found[1]
    elif cell.source.startswith(FOLDED_CODE):
        cell.source = cell.source.removeprefix(FOLDED_CODE)
        del cell.metadata["jupyter"]
    elif cell.cell_type == "code":
        cell.source = re.sub(r"^# Solution: ", "# ", cell.source)
