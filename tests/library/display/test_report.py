"""What a report shows. `test_naming.py` uses it."""
# ruff: noqa: F811

import html
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from cases import square
from scene_folder import CLASSES, photos, run  # noqa: F401
from sklearn.metrics import average_precision_score

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.display import classes, collection
from bayesncl_lite.display.features import near_copies
from bayesncl_lite.display.kinds import disagreements, kinds_in

GATE_WORDS = ("open rate", "passed", "gates_open", "gate_off")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_names_stay_text(run):
    assert main(["report", str(run.folder)]) == 0
    page = Page(run.folder / "report.html")
    links = [a[key] for _, a in page.tags for key in ("src", "href") if a.get(key, "#")[0] != "#"]
    assert len(links) > 9 and all(link.startswith("data:") for link in links)
    assert all(name in page.text for name in CLASSES) and not {"b", "i"} & {tag for tag, _ in page.tags}
    titles = {a["title"] for _, a in page.tags if "title" in a}
    assert titles <= {*run.data.test.names, *run.data.train.names} and titles - set(run.data.test.names)
    assert f"{bl.evaluate(run)['consistency']:.2f}" in page.text and all(x in page.text for x in GATE_WORDS)


@pytest.fixture(scope="module")
def browsing(run, browser, tmp_path_factory):
    address = bl.report(run, tmp_path_factory.mktemp("report") / "report.html").as_uri()

    def open_report(section, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 600})
        page.goto(address)
        page.get_by_role("link", name=section, exact=True).click()
        return page

    return open_report


def test_a_classs_card_gives_the_held_out_precision_of_the_feature_that_it_shows(run, photos, browsing):
    page, g, labels = browsing("Classes"), run.encode().g, run.data.test.labels
    everything, cards = bl.embed(run, photos), page.locator("#classes .card").all()
    assert sorted(card.locator("h3").text_content() for card in cards) == sorted(CLASSES)
    for card in cards:
        label, k = (
            run.data.classes.index(card.locator("h3").text_content()),
            int(card.locator("a").text_content()),
        )
        expected = 100 * average_precision_score(labels == label, g[:, k])
        assert float(card.locator("strong").text_content()[:-1]) == pytest.approx(expected, abs=0.51)
        first = card.locator("img").first
        assert first.get_attribute("title") == everything.names[everything.features[:, k].argmax()]
    page.wait_for_function("document.querySelector('#classes img').naturalWidth > 0")


@pytest.mark.parametrize("width", [1280, 375])
def test_every_section_fits_the_screen_and_the_table_keeps_its_header_in_view(browsing, width):
    page = browsing("Scores", width)
    assert "small at 32 px" in page.inner_text("body") and not page.locator("#script-off").count()
    for link in page.locator("nav a").all():
        link.click()
        assert page.locator("main > section:visible").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_role("link", name="Features").click()
    page.evaluate("document.querySelectorAll('#dimensions tbody tr')[5].scrollIntoView()")
    assert (
        page.locator("thead").bounding_box()["y"] == pytest.approx(0, abs=2)
        and page.evaluate("scrollY") > 400
    )


def test_a_link_shows_its_row_and_keeps_the_chosen_class(browsing):
    page = browsing("Features")
    page.select_option("#filter", CLASSES[0])
    link = page.locator("#classes a").first
    row = page.locator(link.get_attribute("href"))
    row.evaluate("row => row.hidden = true")  # as the filter does to the features of other classes
    page.get_by_role("link", name="Classes", exact=True).click()
    link.click()
    assert 0 <= row.bounding_box()["y"] < 600 and page.locator("#filter").input_value() == CLASSES[0]


