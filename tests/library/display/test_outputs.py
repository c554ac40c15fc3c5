"""What a run gives back: a report, embeddings, a module, and parts for another training loop."""

import html
import math
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT
from PIL import Image

import bayesncl_lite as bl
from bayesncl_book.filtering import share_within
from bayesncl_lite.cli import main
from bayesncl_lite.data import scenes
from bayesncl_lite.display.dimensions import near_copies
from bayesncl_lite.display.explanation import evidence, overlay
from bayesncl_lite.model import Encoder
from bayesncl_lite.scoring.detection import detection

CLASSES = ('<b>bold & "quoted"', "=1+1", "$x^{ 007")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for index, image in enumerate(scenes.generate(45).images):
        (folder / CLASSES[index % 3]).mkdir(exist_ok=True)
        Image.fromarray(image.numpy()).save(folder / CLASSES[index % 3] / f"<i>{index}.png")
    return folder


@pytest.fixture(scope="module")
def run(photos, tiny_run, tmp_path_factory):
    return bl.train(tiny_run.config, data=photos, out=tmp_path_factory.mktemp("run"))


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
    assert len(links) > 16 and all(link.startswith("data:") for link in links)
    assert all(name in page.text for name in CLASSES) and not {"b", "i"} & {tag for tag, _ in page.tags}
    assert {a["title"] for _, a in page.tags if "title" in a} <= set(run.data.test.names)
    assert f"{bl.evaluate(run)['consistency']:.2f}" in page.text


@pytest.fixture(scope="module")
def browsing(run, browser, tmp_path_factory):
    address = bl.report(run, tmp_path_factory.mktemp("report") / "report.html").as_uri()

    def open_report(width=1280):
        page = browser.new_page(viewport={"width": width, "height": 600})
        page.goto(address)
        return page

    return open_report


@pytest.mark.parametrize("width", [1280, 375])
def test_report_opens_on_each_classs_best_dimension_and_keeps_its_header_in_view(run, browsing, width):
    page, g, labels = browsing(width), run.encode().g, run.data.test.labels
    found = detection(g, labels)
    assert sorted(page.locator(".card h3").all_text_contents()) == sorted(CLASSES)
    first = run.data.classes.index(page.locator(".card h3").first.text_content())
    assert found.by_class[first] == found.by_class.max()
    assert page.locator(".card a").first.text_content() == str(int(found.precision[first].argmax()))
    picture = page.locator(".card img").first.bounding_box()
    assert picture["y"] < 800 and picture["width"] >= 100
    assert "small at 32 px" in page.inner_text("body") and not page.locator("#script-off").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate("document.querySelectorAll('#dimensions tbody tr')[5].scrollIntoView()")
    assert (
        page.locator("thead").bounding_box()["y"] == pytest.approx(0, abs=2)
        and page.evaluate("scrollY") > 400
    )


def test_report_names_its_bars_and_filters_by_class(run, browsing):
    page, classes = browsing(), run.data.classes
    audited = bl.audit(run.encode().g, [classes[label] for label in run.data.test.labels])
    chart = page.locator(f"#dimension-{audited.ranked().index[0]} svg")
    for place, name in enumerate(classes):
        chart.hover(position={"x": (place + 0.5) / 3 * chart.bounding_box()["width"], "y": 5})
        count = audited.class_counts.loc[name, audited.ranked().index[0]]
        assert page.locator("#dimensions output").first.text_content() == f"{name}: {count}"
    for name in classes:
        page.select_option("#filter", name)
        assert page.locator(".card:visible h3").all_text_contents() == [name]
        rows = page.locator("#dimensions tbody tr:visible").all()
        shown = {int(row.get_attribute("id").split("-")[1]): row.locator(".purity") for row in rows}
        assert audited.classes.dimension[name] in shown
        for k in audited.dimensions.index[audited.dimensions.purity.notna()].intersection(shown):
            share = 100 * audited.strongest_counts.loc[name, k] / audited.scores["purity_images"]
            assert shown[k].text_content() == f"{share:.1f}{name}"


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
    assert "Trust HTML" in page.inner_text("#script-off") and page.locator(".card img").first.is_visible()


