"""Each verdict leads to a figure that draws its numbers, and to a command that trains its runs."""

import dataclasses
import functools
import json
import re
import shlex

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

from bayesncl_book import notebook, tables
from bayesncl_book.matching import claims as matching
from bayesncl_book.studies import catalogue, command, grids, provenance, records
from bayesncl_book.studies.claims import assess
from bayesncl_lite.cli import main

BOOK = ROOT / "book"
READ = functools.cache(records.read)
MAIN = [*catalogue.MAIN_CLAIMS, *catalogue.MAIN_QUESTIONS]


@functools.cache
def verdicts():
    groups = (MAIN, *catalogue.PAPER_CLAIMS.values(), *catalogue.OUR_QUESTIONS.values())
    return [v for group in groups for claim in group for v in assess(claim, READ) if v.seeds]


def cells(chapter):
    for cell in json.loads((BOOK / chapter).read_text(encoding="utf-8"))["cells"]:
        yield cell["cell_type"], "".join(cell["source"])


def anchors(text):
    return [heading.replace(" ", "-") for heading in re.findall(r"(?m)^#+ (.+)", text)]


def numbers_in(figure):
    for axis in figure.axes:
        for line in axis.lines:
            yield from np.asarray(line.get_xydata(), float).flat
        yield from (bar.get_width() for bar in axis.patches)


def drawn_by_section(chapter):
    """Run a chapter up to its last linked section, and collect what the figures under each heading plot."""
    wanted = {each.link.partition("#")[2] for each in provenance.DRAWN if each.link.startswith(chapter)}
    drawn, section, names = {}, "", {}
    for kind, source in cells(chapter):
        if kind == "markdown":
            section = [section, *anchors(source)][-1]
            if wanted <= drawn.keys() and section not in wanted:
                break
        elif "%pip" not in source and "explorer()" not in source:
            exec(source, names)
            numbers = [x for number in plt.get_fignums() for x in numbers_in(plt.figure(number))]
            drawn[section] = drawn.get(section, []) + numbers
            plt.close("all")
    return drawn


@pytest.mark.parametrize("chapter", sorted({each.link.partition("#")[0] for each in provenance.DRAWN}))
def test_a_linked_figure_draws_the_verdicts_numbers(chapter, monkeypatch):
    monkeypatch.setattr(notebook, "display", lambda *_: None)
    with plt.rc_context():
        drawn = drawn_by_section(chapter)
    linked = [v for v in verdicts() if provenance.figure_of(v).startswith(chapter)]
    assert linked
    for verdict in linked:
        plotted = np.array(drawn[provenance.figure_of(verdict).partition("#")[2]])
        rows = READ(verdict.study)
        rows = rows[(rows.scale == verdict.preset) & (rows.dataset == verdict.dataset)]
        for _, arm, column in verdict.terms:
            seeds = rows[column][rows.arm == arm]
            shown = [np.isclose(plotted, value, rtol=1e-7).any() for value in (*seeds, seeds.mean())]
            assert all(shown[:-1]) or shown[-1], (verdict.statement, arm, column)


def test_each_formula_gives_its_effect():
    for verdict in verdicts():
        shown = provenance.formula_of(verdict).rpartition(": ")[2].replace("−", "-").replace("×", "*")
        for arm in sorted({arm for _, arm, _ in verdict.terms}, key=len, reverse=True):
            shown = re.sub(rf"(?<![\d.]){re.escape(arm)} (?=-?\d+\.\d\d)", "", shown)
        assert eval(shown) == pytest.approx(verdict.ours, abs=0.02), verdict.statement


def test_a_negative_effect_is_printed_with_the_minus_sign_of_its_formula():
    shown = tables.verdicts(verdicts()).data["ours [95% interval]"]
    assert [cell.startswith("−") for cell in shown] == [round(v.ours, 2) < 0 for v in verdicts()]


def test_the_main_verdicts_are_on_the_papers_network_and_link_to_its_figure():
    found = [verdict for claim in catalogue.MAIN_CLAIMS for verdict in assess(claim, READ)]
    assert len(found) == len(catalogue.MAIN_CLAIMS) and {v.study for v in found} == {"resnet18"}
    assert {provenance.figure_of(v) for v in found[:4]} == {"verdicts.ipynb#Our-run-of-the-ResNet-18"}


def with_seeds(count):
    """The paper's network with its first seed repeated, and with NCL probed in the repeats."""
    first = READ("resnet18").query("seed == 0")
    return pd.concat([first, *(first.assign(seed=seed, linear_top1=50.0) for seed in range(1, count))])


def test_a_direction_becomes_a_verdict_at_three_seeds():
    def cells(count):
        rows = with_seeds(count)
        return [tables.verdict_text(assess(claim, lambda _: rows)[0]) for claim in catalogue.MAIN_CLAIMS]

    same, opposite = "same direction\n(inconclusive)", "opposite direction\n(inconclusive)"
    assert cells(1)[:4] == cells(2)[:4] == [same, same, same, opposite]
    assert cells(3)[:4] == ["reproduced"] * 3 + ["not reproduced"]
    assert [cells(count)[-1] for count in (1, 3, 4)] == ["not run", same, "reproduced"]  # the probe


def test_a_command_has_its_runs_duration_and_never_breaks_inside_a_flag():
    rows = with_seeds(2).assign(train_seconds=600, hardware="a GPU")
    (verdict,) = assess(catalogue.MAIN_CLAIMS[0], lambda _: rows)
    cell = tables.verdicts([verdict]).data.claim[0]
    assert "Training took 40 minutes on a GPU" in cell
    unbroken = re.findall(r'nowrap">(.+?)<', cell)
    assert " ".join(unbroken) == "bayesncl study resnet18 --arms BayesNCL NCL --seeds 0 1 --fresh"


def test_the_verdicts_on_matching_and_prediction_lead_to_sections():
    for verdict in matching.verdicts(READ):
        chapter, anchor = provenance.figure_of(verdict).split("#")
        assert anchor in anchors("\n".join(text for kind, text in cells(chapter) if kind == "markdown"))


def test_a_main_verdicts_command_trains_its_arms_on_its_data_alone(monkeypatch, tmp_path):
    planned, tiny = [], grids.STUDIES["tiny_imagenet"]
    monkeypatch.setitem(grids.STUDIES, "tiny_imagenet", dataclasses.replace(tiny, prepare=None))
    monkeypatch.setattr(command, "run_study", lambda name, jobs, *_: planned.append(jobs))
    for verdict in (v for claim in MAIN for v in assess(claim, READ) if v.seeds):
        main([*shlex.split(provenance.command_of(verdict))[1:], "--dry-run", "--results", str(tmp_path)])
        jobs = planned.pop()
        assert {(job.scale, job.dataset) for job in jobs} == {(verdict.preset, verdict.dataset)}
        assert {job.config.seed for job in jobs} == set(verdict.seed_list)
        assert {job.arm for job in jobs} == {arm for _, arm, _ in verdict.terms}


def test_an_unknown_arm_is_refused(capsys):
    assert main(["study", "start", "--arms", "ncl", "--dry-run"]) != 0
    assert "has no arm 'ncl'; it has ['NCL'" in capsys.readouterr().err
