"""Build the book, and use it in Chromium as a reader does."""

import functools
import http.server
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from browsers import MARKUP, PROSE
from bs4 import BeautifulSoup, NavigableString
from notebooks import NOTEBOOKS, PAGES, ROOT, executed, write_notebook
from playwright.sync_api import expect

from bayesncl_lite.system.locations import commit

BIN = Path(sys.executable).parent
REPOSITORY = os.environ.get("BAYESNCL_REPOSITORY") or "https://github.com/owner/name"
EXPLORERS = {
    "playground": ["playground"],
    "welcome": ["gates", "pair", "dimensions"],
    "pictures": ["pictures", "dimensions"],
    "infonce": ["infonce"],
    "ncl": ["rotation"],
    "conflict": ["conflict", "pair"],
    "ipw": ["ipw", "pair"],
    "elbo": ["elbo"],
    "gates": ["gates"],
    "filtering": ["pair"],
    "ablations": ["trained-priors"],
    "metric": ["support"],
    "gain": ["cutoff"],
    "cause": ["training"],
    "what-works": ["kinds"],
    "matching": ["entropy"],
    "prediction": ["tracking"],
}

SCROLLING_BY_FRAME = """async () => {
  const counts = [];
  for (const _ of 'abcd') {
    await new Promise(requestAnimationFrame);
    counts.push(document.querySelectorAll('.scrolls').length);
  }
  return counts;
}"""
# Formulas and verdicts that pass the edge of a box. A formula may, if the box scrolls to it and says so.
CUT_OFF = """() => [...document.querySelectorAll("article :is(mjx-math, td)")].filter(item => {
    if (item.matches("td") && !/^(not )?(reproduced|inconclusive|run)$/.test(item.textContent)) return false;
    const {left, right} = item.getBoundingClientRect();
    for (let box = item.parentElement; item.checkVisibility() && box; box = box.parentElement) {
        const overflow = getComputedStyle(box).overflowX, edge = box.getBoundingClientRect();
        if (overflow === "visible" && !box.matches("article")) continue;
        if (left >= edge.left - 2 && right <= edge.right + 2) continue;
        const says = getComputedStyle(box, "::before").content.includes("scroll");
        return !(item.matches("mjx-math") && overflow === "auto" && says && left >= edge.left - 2);
    }
}).map(item => item.parentElement.textContent)"""

# Captions that pass the edge of their box, before or after it is scrolled to its end.
CAPTIONS_CUT_OFF = """() => [...document.querySelectorAll("caption, figcaption")].filter(caption => {
    const box = caption.closest(".scrolls, article"), text = new Range();
    text.selectNodeContents(caption);
    return caption.checkVisibility() && [box.scrollWidth, 0].some(scrolled => {
        box.scrollLeft = scrolled;
        const {left, right} = text.getBoundingClientRect(), edge = box.getBoundingClientRect();
        return left < edge.left - 2 || right > edge.right + 2;
    });
}).map(caption => caption.textContent)"""
ROW_LETTER = re.compile(r"\b[Rr]ows? [A-Z]\b")
MOST_WORDS, MOST_PAGES = 58_000, 34


def build(source, repository=REPOSITORY):
    environment = os.environ | {"BAYESNCL_REPOSITORY": repository}
    command = [BIN / "jupyter-book", "build", source]
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory, scratch):
    """The site, built from the notebooks that papermill ran. BAYESNCL_KEEP_SITE names a place for a copy."""
    source = tmp_path_factory.mktemp("site")
    for name in ("book", "_static"):
        shutil.copytree(ROOT / name, source / name)
    shutil.copy(ROOT / "_toc.yml", source)
    settings = (ROOT / "_config.yml").read_text()
    (source / "_config.yml").write_text(
        settings.replace("execute_notebooks: force", "execute_notebooks: 'off'")
    )
    for path in reversed(NOTEBOOKS):  # test_book.py may be working through them from the front
        shutil.copy(executed(path, scratch), source / "book")
    result = build(source)
    assert result.returncode == 0, result.stdout[-6000:]
    if kept := os.environ.get("BAYESNCL_KEEP_SITE"):
        shutil.copytree(source / "_build/html", kept, dirs_exist_ok=True)
    return source / "_build/html"


