"""Give the notebooks' plain Markdown its form on the site. See contributing.md."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

import nbformat
from cells import is_folded, is_prose, is_set_up, unfold
from docutils import nodes
from myst_nb.core.render import MimeData, NbElementRenderer
from pybtex.database import parse_file
from sphinx.application import Sphinx
from sphinx.transforms import SphinxTransform
from sphinx.util import logging

NUMBERED = "Theorem|Proposition|Lemma|Definition"
BOX = re.compile(
    rf"^> \*\*(({NUMBERED}|Proof|Example|Note|Important|Warning)\b( \d+\b(?!\.\d))?.*)"
    r"\*\*\n((?:>.*\n?)+)",
    re.MULTILINE,
)
# A citation is a link whose tooltip is a title in the bibliography.
CITATION = r'\[[^\[\]]+\]\(\S+\s+"([^"]+)"\)'
KEYS = {
    re.sub("[{}]", "", entry.fields["title"]): key
    for key, entry in parse_file(
        Path(__file__).parents[1] / "references.bib"
    ).entries.items()
}
CAPTION = re.compile(r"\*\*Figure\.\*\* (.+?)\s*<!-- alt: (.+?) -->\s*", re.DOTALL)


def to_myst(text: str, chapter: str) -> str:
    """Boxes, citations, numbered equations, and the references to them."""

    def box(found: re.Match[str]) -> str:
        title, kind, number, quoted = found.groups()
        name = f":name: {chapter}-{kind.lower()}-{number[1:]}\n" if number else ""
        body = re.sub(r"(?m)^> ?", "", quoted).strip()
        return (
            f"::::{{admonition}} {title}\n:class: {kind.lower()}\n{name}\n"
            f"{body}\n::::\n"
        )

    def keys(found: re.Match[str]) -> str:  # Sphinx warns of one that it lacks
        titles = re.findall(CITATION, found[0])
        return ",".join(KEYS.get(title, title) for title in titles)

    text = BOX.sub(box, text)
    text = re.sub(
        rf"\*\*(({NUMBERED}) (\d+))\*\*",
        lambda m: f"{{ref}}`{m[1]} <{chapter}-{m[2].lower()}-{m[3]}>`",
        text,
    )
    text = re.sub(
        rf"\({CITATION}(?:;\s+{CITATION})*\)",
        lambda m: f"{{cite:p}}`{keys(m)}`",
        text,
    )
    text = re.sub(CITATION, lambda m: f"{{cite:t}}`{keys(m)}`", text)
    text = re.sub(r"\s*\\tag\{(\d+)\}\s*\$\$", rf"\n$$ ({chapter}-eq-\1)", text)
    text = re.sub(r"\$\((\d+)\)\$", rf"{{eq}}`{chapter}-eq-\1`", text)
    return re.sub(
        r"(\]\((?:[\w-]+\.ipynb)?#)([^\s)]+)", lambda m: m[1] + slug(m[2]), text
    )


def slug(anchor: str) -> str:
    """Jupyter's anchor for a heading keeps capitals and punctuation. MyST's does not."""
    return re.sub(r"[^\w-]", "", anchor.lower())


def read_notebook(app: Sphinx, docname: str, source: list[str]) -> None:
    if not str(app.env.doc2path(docname)).endswith(".ipynb"):
        return
    notebook = nbformat.reads(source[0], 4)
    prose = "".join(c.source for c in notebook.cells if c.cell_type == "markdown")
    tags = [int(tag) for tag in re.findall(r"\\tag\{(\d+)\}", prose)]
    if tags != list(range(1, len(tags) + 1)):
        logging.getLogger(__name__).warning(
            f"equations are numbered {tags}, not from 1 in order", location=docname
        )
    for before, cell in zip([None, *notebook.cells], notebook.cells, strict=False):
        unfold(cell)
        if cell.cell_type == "code":
            cell.source = re.sub(r"  # NameError\? .*", "", cell.source)
            _hide(cell)
            continue
        cell.source = to_myst(cell.source, Path(docname).name)
        if before and (found := CAPTION.match(cell.source)):
            caption, alt = (" ".join(part.split()) for part in found.groups())
            before.metadata.setdefault("mystnb", {}).update(
                figure={"caption": caption}, image={"alt": alt}
            )
            cell.source = cell.source[found.end() :]
    source[0] = nbformat.writes(notebook)


def _hide(cell: Any) -> None:
    tags = cell.metadata.setdefault("tags", [])
    if is_prose(cell):
        tags += ["remove-input", "prose"]
    elif is_set_up(cell):
        tags.append("set-up")
    elif is_folded(cell) and not {"remove-input", "remove-cell"} & {*tags}:
        tags.append("hide-input")
    cell.metadata.tags = sorted({*tags})
    if "hide-output" in tags:
        cell.metadata.mystnb = {
            "code_prompt_show": "Show the table",
            "code_prompt_hide": "Hide the table",
        }


class Exercises(SphinxTransform):
    """Box each exercise and fold its solution, which leaves the page's contents."""

    default_priority = 500

    def apply(self, **_: Any) -> None:
        for section in list(self.document.findall(nodes.section)):
            title = section[0].astext()
            if re.match(r"Exercise \d+", title):
                section["classes"].append("exercise")
            elif title == "Solution":
                start = '<details class="solution"><summary>Solution</summary>'
                folded = [_html(start), *section[1:], _html("</details>")]
                section.parent.replace(section, folded)


