"""`explain`: one picture, a pair, their pages and heatmaps."""
# ruff: noqa: F811

import html
import re
import shutil

import numpy as np
import pytest
import torch
from cases import save, square
from PIL import Image
from scene_folder import photos, run  # noqa: F401

import bayesncl_lite as bl
from bayesncl_book.filtering import share_within
from bayesncl_lite.cli import main
from bayesncl_lite.display.heatmaps import evidence, heatmap, overlay
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers.pictures import data_url


def test_the_command_writes_what_a_notebook_shows(tiny_run, tmp_path, refused, capsys):
    save(square(0), picture := tmp_path / "a.png")
    command = ["explain", str(tiny_run.folder), str(picture), "--out"]
    for _ in range(2):  # it replaces its own earlier page
        assert main([*command, str(tmp_path / "a.html")]) == 0
    model = f"Model: {tiny_run.folder.name} (bayesncl, trained on scenes)"
    shown = bl.explain(tiny_run, picture)._repr_html_().partition("</table>")[0]
    assert model in shown and model in capsys.readouterr().out and shown.count("<img") > 6
    assert shown.strip() in (tmp_path / "a.html").read_text()
    (tmp_path / "mine.html").write_text("<!doctype html><html>mine")
    assert "not an explanation" in refused(*command, tmp_path / "mine.html")


def test_thumbnails_keep_their_size_in_a_theme_that_pads_images(tiny_run, browser):
    page = browser.new_page(viewport={"width": 320, "height": 600})
    theme = "<style>img { box-sizing: border-box; padding: 0.5rem; max-width: 100% }</style>"
    page.set_content(theme + bl.explain(tiny_run, square(0))._repr_html_())
    inside = "x => x.clientWidth - 2 * parseFloat(getComputedStyle(x).paddingLeft)"
    assert page.locator("td img").first.evaluate(inside) == 56


def test_a_run_on_stored_views_gives_advice_that_works(tiny, tiny_run, tmp_path, refused):
    run = bl.train(tiny, data={"views": torch.rand(20, 2, 8)}, epochs=0)
    save(square(0), tmp_path / "a.png")
    with pytest.raises(bl.UserError, match="no backbone for a picture"):
        bl.explain(run, square(0))
    said = refused("explain", run.folder, tmp_path / "a.png")
    assert "[N, 8], such as run.data.scored.views[:1, 0], or an .npy file" in said
    features, expected = run.data.scored.views[:1, 0], run.encode().z
    np.save(tmp_path / "a.npy", features)
    for given in (features, features[0], features[0].double().numpy(), tmp_path / "a.npy"):
        torch.testing.assert_close(bl.explain(run, given).encoding.z, expected[:1])
    for given in (run.data.scored.views, run.data.scored.views[:, 0]):
        torch.testing.assert_close(bl.embed(run, {"views": given}).z, expected)
    assert "takes pictures" in refused(
        "embed", tiny_run.folder, tmp_path / "a.npy", "--out", tmp_path / "e.npz"
    )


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
    gates = re.findall("<td>(blocked|open)</td>", explanation._repr_html_())
    assert gates == sorted(gates) and gates.count("blocked") == table.blocked.sum()
    assert f"Of the {closed.sum()} closed gates, {table.blocked.sum()} block" in explanation._repr_html_()
    assert (
        main(["explain", str(run.folder), str(path)]) == 0 and explanation.sentence in capsys.readouterr().out
    )
    with pytest.raises(bl.UserError, match="one picture; got 45"):
        bl.explain(run, photos)


def test_a_heatmap_finds_the_part_that_a_feature_reads(tiny):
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
    large = heatmap(model, white[0], 0)
    assert large.shape == (256, 256, 3) and large[32, 208, 1] > 230 and large[224, 16, 1] < 110


def test_the_parts_of_two_pictures_add_up_to_their_similarity(run, photos, tmp_path, capsys):
    embedding = bl.embed(run, photos)
    alike = (embedding.features @ embedding.features[0])[1:]
    rows = [0, 1 + int(alike.argmax())]
    (a, b), files = embedding.features[rows], [photos / embedding.names[row] for row in rows]
    pair = bl.explain(run, *files)
    table = pair.table()
    assert sorted(table.dimension) == ((a > 1e-5) & (b > 1e-5)).nonzero()[:, 0].tolist()
    assert table.part.tolist() == pytest.approx((a * b)[table.dimension].tolist(), abs=1e-5)
    assert table.part.is_monotonic_decreasing
    assert table.part.sum() == pytest.approx(alike.max().item(), abs=1e-4) == pair.similarity
    assert main(["explain", str(run.folder), *map(str, files), "--out", str(tmp_path / "pair.html")]) == 0
    page, strongest = (tmp_path / "pair.html").read_text(), embedding.z[:, table.dimension[0]].argmax()
    assert (
        pair.sentence in capsys.readouterr().out
        and page.count(f"heatmap of feature {table.dimension[0]}") == 2
    )
    assert html.unescape(re.search('title="(.*?)"', page)[1]) == embedding.names[strongest]


def test_the_heatmap_is_of_the_feature_that_is_asked_for(tiny_run, tmp_path, refused):
    save(square(0), picture := tmp_path / "a.png")
    command = ["explain", str(tiny_run.folder), str(picture), "--feature"]
    assert main([*command, "7", "--out", str(tmp_path / "a.html")]) == 0
    expected = heatmap(tiny_run.model, torch.tensor(square(0)), 7)
    assert data_url(expected, "jpeg", quality=85) in (tmp_path / "a.html").read_text()
    assert "from 0 to 15; got 16" in refused(*command, 16, "--out", tmp_path / "a.html")
    assert "needs --out" in refused(*command, 7)


def test_a_run_without_a_gate_shows_none(tiny):
    explanation = bl.explain(bl.train(tiny, method="ncl", epochs=0), square(0))
    shown = repr(explanation) + re.sub("<[^>]*>", " ", explanation._repr_html_())
    assert not re.search(r"\b(gate|alpha|blocked)\b", shown) and not explanation.table().blocked.any()


def test_moved_photographs_are_missed_aloud_and_found_with_data(photos, tiny, tmp_path, capsys):
    run = bl.train(tiny, data=shutil.copytree(photos, tmp_path / "old"), method="ncl", epochs=0)
    (tmp_path / "old").rename(tmp_path / "new")
    save(square(0), picture := tmp_path / "a.png")
    command = ["explain", str(run.folder), str(picture), "--out", str(page := tmp_path / "a.html")]
    assert main(command) == 0
    assert "--data" in capsys.readouterr().err and "pictures are missing" in page.read_text()
    assert main([*command, "--data", str(tmp_path / "new")]) == 0
    assert not capsys.readouterr().err and "its strongest pictures" in page.read_text()
