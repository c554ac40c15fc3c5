"""The appendix's table and the figure over time, with none, some or all of the rows of `lasting`."""

import math

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from bayesncl_book import argument, cause
from bayesncl_book.studies import records, shipped
from bayesncl_lite.data import cifar
from bayesncl_lite.scoring.table import class_scores

ARMS = {"NCL": (5, 0.9), "BayesNCL": (9, 0.86), "starts open": (6, 0.7)}  # SC at seed 0, and the active ratio


@pytest.fixture
def lasting(monkeypatch):
    """Give the study made-up rows: its first few, in the order in which it runs them."""
    read = records.read

    def row(arm, seed):
        sc, live = ARMS[arm]
        scores = {"consistency": sc * (seed + 1), "consistency_shuffled": sc / 2, "active_ratio": live}
        course = {"step": "10 20", "consistency": "3 4", "consistency_shuffled": "1 2"}
        return {
            **{"scale": "paper-cifar", "dataset": "cifar100", "arm": arm, "seed": seed, "passed": 1},
            **{"dim_support.1": "60 50 3", "dim_support.2": "70 20 0", **dict.fromkeys(scores, 0)},
            **{f"batch_statistics.{name}": value for name, value in scores.items()},
            **{f"course.{name}": value for name, value in course.items()},
        }

    def give(count):
        rows = pd.DataFrame([row(arm, seed) for seed in range(3) for arm in ARMS][:count])
        rows = rows if count else pd.DataFrame(columns=records.KEY)
        monkeypatch.setattr(records, "read", lambda name, *at: rows if name == "lasting" else read(name, *at))

    return give


@pytest.mark.parametrize(
    ("count", "cells"),
    [
        (0, ["not run", "–", "–", "–", "–", "–"]),
        (1, ["0", "–", "–", "–", "0.90", "–"]),
        (2, ["1", "4.0", "2.0", "–", "0.90", "0.86"]),
        (4, ["1", "4.0", "2.0", "1.0", "0.90", "0.86"]),
        (5, ["2", "6.0", "2.0", "1.0‡", "0.90", "0.86"]),
        (9, ["3", "8.0", "2.0", "2.0", "0.90", "0.86"]),
    ],
)
def test_row_i_fills_in_as_its_runs_come(lasting, count, cells):
    lasting(count)
    lines = argument.lines()
    assert lines["I"].cells()[1:] == cells and math.isfinite(lines["I"].gain.low) == (count > 4)
    assert ("fewer seeds" in argument.notes({"I": lines["I"]})) == (count == 5)


def test_the_figure_counts_working_rare_and_dead_features_from_their_supports(lasting):
    lasting(2)
    figure = cause.over_time({"whole": argument.OURS["I"].rows()})
    plt.close(figure)
    assert [axis.lines[0].get_ydata().tolist() for axis in figure.axes] == [[3, 4], [2, 1], [1, 1], [0, 1]]


def test_a_gain_that_is_not_scored_as_the_authors_score_is_marked():
    lines = argument.lines()
    assert [letter for letter, line in lines.items() if line.gain.text().endswith("†")] == ["J", "K"]


def test_the_shipped_models_are_seed_0_of_the_study_start():
    rows = records.read("start").query("seed == 0").set_index("arm")
    for score in ("consistency", "density"):
        wanted = rows[f"batch_statistics.{score}"]
        assert shipped.read()[score][wanted.index].tolist() == pytest.approx(wanted.tolist(), rel=0.01)


@pytest.mark.skipif(not cifar.is_present("cifar100"), reason="CIFAR-100 is not downloaded")
def test_the_record_of_detection_is_what_a_shipped_model_gives():
    g, labels = shipped.features_of("BayesNCL")
    for name, value in class_scores(g, labels, ("detection", "detection_shuffled")).items():
        assert value == pytest.approx(shipped.read()[name]["BayesNCL"], abs=0.1)


def test_a_lead_takes_only_the_seeds_that_have_both_arms(lasting):
    lasting(4)
    rows = argument.OURS["I"].rows().sort_values("seed")
    rows.loc[rows.arm == "NCL", "course.consistency"] = ["3 4", "50 50"]
    rows.loc[rows.arm == "BayesNCL", "course.consistency"] = "9 5"
    assert cause.lead(rows, "BayesNCL").consistency.to_dict() == {10: 6, 20: 1}