@pytest.fixture(scope="module")
def address(site):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=site)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def page(browser):
    """A tab that blocks any request off this machine, and lists those and all errors in `faults`."""
    tab = browser.new_page(viewport={"width": 1280, "height": 800})
    tab.faults = []
    tab.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"),
        lambda route: (tab.faults.append(route.request.url), route.abort()),
    )
    tab.on("response", lambda response: response.status >= 400 and tab.faults.append(response.url))
    tab.on("pageerror", lambda error: tab.faults.append(str(error)))
    yield tab
    tab.close()


@pytest.mark.parametrize("name", PAGES)
def test_page_works_with_no_kernel_and_no_network(page, address, name):
    page.goto(f"{address}/{name}.html")
    expect(page.locator("article .math:not(:has(mjx-container))")).to_have_count(0, timeout=30_000)
    assert page.locator("mjx-merror").count() == 0
    assert "<IPython." not in page.locator("article.bd-article").text_content()
    for explorer in EXPLORERS.get(Path(name).name, []):
        expect(page.locator(f"[data-explorer={explorer}]")).to_be_visible()

    for explorer in page.locator("[data-explorer]").all():
        for slider in explorer.locator("input[type=range]").all():
            start, shown = slider.input_value(), []
            for key in ("Home", "End"):
                slider.press(key)
                shown.append(
                    (
                        explorer.locator("output").inner_text(),
                        explorer.locator(".explorer-stage").inner_html(),
                    )
                )
            assert shown[0][0] != shown[1][0] and shown[0][1] != shown[1][1], slider.get_attribute("name")
            assert not re.search(r"\b(NaN|undefined|null)\b", str(shown))
            slider.press("ArrowLeft")
            assert int(slider.input_value()) == int(slider.get_attribute("max")) - 1
            slider.fill(start)

    column = page.locator("article.bd-article").bounding_box()["width"]
    tables = page.locator("article table:visible")
    assert (
        tables.evaluate_all("all => Math.max(0, ...all.map(t => t.getBoundingClientRect().width))") <= column
    )

    prose = page.locator("article.bd-article").evaluate(PROSE)
    assert not MARKUP.search(prose) and not re.search("Show code cell|To begin, run|Read the solution", prose)

    page.set_viewport_size({"width": 375, "height": 700})
    use_on_a_phone(page, ROOT / f"{name}.ipynb")
    page.wait_for_function("document.documentElement.scrollWidth <= 376", timeout=5000)
    assert page.url.endswith(f"{name}.html") and page.faults == []


def use_on_a_phone(page, source):
    solutions = page.locator("details.solution").all()
    assert len(solutions) == (source.read_text("utf-8").count("#### Solution") if source.exists() else 0)
    for count, solution in enumerate(solutions, 1):
        solution.locator("> summary").click()
        expect(page.locator("details.solution[open]")).to_have_count(count)
    for image in page.locator("article figure img").all()[:1]:
        image.click()
        assert image.evaluate("image => image.width === image.naturalWidth")
    page.evaluate("async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame) }")
    assert len(set(page.evaluate(SCROLLING_BY_FRAME))) == 1  # or a table flickers
    assert page.evaluate(CUT_OFF) == [] and page.evaluate(CAPTIONS_CUT_OFF) == []
    assert page.locator("#pst-back-to-top").count() == 0  # it would float over an explorer
    edges = "all => all.map(name => getComputedStyle(name, '::after').borderLeftWidth)"
    assert "0px" not in page.locator(".scrolls .row-name").evaluate_all(edges)