def test_report_names_its_bars_and_filters_by_class(run, browsing):
    page, names = browsing("Features"), run.data.classes
    audited = bl.audit(run.encode().g, [names[label] for label in run.data.test.labels])
    chart = page.locator(f"#feature-{audited.ranked().index[0]} svg")
    for place, name in enumerate(names):
        chart.hover(position={"x": (place + 0.5) / 3 * chart.bounding_box()["width"], "y": 5})
        count = audited.class_counts.loc[name, audited.ranked().index[0]]
        assert chart.locator("xpath=../output").text_content() == f"{name}: {count}"
    for name in names:
        page.select_option("#filter", name)
        rows = page.locator("#dimensions tbody tr:visible").all()
        shown = {int(row.get_attribute("id").split("-")[1]): row.locator(".purity") for row in rows}
        assert audited.classes.dimension[name] in shown
        for k in audited.dimensions.index[audited.dimensions.purity.notna()].intersection(shown):
            share = 100 * audited.strongest_counts.loc[name, k] / audited.scores["purity_images"]
            assert shown[k].text_content() == f"{share:.1f}{name}"


def test_the_table_shows_each_feature_over_all_pictures_and_sorts(run, photos, browsing):
    page, orders = browsing("Features"), []
    values = """rows => rows.map(row => [
        ...["td", ".prevalence", ".open_rate"].map(cell => +row.querySelector(cell).dataset.value),
        row.querySelector("img")?.title,
    ])"""
    for _ in range(2):
        page.get_by_role("button", name="open rate").click()
        orders.append(page.locator("#dimensions tbody tr").evaluate_all(values))
    page.get_by_role("button", name="Undo sorting").click()
    best = bl.audit(run.encode().g, run.data.test.labels).ranked().index[0]
    assert int(page.locator("#dimensions tbody td").first.text_content()) == best
    everything = bl.embed(run, photos)
    rates = (100 * everything.gates.mean(dim=0)).tolist()
    assert [row[2] for row in orders[0]] == pytest.approx(sorted(rates, reverse=True), abs=0.06)
    assert [row[2] for row in orders[1]] == pytest.approx(sorted(rates), abs=0.06)
    for feature, prevalence, _, top_image in orders[0]:
        values = everything.features[:, feature]
        assert prevalence == pytest.approx(100 * (values > 1e-5).float().mean().item(), abs=0.06)
        assert top_image == (everything.names[values.argmax()] if prevalence else None)


def test_kinds_come_largest_first_and_their_pictures_strongest_first_or_else_most_typical():
    features = torch.tensor([[0.6, 0.8], [1, 0], [0, 1], [1, 0], [0, 0], [1, 0], [0.8, 0.6]])
    h = torch.tensor([[-9.0, 0], [2, 6], [-9, 0], [9, 0], [-9, -3], [8, -3], [8, 0]])
    kinds = kinds_in(collection.Collection(list("abcdefg"), features, None, h=h))
    assert [(kind.feature, kind.rows) for kind in kinds] == [(0, [3, 5, 1, 6]), (1, [2, 0]), (-1, [4])]


@pytest.fixture(params=[0.0, 0.01], ids=["sparse", "dense"])
def planted(request):
    """Three classes with a feature each. Feature 3 is a backdrop, 5 is unused, and row 0 is mislabelled."""
    features, labels = torch.eye(6)[torch.arange(30) % 3] + request.param, ["a", "b", "c"] * 10
    features[[3, 4, 6, 7, 9, 10], 3], labels[0] = 0.9, "b"
    features[[1, 2, 5], 4] = 0.6  # on too few pictures to be listed
    return bl.audit(features, labels), np.stack([square(n) for n in range(30)])


def test_a_planted_backdrop_and_a_wrong_label_are_found(planted, browser, tmp_path):
    found = collection.of_audit(*planted)
    (shared,) = classes.shared_features(found)
    assert shared.feature == 3 and shared.counts == [(0, 3, 9), (1, 3, 11)]
    assert sorted(shared.rows) == [3, 4, 6, 7, 9, 10] and disagreements(found, kinds_in(found)) == [(0, 0)]
    page = browser.new_page()
    page.goto(bl.report(planted[0], tmp_path / "report.html", images=planted[1]).as_uri())
    assert page.locator("#across-classes h3").all_text_contents() == ["Feature 3"]
    (caption,) = page.locator("#disagreements figcaption").all_text_contents()
    assert caption == f"labelled bits kind is mostly a{found.names[0]}"
    is_dense = bool(planted[0].features.all())
    assert bool(page.locator("td.consistency").count()) != is_dense


