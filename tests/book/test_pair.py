"""The explorers that show test pictures: `pair`, `pictures` and `dimensions`."""

import functools
import io
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from playwright.sync_api import expect
from test_explorers import FAULTS, SMALL_PHONE, THEMES, put_on

import bayesncl_lite as bl
from bayesncl_book import gallery as galleries
from bayesncl_book import models, pair, pictures
from bayesncl_lite.data import cifar
from bayesncl_lite.explorers.base import Explorer
from bayesncl_lite.metrics import ACTIVE
from bayesncl_lite.readers.pictures import data_url
from bayesncl_lite.refit import refit_gate
from bayesncl_lite.runs.encoding import encode


@pytest.fixture(scope="module")
def skies():
    """CIFAR-10 where it is downloaded, and otherwise scenes."""
    return pair.Skies()


@pytest.fixture(scope="module")
def gallery(skies):
    return galleries.Gallery() if skies.photographs or cifar.is_present("cifar100") else skies.gallery


@pytest.fixture(scope="module")
def html(skies, gallery):
    makers = {
        "pair": lambda: pair.pair_explorer(skies),
        "pair in NCL": lambda: pair.pair_explorer(skies, ["plain"]),
        "pictures": lambda: pictures.pictures_explorer(gallery),
        "dimensions": lambda: pictures.dimensions_explorer(gallery),
    }
    return functools.cache(lambda name: makers[name]().to_html())


@pytest.fixture
def show(browser, html):
    """Open an explorer on a small phone, with the book's margins and colours."""
    errors = []
    with browser.new_page(viewport=SMALL_PHONE) as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield lambda name, theme="light": put_on(page, html(name), theme)
    assert errors == []


def said(page):
    """The pair's similarity and the mean of all pairs, from the sentence."""
    return [float(x) for x in re.findall(r" is (\d\.\d\d)", page.inner_text("output"))]


def cosines(skies, features):
    """The same two numbers, worked out pair by pair."""
    every = F.cosine_similarity(features[skies.birds, None], features[skies.planes], dim=-1)
    bird, plane = skies.shown[pair.FIRST_SHOWN]
    one = F.cosine_similarity(features[bird], features[plane], dim=0)
    return pytest.approx([one.item(), every.mean().item()], abs=0.0052)


def row_drawn(tile, gallery):
    """The test picture that a tile on the screen is most like."""
    seen = torch.tensor(np.array(Image.open(io.BytesIO(tile.screenshot())).convert("RGB").resize((32, 32))))
    return (gallery.images[:, ::2, ::2].float() - seen[::2, ::2]).abs().mean(dim=(1, 2, 3)).argmin()


def test_each_prior_and_measure_gives_that_models_similarity(show, skies):
    page = show("pair")
    for stop, (z, mask) in enumerate(skies.gallery.priors.values()):
        page.locator("[name=prior]").fill(str(stop))
        weights = 1 / (z > ACTIVE).float().mean(dim=0).clamp(min=0.01)
        for place, features in enumerate((z, z * mask, z * weights.sqrt())):
            page.locator("[name=measure]").nth(place).click()
            assert said(page) == cosines(skies, features)


def test_a_switch_takes_its_feature_out_of_the_similarity_and_the_nearest_pictures(show, skies):
    page, (z, mask) = show("pair"), skies.gallery.priors[0.8]
    bird, plane = torch.tensor(skies.shown[pair.FIRST_SHOWN])
    expect(page.get_by_alt_text("A bird in")).to_have_attribute("src", data_url(skies.gallery.images[bird]))
    switches, features = page.locator("[name=feature]"), z * mask
    shared = [int(switch.get_attribute("value")) for switch in switches.all()]
    assert shared and shared == (z[bird] * z[plane]).topk(len(shared)).indices.tolist()
    parts = [float(x) for x in re.findall(r"add(?:s|ing) (\d\.\d\d)", page.inner_text(".explorer-stage"))]
    assert sum(parts) == pytest.approx(said(page)[0], abs=0.025)

    for place, k in enumerate(shared):
        switches.nth(place).press("Space")
        expect(switches.nth(place)).to_be_focused()
        features[:, k] = 0
        assert said(page) == cosines(skies, features) and f"#{k}" in page.inner_text("output")
        if place == 0 and skies.photographs:  # many scenes are all but the same picture
            nearest = F.cosine_similarity(features, features[bird]).index_fill(0, bird, 0).argmax()
            assert row_drawn(page.locator(".pair-nearest .sheet-tile").first, skies.gallery) == nearest
    page.locator("[name=prior]").press("Home")  # another model has other features
    assert all(switch.is_checked() for switch in switches.all())


