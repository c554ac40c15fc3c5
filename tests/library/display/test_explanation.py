"""`explain` as a page, and on a run that has no backbone."""

import numpy as np
import pytest
import torch
from cases import save, square

import bayesncl_lite as bl
from bayesncl_lite.cli import main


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
    assert page.locator("td img").first.evaluate(inside) == 32


def test_a_run_on_stored_views_gives_advice_that_works(tiny, tiny_run, tmp_path, refused):
    run = bl.train(tiny, data={"views": torch.rand(20, 2, 8)}, epochs=0)
    save(square(0), tmp_path / "a.png")
    with pytest.raises(bl.UserError, match="stored views"):
        bl.explain(run, square(0))
    said = refused("explain", run.folder, tmp_path / "a.png")
    assert "[N, 8], such as run.data.test.views[:1, 0], or an .npy file" in said
    features, expected = run.data.test.views[:1, 0], run.encode().z
    np.save(tmp_path / "a.npy", features)
    for given in (features, features[0], features[0].double().numpy(), tmp_path / "a.npy"):
        torch.testing.assert_close(bl.explain(run, given).encoding.z, expected[:1])
    for given in (run.data.test.views, run.data.test.views[:, 0]):
        torch.testing.assert_close(bl.embed(run, {"views": given}).z, expected)
    assert "takes pictures" in refused(
        "embed", tiny_run.folder, tmp_path / "a.npy", "--out", tmp_path / "e.npz"
    )
