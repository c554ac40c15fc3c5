import json
import math
import shutil
import subprocess
import sys
import time

import filelock
import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book.studies.cost import flops_per_pair
from bayesncl_lite.cli import main
from bayesncl_lite.gates import Encoding
from bayesncl_lite.model import Encoder
from bayesncl_lite.runs import checkpoint, claiming, training
from bayesncl_lite.runs import folder as runs
from bayesncl_lite.scoring.dynamics import GradientRecorder, correlations, snapshot_epochs
from bayesncl_lite.step import Learner
from bayesncl_lite.system import formats


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != runs.LOCK}


def assert_same_run(first, second):
    for name in (runs.WEIGHTS, runs.DYNAMICS):
        assert contents(first)[name] == contents(second)[name]
    assert (
        bl.load(first).history.drop(columns="seconds").equals(bl.load(second).history.drop(columns="seconds"))
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "cl"},
        {"method": "ncl"},
        {"method": "topk"},
        {"gate": "gumbel"},
        {"gate": "soft"},
        {"gate_depth": 1, "stop_gradient": False},
        {"gate_depth": 3, "gelu_gradient": False},
        {"method": "ncl", "remedy": "ipw"},
        {"remedy": "prevalence-prior"},
    ],
    ids=str,
)
def test_every_variant_learns(tiny, tmp_path, settings):
    history = bl.train(tiny, out=tmp_path, epochs=8, learning_rate=0.1, **settings).history
    assert history.loss.iloc[-1] < history.loss.iloc[0] - 0.2


def test_what_each_method_computes(tiny):
    images = torch.rand(8, 3, 32, 32)

    def encode(**settings):
        torch.manual_seed(0)
        return Encoder.of(tiny.replace(**settings)).eval()(images)

    cl, ncl, gated = (encode(method=method) for method in ("cl", "ncl", "bayesncl"))
    assert torch.equal(cl.u, gated.u) and cl.g.min() < 0 == ncl.g.min()
    assert torch.equal(gated.g > 0, (ncl.g > 0) & (gated.alpha > 0.5))
    assert torch.equal(encode(gate="gumbel").g, gated.g)  # evaluation is noiseless
    assert torch.equal(encode(gate="soft").mask, gated.alpha)
    assert encode(method="topk", prior=0.25).mask.sum(dim=1).tolist() == [4] * 8
    assert [layer.out_features for layer in Encoder.of(tiny.replace(gate_depth=3)).head.gate[::2]] == [
        32,
        16,
        16,
    ]


def test_killed_and_resumed_equals_uninterrupted(tiny, tiny_flags, tmp_path):
    command = ["train", *tiny_flags, "--epochs", "30", "--gate", "gumbel", "--no-evaluate", "--out"]
    process = subprocess.Popen([sys.executable, "-m", "bayesncl_lite", *command, tmp_path / "killed"])
    while process.poll() is None and not (tmp_path / "killed" / runs.HISTORY).exists():
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert 0 < len(bl.load(tmp_path / "killed").history) < 30
    assert main([*command, str(tmp_path / "killed")]) == main([*command, str(tmp_path / "whole")]) == 0
    assert_same_run(tmp_path / "killed", tmp_path / "whole")