def test_the_pair_says_why_a_switch_changes_the_nearest_pictures(show, skies):
    page, g = show("pair"), skies.gallery.priors[0.8].g
    bird, switch = skies.shown[pair.FIRST_SHOWN][0], page.locator("[name=feature]").first

    def match(features):
        nearest = (features @ features[bird]).index_fill(0, torch.tensor(bird), 0).topk(pair.TILES).indices
        return int((features[nearest] * features[bird]).sum(dim=0).argmax())

    def birds_drawn():
        return page.locator(".pair-nearest .sheet-strip small").all_inner_texts().count("bird")

    before, off = birds_drawn(), int(switch.get_attribute("value"))
    assert (
        page.inner_text(".pair-why") == f"Birds: {before} of 4. They match this bird mostly on #{match(g)}."
    )
    switch.uncheck()
    why = page.inner_text(".pair-why")
    assert why.startswith(f"Birds: {birds_drawn()} of 4 with #{off} off, and {before} before.")
    assert why.endswith(f"#{match(F.normalize(g.index_fill(1, torch.tensor(off), 0)))}.")


@pytest.mark.parametrize(
    ("shared", "gate_open", "words"), [(1.0, 1.0, "alike"), (1.0, 0.0, "apart"), (0.2, 1.0, "little to fix")]
)
def test_birds_and_planes_are_called_alike_only_if_they_are(skies, shared, gate_open, words):
    is_bird = skies.is_bird.float()
    z = F.normalize(torch.stack([torch.full_like(is_bird, shared), is_bird, 1 - is_bird], dim=1))
    mask = torch.tensor([gate_open, 1, 1]).expand_as(z)
    assert words in skies.gate_effect(galleries.Gated(z, mask))


def test_the_pairs_follow_the_stated_rule(skies):
    gallery = skies.gallery
    for rows, name in ((skies.birds, "bird"), (skies.planes, "plane")):
        images = gallery.images[rows].int()
        border = torch.cat([images[:, 0], images[:, -1], images[:, 1:-1, 0], images[:, 1:-1, -1]], dim=1)
        red, green, blue = border.unbind(dim=-1)
        assert len(rows) >= 20 and all(
            gallery.classes[label].endswith(name) for label in gallery.labels[rows]
        )
        assert ((blue - red).sum(dim=1).diff() <= 0).all()
        if skies.photographs:
            assert (blue > red).all() and (blue > green).all()


def test_every_pair_has_a_feature_to_switch_and_pictures_of_its_own(skies):
    assert len({row for rows in skies.shown for row in rows}) == 2 * pair.PAIRS
    for z, _ in (skies.gallery.ncl, *skies.gallery.priors.values()):
        assert all(z[bird] @ z[plane] > 0.02 for bird, plane in skies.shown)


def test_a_name_is_marked_as_model_labelled_and_blue_means_blue(show, skies):
    text = show("pair").inner_text(".explorer-stage")
    assert ("“" in text) == ("Model-labelled" in text) == skies.photographs
    if not skies.photographs:
        return
    colour = skies.gallery.images.float().mean(dim=(1, 2))  # [N, 3]
    blueness = colour[:, 2] - colour[:, 0]
    for key, gated in (skies.gallery.priors | {"NCL": skies.gallery.ncl}).items():
        for k, name in pair.NAMES[key].items():
            if "blue" in name:
                assert blueness[gated.z[:, k].topk(20).indices].median() > blueness.quantile(0.8), (key, k)


@pytest.mark.parametrize("theme", THEMES)
def test_the_pair_is_legible_on_a_phone_with_its_switches_beside_its_similarity(show, theme):
    page = show("pair", theme)
    for stop in (0, 3):
        page.locator("[name=prior]").fill(str(stop))
        for place in range(pair.PAIRS):
            page.locator("[name=pair]").nth(place).click()
            assert page.evaluate(FAULTS) == []
    page.locator("[name=pair]").nth(pair.FIRST_SHOWN).click()
    score, last = page.locator(".pair-score").bounding_box(), page.locator(".pair-row").last.bounding_box()
    assert last["y"] + last["height"] - score["y"] < SMALL_PHONE["height"] - 60  # the site's header


