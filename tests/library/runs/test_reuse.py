"""`train` trains. A stored run is resumed, or returned from a named folder, only if it is the same run."""

import json
import os
import shutil

import filelock
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import ROOT, TINY, stop_after

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.runs import claiming
from bayesncl_lite.runs.training import train_run
from bayesncl_lite.system import hardware
from bayesncl_lite.system.locations import code_hash


@pytest.fixture(autouse=True)
def no_earlier_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))


def open_every_gate(monkeypatch):
    monkeypatch.setattr(bl.gates, "straight_through", lambda alpha: 1 + 0 * alpha)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[a-z]*.*") if path.is_file()}


def double_the_loss(monkeypatch):
    plain = F.cross_entropy
    monkeypatch.setattr(F, "cross_entropy", lambda *arguments, **more: 2 * plain(*arguments, **more))


def cut_the_gates_gradient(monkeypatch):
    monkeypatch.setattr(bl.gates, "straight_through", lambda alpha: (alpha > 0.5).float())


def epochs_trained(train, *arguments, **options):
    rows = []
    train(*arguments, on_epoch=rows.append, **options)
    return [row["epoch"] for row in rows]


def stop(config, **options):
    with pytest.raises(KeyboardInterrupt):
        bl.train(config, on_epoch=stop_after(1), **options)


def test_without_out_every_call_trains(tiny):
    assert epochs_trained(bl.train, tiny) == epochs_trained(bl.train, tiny) == [1, 2, 3]


def test_without_out_a_stopped_run_resumes_once(tiny):
    stop(tiny)
    assert epochs_trained(bl.train, tiny, prior=0.5) == epochs_trained(bl.train, tiny, epochs=4)[:3]
    assert epochs_trained(bl.train, tiny) == [2, 3]
    assert epochs_trained(bl.train, tiny) == [1, 2, 3]


def test_a_run_that_another_process_is_training_is_left_to_it(tiny, tmp_path):
    stop(tiny)
    (folder,) = (tmp_path / "data/runs").iterdir()
    with filelock.FileLock(folder / ".lock"):
        assert bl.train(tiny).folder != folder


@pytest.mark.parametrize("edit", [open_every_gate, double_the_loss, cut_the_gates_gradient])
def test_a_run_of_edited_code_is_neither_resumed_nor_shared(tiny, tmp_path, monkeypatch, edit):
    with monkeypatch.context() as patch:
        edit(patch)
        stop(tiny)
        train_run(tiny, shared=tmp_path / "shared")
    assert epochs_trained(bl.train, tiny) == [1, 2, 3]
    assert epochs_trained(train_run, tiny, shared=tmp_path / "shared") == [1, 2, 3]
    assert epochs_trained(train_run, tiny, shared=tmp_path / "shared") == []


def test_a_run_of_another_version_is_not_shared(tiny, tmp_path):
    with_code(train_run(tiny, shared=tmp_path / "shared").folder, "earlier")
    assert epochs_trained(train_run, tiny, shared=tmp_path / "shared") == [1, 2, 3]


def with_code(folder, code):
    (folder / "run.json").write_text(json.dumps(bl.load(folder).manifest | {"code": code}))


def test_runs_share_one_copy_of_a_pretrained_backbone(tiny, tmp_path, forgetting_parts):
    layer = torch.nn.Linear(3 * 32 * 32, 64)
    bl.register(
        "backbone", "mine", lambda config: torch.nn.Sequential(torch.nn.Flatten(), layer), frozen=True
    )
    first, second = (bl.train(tiny, backbone="mine", epochs=1) for _ in range(2))
    assert (first.folder / "backbone.safetensors").samefile(second.folder / "backbone.safetensors")
    assert (first.folder / "weights.safetensors").stat().st_size < layer.weight.nbytes / 4
    copied, weight = shutil.copytree(first.folder, tmp_path / "copy"), layer.weight.detach().clone()
    shutil.rmtree(tmp_path / "data")
    torch.nn.init.zeros_(layer.weight)
    assert torch.equal(bl.load(copied).model.backbone[1].weight, weight)


def test_without_a_preset_all_of_a_users_rows_are_used(tmp_path):
    rows = np.random.default_rng(0).normal(size=(7_200, 4)).astype("f4")
    data = {"train_views": rows[:5_100, None], "test_views": rows[5_100:, None]}
    settings = {"data": data, "method": "kmeans", "dimensions": 4}
    run = bl.train(**settings)
    assert (len(run.data.train), len(run.data.test)) == (5_100, 2_100)
    with pytest.warns(UserWarning, match="smoke trains on 5,000 images at most"):
        bl.train(preset="smoke", **settings)


def test_a_limit_that_had_no_effect_does_not_make_another_run(tmp_path):
    data = np.random.default_rng(0).normal(size=(50, 4)).astype("f4")
    settings = {"data": data, "method": "kmeans", "dimensions": 4, "out": tmp_path / "run"}
    bl.train(preset="smoke", **settings)
    assert epochs_trained(bl.train, **settings) == []
    with pytest.raises(bl.UserError, match="train_size is 5000 there, 20 here"):
        bl.train(train_size=20, **settings)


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


def test_a_run_resumed_by_other_code_names_both(tiny, tmp_path):
    stop(tiny, out=tmp_path / "run")
    with_code(tmp_path / "run", "earlier")
    with pytest.warns(UserWarning, match="resumed, but the package's code has changed"):
        assert bl.train(tiny, out=tmp_path / "run").manifest["code"] == f"earlier+{code_hash()}"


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
    folder, copy = bl.train(tiny, out=tmp_path / "run").folder, claiming.link_or_copy
    before = files(folder)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(claiming, "link_or_copy", lambda a, b: 1 / 0 if a.name == "history.csv" else copy(a, b))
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
    with pytest.warns(UserWarning, match="code has changed"):
        assert bl.train(bl.load(folder).config, out=folder).finished and files(folder) == before


@pytest.mark.parametrize("existed", [True, False])
def test_a_start_that_saved_nothing_does_not_block_its_folder(tiny, tmp_path, existed):
    folder = tmp_path / "run"
    if existed:
        folder.mkdir()
    with pytest.raises(bl.UserError, match="Try a lower learning_rate. Nothing was saved"):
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
    with pytest.raises(bl.UserError, match="froze other weights"):
        bl.train(run.config, out=run.folder)


def test_the_arms_of_a_comparison_share_the_encoder_that_they_train_first(tmp_path):
    bl.compare({"ncl": {"method": "ncl"}, "gated": {}}, [0], frozen_from="cl", out=tmp_path / "runs", **TINY)
    ncl, gated = bl.load(tmp_path / "runs/ncl-0"), bl.load(tmp_path / "runs/gated-0")
    (encoder,) = map(bl.load, (tmp_path / "runs").glob("scenes-cl-*"))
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
