"""The playground's script against the package, and the playground as a reader uses it."""

import json
import re

import nbformat
import numpy as np
import pytest
import torch
from browsers import swipe
from playwright.sync_api import expect
from test_lab import lab_tab, run  # noqa: F401

from bayesncl_book import playground
from bayesncl_book.playground.widget import Playground, script
from bayesncl_lite.metrics import share_passed
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.scoring.controls import dimension_controls, summarise
from bayesncl_lite.step import Learner

STEPS_PER_EPOCH = 4
# A playground whose runs end after two epochs, on narrow networks.
BRIEF = """from bayesncl_book.playground.widget import Playground
brief = Playground()
settings = brief.data["settings"] | {"epochs": 2, "hidden": 4, "dimensions": 8}
brief.data = brief.data | {"settings": settings, "steps": 2 * 78}
"""
# Reset comes with the first news of a step, however fast the machine is.
TRAIN_AND_RESET = """() => new Promise((done) => {
    new MutationObserver((_, observer) => {
        if (!document.querySelector("progress").value) return;
        observer.disconnect();
        done(document.querySelector("[name=reset]").click());
    }).observe(document.querySelector("progress"), { attributes: true });
    document.querySelector("[name=train]").click();
})"""
# A trainer with the package's weights. JSON travels far quicker than Playwright's own format.
WITH_TRAINER = """text => {
    SCRIPT
    const given = JSON.parse(text), trainer = new Trainer(given.width, given.settings, given.per_epoch);
    const parameters = [...trainer.projector.parameters, ...(trainer.gate?.parameters ?? [])];
    const weights = () => parameters.map(({ data }) => [...data]), own = weights();
    parameters.forEach(({ data }, i) => data.set(given.weights[i]));
    const rows = (values) => matrix(values.length, given.width, Float64Array.from(values.flat()));
    return JSON.stringify(RESULT);
}""".replace("SCRIPT", script("matrix", "trainer", "scores"))


@pytest.fixture(scope="module")
def data():
    return load_data(playground.CONFIG)


@pytest.fixture(scope="module")
def in_page(browser):
    tab = browser.new_page()

    def evaluate(model, result, **given):
        given |= {
            "width": model.head.width,
            "settings": model.config.identity(),
            "per_epoch": STEPS_PER_EPOCH,
        }
        given["weights"] = [weight.flatten().tolist() for weight in model.parameters()]
        return json.loads(tab.evaluate(WITH_TRAINER.replace("RESULT", result), json.dumps(given)))

    yield evaluate
    tab.close()


def model_with(**settings):
    """Twelve steps: six of warm-up, and six down the cosine.

    A gate opens at a threshold, so the weights are drawn in float64: in float32 their last digit depends on
    the processor, and is as large as the gap between the two trainers.
    """
    torch.set_default_dtype(torch.float64)
    try:
        return Encoder.of(playground.CONFIG.replace(backbone="stored:32", epochs=3, **settings))
    finally:
        torch.set_default_dtype(torch.float32)


def batches_of(data):
    return [views[:, :2].transpose(0, 1).flatten(0, 1).double() for views in data.train.views[:768].split(64)]


def trained_alike(in_page, model, batches):
    """Train `model` and its copy in the page, compare the two, and return the package's statistics."""
    steps = "{ steps: given.batches.map((views, i) => trainer.step(rows(views), i)), weights: weights() }"
    found = in_page(model, steps, batches=[views.tolist() for views in batches])
    learner = Learner(model, STEPS_PER_EPOCH)
    rows = [learner.step(views, index) for index, views in enumerate(batches)]
    statistics = {name: [row[name].item() for row in rows] for name in rows[0]}
    for name in ("loss", "kl", "skipped"):
        assert [float(step[name]) for step in found["steps"]] == pytest.approx(statistics[name], rel=1e-6), (
            name
        )
    for weights, (name, wanted) in zip(found["weights"], model.named_parameters(), strict=True):
        np.testing.assert_allclose(weights, wanted.detach().flatten(), rtol=0, atol=1e-6, err_msg=name)
    return statistics