def test_the_keyboard_reaches_every_control_of_the_pair(show):
    page, reached = show("pair"), []
    for _ in range(4 + 2 * page.locator("[name=feature]").count()):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.name || document.activeElement.className"))
    assert list(dict.fromkeys(reached)) == ["prior", "pair", "measure", "feature", "sheet-strip"]
    page.locator("[name=measure][aria-pressed=true]").press("ArrowRight")
    expect(page.locator("output")).to_contain_text("by IPW")


def test_without_the_gate_the_pair_is_ncls_and_has_no_slider(show, skies):
    page = show("pair in NCL")
    assert said(page) == cosines(skies, skies.gallery.ncl.z) and page.locator("[name=prior]").count() == 0
    with pytest.raises(bl.UserError, match="ways must be some of plain, gate, ipw"):
        pair.pair_explorer(skies, ["cosine"])


def test_the_pair_adds_little_to_a_page(html):
    assert len(html("pair")) < 150_000 and len(html("pair in NCL")) < 80_000


@pytest.mark.parametrize("name", ["pair", "pictures", "dimensions"])
def test_a_small_picture_has_its_class_and_can_be_enlarged(show, name):
    page = show(name)
    strip = page.locator(".sheet-strip").first
    tile = strip.get_by_role("img").first
    small = tile.bounding_box()["width"]
    assert tile.get_attribute("aria-label") == strip.locator("small").first.inner_text() != ""
    strip.press("Enter")
    assert tile.bounding_box()["width"] > max(2 * small, 128) and page.evaluate(FAULTS) == []
    page.locator(".explorer-stage").dispatch_event("redraw")  # as when a phone is turned
    expect(strip).to_have_attribute("aria-expanded", "true")
    strip.click()
    assert tile.bounding_box()["width"] == small


def test_a_photograph_is_followed_through_the_slider(show, gallery):
    page, row, closed = show("pictures"), pictures.offered(gallery)[1], []
    name = gallery.classes[gallery.labels[row]]
    page.locator("[name=picture]").first.press("ArrowRight")
    expect(page.locator(".pictures-pair img")).to_have_attribute("src", data_url(gallery.images[row]))
    for stop, (prior, gated) in enumerate(gallery.priors.items()):
        page.locator("[name=prior]").fill(str(stop))
        fires, shut = gated.z[row] > ACTIVE, gated.mask[row] == 0
        codes = torch.where(fires & gated.leftovers, 4, 2 * fires + shut)
        kinds = [("open", "closed", "passes", "blocked", "leftover")[code] for code in codes]
        drawn = page.locator(".pictures-gates i").evaluate_all("all => all.map(gate => gate.className)")
        assert drawn == [f"pictures-{kind}" for kind in kinds]
        listed = page.locator("[data-fate]").evaluate_all(
            "all => all.map(f => [+f.dataset.dimension, f.dataset.fate])"
        )
        firing = kinds.count("passes") + kinds.count("blocked")
        by_strength = [[k, kinds[k]] for k in gated.z[row].argsort(descending=True).tolist()]
        blocked, passing = (
            [each for each in by_strength if each[1] == kind] for kind in ("blocked", "passes")
        )
        assert listed == blocked + passing[: pictures.LISTED]
        strips = page.locator("[data-fate] button").evaluate_all("all => all.map(strip => strip.innerHTML)")
        assert len(set(strips)) == len(listed)  # no two features show the same pictures
        sentence = page.inner_text("output")
        assert f"p = {prior}, the {name} has {shut.sum()} of its 256 gates closed" in sentence
        assert f"block {kinds.count('blocked')} of the {firing} firing" in sentence
        closed.append(shut.sum())
    assert closed[0] > closed[-1] + 20
    tile = page.locator("[data-fate] .sheet-tile").first
    assert row_drawn(tile, gallery) == gated.z[:, listed[0][0]].argmax()


