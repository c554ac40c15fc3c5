"""No run fails in silence, and none blocks its folder."""

import contextlib
import csv
import json
import shutil
from pathlib import Path

import cases
import pytest
import torch
from conftest import TINY, stop_after
from torch import nn

import bayesncl_lite as bl
from bayesncl_lite.runs import training
from bayesncl_lite.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("forgetting_parts")


@pytest.fixture(autouse=True)
def no_earlier_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))


def register_head(features, **losses):
    class Own(nn.Linear):
        def forward(self, h):
            u = super().forward(h)
            return features(u), {name: loss(u) for name, loss in losses.items()}

    bl.register("head", "mine", lambda config, width: Own(width, 16))


def stopped(config, folder=None, **more):
    with pytest.raises(KeyboardInterrupt):
        bl.train(config, out=folder, on_epoch=stop_after(1), **more)
    return folder


def as_stored_before(folder, setting):
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["config"][setting], manifest["levels"]
    (folder / "run.json").write_text(json.dumps(manifest | {"code": "earlier", "format_version": 1}))


@pytest.mark.parametrize("epochs", [1, 30])
def test_gradients_that_stay_infinite_stop_the_run(tiny, tmp_path, epochs):
    register_head(torch.relu, root=lambda u: (u * (u > 0)).sqrt().mean())
    seen = []
    with pytest.raises(bl.UserError, match="gradient was NaN or infinite"):
        bl.train(tiny, head="mine", epochs=epochs, out=tmp_path / "run", on_epoch=seen.append)
    assert len(seen) < min(epochs, 11)


def test_an_edited_objective_is_not_answered_with_the_old_run(tiny, tmp_path):
    def register(weight):
        bl.register(
            "objective", "mine", lambda e, c: bl.losses.info_nce(*e.g.chunk(2), 0.2) + weight * e.g.mean()
        )

    register(0)
    settings = {
        "objective": "mine",
        "gate": "soft",
        "out": tmp_path / "run",
    }  # no threshold for rounding to flip
    first = bl.train(tiny, **settings).history
    assert bl.train(tiny, **settings).history.equals(first)
    register(0.1)
    with pytest.raises(bl.UserError, match="another loss, so the objective 'mine' has changed"):
        bl.train(tiny, **settings)
    assert bl.load(tmp_path / "run").encode().g.any()  # its features are still what they were
    assert not bl.train(tiny, fresh=True, **settings).history.loss.equals(first.loss)


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)


STATES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "bfloat16": lambda: default_dtype(torch.bfloat16),
    "float64": lambda: default_dtype(torch.float64),
    "inference": torch.inference_mode,
    "meta": lambda: torch.device("meta"),
}


@pytest.mark.parametrize("state", STATES)
def test_the_callers_torch_state_changes_nothing(state, tiny, tiny_run):
    def results(run):
        images, labels = tiny_run.data.test.images, tiny_run.data.test.labels
        g = bl.embed(run, images).features
        explained = bl.explain(run, images.numpy()[0]).table()
        return (
            run.weights_digest(),
            str(bl.evaluate(run)),
            str(bl.audit(g, labels)),
            g.tolist(),
            str(explained),
        )

    wanted = results(tiny_run)
    with STATES[state]():
        assert results(bl.train(tiny)) == wanted


@pytest.mark.parametrize(
    ("features", "collapsed", "blank"),
    [
        (lambda u: u, 0, 0),
        (lambda u: 0 * u + torch.arange(16), 1, 0),
        (lambda u: u * (torch.arange(len(u)) % 2)[:, None], 1, 0.5),
    ],
    ids=["sound", "one vector", "half blank"],
)
@pytest.mark.filterwarnings("ignore:.*has collapsed")
def test_a_collapse_is_judged_from_the_test_features_for_any_objective(tiny, features, collapsed, blank):
    register_head(features)
    run = bl.train(tiny, head="mine", objective="sphere-logdet")
    scores = bl.evaluate(run)
    assert (run.collapsed, scores["collapsed"], scores["blank"]) == (collapsed, collapsed, blank)


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:999], lambda raw: raw[:90_000] + bytes(4096) + raw[94_096:]]
)
def test_a_damaged_checkpoint_is_set_aside_and_never_resumed(tiny, tiny_run, tmp_path, damage, fresh):
    path = stopped(tiny, tmp_path / "run", fresh=fresh) / "checkpoint.safetensors"
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.warns(UserWarning, match="damaged.*training starts again"):
        assert bl.train(tiny, out=path.parent, fresh=fresh).weights_digest() == tiny_run.weights_digest()
    assert (path.parent / "earlier-1" / path.name).read_bytes() == damaged


