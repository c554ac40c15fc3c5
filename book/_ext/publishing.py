"""What a published site adds: its wheel, its notebooks, and links to the repository."""

import functools
import os
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import nbformat
import standalone
from conventions import slug
from hatchling.builders.wheel import WheelBuilder
from sphinx.application import Sphinx
from sphinx.config import Config

import bayesncl_lite
from bayesncl_book.studies.records import SHIPPED
from bayesncl_lite.system.locations import commit

# The one setting: https://github.com/OWNER/NAME. The workflow fills it in.
REPOSITORY = os.environ.get("BAYESNCL_REPOSITORY", "").rstrip("/")
# Colab opens only what is on GitHub, so the workflow pushes the downloads here.
COLAB_BRANCH = "notebooks"
SERVED = "http://127.0.0.1:8000/"  # by `make serve`
BUILDER = WheelBuilder(str(Path(bayesncl_lite.__file__).parent.parent))
WHEEL = f"bayesncl_lite-{BUILDER.metadata.version}-py3-none-any.whl"


def site_address() -> str:
    """Where the site is served: by GitHub Pages, or on this machine."""
    if not REPOSITORY:
        return SERVED
    *_, owner, name = REPOSITORY.split("/")
    host = f"{owner.lower()}.github.io"
    return f"https://{host}/" if name.lower() == host else f"https://{host}/{name}/"


def with_address(notebook: Any) -> Any:
    """Tell a chapter's install cell where the package of this very commit is."""
    if REPOSITORY:
        pinned = commit().rstrip("+")
        address = f"{REPOSITORY}/archive/{pinned}.zip"
        if not re.fullmatch("[0-9a-f]+", pinned):  # not built from a clone
            address = site_address() + WHEEL
        for cell in notebook.cells:
            cell.source = re.sub(
                r'(?m)^package = "".*', f'package = "{address}"', cell.source
            )
    return notebook


def link_sources(app: Sphinx, config: Config) -> None:
    if REPOSITORY:
        config.html_theme_options.update(
            repository_url=REPOSITORY,
            repository_branch="main",
            use_repository_button=True,
            use_source_button=True,
        )


def add_buttons(
    app: Sphinx, page: str, _: str, context: dict[str, Any], __: object
) -> None:
    def link(url: str, icon: str, tooltip: str, label: str, text: str) -> Any:
        return {
            "type": "link",
            "url": url,
            "icon": f"fas fa-{icon}",
            "tooltip": tooltip,
            "label": label,
            "text": text,
        }

    is_chapter = context.get("page_source_suffix") == ".ipynb"
    buttons = context.get("header_buttons", [])
    for group in buttons:
        if group.get("label") == "download-buttons":
            if not is_chapter:  # the source of a reference page holds directives
                group["buttons"] = [
                    button
                    for button in group["buttons"]
                    if "source" not in button["label"]
                ]
            url, tip = context["pathto"](WHEEL, 1), "Download the package"
            group["buttons"].append(link(url, "box", tip, "download-wheel", ".whl"))
    if REPOSITORY and is_chapter:
        colab = "colab.research.google.com/github"
        url = REPOSITORY.replace("github.com", colab)
        url += f"/blob/{COLAB_BRANCH}/{Path(page).name}.ipynb"
        buttons.insert(0, link(url, "rocket", "Open in Colab", "colab", "Colab"))


def drop_thebe(
    _app: Sphinx, _page: str, _: str, context: dict[str, Any], __: object
) -> None:
    """The book uses no live kernel, and Jupyter Book declares its script twice."""
    context["script_files"] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes}".lower()
    ]


def address_of(app: Sphinx, page: str, link: str) -> str:
    """Where a relative link in the chapter `page` leads on the site."""
    file, _, anchor = link.partition("#")
    file = file.replace("references.bib", "bibliography.md")
    target = urljoin(page, file) if file else page
    if target.endswith(".csv"):
        return site_address() + target
    target = re.sub(r"\.(ipynb|md)$", "", target)
    # Sphinx has already warned of a heading that is missing.
    heading = app.env.metadata[target].get("myst_slugs", {}).get(slug(anchor))
    return f"{site_address()}{target}.html" + (f"#{heading[1]}" if heading else "")


def write_chapter(app: Sphinx, page: str) -> None:
    """Replace a chapter's download by a copy that has been run."""
    path = Path(app.outdir, "_sources", f"{page}.ipynb")
    executed = Path(app.env.mystnb_config.output_folder, f"{page}.ipynb")
    notebook = with_address(nbformat.read(app.env.doc2path(page), 4))
    address = address_of(app, page, "")
    standalone.add_outputs(notebook, nbformat.read(executed, 4), address)
    standalone.fold_for_colab(notebook)
    standalone.relink(notebook, functools.partial(address_of, app, page))
    nbformat.write(notebook, path)


def write_downloads(app: Sphinx, error: Exception | None) -> None:
    if error or app.builder.format != "html":
        return
    list(BUILDER.build(directory=str(app.outdir), versions=["standard"]))
    for path in SHIPPED.glob("*.csv"):  # the verdicts link to their rows
        (folder := Path(app.outdir, "data/results")).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, folder)
    for page in app.env.found_docs:
        if str(app.env.doc2path(page)).endswith(".ipynb"):
            write_chapter(app, page)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("config-inited", link_sources)
    app.connect("html-page-context", add_buttons, priority=600)
    app.connect("html-page-context", drop_thebe, priority=600)
    app.connect("build-finished", write_downloads)
    return {"parallel_read_safe": True}
