"""The report's job, in a browser: from the first card to training on the exported labels."""

import shutil

import pytest
import torch
from browsers import swipe
from cases import save, square
from playwright.sync_api import expect

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.display.collection import of_run
from bayesncl_lite.display.kinds import kinds_in
from bayesncl_lite.system.formats import escape_formula

FILES = ["=1.png", "a, b.png", 'a "c".png', "<script>é.png", *(f"{n}.png" for n in range(4, 45))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, name in enumerate(FILES):
        save(square(number), folder / name)
    return folder


@pytest.fixture(scope="module")
def run(folder, tiny_run, tmp_path_factory):
    settings = {"frozen_from": tiny_run.folder, "method": "kmeans", "dimensions": 3}
    return bl.train(tiny_run.config, data=folder, out=tmp_path_factory.mktemp("run"), **settings)


@pytest.fixture(scope="module")
def report(run):
    return bl.report(run)


@pytest.fixture(scope="module")
def kinds(run):
    """The files of each kind, strongest first. The largest kind comes first."""
    collection = of_run(run, "cpu")
    return [[collection.names[row] for row in kind.rows] for kind in kinds_in(collection)]


@pytest.fixture
def page(report, browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(report.as_uri())
        yield page
    assert not errors


def csv_of(labels):
    cells = [["file", "label"], *sorted(labels.items())]
    return "".join(
        ",".join('"' + escape_formula(x).replace('"', '""') + '"' for x in row) + "\n" for row in cells
    )


def exported(page):
    with page.expect_download() as download:
        page.locator("button[name=export]").click()
    return download.value.path().read_bytes().decode()


def test_a_flat_folder_becomes_labels_that_train(page, kinds, folder, tiny_flags, tmp_path):
    cards = page.locator("[data-kind]")
    assert cards.locator(".count").all_text_contents() == [f"{len(files)} pictures" for files in kinds]
    assert sorted(name for files in kinds for name in files) == sorted(FILES)
    page.locator("button[name=export]").click()
    assert "Name a kind first" in page.inner_text("#exported")
    first, second = '=SUM(A1), "x"', "<b>blå</b>"
    for card, name in zip(cards.all(), (first, second, f" {second} "), strict=True):
        card.locator("[name=name]").fill(name)
    cards.first.locator(".mosaic").click()
    assert page.locator(".open .file").all_text_contents() == kinds[0]
    page.locator("[name=cutoff]").fill(str(len(kinds[0]) - 3))
    page.locator("[name=stray]").nth(1).click()  # takes it out
    page.locator("[name=stray]").last.click()  # keeps it, though it lies below the cut-off
    labels = dict.fromkeys([kinds[0][0], *kinds[0][2:-3], kinds[0][-1]], first)
    labels |= dict.fromkeys(kinds[1] + kinds[2], second)
    assert page.inner_text("#progress") == "42 of 45 pictures labelled, in 2 classes"
    assert page.locator("#named-classes bdi").all_text_contents() == [second, first]
    assert exported(page) == csv_of(labels)

    (table := tmp_path / "labels.csv").write_text(exported(page), encoding="utf-8")
    command = [
        "train",
        *tiny_flags,
        "--epochs",
        1,
        "--data",
        folder,
        "--labels",
        table,
        "--out",
        tmp_path / "run",
    ]
    assert main(list(map(str, command))) == 0
    data = bl.load(tmp_path / "run").data
    pairs = [
        pair for split in (data.train, data.test) for pair in zip(split.names, split.labels, strict=True)
    ]
    assert {name: data.classes[label] for name, label in pairs if label >= 0} == labels


def test_decisions_survive_a_reload_and_a_move_but_reach_no_other_run(page, run, kinds, tmp_path):
    page.locator("[name=name]").first.fill("teapot")
    page.locator("[name=open]").first.click()
    page.locator(".cut-here").nth(3).click()
    page.locator("[name=stray]").first.click()
    page.reload()
    assert page.locator("[name=name]").first.input_value() == "teapot"
    assert exported(page) == csv_of(dict.fromkeys(kinds[0][1:4], "teapot"))
    path = tmp_path / "report.html"
    page.goto(bl.report(shutil.copytree(run.folder, tmp_path / "moved"), path).as_uri())
    assert page.inner_text("#progress").startswith("3 of 45")
    bl.report(bl.train(run.config, seed=1), path)
    page.reload()
    assert page.inner_text("#progress").startswith("0 of 45")
    assert not any(field.input_value() for field in page.locator("[name=name]").all())


def test_two_tabs_do_not_undo_each_other(page, report):
    other = page.context.new_page()
    other.goto(report.as_uri())
    page.locator("[name=name]").first.fill("one")
    expect(other.locator("[name=name]").first).to_have_value("one")
    other.locator("[name=name]").last.fill("two")
    expect(page.locator("#progress")).to_contain_text("in 2 classes")


def test_the_keyboard_alone_does_the_job(page, kinds):
    def press(keys):
        for key in keys.split():
            page.keyboard.press(key)

    press("Tab Tab Tab Tab Tab a")  # past three sections and Export, to the first name
    press("Tab Enter Tab ArrowLeft Tab ArrowRight Space Escape")  # open, cut off one, take out the second
    assert not page.locator(".open").count()
    press("Shift+Tab Enter Enter c Enter")  # skip the second kind; the last leads to Export
    with page.expect_download() as download:
        press("Enter")
    labels = dict.fromkeys([kinds[0][0], *kinds[0][2:-1]], "a") | dict.fromkeys(kinds[2], "c")
    assert download.value.path().read_bytes().decode() == csv_of(labels)


def test_a_phone_does_the_job(report, kinds, browser):
    with browser.new_context(viewport={"width": 375, "height": 667}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(report.as_uri())
        picture = page.locator("[data-kind] img").first.bounding_box()
        assert picture["width"] >= 100 and picture["y"] + picture["height"] < 667
        page.locator("[name=name]").first.fill("a long name " * 9)
        page.locator("[name=open]").first.tap()
        swipe(page.locator("[name=cutoff]"), right=50, down=0)
        kept = int(page.locator("[name=cutoff]").input_value())
        page.locator("[name=stray]").first.tap()
        assert 1 < kept < len(kinds[0]) and page.evaluate("document.documentElement.scrollWidth") <= 375
        assert exported(page) == csv_of(dict.fromkeys(kinds[0][1:kept], ("a long name " * 9).strip()))


def test_jupyterlab_keeps_names_and_offers_the_labels_to_copy(report, kinds, browser, lab):
    root, address = lab
    shutil.copy(report, root / "report.html")
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.goto(address.format("/tree/report.html"))
        frame = page.frame_locator(".jp-HTMLViewer iframe")
        assert "Trust HTML" in frame.locator("#script-off").inner_text()
        assert frame.locator("[data-kind] img[src]").count() > 20
        page.get_by_text("Trust HTML", exact=True).click()
        frame.locator(".scripted .current [name=name]").first.fill("teapot")
        frame.locator("body").evaluate("body => body.id = 'first-load'")
        frame.get_by_role("link", name="Features").click()
        assert frame.locator("#first-load #features").is_visible()
        page.get_by_title("Rerender HTML Document").click()
        frame.locator("body:not(#first-load) .current button[name=export]").click()
        frame.locator("button[name=copy]").click()
        assert page.evaluate("navigator.clipboard.readText()") == csv_of(dict.fromkeys(kinds[0], "teapot"))


def test_a_page_that_may_store_nothing_says_so_and_still_exports(report, kinds, browser):
    page = browser.new_page()
    page.set_content(report.read_text(encoding="utf-8"))  # a page without an origin
    page.locator("[name=name]").first.fill("teapot")
    page.locator("button[name=export]").click()
    assert page.locator("#no-storage").is_visible()
    assert page.locator("dialog textarea").input_value() == csv_of(dict.fromkeys(kinds[0], "teapot"))


def test_beyond_the_limit_of_thumbnails_every_picture_is_still_listed(folder, browser, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesncl_lite.display.thumbnails.MAX_THUMBNAILS", 5)
    features = torch.stack([torch.linspace(2, 1, 45), torch.zeros(45)], dim=1)
    page = browser.new_page()
    page.goto(bl.report(bl.audit(features, [0, 1, 2] * 15), tmp_path / "r.html", images=folder).as_uri())
    page.locator("[name=name]").fill("all")
    page.locator("[name=open]").click()
    assert 9 <= page.locator(".members img").count() < 25 and page.locator(".members .file").count() == 45
    assert exported(page) == csv_of(dict.fromkeys(FILES, "all"))
