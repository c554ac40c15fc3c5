"""Each explorer on a bare page in Chromium, and the keyboard in a real JupyterLab."""

import functools
import math
import re
from importlib import import_module

import nbformat
import pytest
from browsers import swipe
from notebooks import write_notebook
from playwright.sync_api import expect

import bayesncl_lite as bl
from bayesncl_book import pair, pictures
from bayesncl_book.gallery import Gallery
from bayesncl_book.prediction.fitting import fit
from bayesncl_book.prediction.tracking import tracking_explorer
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.explorers.gates import SCRIPT, gate_explorer

CHAPTERS = {
    **{name: name for name in ("conflict", "elbo", "infonce", "ipw")},
    "entropy": "matching.circle",
    "rotation": "ncl",
    "support": "metric",
    "trained_priors": "ablations",
    "cutoff": "gain",
    "training": "cause",
}
NAMES = ["gates", "tracking", "pictures", *CHAPTERS]
THEMES = {"light": ("#222832", "#fff"), "dark": ("#ced6dd", "#121212")}  # the book's text and paper
PHONE = {"width": 390, "height": 664}  # what a phone's browser leaves of an 844 px screen
SMALL_PHONE = {"width": 375, "height": 553}

# The page, at each stop of each slider in turn and then at every combination of their ends.
SWEEP = """() => {
  const inputs = [...document.querySelectorAll("input")], start = inputs.map((input) => input.value);
  const along = inputs.flatMap((input, i) =>
    Array.from({ length: +input.max + 1 }, (_, k) => start.with(i, k)));
  const corners = inputs.reduce((all, input) => all.flatMap((s) => [[...s, 0], [...s, input.max]]), [[]]);
  return [...along, ...corners].map((state) => {
    inputs.forEach((input, i) => {
      if (input.value != state[i]) (input.value = state[i]), input.dispatchEvent(new Event("input"));
    });
    return (MEASURE)();
  });
}"""
AXES = """() => [...document.querySelectorAll(".explorer-tick")]
  .map((tick) => [tick.textContent, tick.getAttribute("x"), tick.getAttribute("y")]).join(" ")"""
# The controls, drawings and texts that lie under the sentence.
COVERED = """() => {
  const output = document.querySelector(".explorer output"), a = output.getBoundingClientRect();
  return [...document.querySelectorAll(".explorer *")].filter((part) => {
    const b = part.getBoundingClientRect();
    return !part.contains(output) && !part.parentElement.closest("svg")
      && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
      && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  }).map((part) => part.outerHTML.slice(0, 60));
}"""
FAULTS = """() => {
  const root = document.querySelector(".explorer"), faults = [], seen = [], range = new Range();
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => (c / 255) ** 2.2)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const paper = light(getComputedStyle(root).backgroundColor);
  const outside = (a, b) =>
    Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) > 2;
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4;
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const parent = text.parentElement, svg = parent.closest("svg"), style = getComputedStyle(parent);
    const ink = light(svg ? style.fill : style.color);
    range.selectNodeContents(text);
    for (const box of range.getClientRects()) {
      const size = parseFloat(style.fontSize) * (svg ? parent.getCTM().a || 1 : 1);
      if (size < 12) faults.push(`small: ${text.data}`);
      if (Math.max(ink / paper, paper / ink) < 4.5) faults.push(`faint: ${text.data}`);
      if (outside(box, (svg ?? root).getBoundingClientRect())) faults.push(`cut: ${text.data}`);
      for (const [other, words] of seen) if (overlap(box, other)) faults.push(`${text.data} over ${words}`);
      seen.push([box, text.data]);
    }
  }
  for (const mark of root.querySelectorAll("svg[width] > circle")) {
    const frame = mark.parentNode.getBoundingClientRect();
    if (outside(mark.getBoundingClientRect(), frame)) faults.push("lost dot");
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the screen");
  return faults;
}"""


@pytest.fixture(scope="module")
def html():
    @functools.cache
    def of(name):
        if name == "gates":
            return gate_explorer().to_html()
        if name == "tracking":
            return tracking_explorer(fit("dots", "knn", steps=20)).to_html()
        if name == "pair":
            return pair.pair_explorer(pair.Skies()).to_html()
        if name == "pictures":
            return pictures.pictures_explorer(Gallery()).to_html()
        return getattr(import_module(f"bayesncl_book.{CHAPTERS[name]}"), f"{name}_explorer")().to_html()

    return of


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page(viewport=PHONE)


def put_on(page, html, theme):
    text, paper = THEMES[theme]
    style = f"margin:0 24px;--pst-color-text-base:{text};--pst-color-background:{paper}"
    page.set_content(f'<!doctype html><body style="{style}">{html}')
    page.wait_for_selector("output:not(:empty)")
    return page


