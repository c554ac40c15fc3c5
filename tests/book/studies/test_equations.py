"""The table "From the paper to the code" covers the paper, and names only things that exist."""

import pkgutil
import re

import nbformat
import pytest
from conftest import ROOT

EQUATIONS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in nbformat.read(ROOT / "book/all-verdicts.ipynb", 4).cells[-1].source.splitlines()
    if "::" in line
]


@pytest.mark.parametrize("row", EQUATIONS, ids=lambda row: row[0])
def test_an_equations_function_and_test_exist(row):
    *_, function, test = row
    file, name = test.split("::")
    source = (ROOT / "tests" / file).read_text(encoding="utf-8")
    assert callable(
        pkgutil.resolve_name(function if "bayesncl_book" in function else f"bayesncl_lite.{function}")
    )
    assert f"def {name}(" in source and function.split(".")[-1] in source


def test_every_equation_and_theorem_has_a_row():
    sources = " ".join(row[0] for row in EQUATIONS)
    spans = re.findall(r"Eqs?\. (\d+)(?:–(\d+))?", sources)
    assert {n for first, last in spans for n in range(int(first), int(last or first) + 1)} == set(
        range(1, 39)
    )
    assert all(
        name in sources for name in ("Def. 4.1", "Prop. 4.2", "Def. 4.4", "Thm. 4.5", "Thm. 4.7", "Thm. 4.9")
    )
