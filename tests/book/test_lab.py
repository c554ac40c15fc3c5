"""The chapters in stock JupyterLab."""

import re
import shutil

import nbformat
import pytest
from browsers import MARKUP, PROSE
from notebooks import NOTEBOOKS, ROOT, executed, write_notebook
from playwright.sync_api import expect

IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"


@pytest.fixture(scope="module")
def lab_tab(browser, lab):
    tab = browser.new_page(viewport={"width": 1280, "height": 800})
    tab.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
    tab.goto(lab[1].format("/workspaces/reading"))
    tab.wait_for_function("window.jupyterapp?.restored.then(() => true)", timeout=120_000)
    yield tab
    tab.close()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_chapter_reads_well_in_jupyterlab(lab_tab, lab, scratch, path):
    cells = nbformat.read(shutil.copy(executed(path, scratch), lab[0]), 4).cells
    lab_tab.evaluate(
        """async path => {
            jupyterapp.shell.currentWidget?.dispose();
            const kernelPreference = {shouldStart: false};
            await jupyterapp.commands.execute("docmanager:open", {path, kernelPreference});
        }""",
        path.name,
    )
    drawn = lab_tab.locator(".jp-Notebook .jp-Cell")
    expect(drawn).to_have_count(len(cells), timeout=60_000)
    written = sum(
        (cell.cell_type == "markdown")
        + sum("text/markdown" in o.get("data", {}) for o in cell.get("outputs", []))
        for cell in cells
    )
    expect(drawn.locator(".jp-RenderedMarkdown:not(:empty)")).to_have_count(written, timeout=60_000)
    for _ in range(100):  # formulas are typeset a moment later
        prose = drawn.locator(".jp-RenderedMarkdown").evaluate_all(f"all => all.map({PROSE})")
        if not (raw := list(filter(MARKUP.search, prose))):
            break
        lab_tab.wait_for_timeout(200)
    assert raw == [] and drawn.locator("mjx-merror").count() == 0

    assert drawn.locator("details[open]").count() == 0
    expect(drawn.nth(1)).to_contain_text("To begin, run the cells")
    collapsed = [cell.source for cell in cells if cell.metadata.get("jupyter", {}).get("source_hidden")]
    assert drawn.locator(".jp-InputPlaceholder").count() == len(collapsed)


def run(tab, path, *cells):
    """Open a new notebook with a kernel."""
    write_notebook(path, *cells)
    tab.evaluate(
        """async path => {
            jupyterapp.shell.currentWidget?.dispose();
            await jupyterapp.commands.execute("docmanager:open", {path});
        }""",
        path.name,
    )
    tab.wait_for_function(IDLE, timeout=120_000)
    return tab.locator(".jp-Notebook .jp-Cell")


def test_stepping_through_an_exercise_keeps_its_solution_hidden(lab_tab, lab):
    cells = nbformat.read(ROOT / "book/infonce.ipynb", 4).cells
    first, last = (next(i for i, c in enumerate(cells) if f"### Exercise {n}" in c.source) for n in (1, 2))
    imports = next(cell for cell in cells if "notebook.setup(" in cell.source)
    parameters = next(cell for cell in cells if "parameters" in cell.metadata.get("tags", ()))
    steps = [parameters, imports, nbformat.v4.new_code_cell("beta, tau = 0.1, 0.2"), *cells[first : last + 1]]
    drawn = run(lab_tab, lab[0] / "step.ipynb", *steps)
    drawn.first.locator(".jp-InputPrompt").click()
    for _ in steps[:-1]:
        lab_tab.keyboard.press("Shift+Enter")

    text, code = drawn.nth(-3), drawn.nth(-2)
    printed = code.locator(".jp-OutputArea").get_by_text("M = 100000")
    expect(printed).to_be_attached(timeout=180_000)
    expect(drawn.locator(".jp-OutputArea").get_by_text("Not answered yet")).to_be_visible()
    expect(printed).to_be_hidden()
    expect(text.locator("details > p").first).to_be_hidden()
    text.locator("summary").click()
    code.locator(".jp-InputPlaceholder .jp-Placeholder-content").click()
    expect(text.locator("details > p").first).to_be_visible()
    expect(printed).to_be_visible()


def test_the_gate_explorer_talks_to_python(lab_tab, lab):
    source = (
        "from bayesncl_lite.explorers.gates import gate_explorer\n"
        "explorer = gate_explorer()\n"
        "explorer.observe(lambda change: open('seen.txt', 'w').write(str(explorer.prior)), 'prior')\n"
        "explorer"
    )
    run(lab_tab, lab[0] / "drag.ipynb", nbformat.v4.new_code_cell(source))
    lab_tab.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    explorer = lab_tab.locator("[data-explorer=gates]")
    expect(explorer).to_be_visible(timeout=180_000)
    before, slider = explorer.locator("output").inner_text(), explorer.locator("[name=prior]")
    slider.press("Home")
    expect(explorer.locator("output")).not_to_have_text(before)

    seen = lab[0] / "seen.txt"
    for _ in range(300):
        if seen.exists() and seen.read_text():
            break
        lab_tab.wait_for_timeout(100)
    assert float(seen.read_text()) == float(slider.get_attribute("aria-valuetext"))