def test_audited_features_are_reported_with_their_images(run, photos, tmp_path, refused):
    embedding = bl.embed(run, photos)
    (saved,) = embedding.save(tmp_path / "e.npz")
    command = ["audit", saved, saved, "--report", tmp_path / "r.html", "--images"]
    assert main([*map(str, command), str(photos)]) == 0
    page, best = (
        Page(tmp_path / "r.html"),
        bl.audit(saved, saved)
        .classes.sort_values("detection", ascending=False, kind="stable")
        .dimension.iloc[0],
    )
    titles = [a["title"] for _, a in page.tags if "title" in a]
    assert titles[0] == embedding.names[embedding.features[:, best].argmax()] and "open rate" not in page.text
    assert "list different rows" in refused(*command, photos / CLASSES[0])
    np.savez(
        saved, features=embedding.features.flip(0), labels=embedding.labels[::-1], names=embedding.names[::-1]
    )
    assert main([*map(str, command), str(photos)]) == 0  # it replaces its own earlier report
    in_table = (tmp_path / "r.html").read_text().partition(f'id="dimension-{best}"')[2]
    assert html.unescape(re.search('title="(.*?)"', in_table)[1]) == titles[0]
    assert "is named twice" in refused(*command, photos, "--out", tmp_path / "r.html")
    assert "not an audit's table" in refused(*command, photos, "--out", photos / embedding.names[0])


def test_a_heatmap_finds_the_part_that_a_dimension_reads(tiny):
    model = Encoder.of(tiny)
    model.backbone, model.head.projector, model.head.gate = (
        torch.nn.Flatten(),
        torch.nn.Linear(3 * 32 * 32, 2),
        None,
    )
    model.head.width = 3 * 32 * 32
    reads = torch.zeros(2, 3, 32, 32)
    reads[0, :, :8, 20:], reads[1, :, 16:] = 1, 1
    model.head.projector.weight.data = reads.flatten(1)
    white = torch.full((1, 32, 32, 3), 255, dtype=torch.uint8)
    maps = evidence(model, white)
    assert torch.equal(maps[0] > 1, reads[:, 0, ::4, ::4] > 0)
    assert share_within(maps, reads[:1, 0])[0].tolist() == pytest.approx([1, 0], abs=1e-3)
    lit = overlay(white, maps[:, 0])[0]
    assert lit[2, 28, 1] > 230 and lit[28, 2, 1] < 110  # yellow has much green, and purple none


def test_a_scenes_backdrop_is_where_the_background_shows():
    sky, showing = scenes.with_backdrops(20, 1.0)
    blueness = sky.images[..., 2].float() - sky.images[..., 0]  # no object is painted blue
    assert blueness[showing < 0.01].max() < 35 and blueness[showing > 0.99].mean() > 70


def test_report_shows_each_dimension_and_sorts_in_a_browser(run, browsing):
    page, orders = browsing(), []
    for _ in range(2):
        page.get_by_role("button", name="open rate").click()
        orders.append(
            page.locator("#dimensions tbody tr").evaluate_all(
                "rows => rows.map(r => [+r.cells[0].dataset.value, +r.cells[7].textContent,"
                " +r.cells[8].textContent, r.querySelector('img')?.title])"
            )
        )
    page.get_by_role("button", name="Back to the first order").click()
    encoding = run.encode()
    best = bl.audit(encoding.g, run.data.test.labels).ranked().index[0]
    assert int(page.locator("#dimensions tbody td").first.text_content()) == best
    rates = (100 * encoding.mask.mean(dim=0)).tolist()
    assert [row[2] for row in orders[0]] == pytest.approx(sorted(rates, reverse=True), abs=0.06)
    assert [row[2] for row in orders[1]] == pytest.approx(sorted(rates), abs=0.06)
    for dimension, prevalence, _, top_image in orders[0]:
        values = encoding.g[:, dimension]
        assert prevalence == pytest.approx(100 * (values > 1e-5).float().mean().item(), abs=0.06)
        assert top_image == (run.data.test.names[values.argmax()] if prevalence else None)


@pytest.mark.filterwarnings("ignore:there are no labels")
def test_report_without_labels_or_training(photos, tiny):
    page = Page(bl.report(bl.train(tiny, data=photos / CLASSES[0], method="ncl", epochs=0)))
    assert "There are no labels" in page.text and "untrained" in page.text


def test_embed_gives_what_evaluation_sees(run, photos):
    embedding, encoding = bl.embed(run, photos), run.encode()
    rows = [embedding.names.index(name) for name in run.data.test.names]
    torch.testing.assert_close(embedding.features[rows], encoding.g)
    torch.testing.assert_close(embedding.gates[rows], encoding.mask)
    assert embedding.labels == [name.split("/")[0] for name in embedding.names] and len(embedding.names) == 45
    torch.testing.assert_close(bl.embed(run, photos / embedding.names[0]).features, embedding.features[:1])