@pytest.fixture
def show(page, html):
    """Open an explorer on a phone, with the book's margins and colours."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield lambda name, theme="light": put_on(page, html(name), theme)
    page.set_viewport_size(PHONE)
    assert errors == []


def sweep(page, measure):
    return page.evaluate(SWEEP.replace("MEASURE", measure))


@pytest.mark.parametrize("name", NAMES)
def test_no_slider_moves_an_axis_and_every_state_is_legible_on_a_phone(page, show, name):
    show(name)
    tops = '[...document.querySelectorAll("input")].map((input) => input.offsetTop).join()'
    axes, faults, sliders = zip(*sweep(page, f"() => [({AXES})(), ({FAULTS})(), {tops}]"), strict=True)
    assert len(set(axes)) == 1 and axes[0]
    assert set().union(*faults) == set()
    assert len(set(sliders)) == 1, "a slider moved under the finger"
    show(name, "dark")
    assert page.evaluate(FAULTS) == []


def test_the_guess_cannot_move_the_evidence_and_the_prior_can(page, show):
    show("elbo")
    evidence = page.locator("path[stroke='var(--blue)']")
    before = evidence.bounding_box()["y"]
    page.locator("[name=prior]").evaluate(
        "input => (input.value = 0, input.dispatchEvent(new Event('input')))"
    )
    after = evidence.get_attribute("d")
    assert evidence.bounding_box()["y"] > before + 30  # "the blue line drops"
    for name in ("sky", "bird"):
        for key in ("Home", "End"):
            page.locator(f"[name={name}]").press(key)
            assert evidence.get_attribute("d") == after


def test_a_bar_of_the_ranking_has_one_scale_in_every_state(page, show):
    show("ipw")
    bar = 'document.querySelectorAll("rect")[3]'  # the top of the second column
    bars = sweep(page, f'() => [+{bar}.getAttribute("width"), +{bar}.nextSibling.textContent]')
    width, score = max(bars)
    assert min(other for _, other in bars) < 0.8 * score
    assert [w for w, _ in bars] == pytest.approx([width * s / score for _, s in bars], abs=1)


def test_a_spike_too_tall_for_the_histogram_says_its_height(page, show):
    show("conflict")
    assert "tallest" not in page.inner_text(".explorer-stage")
    page.locator("[name=prevalence]").press("End")
    page.locator("[name=view_noise]").press("Home")
    assert "tallest: 1.00" in page.inner_text(".explorer-stage")


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


def test_on_a_phone_the_gates_share_a_screen_with_each_slider(page, show):
    header, introduction = 60, 270
    show("gates")
    assert header + introduction + bottom(page.locator(".gates-things")) <= PHONE["height"]
    gates = page.locator(".gates-things")
    for slider in page.locator("input").all():
        top = min(part.bounding_box()["y"] for part in (gates, slider))
        assert header + max(bottom(gates), bottom(slider)) - top <= PHONE["height"]


def test_the_gate_sliders_are_explained_and_mark_the_papers_setting(page, show):
    show("gates")
    for slider, setting in (("prior", "0.8"), ("kl_weight", "3e-5")):
        label = page.locator(f"label:has([name={slider}])")
        assert "towards p" in label.inner_text()
        mark = label.locator(".explorer-mark")
        expect(mark).to_have_text(f"paper: {setting}")
        mark.scroll_into_view_if_needed()
        tick = mark.evaluate(
            "m => m.getBoundingClientRect().x + parseFloat(getComputedStyle(m, '::before').left)"
        )
        page.mouse.click(tick + 1, bottom(label.locator("input")) - 14)
        expect(label.locator("input")).to_have_attribute("aria-valuetext", setting)


def test_a_closed_gate_says_so_in_a_word(page, show):
    show("gates")
    words = '[...document.querySelectorAll(".gates-thing")].filter((t) => /closed/.test(t.innerText)).length'
    states = sweep(page, f'() => [{words}, parseInt(document.querySelector(".gates-heading").innerText)]')
    assert {closed + opened for closed, opened in states} == {12}
    assert len({closed for closed, _ in states}) >= 5


def test_a_value_snaps_inside_its_slider_and_is_refused_outside():
    explorer = Explorer("gates", [Slider("prior", "Prior p", (1 / 3, 0.5, 0.99), 0.5)], {}, SCRIPT)
    for value in (5, 0.3, 1, math.nan, -math.inf):
        with pytest.raises(bl.UserError, match=f"prior .* 0.333333 to 0.99; got {value}"):
            explorer.prior = value
        assert explorer.prior == 0.5
    with pytest.warns(UserWarning, match="no stop at 0.9") as caught:
        for value, stop in ((0.9, 0.99), (explorer.sliders[0]["stops"][0], 1 / 3)):
            explorer.prior = value
            assert explorer.prior == stop
    assert len(caught) == 1  # a stop that the browser has rounded is no mistake


def test_the_toy_says_beside_its_count_whether_it_is_at_the_papers_weight(page, show):
    show("gates")
    expect(page.locator(".gates-heading")).to_have_text(re.compile("gates open.*not the paper's"))
    page.locator("[name=kl_weight]").fill("1")
    expect(page.locator(".gates-heading")).to_have_text(re.compile("gates open.*at the paper's"))


@pytest.mark.parametrize("name", [*NAMES, "pair"])
def test_on_a_small_phone_the_sentence_is_by_the_sliders_and_covers_nothing(page, show, name):
    page.set_viewport_size(SMALL_PHONE)
    show(name)
    page.evaluate("document.body.style.paddingTop = '600px'")
    for slider in page.locator("input[type=range]").all():
        for place in ("start", "center", "end"):
            slider.evaluate("(input, block) => input.scrollIntoView({block})", place)
            slider.click()
            assert page.evaluate(COVERED) == []
    last = page.locator("input[type=range]").last.bounding_box()
    assert 0 < bottom(page.locator("output")) - last["y"] < SMALL_PHONE["height"] / 2


@pytest.mark.parametrize(("name", "watched"), [("gates", ".gates-things"), ("elbo", "svg >> nth=-1")])
def test_a_small_phone_has_room_for_a_slider_the_sentence_and_what_to_watch(page, show, name, watched):
    page.set_viewport_size(SMALL_PHONE)
    show(name)
    parts = [page.locator(each) for each in ("input >> nth=-1", "output", watched)]
    top = min(part.bounding_box()["y"] for part in parts)
    assert max(map(bottom, parts)) - top <= SMALL_PHONE["height"]


def test_a_scroll_that_begins_on_a_slider_leaves_it_and_a_drag_moves_it(browser, html):
    with browser.new_page(viewport=SMALL_PHONE, has_touch=True) as tab:
        tab.set_content(f'<!doctype html><body style="padding-block:200px">{html("elbo")}')
        slider, said = tab.locator("[name=prior]"), tab.locator("output")
        start, before = slider.input_value(), said.inner_text()
        swipe(slider, 0, -100)
        assert tab.evaluate("scrollY") > 0 and (slider.input_value(), said.inner_text()) == (start, before)
        swipe(slider, 30, 0)
        assert slider.input_value() != start and said.inner_text() != before


def test_a_tap_shows_a_tooltip(page, show):
    show("gates")
    thing = page.locator(".gates-thing").first
    thing.click()
    expect(page.locator(".explorer-tip")).to_have_text(thing.get_attribute("title"))


def test_after_back_a_slider_agrees_with_its_drawing(page, html, tmp_path):
    (tmp_path / "a.html").write_text(f'<meta charset="utf-8">{html("elbo")}', encoding="utf-8")
    page.goto((tmp_path / "a.html").as_uri())
    slider = page.locator("[name=prior]")
    stops = {slider.input_value(): "0.5", "0": "0.1"}
    slider.press("Home")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(300)  # the browser restores a form after the page has loaded
    expect(page.locator("output")).to_contain_text(f"p = {stops[slider.input_value()]} ")
    page.goto("about:blank")


def test_in_jupyterlab_keys_move_a_slider_and_a_saved_explorer_outlives_its_kernel(browser, lab):
    folder, address = lab
    sources = (
        "from bayesncl_book.infonce import infonce_explorer\nexplorer = infonce_explorer()",
        "explorer",
        "1",
    )
    write_notebook(folder / "a.ipynb", *map(nbformat.v4.new_code_cell, sources))
    with browser.new_page() as tab:
        tab.goto(address.format("/tree/a.ipynb"))
        idle = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        tab.wait_for_function(idle, timeout=120_000)
        tab.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        slider, prompt = tab.locator("[name=negatives]"), tab.locator(".jp-InputPrompt").nth(1)
        expect(tab.locator(".lm-Widget[class*=explorer-] input").first).to_be_visible(timeout=120_000)
        expect(slider).to_have_count(1)
        slider.click()
        for key, shown in (("Home", "2"), ("ArrowUp", "4"), ("End", "128"), ("ArrowDown", "64")):
            tab.keyboard.press(key)
            expect(slider).to_have_attribute("aria-valuetext", shown)
        expect(prompt).to_have_text("[2]:")
        tab.keyboard.press("Shift+Enter")
        expect(prompt).to_have_text("[4]:", timeout=30_000)
        expect(slider).to_have_attribute("aria-valuetext", "64")  # showing it again does not reset it

        tab.evaluate(
            """async () => {
                const panel = jupyterapp.shell.currentWidget;
                await panel.context.save();
                await panel.sessionContext.shutdown();
                panel.dispose();
                await jupyterapp.commands.execute("docmanager:open", {path: "a.ipynb"});
            }"""
        )
        expect(tab.get_by_text("This is a saved copy")).to_be_visible(timeout=60_000)
        expect(tab.get_by_text(re.compile("Error displaying widget|Loading widget"))).to_be_hidden(
            timeout=60_000
        )
        slider.press("Home")
        expect(slider).to_have_attribute("aria-valuetext", "2")