def test_every_blocked_feature_of_every_picture_is_listed_first(gallery):
    models, seen = pictures.pictures_explorer(gallery).data["by_prior"], 0
    for gated, model in zip(gallery.priors.values(), models, strict=True):
        for row, state in zip(pictures.offered(gallery), model["states"], strict=True):
            blocked = (
                ((gated.z[row] > ACTIVE) & (gated.mask[row] == 0) & ~gated.leftovers).nonzero().flatten()
            )
            assert sorted(k for k, *_ in state["listed"][: len(blocked)]) == blocked.tolist()
            seen += len(blocked)
    assert seen > 0


def test_an_explorer_has_all_its_code_when_its_widget_opens(gallery, monkeypatch):
    sent = []
    monkeypatch.setattr(Explorer, "open", lambda self: sent.append((self._esm, self._css)))
    explorer = pictures.dimensions_explorer(gallery, compare=False)
    assert sent == [(explorer._esm, explorer._css)] and "function choices(" in explorer._esm


@pytest.mark.parametrize("prior", [0.2, 0.4])
def test_a_leftover_has_lost_its_weights(gallery, prior):
    if not gallery.photographs:
        pytest.skip("only the models of CIFAR-100 were trained long enough to have leftovers")
    gated = gallery.priors[prior]
    lengths = bl.load(models.SHIPPED / f"cifar100-prior-{prior}").model.head.projector[-1].weight.norm(dim=1)
    in_use = gated.z.amax(dim=0) >= galleries.STRONG
    assert lengths[gated.leftovers].max() < lengths[in_use].min() / 100
    assert ((gated.z > ACTIVE).any(dim=0) == in_use | gated.leftovers).all()


def test_shuffling_spares_the_feature_with_one_picture_and_not_the_detector(show):
    page = show("dimensions")
    page.locator("[name=dimension]").first.click()
    mine, detector = page.locator(".pictures-card").all()

    def scores():
        assert "Active on 1 picture." in mine.inner_text() and mine.locator(".sheet-tile").count() == 1
        assert page.evaluate(FAULTS) == []
        return [int(re.search(r"SC (\d+)%", card.inner_text())[1]) for card in (mine, detector)]

    true, labels = scores(), detector.locator("button").inner_text()
    page.get_by_label("Shuffle the labels").check()
    shuffled = scores()
    assert true[0] == shuffled[0] == 100 and shuffled[1] < true[1] / 3
    assert detector.locator("button").inner_text() != labels
    page.get_by_role("button", name="NCL", exact=True).click()
    expect(page.locator("output")).to_have_text(re.compile("^NCL, with shuffled"))


@pytest.fixture
def scenes(monkeypatch):
    """What a build without CIFAR has, in small."""
    monkeypatch.setattr(cifar, "is_present", lambda name: False)
    monkeypatch.setattr(galleries, "SCENES", 200)
    monkeypatch.setattr(galleries, "REFITTED_PRIORS", (0.2, 0.8))
    return pair.Skies()


def test_without_the_photographs_there_are_scenes_and_advice_on_how_to_get_them(scenes):
    assert "bayesncl download cifar10`" in scenes.source
    assert "bayesncl download cifar100`" in pictures.source(galleries.Gallery())
    with pytest.raises(bl.UserError, match="from 0 to 199"):
        pictures.pictures_explorer(scenes.gallery, [200])
    with pytest.raises(bl.UserError, match="data must be auto or one of"):
        galleries.Gallery("cifar")


def test_a_state_of_the_image_view_is_a_refit(scenes, monkeypatch):
    # At this weight the prior outweighs InfoNCE many times over, so no rounding decides how the gates go.
    refit = functools.partial(refit_gate, kl_weight=1.0)
    monkeypatch.setattr(galleries, "refit_gate", refit)
    explorer, gallery = pair.pair_explorer(scenes, ["gate"]), scenes.gallery
    for prior, states in zip(galleries.REFITTED_PRIORS, explorer.data["states"], strict=True):
        refitted = encode(refit(gallery.run, prior), gallery.images)
        shown = states[pair.FIRST_SHOWN]["outcomes"][0][0]
        assert [shown["similarity"], shown["mean"]] == cosines(scenes, refitted.g)
        assert refitted.mask.mean().item() == pytest.approx(round(prior), abs=0.05)
