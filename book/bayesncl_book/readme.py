"""The README's measured text and its two pictures. `python -m bayesncl_book.readme` makes them anew.

It needs a checkout, and Playwright with a Chromium on PATH to photograph the welcome page's explorer.
"""

import re
import shutil
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt

from bayesncl_book import chance, finding
from bayesncl_book.settings import PAPERS_NETWORK, seeds_in_words
from bayesncl_book.studies.grids import OPEN
from bayesncl_lite import plots
from bayesncl_lite.explorers.gates import gate_explorer

PRIOR = 0.6  # low enough to close the commonest features' gates


def rewritten(readme: str) -> str:
    """The README, with the paragraph after each of its two marks made from the records."""
    seeds = seeds_in_words(len(PAPERS_NETWORK.lead()))
    limit = (
        f"Our ResNet-18 has {seeds}, on half of CIFAR-100's training images. We can explain the lost features"
        " only on a small frozen backbone: the gate starts half closed, and blocked features get no gradient."
    )
    if PAPERS_NETWORK.lead(arm=OPEN).empty:
        limit += " Starting the ResNet's gate open, which would test that, has not been run."
    texts = {"finding": finding.in_five_sentences().replace("](", "](book/"), "limit": limit}
    for mark, text in texts.items():
        paragraph = textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)
        readme = re.sub(f"(?s)(<!--{mark}-->\n).*?\n\n", f"\\g<1>{paragraph}\n\n", readme)
    return readme


def save_figure(path: Path) -> None:
    """The figure of every pair, as an SVG that differs only if the records do."""
    with plt.style.context([plots.STYLE, {"svg.fonttype": "none", "svg.hashsalt": "headline"}]):
        figure = chance.figure(chance.pairs())
        figure.savefig(path, facecolor="white", metadata={"Date": None})
    plt.close(figure)


def save_picture(path: Path) -> None:
    """The toy world's drawn bird and plane, with the prior's slider."""
    from playwright.sync_api import sync_playwright  # only the tests install it

    explorer = gate_explorer()
    explorer.set_trait("prior", PRIOR)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 840, "height": 900}, device_scale_factor=1.5)
        page.set_content(f"<!doctype html>{explorer.to_html()}")
        page.wait_for_selector("output:not(:empty)")
        page.locator(".explorer").screenshot(path=path)


if __name__ == "__main__":
    file = Path("README.md")
    file.write_text(rewritten(file.read_text(encoding="utf-8")), encoding="utf-8")
    save_figure(Path("book/headline.svg"))
    save_picture(Path("book/gates.png"))