@pytest.mark.parametrize(
    "settings",
    [
        *playground.ARMS.values(),
        {
            "prior": 0.1,
            "kl_weight": 1e-2,
            "gate_start": 0.99,
        },  # half of the gates start beyond the KL's clamp
        {"gate_start": 0.4},  # some rows have no open gate on any firing feature
    ],
    ids=[*playground.ARMS, "strong prior", "nearly closed"],
)
def test_loss_and_weights_match_the_package(in_page, data, settings):
    model = model_with(**settings)
    before = model.head.projector[0].weight.clone()
    trained_alike(in_page, model, batches_of(data))
    assert (model.head.projector[0].weight - before).abs().max() > 1e-2


def test_outsized_steps_are_skipped_as_the_package_skips_them(in_page, data):
    # Rows that are nearly alike have a small gradient. The next two are spikes, and the third is usual.
    batches = batches_of(data)
    batches[0] = batches[0] * 0.012
    skipped = trained_alike(in_page, model_with(), batches)["skipped"]
    assert skipped == [0, 1, 1] + [0] * 9


def test_weights_start_as_the_packages_do(in_page):
    model = model_with(gate_start=0.8)
    for own, wanted in zip(in_page(model, "own"), model.parameters(), strict=True):
        assert [min(own), max(own)] == pytest.approx([wanted.min().item(), wanted.max().item()], abs=0.03)


def test_scores_match_the_package(in_page, data):
    model, h = model_with(), data.test.views[:1000, 0].double()
    labels = data.test.labels[:1000] % 10  # classes of 100 images, as in the page: purity depends on that
    scored = "score(trainer, rows(given.h), given.labels, given.shuffles)"
    generator = torch.Generator().manual_seed(0)
    shuffles = [labels[torch.randperm(len(labels), generator=generator)] for _ in range(2)]
    found = in_page(
        model, scored, h=h.tolist(), labels=labels.tolist(), shuffles=[s.tolist() for s in shuffles]
    )

    encoding = model.head(h)
    each, *shuffled = (dimension_controls(encoding.g.float(), y, repeats=1) for y in (labels, *shuffles))
    wanted, live = summarise(each, len(h)), each.support > 0
    assert 0 < wanted.near_silent < wanted.usable < live.sum() < len(live)  # every kind of dimension is here
    assert found["support"] == each.support[live].tolist()
    assert found["real"]["each"] == pytest.approx(each.consistency[live].tolist())
    assert (found["usable"], found["dead"]) == (wanted.usable, (~live).sum())
    assert found["gatesOpen"] == pytest.approx(encoding.mask.mean().item())
    assert 1 > found["passed"] == pytest.approx(share_passed(encoding.z, encoding.mask).item())
    for name in ("consistency", "purity"):
        real, first, second = (getattr(scores, name).nanmean().item() for scores in (each, *shuffled))
        assert [found[kind][name] for kind in ("real", "shuffled", "chance")] == pytest.approx(
            [real, first, (first + second) / 2]
        )


def test_the_recorded_runs_have_todays_setting():
    assert set(playground.recorded().setting) == {playground.CONFIG.replace(data="").digest()}


@pytest.fixture
def show(browser, tmp_path):
    """Open a playground alone on a phone, from a file, so that it has storage and a history."""
    tab, faults = browser.new_page(viewport={"width": 375, "height": 700}, has_touch=True), []
    tab.set_default_timeout(120_000)
    tab.on("pageerror", lambda error: faults.append(str(error)))

    def open_(widget):
        (tmp_path / "page.html").write_text(
            f'<!doctype html><meta charset="utf-8">{widget.to_html()}', "utf-8"
        )
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_
    assert faults == [] and not re.search(r"\b(NaN|undefined|null)\b", tab.inner_html("[data-explorer]"))
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    tab.close()


@pytest.fixture
def page(show):
    return show(Playground())


def train_to_the_end(page):
    page.click("[name=train]")
    page.wait_for_selector("[data-state=done]")


def train_a_little(page):
    page.click("[name=train]")
    page.wait_for_function("document.querySelector('progress').value > 0")
    page.click("[name=train]")


