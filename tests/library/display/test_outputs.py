"""What a run gives back: embeddings, a module, and parts for another training loop."""
# ruff: noqa: F811

import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT
from scene_folder import photos, run  # noqa: F401

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.data import scenes


def test_a_scenes_backdrop_is_where_the_background_shows():
    sky, showing = scenes.with_backdrops(20, 1.0)
    blueness = sky.images[..., 2].float() - sky.images[..., 0]  # no object is painted blue
    assert blueness[showing < 0.01].max() < 35 and blueness[showing > 0.99].mean() > 70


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


def test_the_manuals_loop_learns():
    page = (ROOT / "book/api.md").read_text(encoding="utf-8")
    (loop,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "GatedHead" in code]
    exec(loop, names := {})
    assert names["loss"] < math.log(2 * len(names["x"]) - 1) - 2 and len(loop.splitlines()) <= 14
