"""The key to the lab's homework says what its runs show, and stays out of the student's path."""

import re
import runpy

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
from notebooks import ROOT

import bayesncl_lite as bl
from bayesncl_book import playground
from bayesncl_lite.display.comparison import Comparison

key = runpy.run_path(str(ROOT / "teachers/key.py"))
RUNS = pd.read_csv(key["RUNS"])


def test_the_keys_tables_are_its_runs():
    assert key["PAGE"].read_text("utf-8").partition(key["TABLES"])[2] == key["tables"](RUNS)
    assert RUNS.groupby("holdout").arm.agg(set).to_dict() == {
        0: {*key["CONFIRMED"]},
        1000: {*key["EXPLORED"]},
    }


def test_the_homework_has_the_keys_answer():
    runs = RUNS.query("holdout == 0")

    def late_minus(baseline, score):
        return key["difference"](runs, "closes late", baseline, score)

    assert runs.groupby("arm").seed.agg(sorted).tolist() == [list(range(5))] * 4
    assert late_minus("starts open", "near_silent")[1] > 0  # the prediction
    gain = late_minus("NCL", "consistency")[0]
    assert gain > key["difference"](runs, "BayesNCL", "NCL", "consistency")[0] / 2  # "most of the gain"
    assert late_minus("NCL", "consistency_shuffled")[0] > gain / 2
    assert late_minus("NCL", "purity")[1] < 0 < late_minus("NCL", "purity")[2]
    assert late_minus("BayesNCL", "near_silent")[2] < 0 and late_minus("BayesNCL", "open_in_epoch_20")[2] < 0
    late = runs[runs.arm == "closes late"]
    assert late.open_in_epoch_5.min() > 99 and late.open_in_epoch_10.min() > 80


def test_an_early_gate_leaves_rare_features_only_if_it_lasts_the_warm_up():
    rare = RUNS.query("holdout > 0").set_index("arm").near_silent
    assert max(rare["gate for 2 epochs"], rare["gate for 5 epochs"]) <= rare["NCL"]
    assert rare["gate for 10 epochs"] > 2 * rare["NCL"]


def test_compare_shows_the_scores_that_the_homework_asks_for():
    shown = repr(Comparison(RUNS.query("holdout == 0").assign(density=0.1), "NCL"))
    assert {*key["SCORES"].values()} <= {line.split("  ")[0] for line in shown.splitlines()}


def test_the_homeworks_code_gives_each_runs_history(tmp_path, monkeypatch):
    sources = [cell.source for cell in nbformat.read(ROOT / "book/lab.ipynb", 4).cells]
    names = {"bl": bl, "playground": playground}
    exec(next(source for source in sources if source.startswith("small = ")), names)
    names["small"] |= {"epochs": 2, "warmup_epochs": 1, "batch_size": 1000, "dimensions": 8, "hidden": 8}
    monkeypatch.chdir(tmp_path)
    homework = next(source for source in sources if source.startswith("## Homework"))
    exec(re.search(r"(?s)```python\n(.*?)```", homework)[1], names)
    plt.close()
    shares = names["history"].gates_open
    assert len(shares) == 2 and shares.between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize("page", ["lab.ipynb", "teaching.md"])
def test_the_task_and_the_marking_guide_do_not_give_the_design(page):
    text = (ROOT / "book" / page).read_text("utf-8")
    assert "kl_weight" not in text and "gate_steps" not in text and "closes late" not in text