def test_classes_of_one_test_image_get_a_feature_that_fires_on_them_and_no_nan():
    labels = np.repeat(np.arange(8), 6)
    rows = np.eye(8)[labels] + 0.01 * np.random.default_rng(0).normal(size=(48, 8))
    settings = {"method": "kmeans", "active": 1, "dimensions": 8, "probe_epochs": 1}
    run = bl.train(data=(rows.astype("f4"), labels), preset="photos", **settings)
    g, found = run.encode().g, classes.best_features(collection.of_run(run, "cpu"))
    assert len(found) == len(g) == 8 and all(g[run.data.test.labels == x.label, x.feature] for x in found)
    page = Page(bl.report(run))
    assert not re.search(r"\bnan\b", page.text) and "48 rows in" in page.text
    assert "img" not in {tag for tag, _ in page.tags}


def test_purity_stands_beside_its_own_class():
    features, labels = torch.zeros(200, 2), ["cat"] * 100 + ["frog"] * 100
    features[:, 1], features[:160, 0], features[100:160, 0] = 1, 0.1, 5  # faint on cats, strong on some frogs
    row = bl.audit(features, labels).dimensions.loc[0]
    assert (row.top_class, row.purity_class, row.purity) == ("cat", "frog", 100)


def test_near_copies_are_grouped():
    g = torch.eye(4).repeat(5, 1)[:, [0, 1, 0, 2, 1]] + 0.01 * torch.rand(20, 5)
    assert near_copies(torch.cat([g, torch.zeros(20, 2)], dim=1), range(7)) == [[0, 2], [1, 4], [3], [5], [6]]


def test_a_report_says_when_its_script_is_off(run, browser, tmp_path):
    page = browser.new_context(java_script_enabled=False).new_page()
    page.goto(bl.report(run, tmp_path / "report.html").as_uri())
    assert (
        "Trust HTML" in page.inner_text("#script-off") and page.locator(".card img[src]").first.is_visible()
    )


def test_audited_features_are_reported_with_their_images(run, photos, tmp_path, refused):
    embedding = bl.embed(run, photos)
    (saved,) = embedding.save(tmp_path / "e.npz")
    command = ["audit", saved, saved, "--report", tmp_path / "r.html", "--images"]
    feature = int(embedding.features.amax(dim=0).argmax())
    strongest = embedding.names[embedding.features[:, feature].argmax()]

    def first_in_its_row():
        row = (tmp_path / "r.html").read_text().partition(f'id="feature-{feature}"')[2]
        return html.unescape(re.search('title="(.*?)"', row)[1])

    assert main([*map(str, command), str(photos)]) == 0
    assert first_in_its_row() == strongest and "open rate" not in Page(tmp_path / "r.html").text
    assert "list different rows" in refused(*command, photos / CLASSES[0])
    np.savez(
        saved, features=embedding.features.flip(0), labels=embedding.labels[::-1], names=embedding.names[::-1]
    )
    assert main([*map(str, command), str(photos)]) == 0  # it replaces its own earlier report
    assert first_in_its_row() == strongest
    assert "is named twice" in refused(*command, photos, "--out", tmp_path / "r.html")
    assert "not an audit's table" in refused(*command, photos, "--out", photos / embedding.names[0])


@pytest.mark.filterwarnings("error")
def test_a_report_without_labels_training_or_gate_shows_every_picture_and_warns_of_nothing(photos, tiny):
    page = Page(bl.report(bl.train(tiny, data=photos / CLASSES[0], method="ncl", epochs=0)))
    assert "15 pictures in" in page.text and "untrained" in page.text and "Across classes" not in page.text
    assert not any(word in page.text for word in GATE_WORDS)


def test_the_report_tells_a_blocked_feature_from_a_silent_one(tiny):
    run = bl.train(tiny, gate_start=0.01, epochs=0)
    page, fires = Page(bl.report(run)).text, int(run.encode().z.any(dim=0).sum())
    assert page.count("its gate always blocks it") == fires and page.count("never positive") == 16 - fires