class SetUp(SphinxTransform):
    """Fold the set-up code at a chapter's foot, so that the page opens on an idea.

    What that code displays stays in place, but for the note on the chapter's data.
    """

    default_priority = 500

    def apply(self, **_: Any) -> None:
        notes, code = [], nodes.container(classes=["cell"])
        for cell in list(self.document.findall(nodes.container)):
            if "tag_set-up" not in cell["classes"]:
                continue
            for part in list(cell.children):
                if part["nb_element"] == "cell_code_source":
                    cell.remove(part)
                    code.append(part)
                    continue
                for output in list(part.children):
                    if "This page was run on" in output.astext():
                        part.remove(output)
                        notes.append(output)
                if not part.children:
                    cell.remove(part)
            if not cell.children:
                cell.parent.remove(cell)
        if code.children:
            start = "<details><summary>This page's set-up code</summary>"
            folded = [_html(start), code, _html("</details>")]
            foot = nodes.container("", *notes, *folded, classes=["set-up"])
            self.document.next_node(nodes.section).append(foot)


def _html(text: str) -> nodes.raw:
    return nodes.raw("", text, format="html")


# myst-nb has no event between running a notebook and rendering its outputs.
_markdown = NbElementRenderer.render_markdown
_text_html = NbElementRenderer.render_text_html


def render_markdown(self: NbElementRenderer, data: MimeData) -> list[nodes.Element]:
    text = to_myst(data.string, Path(self.source).stem)
    return _markdown(self, dataclasses.replace(data, content=text))


def render_html(self: NbElementRenderer, data: MimeData) -> list[nodes.Element]:
    if "fold" in data.output_metadata:  # only JupyterLab needs it
        return []
    text = re.sub(
        r'(<a href="[\w-]+)\.ipynb(#?)([^"]*)"',
        lambda m: f'{m[1]}.html{m[2]}{slug(m[3])}"',
        data.string,
    )
    return _text_html(self, dataclasses.replace(data, content=text))


def setup(app: Sphinx) -> dict[str, bool]:
    os.environ["BAYESNCL_PROGRESS"] = "0"  # for the chapters' kernels
    NbElementRenderer.render_markdown = render_markdown
    NbElementRenderer.render_text_html = render_html
    app.connect("source-read", read_notebook)
    app.add_transform(Exercises)
    app.add_transform(SetUp)
    return {"parallel_read_safe": True}
