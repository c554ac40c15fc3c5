"""The later analyses are what the saved features and the records give, at any number of seeds."""

import json
import runpy
import shutil
from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT

from bayesncl_book import chance, finding, notebook, readme, resnet
from bayesncl_book.settings import PAPERS_NETWORK, SC, SHUFFLED, seeds_in_words
from bayesncl_book.studies import records
from bayesncl_book.studies.grids import OPEN
from bayesncl_lite.explorers.base import plain

RECORDED = json.loads(resnet.RECORD.read_text(encoding="utf-8"))


@pytest.mark.parametrize("path", resnet.saved_features(), ids=lambda path: path.stem)
def test_the_wheels_record_is_what_the_features_give(path):
    assert path.name in RECORDED, "run python -m bayesncl_book.resnet"
    recorded, (g, stored, labels) = RECORDED[path.name], resnet.load(path)

    def same(measured, pick):
        for name, value in plain(measured).items():
            wanted, tolerance = np.array(pick(recorded[name]), float), 0.3 if name == "retrieval" else 0
            np.testing.assert_allclose(
                np.array(value, float), wanted, rtol=1e-3, atol=tolerance, err_msg=name
            )

    same(resnet.sizes(g), lambda whole: whole)
    same(
        resnet.at_cutoff(g, stored, labels, resnet.RAISED), lambda by: by[resnet.CUTOFFS.index(resnet.RAISED)]
    )
    same(resnet.with_kept(g, labels, 96), lambda by: by[resnet.KEPT.index(96)])


def test_at_the_papers_settings_the_features_give_the_rows_scores():
    saved, rows = resnet.runs(), PAPERS_NETWORK.means()
    at_paper = resnet.by_cutoff(saved).iloc[0].unstack().loc[rows.index]
    for ours, theirs in ((SC, SC), ("shuffled", SHUFFLED), ("working", "usable")):
        assert at_paper[ours].tolist() == pytest.approx(rows[theirs].tolist(), abs=0.01)
    assert at_paper.rare.tolist() == pytest.approx(finding.numbers().rare, abs=0.01)
    assert resnet.by_kept(saved, "retrieval").loc[64].tolist() == pytest.approx(rows.retrieval_p5, abs=0.1)
    assert resnet.by_kept(saved, "detection").loc[256].tolist() == pytest.approx(rows.detection, abs=0.01)


def test_a_feature_below_the_cutoff_stops_counting():
    labels = torch.tensor([0, 0, 1, 1])
    g = torch.tensor([[1, 1e-4], [1, 0], [1, 0], [1, 0]])
    low, high = (resnet.at_cutoff(g, g, labels, cutoff) for cutoff in (1e-5, 1e-3))
    assert low["support"].tolist() == [4, 1] and low["consistency"].tolist() == [50, 100]
    assert high["support"].tolist() == [4, 0] and (low["stored_sc"], high["stored_sc"]) == (75, 50)


def test_a_pair_that_several_studies_share_counts_once():
    pairs = chance.pairs()
    shared = set(records.read("main", "heads").run) & set(records.read("dynamics", "heads").run)
    assert pairs.run.is_unique and pairs.run.isin(shared).sum() == len(shared) / 2 > 0
    assert set(pairs.network) == set(chance.MARKS) and "pretrained" not in set(pairs.study)


@pytest.fixture
def add_seeds(tmp_path, monkeypatch):
    """Give a copy of the records made-up runs of `resnet18`, which are like the first seed's."""
    folder = shutil.copytree(records.SHIPPED, tmp_path / "results", ignore=shutil.ignore_patterns("*.npz"))
    monkeypatch.setattr(records, "SHIPPED", folder)
    monkeypatch.setattr(records, "results_folder", lambda: folder)
    monkeypatch.setattr(resnet, "RECORD", tmp_path / "resnet.json")
    first = records.read("resnet18").query("seed == 0")
    first.to_csv(folder / "resnet18.csv", index=False)

    def add(*runs, features=True):
        rows, recorded = [first], dict(RECORDED)
        for arm, seed in runs:
            like = first[first.arm == ("NCL" if arm == OPEN else arm)].copy()
            run, score = like.run.item(), f"batch_statistics.{SC}"
            more = 0.1 * seed * (arm != "NCL")
            rows.append(like.assign(arm=arm, seed=seed, run=f"{run}{seed}", **{score: like[score] + more}))
            if features and arm != OPEN:
                recorded[f"resnet18-{arm}-{seed}-{run}{seed}.npz"] = RECORDED[f"resnet18-{arm}-0-{run}.npz"]
        pd.concat(rows).to_csv(folder / "resnet18.csv", index=False)
        resnet.RECORD.write_text(json.dumps(recorded))

    return add


@pytest.mark.parametrize("page", ["metric", "gain", "cause"])
def test_new_seeds_need_no_rewriting_of_a_chapter_or_its_check(add_seeds, monkeypatch, page):
    whole = [(arm, seed) for seed in (1, 2, 3) for arm in ("BayesNCL", "NCL", OPEN)]
    add_seeds(*whole, ("BayesNCL", 4))  # the last seed has stopped half way
    said = []
    monkeypatch.setattr(notebook, "say", said.append)
    monkeypatch.setattr(notebook, "kept", SimpleNamespace())
    cells = nbformat.read(ROOT / f"book/{page}.ipynb", 4).cells
    with plt.rc_context(), torch.random.fork_rng(devices=[]):
        exec("\n".join(cell.source for cell in cells[3:] if cell.cell_type == "code"), {})
    plt.close("all")
    runpy.run_path(ROOT / f"tests/chapters/{page}.py")["check"](notebook.kept)
    text = " ".join(said)
    assert ("four seeds" in text) == (page != "metric") and "nan" not in text.split()
    assert "(one seed)" not in text and "has not been run there" not in text


@pytest.mark.parametrize("features", [True, False])
def test_the_readme_takes_its_seeds_from_the_rows(add_seeds, features):
    add_seeds(("BayesNCL", 1), ("NCL", 1), (OPEN, 1), ("NCL", 2), features=features)
    text = " ".join(readme.rewritten((ROOT / "README.md").read_text(encoding="utf-8")).split())
    assert "In two seeds of" in text and "has two seeds" in text and "gate open" not in text
    assert ("one seed" in text) == ("are ignored (one seed)" in text) == (not features)


def test_a_new_runs_features_are_measured_when_they_are_read(add_seeds):
    add_seeds(("BayesNCL", 1), ("NCL", 1), features=False)
    labels = np.arange(200) % 4
    g = np.eye(4, 256)[labels]
    for run in records.read("resnet18").query("seed == 1").itertuples():
        name = f"resnet18-{run.arm}-1-{run.run}.npz"
        np.savez(records.results_folder() / name, batch_statistics=g, features=g, labels=labels)
    new = resnet.runs().query("seed == 1")
    assert resnet.by_cutoff(new).loc[resnet.RAISED, "NCL"][[SC, "working"]].tolist() == [100, 4]


def test_a_number_of_seeds_reads_as_prose():
    assert [seeds_in_words(count) for count in (1, 3, 12)] == ["one seed", "three seeds", "12 seeds"]