def test_dragging_the_prior_on_the_first_screen_closes_gates(page, address):
    page.goto(f"{address}/book/welcome.html")
    explorer = page.locator("[data-explorer=gates]")
    slider = explorer.locator("[name=prior]")
    box, said = slider.bounding_box(), set()
    assert box["y"] < 500 and int(slider.get_attribute("max")) >= 18
    page.mouse.move(box["x"] + box["width"] - 4, box["y"] + box["height"] / 2)
    page.mouse.down()
    for step in range(20, -1, -1):
        page.mouse.move(box["x"] + box["width"] * step / 20, box["y"] + box["height"] / 2)
        said.add(re.search(r"(\d+) of \d+", explorer.locator("output").inner_text())[1])
    assert len(said) >= 5


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def words_of(path):
    """The words of a built page, without its code."""
    texts = parsed(path).select_one("article").find_all(string=True)
    prose = (text for text in texts if type(text) is NavigableString and not text.find_parent("pre"))
    return " ".join(prose).split()


def test_the_book_stays_short(site):
    counts = {name: len(words_of(site / f"{name}.html")) for name in PAGES}
    assert len(counts) <= MOST_PAGES and sum(counts.values()) <= MOST_WORDS, counts


def test_only_the_appendix_names_a_setting_by_its_row_letter(site):
    appendix = re.search(r"(?s)caption: Appendix(.*?)caption:", (ROOT / "_toc.yml").read_text("utf-8"))[1]
    outside = [name for name in PAGES if name not in appendix.split()]
    found = {name: ROW_LETTER.findall(" ".join(words_of(site / f"{name}.html"))) for name in outside}
    assert {name: letters for name, letters in found.items() if letters} == {}


def test_no_link_is_broken_and_every_figure_is_described(site):
    for path in (site / f"{name}.html" for name in PAGES):
        for link in parsed(path).select("a[href]"):
            url = urlsplit(link["href"])
            if not url.scheme:
                target = (path.parent / unquote(url.path)).resolve() if url.path else path
                assert target.exists(), (path.name, link["href"])
                assert not url.fragment or parsed(target).find(id=unquote(url.fragment)), (
                    path.name,
                    link["href"],
                )
        assert all(image.has_attr("alt") for image in parsed(path).select("article img")), path.name
        for image in parsed(path).select("article img:not(.text_html img)"):  # figures, not displays
            assert " " in image["alt"] and image.find_parent("figure").figcaption, (path.name, image["src"])
        downloads = [Path(link["href"]).name for link in parsed(path).select('a[href*="_sources/"]')]
        assert downloads == [file.name for file in NOTEBOOKS if file.stem == path.stem]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_chapters_set_up_is_folded_at_its_foot(site, path):
    article = parsed(site / f"book/{path.stem}.html").select_one("article.bd-article")
    shown = [cell for cell in article.select(".cell_input") if "notebook.setup(" in cell.text]
    assert all(cell.find_parent(class_="set-up") and cell.find_parent("details") for cell in shown)
    assert not article.select(".tag_parameters")
    for cell in nbformat.read(path, 4).cells:
        if "parameters" in cell.metadata.get("tags", ()):
            assert cell.source in article.select_one(".set-up details").text
        if "notebook.setup(data)" in cell.source:
            assert "This page was run on" in article.select_one(".set-up p").text


@pytest.mark.parametrize("query", ["--batch-size", "--gate-start", "--no-standardise", "batch_size"])
def test_search_finds_a_flag(page, address, query):
    page.goto(f"{address}/search.html?q={query}")
    expect(page.locator("ul.search a[href*='commands.html']").first).to_be_visible(timeout=30_000)


def test_every_term_of_the_glossary_links_to_a_chapter(site):
    terms = [heading.parent for heading in parsed(site / "book/glossary.html").select("article h3")]
    assert len(terms) > 30 and [term["id"] for term in terms if not term.select("p a[href*='.html']")] == []