def last_row(page):
    cells = [float(text.strip("%")) for text in page.locator("tbody tr:last-child td").all_inner_texts()]
    return dict(zip(("sc", "chance", "purity", "working", "rare", "open", "passed"), cells, strict=True))


def test_a_reader_trains_the_gate_to_its_end_by_keyboard_and_finds_the_effect(page):
    page.press("[name=step-2]", "Enter")
    page.press("[name=train]", "Space")
    page.wait_for_selector("[data-explorer=playground][data-state=done]", timeout=600_000)
    found, runs = last_row(page), playground.recorded().query("scored_on == 'test'")
    ncl, gated = (runs[runs.arm == arm] for arm in ("NCL", "BayesNCL"))
    assert (
        page.locator("svg").first.bounding_box()["y"] < page.locator("[name=train]").bounding_box()["y"] + 150
    )
    assert found["sc"] > ncl.consistency.max() and found["working"] < ncl.usable.min()
    assert found["rare"] > 256 - ncl.usable.min()
    dead = 256 - found["working"] - found["rare"]
    assert f"{found['working']:.0f} working, {found['rare']:.0f} rare, {dead:.0f} dead" in page.inner_text(
        "output"
    )
    assert found["chance"] - ncl.consistency_shuffled.mean() > (found["sc"] - ncl.consistency.mean()) / 2
    loss = float(re.search(r"loss ([\d.]+\d)", page.inner_text("output"))[1])
    assert loss == pytest.approx(gated.final_loss.mean(), abs=0.05)  # so its batches are as the package's

    page.press("[name=step-3]", "Enter")
    shuffled = last_row(page)
    assert shuffled["sc"] > ncl.consistency.max() and shuffled["purity"] < found["purity"] / 2

    page.press("[name=step-4]", "Enter")
    expect(page.locator("tbody th")).to_have_text(["BayesNCL", re.compile("^random gate")])
    assert page.inner_text("tbody td") == f"{found['sc']:.1f}"  # the earlier run stays


def test_pause_reset_the_seed_and_a_prior_that_is_moved_in_training(page):
    def scored():
        page.wait_for_selector("output:has-text('SC is')")
        return last_row(page)

    page.press("[name=kl_weight]", "End")  # which brings the gate in
    start = scored()
    train_a_little(page)
    page.wait_for_timeout(1500)
    paused = page.inner_text("output")
    page.wait_for_timeout(500)
    assert "paused at step" in paused and page.inner_text("output") == paused

    page.press("[name=prior]", "Home")
    page.click("[name=train]")
    page.wait_for_function("parseInt(document.querySelector('tbody td:nth-last-child(2)').textContent) < 10")
    assert "changed in training" in page.inner_text("tbody th")

    page.click("[name=reset]")
    assert scored() == start and page.get_attribute("[data-explorer]", "data-state") == "ready"
    for typed, taken in (("-3", "0"), ("", "0"), ("7", "7")):
        page.fill("[name=seed]", typed)
        page.press("[name=seed]", "Tab")
        assert page.input_value("[name=seed]") == taken
    assert scored() != start and page.locator("tbody tr").count() == 2
    page.click("[name=clear]")
    assert page.locator("tbody tr").count() == 1


def test_finished_runs_outlast_stopped_ones_a_reload_back_and_a_clear_that_is_undone(show):
    exec(BRIEF, made := {})
    page = show(made["brief"])
    rows = page.locator("tbody tr")
    for seed in range(8):  # more than there are colours
        page.fill("[name=seed]", str(seed))
        page.press("[name=seed]", "Tab")
        train_to_the_end(page)
    finished = rows.all_text_contents()
    colours = page.locator("tbody i").evaluate_all("all => all.map(mark => mark.style.background)")
    assert len(finished) == len(set(colours)) == 8
    train_to_the_end(page)  # the same run again
    assert rows.all_text_contents() == finished

    page.click("[name=reset]")
    for _ in range(3):
        page.evaluate(TRAIN_AND_RESET)
    expect(rows).to_have_count(10)
    expect(rows.nth(-2)).to_contain_text("stopped")
    assert rows.all_text_contents()[:-2] == finished

    page.reload()
    expect(rows).to_have_count(9)
    page.goto("about:blank")
    page.go_back()
    page.click("[name=clear]")
    expect(rows).to_have_count(1)
    page.get_by_text("Undo clear").click()
    page.reload()
    expect(rows).to_have_count(9)
    assert rows.all_text_contents()[:-1] == finished
    page.click("[name=step-3]")
    assert rows.first.text_content() != finished[0]  # a kept run has its shuffled scores too
    page.click("[name=clear]")
    page.reload()
    expect(rows).to_have_count(1)