@pytest.mark.parametrize("name", ["out.npz", "out.csv"])
def test_what_embed_writes_can_be_audited(run, photos, tmp_path, name):
    assert main(["embed", str(run.folder), str(photos), "--out", str(out := tmp_path / name)]) == 0
    embedding = bl.embed(run, photos)
    expected = bl.audit(embedding.features, embedding.labels).scores
    assert bl.audit(out, out).scores == pytest.approx(expected, nan_ok=True)
    if name == "out.npz":
        assert np.load(out)["names"].tolist() == embedding.names
    else:
        gates = pd.read_csv(tmp_path / "out.gates.csv")
        assert np.array_equal(gates.iloc[:, 2:], embedding.gates)
        assert gates.file.tolist() == ["'" * name.startswith("=") + name for name in embedding.names]


def test_embed_skips_what_it_cannot_read_and_refuses_bad_input(run, photos, tmp_path, refused):
    assert "holds no images" in refused("embed", run.folder, tmp_path)
    (tmp_path / "a.png").write_text("no picture")
    assert "no readable image" in refused("embed", run.folder, tmp_path)
    assert "must end in .npz or .csv" in refused("embed", run.folder, photos, "--out", tmp_path / "a.pt")
    assert "must end in .html" in refused("report", run.folder, "--out", run.folder / "run.json")
    shutil.copy(photos / run.data.test.names[0], tmp_path / "b.png")
    with pytest.warns(UserWarning, match="skipped a.png"):
        embedding = bl.embed(run, tmp_path)
    assert embedding.names == ["b.png"] and embedding.labels is None and len(embedding.features) == 1


def test_a_saved_run_is_an_ordinary_module_without_its_data(photos, tiny, tmp_path):
    run = bl.train(tiny, data=shutil.copytree(photos, tmp_path / "copy"), out=tmp_path / "run")
    images, expected = run.data.test.images.permute(0, 3, 1, 2) / 255, run.encode().g
    shutil.rmtree(tmp_path / "copy")
    model = bl.load(tmp_path / "run").model
    assert isinstance(model, torch.nn.Module)
    torch.testing.assert_close(model(images).g, expected)
    model(images).g.sum().backward()
    assert model.head.projector[0].weight.grad.any()
    with pytest.raises(bl.UserError, match="32 px or more; got 16 x 16"):
        run.encode(torch.zeros(2, 16, 16, 3, dtype=torch.uint8))


def test_explain_tells_a_blocked_feature_from_a_closed_gate(run, photos, capsys):
    embedding = bl.embed(run, photos)
    path, z, closed = photos / embedding.names[0], embedding.z[0], embedding.gates[0] == 0
    pixels = np.asarray(Image.open(path))
    for image in (path, Image.open(path), pixels, torch.tensor(pixels).permute(2, 0, 1) / 255):
        table = (explanation := bl.explain(run, image)).table()
        assert sorted(table.dimension) == z.nonzero()[:, 0].tolist() and table.z.is_monotonic_decreasing
        assert table.z.tolist() == pytest.approx(z[table.dimension].tolist(), abs=1e-5)
        assert table.blocked.tolist() == closed[table.dimension].tolist() == (table.alpha <= 0.5).tolist()
    assert 0 < table.blocked.sum() < closed.sum()
    assert f"Of the {closed.sum()} closed gates, {table.blocked.sum()} block" in explanation._repr_html_()
    assert (
        main(["explain", str(run.folder), str(path)]) == 0 and explanation.sentence in capsys.readouterr().out
    )
    with pytest.raises(bl.UserError, match="one picture; got 45"):
        bl.explain(run, photos)


def test_the_report_tells_a_blocked_dimension_from_a_silent_one(tiny):
    run = bl.train(tiny, gate_start=0.01, epochs=0)
    page, fires = Page(bl.report(run)).text, int(run.encode().z.any(dim=0).sum())
    assert page.count("its gate always blocks it") == fires and page.count("never positive") == 16 - fires


def test_the_readmes_loop_learns():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (loop,) = [code for code in re.findall(r"```python\n(.*?)```", readme, re.DOTALL) if "GatedHead" in code]
    exec(loop, names := {})
    assert names["loss"] < math.log(2 * len(names["x"]) - 1) - 2 and len(loop.splitlines()) <= 14
