"""The explorer `cutoff` in Chromium: dragging the threshold silences rare features, and the gain goes."""

import pytest

from bayesncl_book import finding, gain, resnet
from bayesncl_book.settings import points


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_content(f"<!doctype html>{gain.cutoff_explorer().to_html()}")
    page.wait_for_selector("[data-explorer=cutoff] output:not(:empty)")
    yield page
    page.close()
    assert errors == []


def test_dragging_the_cutoff_takes_the_gain_away(page):
    found, said = finding.numbers(), page.locator("output")
    support = resnet.stacked(resnet.runs().query("arm == 'BayesNCL'").support)[0]  # [cut-offs, K]
    firing, silenced = (page.locator(f"[data-{state}=BayesNCL]") for state in ("firing", "silenced"))
    assert f"The gain is {points(found.gain)} points, and {points(found.shuffled)} with" in said.inner_text()
    assert (firing.count(), silenced.count()) == ((support[0] > 0).sum(), 0)

    slider, raised = page.locator("input[type=range][name=cutoff]"), resnet.CUTOFFS.index(resnet.RAISED)
    box, share = slider.bounding_box(), raised / (len(resnet.CUTOFFS) - 1)
    page.mouse.move(box["x"] + 8, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 8 + share * (box["width"] - 16), middle, steps=5)
    page.mouse.up()

    assert slider.get_attribute("aria-valuetext") == "0.001"
    assert f"The gain is {points(found.raised)} points" in said.inner_text()
    assert f"are {found.working[1]:.0f} working" in said.inner_text()
    assert firing.count() == (support[raised] > 0).sum()
    assert silenced.count() == (support[0] > 0).sum() - firing.count() > 0
