"""No output destroys a file, and a full or read-only disk is named."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from conftest import ROOT

import bayesncl_lite as bl
from bayesncl_lite.system.locations import data_folder

CASES = ROOT / "tests/data/cases"


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_output_lands_on_an_input_a_run_or_its_data(archive_run, refused, tiny_run):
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
        bl.embed(archive_run, "new.npz").save("train.npz")
    assert everything() == before


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="limits the size of files")
@pytest.mark.parametrize("out", ["out.npz", "out.csv"])
def test_a_full_disk_leaves_the_earlier_output(archive_run, out):
    import resource

    bl.embed(archive_run, "train.npz").save(out)
    before, embedding = everything(), bl.embed(archive_run, "new.npz")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limits[1]))
    try:
        with pytest.raises(bl.UserError, match="cannot write"):
            embedding.save(out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert everything() == before


def test_training_removes_only_its_own_partial_files(archive_run, tiny_flags, refused):
    Path("downloads").mkdir()
    theirs = [Path("downloads/film.partial"), Path("run/film.1.partial")]
    for path in (*theirs, ours := Path("run/history.csv.123.partial")):
        path.write_text("half")
    assert "not a run" in refused("train", *tiny_flags, "--out", "downloads")
    bl.train(archive_run.config, out="run")
    assert all(path.exists() for path in theirs) and not ours.exists()


def test_a_read_only_data_folder_serves_what_it_has_and_is_named_otherwise(archive_run, tiny, monkeypatch):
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
