"""The hand-written pages name only things that exist, and quote only figures that the records give."""

import html
import pkgutil
import re

import matplotlib.pyplot as plt
import pytest
from conftest import ROOT

import bayesncl_lite as bl
from bayesncl_book import gain, what_works
from bayesncl_book.studies import records, runner
from bayesncl_book.studies.grids import STUDIES
from bayesncl_lite.config import BUILT_IN

EQUATIONS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in (ROOT / "book/equations.md").read_text(encoding="utf-8").splitlines()
    if "::" in line
]


@pytest.mark.parametrize("row", EQUATIONS, ids=lambda row: row[0])
def test_an_equations_function_and_test_exist(row):
    *_, function, test = row
    file, name = test.split("::")
    source = (ROOT / "tests" / file).read_text(encoding="utf-8")
    assert callable(
        pkgutil.resolve_name(function if "bayesncl_book" in function else f"bayesncl_lite.{function}")
    )
    assert f"def {name}(" in source and function.split(".")[-1] in source


def test_every_equation_and_theorem_has_a_row():
    sources = " ".join(row[0] for row in EQUATIONS)
    spans = re.findall(r"Eqs?\. (\d+)(?:–(\d+))?", sources)
    assert {n for first, last in spans for n in range(int(first), int(last or first) + 1)} == set(
        range(1, 39)
    )
    assert all(
        name in sources for name in ("Def. 4.1", "Prop. 4.2", "Def. 4.4", "Thm. 4.5", "Thm. 4.7", "Thm. 4.9")
    )


def test_the_api_page_has_every_public_name():
    page = (ROOT / "book/api.md").read_text(encoding="utf-8")
    assert [name for name in bl.__all__ if f"bayesncl_lite.{name}" not in page] == []


def test_the_readmes_headline_is_what_the_records_give():
    headline = (ROOT / "README.md").read_text(encoding="utf-8").split("##")[0]
    assert " ".join(gain.in_five_sentences().split()) in " ".join(headline.replace("(book/", "(").split())


def test_the_readmes_figure_is_what_the_records_give():
    figure = gain.headline()
    drawn = [line for text in figure.axes[0].texts for line in text.get_text().splitlines()]
    plt.close(figure)
    saved = re.findall(r">([^<]+)</text>", (ROOT / "book/headline.svg").read_text("utf-8"))
    assert sorted(map(html.unescape, saved)) == sorted(drawn)


def test_the_readme_says_and_draws_what_works_as_the_records_do():
    assert what_works.in_brief() in " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    figure = what_works.ranking()
    dots = sum(len(line.get_xdata()) for axis in figure.axes for line in axis.lines)
    plt.close(figure)
    saved = (ROOT / "book/what-works.svg").read_text("utf-8")
    assert f"<dc:description>{what_works.in_brief()}<" in saved and saved.count("<use ") >= dots == 70


def test_on_dinov2_the_limit_lowers_every_loss_and_no_run_collapses():
    rows = records.read_file(records.SHIPPED / "dinov2.csv")
    limited, free = rows[rows.spike_limit > 0], rows[rows.spike_limit.isna()]
    assert len(limited) == len(free) == 6 and limited.final_loss.max() < free.final_loss.min()
    assert not limited.collapsed.any()


def test_on_scenes_the_loss_rises_only_where_no_step_is_skipped():
    rows = records.read_file(records.SHIPPED / "stability.csv")
    pairs = rows.pivot(index=["sky_prevalence", "seed"], columns="spike_limit")
    assert list(pairs.index) == [(0.6, 0), (0.95, 2)] and not rows.collapsed.any()
    assert (pairs.loss_rise[5] == 0).all() and (pairs.loss_rise[0] > 0).all()
    assert (pairs.final_loss[5] < pairs.final_loss[0]).all()


UNFINISHED = {"end_to_end", "resnet18", "stability"}  # the protocol counts their rows
NEED_A_FOLDER = {name for name, study in STUDIES.items() if study.datasets[0] not in BUILT_IN}


@pytest.mark.parametrize("study", sorted(set(STUDIES) - NEED_A_FOLDER - UNFINISHED))
def test_every_arm_has_the_seeds_that_the_protocol_promises(study):
    assert runner.pending(study, runner.plan(study), records.SHIPPED) == []


@pytest.mark.parametrize(
    "study", ["main", "dynamics", "prior", "kl_weight", "gate_design", "width", "batch_size"]
)
def test_a_finished_study_at_heads_has_every_run(study):
    assert runner.pending(study, runner.plan(study, "heads"), records.SHIPPED) == []