def test_a_chapters_page_leads_to_the_wheel_to_colab_and_to_its_source(site):
    links = [link["href"] for link in parsed(site / "book/infonce.html").select("a[href]")]
    wheel = re.search(r'wheel = "(.+)"', nbformat.read(ROOT / "book/infonce.ipynb", 4).cells[2].source)[1]
    assert f"../{wheel}" in links and (site / wheel).is_file()
    assert any(f"{urlsplit(REPOSITORY).path}/blob/notebooks/infonce.ipynb" in link for link in links)
    assert any(link.startswith(f"{REPOSITORY}/blob/main/book/infonce.ipynb") for link in links)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_download_reads_whole_away_from_the_repository(site, path):
    download = nbformat.read(site / "_sources/book" / path.name, 4)
    nbformat.validate(download)
    cells, sources = download.cells, nbformat.read(path, 4).cells
    pinned = commit().rstrip("+")
    assert (f"{REPOSITORY}/archive/{pinned}.zip" in cells[2].source) == (ROOT / ".git").exists()

    texts = []
    for cell, source in zip(cells, sources, strict=True):
        outputs = [output.get("data", {}) for output in cell.get("outputs", [])]
        said = [data[kind] for data in outputs for kind in ("text/markdown", "text/html") if kind in data]
        texts += [cell.source] if cell.cell_type == "markdown" else said
        if cell.cell_type == "code":
            assert cell.execution_count and (said or not re.search(r"(?m)^notebook.say\(", cell.source))
            assert not any("widget" in kind for data in outputs for kind in data)
            assert not any("\r" in output.get("text", "") for output in cell.outputs), "a progress bar"
        if source.metadata.get("jupyter", {}).get("source_hidden"):
            assert cell.metadata.cellView == "form" and cell.source.startswith("#@title ")
    solutions = [cell.metadata.id for cell in cells if cell.source == "#### Solution"]
    assert download.metadata.colab.collapsed_sections == solutions

    text = re.sub(r"(?s)<script.*?</script>|\$\$.*?\$\$|`[^`]*`", "", "\n".join(texts))
    assert 'src="data:image/svg' not in text  # Colab does not show it
    home = re.search(r"\[Read it on the site\]\((.+/)book/", cells[1].source)[1]
    for link in re.findall(r'(?:\]\(|<a href=")([^\s)"]+)', text):
        assert link.startswith(("https://", "http://")), link
        if link.startswith(home):
            file, _, anchor = link.removeprefix(home).partition("#")
            assert (site / file).is_file() and (not anchor or parsed(site / file).find(id=anchor)), link


@pytest.mark.parametrize(
    ("code", "text", "complaint"),
    [
        ("1 / 0", "", "ZeroDivisionError"),
        (
            "from bayesncl_lite.system import progress_bar\nprogress_bar(1, 'bar').close()\nprint(6 * 7)",
            "[a dead link](nowhere), [a live one](page.ipynb)",
            "nowhere",
        ),
    ],
    ids=["failed cell", "warning"],
)
def test_a_failed_cell_or_a_warning_fails_the_build(tmp_path, code, text, complaint):
    shutil.copytree(ROOT / "book/_ext", tmp_path / "book/_ext")
    shutil.copy(ROOT / "_config.yml", tmp_path)
    shutil.copy(ROOT / "book/references.bib", tmp_path / "book")
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: page\n")
    cells = nbformat.v4.new_markdown_cell(f"# Title\n{text}"), nbformat.v4.new_code_cell(code)
    write_notebook(tmp_path / "page.ipynb", *cells)
    result = build(tmp_path, repository="")
    assert result.returncode != 0 and complaint in result.stdout
    if text:  # a warning lets the build finish, so it also shows what a build does with outputs
        assert "1 warning" in result.stdout
        download = nbformat.read(tmp_path / "_build/html/_sources/page.ipynb", 4)
        assert [output.text for output in download.cells[1].outputs] == ["42\n"]
        assert "(http://127.0.0.1:8000/page.html)" in download.cells[0].source  # where `make serve` has it
