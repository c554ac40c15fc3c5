"""Re-execute every notebook in the table of contents, and check what it computed.

The checks for `book/NAME.ipynb` are the function `check` in `tests/chapters/NAME.py`.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys

import nbformat
import papermill
import pytest
from cell_names import rebound
from notebooks import NOTEBOOKS, ROOT, execute, executed, in_solution, recorded

import bayesncl_lite as bl
from bayesncl_book import notebook
from bayesncl_lite.data import cifar

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@every_notebook
def test_chapter_computes_what_it_says(path, scratch):
    values = recorded(path, scratch)
    runpy.run_path(ROOT / "tests/chapters" / f"{path.stem}.py")["check"](values)


@every_notebook
def test_each_check_passes_its_solution_and_not_its_starter(path, scratch):
    cells = nbformat.read(executed(path, scratch), 4).cells
    found = [
        (output.metadata.check, output.metadata.outcome, solution)
        for cell, solution in zip(cells, in_solution(cells), strict=True)
        for output in cell.get("outputs", [])
        if "check" in output.get("metadata", {})
    ]
    checks = re.findall(r"@notebook.checker\ndef (\w+)", "\n".join(cell.source for cell in cells))
    assert found == [(name, *case) for name in checks for case in (("unanswered", False), ("right", True))]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (abs, "Right"),
        (..., "Not answered"),
        (float, "drop the sign"),
        (len, "TypeError"),
        (lambda x: None, "`return`"),
        (lambda x: undefined, "cells above"),  # noqa: F821
    ],
)
def test_a_check_tells_the_student_the_outcome(monkeypatch, answer, said):
    shown = []
    monkeypatch.setattr(notebook, "display", lambda text, **_: shown.append(text.data))

    @notebook.checker
    def check(answer):
        assert answer(-1) == 1, "drop the sign"

    check(answer)
    assert len(shown) == 1 and said in shown[0]


@every_notebook
def test_any_cell_can_be_run_again(path):
    assert rebound(nbformat.read(path, 4).cells) == []


def test_a_name_that_is_bound_again_is_found():
    sources = ["a = b = 1", "for b in [a]: print(b)", "a = b = 2"]
    assert rebound([nbformat.v4.new_code_cell(source) for source in sources]) == [("a", 1, 2)]


@every_notebook
def test_notebook_follows_the_conventions(path):
    cells = nbformat.read(path, 4).cells
    start, install = nbformat.read(ROOT / "book/infonce.ipynb", 4).cells[1:3]
    assert [(cell.source, cell.metadata) for cell in cells[1:3]] == [
        (cell.source, cell.metadata) for cell in (start, install)
    ]
    assert not in_solution(cells)[-1], "a section must follow the last solution"
    for cell, solution in zip(cells, in_solution(cells), strict=True):
        assert not re.search(r"\{[a-z:]+\}`|```\{|^:::", cell.source, re.MULTILINE), cell.source
        assert "mystnb" not in cell.metadata
        off_the_site = {"hide-input", "remove-input", "remove-cell"} & {*cell.metadata.get("tags", ())}
        if cell.cell_type == "code" and (off_the_site or "notebook.say(" in cell.source):
            assert cell.metadata.get("jupyter", {}).get("source_hidden"), cell.source
        if folded := cell.metadata.get("jupyter", {}).get("source_hidden"):
            assert cell.source.startswith("# "), f"a folded cell needs a title: {cell.source}"
        if "#### Solution" in cell.source:  # Shift+Enter would open a folded heading
            assert cell.source == "#### Solution" and not cell.metadata.get("jp-MarkdownHeadingCollapsed")
        elif solution and cell.cell_type == "code":
            assert folded and cell.source.startswith("# Solution: "), cell.source
        elif solution:
            assert cell.source.startswith("<details><summary>Read "), cell.source


def test_the_student_edition_has_no_solutions_and_needs_none(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_REPOSITORY", "https://example.org/owner/name")
    subprocess.run([sys.executable, ROOT / "book/_ext/student.py", tmp_path], check=True)
    for path in NOTEBOOKS:
        cells, written = (nbformat.read(file, 4).cells for file in (path, tmp_path / path.name))
        kept = [cell.id for cell, solution in zip(cells, in_solution(cells), strict=True) if not solution]
        assert [cell.id for cell in written] == kept
        assert 'package = "https://' in written[2].source
    undefined_names = ["check", "--isolated", "--no-cache", "--select=F821", tmp_path]
    subprocess.run([sys.executable, "-m", "ruff", *undefined_names], check=True)
    assert (tmp_path / re.search(r'wheel = "(.+)"', written[2].source)[1]).is_file()


@every_notebook
def test_a_chapter_that_takes_data_takes_its_sizes(path):
    cells = nbformat.read(path, 4).cells
    declared = "".join(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ()))
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    takes = {name in re.findall(r"(?m)^(\w+) =", declared) for name in ("data", "train_size", "test_size")}
    assert takes == {"notebook.subset(train_size, test_size)" in code and "**subset" in code}


@pytest.mark.parametrize(
    ("name", "methods", "preset"), [("ncl", {"cl", "ncl"}, "lite"), ("gates", {"bayesncl"}, "smoke")]
)
def test_the_readmes_papermill_line_trains_on_a_subset(name, methods, preset, tmp_path, scratch_data_folder):
    line = re.search(r"(?m)^papermill book/ncl.ipynb .*", (ROOT / "README.md").read_text("utf-8"))[0]
    _, _, out, *flags = shlex.split(line, comments=True)
    wanted = dict(zip(flags[1::3], flags[2::3], strict=True))
    if not cifar.is_present(wanted["data"]):
        wanted["data"] = flags[flags.index("data") + 1] = "scenes"
    flags += ["-p", "preset", preset]
    wanted["epochs"] = str(bl.Config.preset(preset).epochs)
    (data := tmp_path / "data").mkdir()  # so that the runs in it are this test's
    for source in scratch_data_folder.glob("cifar*"):
        (data / source.name).symlink_to(source.resolve())
    command = [sys.executable, "-m", "papermill", ROOT / f"book/{name}.ipynb", out, *flags, "--inject-paths"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"BAYESNCL_DATA": str(data)}, check=True)

    runs = [bl.load(path.parent) for path in data.glob("runs/**/run.json")]
    trained = [run for run in runs if run.config.epochs]
    assert {run.config.method for run in trained} == methods
    for run in trained:
        assert run.finished and {key: str(getattr(run.config, key)) for key in wanted} == wanted


def test_an_unknown_parameter_fails(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="unknown parameter presett"):
        execute(ROOT / "book/five-minutes.ipynb", tmp_path, presett="smoke")


@every_notebook
def test_notebook_is_stored_without_outputs(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_every_notebook_is_in_the_table_of_contents():
    assert set(NOTEBOOKS) == set((ROOT / "book").glob("*.ipynb"))


@every_notebook
def test_every_exercise_has_a_check(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    assert re.findall(r"(?m)^### Exercise (\d+)", text) == re.findall(r"checker\ndef check_(\d+)", text)
