"""No output destroys a file, and ordinary mishaps get one line."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT
from PIL import Image, PngImagePlugin

import bayesncl_lite as bl
from bayesncl_book.studies import records
from bayesncl_lite.cli import main
from bayesncl_lite.data import ReadingRules, scenes
from bayesncl_lite.readers import load_data, pictures
from bayesncl_lite.runs import folder as runs
from bayesncl_lite.system.formats import read_tensors, write_tensors
from bayesncl_lite.system.locations import data_folder

CASES = ROOT / "tests/data/cases"


@pytest.fixture
def run(tiny, tmp_path, monkeypatch):
    """A run in `run`, trained on `train.npz`, beside `new.npz`."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train.npz", "new.npz")):
        made = scenes.generate(60, seed=seed)
        np.savez(name, images=made.images, labels=made.labels)
    return bl.train(tiny, data="train.npz", out="run")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_output_lands_on_an_input_a_run_or_its_data(run, refused, tiny_run):
    shutil.copytree(tiny_run.folder, "other")
    shutil.copy(CASES / "labels.csv", "labels.csv")
    (
        os.link("new.npz", "hard.npz"),
        os.link("labels.csv", "hard.csv"),
        os.link("run/history.csv", "h.gates.csv"),
    )
    os.symlink("run/run.json", "soft.html")
    before, embed = everything(), ("embed", "run", "new.npz", "--out")
    audit = ("audit", CASES / "features.csv", "labels.csv:label", "--out")
    for command in (
        *(
            (*embed, out)
            for out in ("train.npz", "hard.npz", "run/history.csv", "other/history.csv", "h.csv")
        ),
        *((*audit, out) for out in ("run/weights.safetensors", "run/checkpoint.safetensors", "hard.csv")),
        (*audit, "train.npz"),
        ("report", "run", "--out", "soft.html"),
    ):
        assert "choose another name" in refused(*command), command
    with pytest.raises(bl.UserError, match="one of the inputs"):
        bl.embed(run, "new.npz").save("train.npz")
    assert everything() == before


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="limits the size of files")
@pytest.mark.parametrize("out", ["out.npz", "out.csv"])
def test_a_full_disk_leaves_the_earlier_output(run, out):
    import resource

    bl.embed(run, "train.npz").save(out)
    before, embedding = everything(), bl.embed(run, "new.npz")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limits[1]))
    try:
        with pytest.raises(bl.UserError, match="cannot write"):
            embedding.save(out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert everything() == before


def test_training_removes_only_its_own_partial_files(run, tiny_flags, refused):
    Path("downloads").mkdir()
    theirs = [Path("downloads/film.partial"), Path("run/film.1.partial")]
    for path in (*theirs, ours := Path("run/history.csv.123.partial")):
        path.write_text("half")
    assert "not a run" in refused("train", *tiny_flags, "--out", "downloads")
    bl.train(run.config, out="run")
    assert all(path.exists() for path in theirs) and not ours.exists()


def test_a_run_is_evaluated_after_its_images_have_moved(run, refused, capsys):
    scores = bl.evaluate(run)
    os.rename("train.npz", "moved.npz")
    assert "name the place with --data" in refused("evaluate", "run")
    assert bl.evaluate(bl.load("run", data="moved.npz")) == pytest.approx(scores, nan_ok=True)
    assert main(["report", "run", "--data", "moved.npz"]) == 0 and "warning" not in capsys.readouterr().err
    assert "no longer holds the run's images" in refused("evaluate", "run", "--data", "new.npz")


def test_a_history_that_was_saved_again_reads_or_is_named(run, refused):
    history, path = run.history, Path("run/history.csv")
    path.write_bytes((history.to_csv(index=False, lineterminator="\r\n") + ",,,\r\n").encode("utf-8-sig"))
    pd.testing.assert_frame_equal(run.history, history, check_dtype=False)
    for text in ("\n", history.to_csv(sep=";", decimal=","), history.to_csv(decimal=","), "epoch\n1\n2\n3\n"):
        path.write_text(text)
        assert "history.csv is damaged" in refused("report", "run")


def test_a_record_without_a_column_is_named(tmp_path, refused):
    records.read("regression").drop(columns="run").to_csv(tmp_path / "regression.csv", index=False)
    assert "no column run" in refused("study", "regression", "--results", tmp_path)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_callers_gradient_mode_changes_nothing(tiny, tiny_run, tmp_path, mode):
    with mode():
        run = bl.train(tiny, out=tmp_path)
        scores = bl.evaluate(run)
    assert scores == pytest.approx(bl.evaluate(tiny_run), nan_ok=True)


def test_embed_refuses_damaged_weights_and_warns_of_an_unfinished_run(run, refused):
    run.history[:2].to_csv("run/history.csv", index=False)
    with pytest.warns(UserWarning, match="2 of its 3 epochs"):
        bl.embed("run", "new.npz")
    weights = read_tensors(Path("run", runs.WEIGHTS))[0]
    for value in (torch.nan, 3e38):
        weights["projector.0.weight"].fill_(value)
        write_tensors(Path("run", runs.WEIGHTS), weights)
        assert main(["embed", "run", "new.npz"]) == 2 and not Path("run/embedding.npz").exists()


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["--hidden", 10_000_000], "131,072"),
        (["--hidden", 100_000, "--dimensions", 100_000], "536,870,912"),
        (["--train-size", 10**9], "2,000,000"),
        (["--image-size", 10**5], "2,048"),
        (["--train-size", 16_500, "--test-size", 10, "--batch-size", 25_000], "16,384"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_against_a_limit(refused, tmp_path, flags, limit):
    assert limit in refused("train", "--out", tmp_path / "run", *flags) and not (tmp_path / "run").exists()


def test_a_huge_class_number_is_refused():
    with pytest.raises(bl.UserError, match="67,108,864, the limit"):
        bl.metrics.interpretability(torch.ones(2, 3), torch.tensor([0, 10**9]))


def test_a_large_colour_profile_is_no_obstacle():
    (pixels,) = pictures.decode_all([CASES / "large-profile.png"], 32, ReadingRules())
    assert (pixels == (200, 60, 20)).all()
    assert PngImagePlugin.MAX_TEXT_CHUNK == 2**20  # Pillow's own limit, which the process keeps


def test_images_that_come_out_black_are_named_every_time(tmp_path, tiny_run):
    shutil.copy(CASES / "low-range-int32.tiff", tmp_path)
    Image.fromarray(np.full((8, 8), 60_000, np.uint16)).save(tmp_path / "bright.png")
    for index, image in enumerate(scenes.generate(5).images.numpy()):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    for read in [lambda: load_data(bl.Config(data=tmp_path))] * 2 + [lambda: bl.embed(tiny_run, tmp_path)]:
        with pytest.warns(UserWarning, match=r"^low-range-int32.tiff in \S+ is nearly black"):
            read()
    np.savez(tmp_path / "dark.npz", images=np.arange(9, dtype=np.uint8).repeat(64).reshape(9, 8, 8))
    with pytest.warns(UserWarning, match=r"\(and 8 more\) in \S+ is nearly black"):
        load_data(bl.Config(data=tmp_path / "dark.npz"))


def test_features_are_not_taken_for_images(tmp_path, refused):
    np.savez(tmp_path / "views.npz", np.random.default_rng(0).random((20, 2, 384)))
    assert "look like features" in refused("train", "--data", tmp_path / "views.npz")


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_help_answers_before_torch_is_imported():
    script = "import sys; sys.modules['torch'] = sys.modules['numpy'] = None\n"
    done = python(script + "from bayesncl_lite.cli import main; main(['--help'])")
    assert done.returncode == 0 and "audit" in done.stdout


def test_an_interruption_during_start_up_gets_one_line():
    done = python(
        "import sys\n"
        "class Interrupt:\n"
        "    def find_spec(self, name, *rest):\n"
        "        if name == 'torch': raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Interrupt())\n"
        "from bayesncl_lite.cli import main; sys.exit(main(['train']))"
    )
    assert done.returncode == 130 and done.stderr.count("\n") == 1


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's memory counters")
def test_freed_memory_is_kept_only_while_training():
    done = python(
        "import torch\n"
        "from bayesncl_lite.system import hardware\n"
        "def own(): return int(open('/proc/self/status').read().split('RssAnon:')[1].split()[0]) / 1024\n"
        "def churn(): [torch.ones(2**22) for _ in range(25)]\n"
        "start = own()\n"
        "with hardware.tuned(torch.device('cpu')): churn(); print(own() - start)\n"
        "print(own() - start)"
    )
    during, after = map(float, done.stdout.split())
    assert during > 300 and after < 50  # MB


def test_sizes_are_refused_before_any_work(tiny, tmp_path):
    many = {"views": torch.rand(1200, 2, 4), "labels": torch.arange(1200) // 2}
    with pytest.raises(bl.UserError, match="600 classes.* times 131072 dimensions"):
        bl.train(tiny, data=many, dimensions=2**17, hidden=2, on_epoch=lambda row: 1 / 0)
    with pytest.raises(bl.UserError, match="not 8,192 x 131,072; lower hidden"):
        bl.train(tiny, data={"views": torch.rand(10, 2, 8192)}, hidden=2**17)
    with pytest.raises(bl.UserError, match="32768 columns of embeddings times 32768 dimensions"):
        bl.audit(torch.rand(4, 2**15), embeddings=torch.rand(4, 2**15))


def test_a_failed_allocation_names_the_settings_to_lower(tiny, forgetting_parts):
    bl.register("gate", "greedy", lambda logits, training: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(bl.UserError, match="not enough memory; lower batch_size"):
        bl.train(tiny, gate="greedy")


def test_a_read_only_data_folder_serves_what_it_has_and_is_named_otherwise(run, tiny, monkeypatch):
    frozen = bl.train(tiny, data="train.npz", frozen_from="run", out="frozen")
    scores = bl.evaluate(frozen)

    def guarded(function):  # the tests may run as root, whom no mode stops
        def call(path, *rest, **options):
            if Path(os.fsdecode(path)).is_relative_to(data_folder()):
                raise OSError(errno.EROFS, "Read-only file system")
            return function(path, *rest, **options)

        return call

    for name in ("mkdir", "open"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    assert bl.evaluate("frozen") == pytest.approx(scores, nan_ok=True)
    for settings in ({"data": "new.npz", "out": "other"}, {"seed": 7}, {"data": torch.rand(9, 3, 8, 8)}):
        with pytest.raises(bl.UserError, match="cannot write to .* Read-only"):
            bl.train(tiny, **settings)
