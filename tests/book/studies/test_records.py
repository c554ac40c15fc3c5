"""The book's rows are those that its studies declare, and say what the protocol says of them."""

import shutil

import pytest
from conftest import ROOT

from bayesncl_book import tables
from bayesncl_book.studies import records, runner
from bayesncl_book.studies.grids import AT_HEADS, STUDIES
from bayesncl_lite import UserError
from bayesncl_lite.config import BUILT_IN

NEED_A_FOLDER = {name for name, study in STUDIES.items() if study.datasets[0] not in BUILT_IN}
UNFINISHED = {"end_to_end", "resnet18"}  # the protocol says what they lack


@pytest.mark.parametrize("name", [name for name in STUDIES if (records.SHIPPED / f"{name}.csv").exists()])
def test_records_are_of_the_declared_grid(name):
    rows = records.read_file(records.SHIPPED / f"{name}.csv")
    if name in NEED_A_FOLDER:
        assert set(rows.arm) == set(STUDIES[name].arms)
        return
    for preset, group in rows.groupby("scale"):
        declared = [key for job in runner.plan(name, preset, sorted(set(group.seed))) for key in job.keys]
        assert all(key in declared for key in group[records.KEY].to_dict("records"))


@pytest.mark.parametrize("name", sorted(STUDIES.keys() - NEED_A_FOLDER - UNFINISHED))
def test_a_finished_study_has_every_run(name):
    for preset in {STUDIES[name].preset, *(["heads"] if name in AT_HEADS else [])}:
        assert runner.pending(name, runner.plan(name, preset), records.SHIPPED) == []


def test_the_table_of_studies_counts_the_seeds_that_were_run():
    recorded = tables.studies_run().set_index("study").recorded
    assert recorded["`main`"] == "3 to 5 seeds at `heads`; 3 seeds at `lite`"
    assert recorded["`end_to_end`"] == "1 seed at `paper-cifar`"  # it declares three
    assert recorded["`dinov2`"] == "3 seeds at `heads`"  # each was run twice
    assert recorded["`imagenet100`"] == "not run"


def test_on_dinov2_the_limit_lowers_every_loss_and_no_run_collapses():
    rows = records.read_file(records.SHIPPED / "dinov2.csv")
    limited, free = rows[rows.spike_limit > 0], rows[rows.spike_limit.isna()]
    assert len(limited) == len(free) == 6 and limited.final_loss.max() < free.final_loss.min()
    assert not limited.collapsed.any()


def test_a_readers_rows_of_a_retired_study_still_open(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/data/retired-study.csv", tmp_path / "remedies.csv")
    monkeypatch.setattr(records, "results_folder", lambda: tmp_path)
    stored = records.read_file(tmp_path / "remedies.csv")
    assert "remedies" not in STUDIES and len(stored) == 5
    assert tables.rows_of("remedies").equals(stored)
    assert tables.scores("remedies", ["consistency"]).data.index.tolist() == stored.arm.tolist()
    with pytest.raises(UserError, match="no study 'remedy'"):
        tables.rows_of("remedy")