@pytest.mark.parametrize("writes", range(12))
def test_a_stop_between_any_two_writes_is_harmless(tiny, tiny_run, tmp_path, monkeypatch, writes):
    write, left = claiming.write_atomically, iter(range(writes + 1))

    def write_until_stopped(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for module in (checkpoint, formats, claiming):
            patch.setattr(module, "write_atomically", write_until_stopped)
        bl.train(tiny, out=tmp_path)
    assert bl.train(tiny, out=tmp_path).finished
    assert_same_run(tmp_path, tiny_run.folder)


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(tiny, tiny_run, tmp_path, monkeypatch):
    step = Learner.step
    with (
        monkeypatch.context() as patch,
        pytest.raises(bl.UserError, match="NaN or infinite in epoch 2.*epoch 1 is intact"),
    ):
        patch.setattr(
            Learner, "step", lambda self, x, i, r: step(self, x * (math.nan if i == 5 else 1), i, r)
        )
        bl.train(tiny, out=tmp_path)
    assert len(bl.load(tmp_path).history) == 1
    assert_same_run(bl.train(tiny, out=tmp_path).folder, tiny_run.folder)


def test_a_finished_run_is_not_trained_again(tiny, tiny_run, monkeypatch):
    before = contents(tiny_run.folder)
    monkeypatch.delattr(training, "fit")
    assert bl.train(tiny, out=tiny_run.folder).finished and contents(tiny_run.folder) == before


def test_other_peoples_folders_are_left_alone(tiny_flags, tiny_run, tmp_path, refused):
    before = contents(tiny_run.folder)
    assert "prior is 0.8 there, 0.5 here" in refused(
        "train", *tiny_flags, "--prior", 0.5, "--out", tiny_run.folder
    )
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a run" in refused("train", *tiny_flags, "--out", tmp_path)
    assert contents(tiny_run.folder) == before and [p.name for p in tmp_path.iterdir()] == ["notes.txt"]


def test_two_processes_do_not_share_a_folder(tiny_flags, tmp_path, refused):
    with filelock.FileLock(tmp_path / runs.LOCK):
        assert "another process" in refused("train", *tiny_flags, "--out", tmp_path)


@pytest.mark.parametrize("name", [runs.MANIFEST, runs.WEIGHTS, runs.HISTORY])
def test_a_truncated_file_is_named(tiny_run, tmp_path, refused, name):
    damaged = shutil.copytree(tiny_run.folder, tmp_path / "run") / name
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert f"{name} is truncated" in refused("evaluate", damaged.parent)


def test_a_newer_format_is_refused(tiny_run, tmp_path, refused):
    (tmp_path / runs.MANIFEST).write_text(json.dumps(tiny_run.manifest | {"format_version": 99}))
    assert "format 99" in refused("evaluate", tmp_path)


def test_a_run_stored_in_format_1_opens_whole(request):
    folder = request.config.rootpath / "tests/data/run-format-1"
    run, stored = bl.load(folder), json.loads((folder.parent / "run-format-1.json").read_text())
    assert run.finished and run.manifest["format_version"] == 1 and run.config.digest() == stored["digest"]
    assert len(run.history) == len(run.dynamics) == run.config.epochs
    torch.testing.assert_close(
        run.encode(run.data.test.images[:2]).z, torch.tensor(stored["z"]), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--prior", "1.5"], "prior must be strictly between 0 and 1"),
        (["--prior", "nan"], "prior must be finite"),
        (["--epochs", "few"], "--epochs"),
        (["--epoch", "3"], "--epoch"),
        (["--method", "bayes"], "method must be one of"),
        (["--preset", "huge"], "--preset"),
        (["--data", "cifar11"], "cifar11"),
        (["--device", "cuda:99"], "cuda:99"),
        (["--device", "gpu"], "gpu"),
    ],
)
def test_a_bad_option_gets_one_line_and_makes_no_folder(refused, tmp_path, flags, cause):
    assert cause in refused("train", "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_a_misspelled_setting_gets_a_hint():
    with pytest.raises(bl.UserError, match="did you mean kl_weight"):
        bl.train(kl_wieght=1)


def test_json_is_all_that_evaluate_prints(tiny_run, capsys):
    assert main(["evaluate", str(tiny_run.folder), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (
        scores["consistency"]
        == bl.metrics.interpretability(tiny_run.encode().g, tiny_run.data.test.labels).consistency
    )
    assert {"entropy_sum", "entropy_mean", "entropy_freq", "active_ratio", "knn_top1", "linear_top1"} < set(
        scores
    )


def test_probing_changes_neither_weights_nor_batch_statistics(tiny, tmp_path):
    run = bl.train(tiny, out=tmp_path, probe_views=True)
    before = {name: value.clone() for name, value in run.model.train().state_dict().items()}
    assert bl.evaluate(run, "cpu")["linear_top5"] > 0
    assert all(torch.equal(value, before[name]) for name, value in run.model.state_dict().items())
    assert run.model.training


def test_training_leaves_the_callers_random_state(tiny, tmp_path):
    before = torch.get_rng_state()
    bl.evaluate(bl.train(tiny, out=tmp_path))
    assert torch.equal(torch.get_rng_state(), before)


def test_paper_presets_equal_the_recipe():
    both = {
        "backbone": "resnet18", "temperature": 0.2, "kl_weight": 3e-5,
        "warmup_epochs": 10, "warmup_start": 3e-5, "momentum": 0.9, "weight_decay": 1e-4, "trust": 0.02,
        "min_area": 0.08, "jitter": 1, "blur": 0.5, "gate": "ste", "gate_depth": 2, "stop_gradient": True,
        "probe_epochs": 50, "probe_views": True, "train_size": 0, "test_size": 0, "remedy": "none",
        "objective": "infonce", "precision": "fp16",
    }  # fmt: skip
    names = (
        "image_size",
        "hidden",
        "dimensions",
        "epochs",
        "batch_size",
        "learning_rate",
        "prior",
        "gelu_gradient",
        "gate_lr_ratio",
    )
    recipes = {
        "paper-cifar": (32, 2048, 256, 200, 256, 0.4, 0.8, True, 0.25),
        "paper-imagenet100": (224, 16384, 2048, 100, 128, 0.15, 0.6, False, 0.1 / 0.15),
    }
    for preset, values in recipes.items():
        want = both | dict(zip(names, values, strict=True))
        assert {name: getattr(bl.Config.preset(preset), name) for name in want} == want


def test_lite_costs_at_most_25_tflop():
    lite = bl.Config.preset("lite")
    assert 15e12 < flops_per_pair(lite) * lite.train_size * lite.epochs <= 25e12


def test_the_recorder_computes_its_definitions():
    du, dz, g = torch.randn(3, 5, 8, 4)  # each [steps, rows, K]
    recorder = GradientRecorder()
    for step in range(5):
        u, z = torch.zeros(8, 4, requires_grad=True), torch.zeros(8, 4, requires_grad=True)
        u.grad, z.grad = 4 * du[step], 4 * dz[step]
        recorder.watch(Encoding(None, u, z, None, None, g[step].relu()))
        recorder.add(torch.tensor(4.0))
    want = {
        "gv": du.var(1, correction=0).mean(0),
        "gv_steps": du.sum(1).var(0, correction=0),
        "gv_z": dz.var(1, correction=0).mean(0),
        "gv_active": torch.stack([du[..., k][g[..., k] > 0].var(correction=0) for k in range(4)]),
    }
    torch.testing.assert_close(recorder.result(), want)


def test_correlations_are_of_ranks_and_leave_out_dead_dimensions():
    af = torch.tensor([0.0, 0.1, 0.2, 0.3, 0.4])
    snapshot = {
        "af": af,
        "gv": torch.tensor([9e9, 1, 10, 100, 1000]),
        "sc": torch.tensor([math.nan, 4, 3, 1, 2]),
    }
    assert correlations(snapshot) == pytest.approx({"af_gv": 1, "af_sc": -0.8, "gv_sc": -0.8})
    assert snapshot_epochs(200, 10) == set(range(20, 201, 20)) and snapshot_epochs(3, 10) == {1, 2, 3}


def test_a_gate_starts_where_it_is_told_and_half_closed_by_default(tiny):
    def alpha(**settings):
        return bl.train(tiny, epochs=0, **settings).encode().alpha

    assert alpha().mean() == pytest.approx(0.5, abs=0.03) and torch.equal(alpha(), alpha(prior=0.2))
    torch.testing.assert_close(alpha(gate_start=0.8).logit(), alpha().logit() + math.log(4))


def test_a_brief_gate_opens_for_good(tiny):
    history = bl.train(tiny, gate_lr_ratio=0, gate_steps=4).history
    assert history.gates_open[0] < 0.7 > history.passed[0] and history.passed.tolist()[1:] == [1, 1]


def test_the_defaults_are_the_papers():
    assert bl.Config() == bl.Config.preset("paper-cifar")
