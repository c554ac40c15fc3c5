"""A run whose files have moved or are damaged opens, or names the cause."""

import os
from pathlib import Path

import pandas as pd
import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book.studies import records
from bayesncl_lite.cli import main
from bayesncl_lite.runs import folder as runs
from bayesncl_lite.system.formats import read_tensors, write_tensors


def test_a_run_is_evaluated_after_its_images_have_moved(archive_run, refused, capsys):
    scores = bl.evaluate(archive_run)
    os.rename("train.npz", "moved.npz")
    assert "name the place with --data" in refused("evaluate", "run")
    assert bl.evaluate(bl.load("run", data="moved.npz")) == pytest.approx(scores, nan_ok=True)
    assert main(["report", "run", "--data", "moved.npz"]) == 0 and "warning" not in capsys.readouterr().err
    assert "no longer holds the run's images" in refused("evaluate", "run", "--data", "new.npz")


def test_a_history_that_was_saved_again_reads_or_is_named(archive_run, refused):
    history, path = archive_run.history, Path("run/history.csv")
    path.write_bytes((history.to_csv(index=False, lineterminator="\r\n") + ",,,\r\n").encode("utf-8-sig"))
    pd.testing.assert_frame_equal(archive_run.history, history, check_dtype=False)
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


def test_embed_refuses_damaged_weights_and_warns_of_an_unfinished_run(archive_run, refused):
    archive_run.history[:2].to_csv("run/history.csv", index=False)
    with pytest.warns(UserWarning, match="2 of its 3 epochs"):
        bl.embed("run", "new.npz")
    weights = read_tensors(Path("run", runs.WEIGHTS))[0]
    for value in (torch.nan, 3e38):
        weights["projector.0.weight"].fill_(value)
        write_tensors(Path("run", runs.WEIGHTS), weights)
        assert main(["embed", "run", "new.npz"]) == 2 and not Path("run/embedding.npz").exists()