def test_only_reset_ends_a_run(page):
    notice, rows = page.locator(".playground-notice"), page.locator("tbody th")
    train_a_little(page)
    swipe(page.locator("[name=gate_start]"), 0, -60)
    expect(notice).to_be_empty()
    for name, key in (("prior", "Home"), ("gate_start", "End"), ("seed", "ArrowUp"), ("gate", "End")):
        page.press(f"[name={name}]", key)
        expect(page.locator("output")).to_contain_text("NCL: paused at step")
        expect(notice).to_contain_text("this one goes on unchanged")
    page.click("[name=reset]")
    expect(rows).to_have_text([re.compile("^NCL .stopped"), re.compile("^random gate, start 0.9, seed 1")])

    page.click("[name=step-2]")
    train_a_little(page)
    page.press("[name=prior]", "Home")
    for step in (1, 4, 5, 3, 2):
        page.click(f"[name=step-{step}]")
        expect(page.locator("output")).to_contain_text("p 0.1, seed 1 (changed in training): paused at step")
        expect(notice).to_contain_text("this one goes on unchanged. Reset stops it")
    page.click("[name=reset]")
    expect(page.locator("output")).to_contain_text("BayesNCL, seed 1: untrained")
    expect(notice).to_contain_text("(changed in training) was stopped")


def test_in_jupyterlab_it_keeps_plain_keys_passes_shortcuts_and_is_saved_with_its_runs(lab_tab, lab):  # noqa: F811
    path = lab[0] / "train.ipynb"
    cells = run(lab_tab, path, *map(nbformat.v4.new_code_cell, (BRIEF, "brief")))
    lab_tab.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    live = cells.locator(".jp-OutputArea-child").first.locator("[data-explorer]")  # not the saved copy
    expect(live).to_be_visible(timeout=180_000)
    live.locator("[name=seed]").press("ArrowUp")  # JupyterLab would go to the cell above
    live.locator("[name=train]").press("Enter")
    expect(live.locator("output")).to_contain_text("NCL, seed 1: finished", timeout=120_000)
    expect(cells.locator("[data-explorer]")).to_have_count(1)
    row = live.locator("tbody tr").inner_text()

    def is_saved():
        outputs = nbformat.read(path, 4).cells[1].outputs
        return any('"key":"NCL, seed 1"' in output.data["text/html"] for output in outputs)

    for _ in range(30):  # the kernel hears of the run a moment later
        live.locator("[name=train]").press("Control+s")
        lab_tab.wait_for_timeout(1000)
        if is_saved():
            break
    assert is_saved() and live.locator("tbody tr").inner_text() == row

    live.locator("[name=reset]").click()
    lab_tab.keyboard.press("Shift+Enter")
    expect(cells.nth(1).locator(".jp-InputPrompt")).to_have_text("[3]:", timeout=30_000)
    expect(live.locator("tbody tr").first).to_have_text(row, use_inner_text=True, timeout=30_000)

    # As on another computer: no kernel, and nothing in the browser's storage.
    lab_tab.evaluate(
        """async () => {
            const panel = jupyterapp.shell.currentWidget;
            await panel.context.save();
            await panel.sessionContext.shutdown();
            panel.dispose();
            localStorage.clear();
            await jupyterapp.commands.execute("docmanager:open", {path: "train.ipynb"});
        }"""
    )
    expect(lab_tab.get_by_text("This is a saved copy")).to_be_visible(timeout=60_000)
    expect(cells.locator("tbody tr").first).to_have_text(row, use_inner_text=True)
