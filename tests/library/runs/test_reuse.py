"""A run is reused only if it is the same run."""

import functools
import json
import os
import pkgutil
import shutil
import subprocess
import sys

import pytest
import torch
from conftest import ROOT, stop_after

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.runs import claiming
from bayesncl_lite.runs.claiming import training_code
from bayesncl_lite.system import hardware
from bayesncl_lite.system.locations import PACKAGE


@pytest.fixture(autouse=True)
def no_earlier_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))


def open_every_gate(monkeypatch):
    monkeypatch.setattr(bl.gates, "straight_through", lambda alpha: 1 + 0 * alpha)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[a-z]*.*") if path.is_file()}


def test_reuse_is_said_and_an_edited_gate_trains_again(tiny, monkeypatch, capsys):
    first = bl.train(tiny)
    assert "Reusing" not in capsys.readouterr().err
    assert bl.train(tiny).folder == first.folder
    assert capsys.readouterr().err == f"Reusing the finished run in {first.folder}\n"
    with monkeypatch.context() as patch:
        open_every_gate(patch)
        assert bl.train(tiny).history.gates_open.min() == 1 > first.history.gates_open.max()
    assert bl.train(tiny).folder == first.folder


def test_the_fingerprint_follows_edits_on_disk_but_not_comments(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    script = "from bayesncl_lite.runs.claiming import training_code; print(training_code())"

    def after(old, new):
        (package / "losses.py").write_text((package / "losses.py").read_text().replace(old, new))
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).strip()

    assert after('    """Scale each row', '    # A note.\n    """Scale every row') == training_code()
    assert after("return F.cross_entropy", "return -F.cross_entropy") != training_code()


def test_another_precision_is_another_run(tiny, tmp_path):
    made = [bl.train(tiny, precision=name).manifest["dtype"] for name in ("bf16", "fp32")]
    assert made == ["bfloat16", "float32"]
    bl.train(tiny, precision="bf16", out=tmp_path / "run")
    with pytest.warns(UserWarning, match="trained in bfloat16, not float32"):
        bl.train(tiny, precision="fp32", out=tmp_path / "run")


def test_a_named_folder_is_kept_and_fresh_loses_nothing(tiny, tiny_flags, tmp_path, monkeypatch):
    folder = bl.train(tiny, out=tmp_path / "run").folder
    bl.embed(folder, torch.rand(2, 3, 32, 32)).save(folder / "embedding.npz")
    before = files(folder)
    open_every_gate(monkeypatch)
    with pytest.raises(bl.UserError, match="the code has changed"):
        bl.train(tiny, out=folder)
    assert files(folder) == before
    assert main(["train", *tiny_flags, "--out", str(folder), "--fresh", "--no-evaluate"]) == 0
    assert bl.load(folder).history.gates_open.min() == 1 and files(folder / "earlier-1") == before
    assert not (folder / "embedding.npz").exists()


def test_a_run_resumed_by_other_code_names_both(tiny, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bl.optim, "USUAL_STEPS", 10)
        bl.train(tiny, out=tmp_path / "run", on_epoch=stop_after(1))
    first = bl.load(tmp_path / "run").manifest["code"]
    with pytest.warns(UserWarning, match="resumed, but the training code differs"):
        assert bl.train(tiny, out=tmp_path / "run").manifest["code"] == f"{first}+{training_code()}"


def test_an_unfinished_run_of_other_code_is_mentioned(tiny, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bl.optim, "USUAL_STEPS", 10)
        bl.train(tiny, on_epoch=stop_after(1))
    with pytest.warns(UserWarning, match="is an unfinished run of these settings"):
        bl.train(tiny)


@pytest.mark.parametrize(
    ("owner", "name"),
    [("gates", "non_negative"), ("head", "unit"), ("optim.LARS", "_is_spike"), ("gates.GATES", "ste")],
)
def test_any_patch_is_seen(owner, name, monkeypatch):
    before, found = training_code(), pkgutil.resolve_name(f"bayesncl_lite.{owner}")
    function = found[name] if isinstance(found, dict) else getattr(found, name)
    wrapped = functools.wraps(function)(lambda *arguments: function(*arguments))
    (monkeypatch.setitem if isinstance(found, dict) else monkeypatch.setattr)(found, name, wrapped)
    assert training_code().endswith("-patched") and not before.endswith("-patched")


def test_a_run_that_todays_code_would_encode_differently_is_refused(tiny_run, monkeypatch):
    open_every_gate(monkeypatch)
    with pytest.raises(bl.UserError, match="would not give the features that it gave"):
        bl.evaluate(tiny_run.folder)


def test_a_stopped_fresh_start_goes_on(tiny, tmp_path):
    folder, epochs = bl.train(tiny, out=tmp_path / "run").folder, []
    with pytest.raises(KeyboardInterrupt):
        bl.train(tiny, out=folder, fresh=True, on_epoch=stop_after(2))
    assert bl.train(tiny, out=folder, fresh=True, on_epoch=epochs.append).finished and len(epochs) == 1
    assert [path.name for path in folder.glob("earlier*")] == ["earlier-1"] and bl.load(
        folder / "earlier-1"
    ).finished