@pytest.mark.parametrize("name", ["weights.safetensors", "history.csv", "dynamics.safetensors"])
def test_a_kill_while_files_are_removed_does_not_block_the_folder(tiny, tmp_path, monkeypatch, name):
    settings, unlink = {"out": tmp_path / "run", "fresh": True, "epochs": 1}, Path.unlink
    bl.train(tiny, **settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Path, "unlink", lambda path, **more: 1 / 0 if path.name == name else unlink(path, **more)
        )
        bl.train(tiny, **settings)
    assert bl.train(tiny, **settings).finished and bl.load(tmp_path / "run/earlier-1").finished


@pytest.mark.filterwarnings("ignore:.*nearly black", "ignore:.*also training images", "ignore:.*collapsed")
def test_fresh_in_an_old_folder_is_as_in_a_new_one(tiny, tmp_path):
    config = tiny.replace(data=cases.awkward_folder(tmp_path / "images"), epochs=1)
    new = bl.train(config, out=tmp_path / "new")
    old = shutil.copytree(new.folder, tmp_path / "old", ignore=shutil.ignore_patterns("images.json"))
    as_stored_before(old, "spike_limit")
    with pytest.raises(bl.UserError, match="spike_limit is 0.0 there, 5.0 here.*give its settings"):
        bl.train(config, out=old)
    again = bl.train(config, out=old, fresh=True)
    assert (again.config, again.split_record, again.weights_digest()) == (
        new.config,
        new.split_record,
        new.weights_digest(),
    )


@pytest.mark.parametrize("out", [None, "runs"])
def test_a_stopped_fresh_comparison_goes_on(tmp_path, monkeypatch, out):
    write, epochs = Checkpoint.write, []

    def counted(*arguments):
        write(*arguments)
        epochs.append(1)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    def compare():
        bl.compare(
            {"a": {}, "b": {"prior": 0.5}},
            [0],
            out=out and tmp_path / out,
            fresh=True,
            **TINY | {"epochs": 2},
        )

    monkeypatch.setattr(Checkpoint, "write", counted)
    with pytest.raises(KeyboardInterrupt):
        compare()
    compare()
    assert len(epochs) == 4
    compare()
    assert len(epochs) == 8


def test_a_loss_named_like_a_formula_stays_text(tiny):
    register_head(torch.relu, **{"=2+2": lambda u: 0 * u.mean()})
    run = bl.train(tiny, head="mine", epochs=1)
    header = next(csv.reader((run.folder / "history.csv").read_text().splitlines()))
    assert "'=2+2" in header and "=2+2" not in header and "=2+2" in run.history


def test_limits_are_checked_before_an_encoder_trains(monkeypatch):
    monkeypatch.setattr(training, "fit", None)
    monkeypatch.setattr(bl.data.pairs, "MAX_BATCH", 300)
    with pytest.raises(bl.UserError, match="batch_size may be"):
        bl.train(preset="heads", train_size=400, test_size=10, batch_size=400)


@pytest.mark.filterwarnings("ignore:.*collapsed")
def test_heads_are_not_scored_on_what_their_backbone_trained_on(tiny, tmp_path):
    for number in range(150):
        cases.save(cases.blocks(number), tmp_path / f"images/{number}.png")
    (tmp_path / "labels.csv").write_text(
        "file,label\n" + "".join(f"{n}.png,{'abc'[n % 3]}\n" for n in range(150))
    )
    config = tiny.replace(data=tmp_path / "images", epochs=1)
    encoder = bl.train(config, method="cl", out=tmp_path / "encoder")
    seen = {image for _, image in encoder.split_record["train"]}
    with pytest.warns(UserWarning, match="also training images"):
        heads = bl.train(config, labels=tmp_path / "labels.csv", frozen_from=encoder.folder)
        shutil.rmtree(encoder.folder)
        unseen = [image for _, image in heads.split_record["test"] if image not in seen]
        assert 0 < len(unseen) < 30 and list(heads.data.test.hashes) == unseen
        assert bl.evaluate(heads.folder)["test_images"] == len(unseen)
        assert bl.evaluate(heads.folder, data=config.data, labels=heads.config.labels)["test_images"] == len(
            unseen
        )


def test_heads_hold_out_no_image_that_a_built_in_backbone_may_have_seen(tiny, tiny_run):
    with pytest.raises(bl.UserError, match="held out 0 images"):
        bl.train(tiny, frozen_from=tiny_run.folder, holdout=20)