def test_a_stop_while_a_run_is_set_aside_leaves_it_whole(tiny, tmp_path, monkeypatch):
    folder, copy = bl.train(tiny, out=tmp_path / "run").folder, shutil.copy2
    before = files(folder)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(claiming.shutil, "copy2", lambda a, b: 1 / 0 if a.name == "history.csv" else copy(a, b))
        bl.train(tiny, out=folder, fresh=True)
    assert {name: (folder / name).read_bytes() for name in before} == before
    assert bl.train(tiny, out=folder, fresh=True).finished and files(folder / "earlier-1") == before


@pytest.mark.parametrize("out", [None, "run"])
def test_a_frozen_run_goes_on_when_its_source_has_gone(tiny, tiny_run, tmp_path, out):
    settings = {
        "frozen_from": shutil.copytree(tiny_run.folder, tmp_path / "source"),
        "out": out and tmp_path / out,
    }
    whole, epochs = bl.train(tiny, **settings | {"out": tmp_path / "whole"}), []
    with pytest.raises(KeyboardInterrupt):
        bl.train(tiny, **settings, on_epoch=stop_after(2))
    (tmp_path / "source").rename(tmp_path / "moved")
    assert bl.train(tiny, **settings, on_epoch=epochs.append).weights_digest() == whole.weights_digest()
    assert len(epochs) == 1 and bl.train(tiny, frozen_from=tmp_path / "moved", out=whole.folder).finished


def test_damaged_features_of_the_right_size_are_made_again(tiny, tiny_run, tmp_path):
    run = bl.train(tiny, frozen_from=tiny_run.folder)
    h = run.encode().h.clone()
    for path in (tmp_path / "data").glob("cache/features/*/features*"):
        path.write_bytes(bytes(path.stat().st_size))
    assert torch.equal(run.encode().h, h)


def test_a_released_run_is_handed_back_unchanged(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/run-format-1", tmp_path / "run")
    before = files(folder)
    with pytest.warns(UserWarning, match="training code differs"):
        assert bl.train(bl.load(folder).config, out=folder).finished and files(folder) == before


@pytest.mark.parametrize("existed", [True, False])
def test_a_start_that_saved_nothing_does_not_block_its_folder(tiny, tmp_path, existed):
    folder = tmp_path / "run"
    if existed:
        folder.mkdir()
    with pytest.raises(bl.UserError, match="nothing was saved; try a lower learning_rate"):
        bl.train(tiny, out=folder, learning_rate=1e30, trust=1e30)
    assert folder.exists() == existed
    assert bl.train(tiny, out=folder, learning_rate=0.1).finished
    assert json.loads((folder / "run.json").read_text())["config"]["learning_rate"] == 0.1


def test_heads_train_on_one_of_our_own_runs(tiny, tiny_run, tmp_path):
    source = shutil.copytree(tiny_run.folder, tmp_path / "source")
    run = bl.train(tiny, frozen_from=os.path.relpath(source), backbone="resnet50", seed=1, epochs=8)
    assert run.config.backbone == "small" and run.history.loss.iloc[-1] < run.history.loss.iloc[0] - 0.2
    shutil.rmtree(source)
    torch.testing.assert_close(bl.load(run.folder).encode().h, tiny_run.encode().h)
    bl.train(tiny, out=source, method="cl")
    assert bl.train(run.config).folder != run.folder  # other weights at the same path


def test_heads_can_train_their_own_encoder_first(tiny, tmp_path):
    ncl, gated = (bl.train(tiny, frozen_from="cl", method=method) for method in ("ncl", "bayesncl"))
    (encoder,) = map(bl.load, (tmp_path / "data/runs").glob("scenes-cl-*"))
    assert encoder.config.epochs == bl.Config.preset("lite").epochs
    for run in (ncl, gated):
        torch.testing.assert_close(run.model.backbone.state_dict(), encoder.model.backbone.state_dict())


def test_seeding_the_cpu_leaves_every_gpu_alone(tiny_run, monkeypatch):
    seeded = []
    for module, name in (
        (torch.cuda, "manual_seed_all"),
        (torch.cuda, "manual_seed"),
        (torch.mps, "manual_seed"),
    ):
        monkeypatch.setattr(module, name, seeded.append)
    assert bl.load(tiny_run.folder).model.head.gate is not None
    with hardware.seeded(torch.device("cpu"), 1, 2):
        number = torch.initial_seed()
    assert seeded == []
    torch.manual_seed(number)
    assert number in seeded  # so the stand-ins would have seen it


def test_another_search_for_neighbours_is_another_code(monkeypatch):
    monkeypatch.setattr("bayesncl_lite.data.neighbours.nearest", lambda *_: None)
    assert training_code().endswith("-patched")
