"""`compare`, from Python and from the command line."""

import math
import re
import shutil

import cases
import pandas as pd
import pytest
import torch
from conftest import TINY
from scipy import stats
from torch import nn

import bayesncl_lite as bl
from bayesncl_book.studies import records
from bayesncl_lite.cli import main
from bayesncl_lite.scoring.collapse import features_collapsed, loss_collapsed

ARMS = {"NCL": {"method": "ncl"}, "<b>$x^{$</b>": {"prior": 0.2, "kl_weight": 0.1}}


@pytest.fixture(scope="module")
def comparison():
    return bl.compare(ARMS, **TINY)


def test_differences_are_paired_and_have_students_interval(comparison):
    ncl, gated = (
        [bl.evaluate(bl.train(**TINY | arm, seed=seed))["consistency"] for seed in range(3)]
        for arm in ARMS.values()
    )
    assert comparison.rows.consistency.tolist() == [x for pair in zip(ncl, gated, strict=True) for x in pair]
    low, high = stats.ttest_rel(gated, ncl).confidence_interval()
    found = comparison.differences().loc[list(ARMS)[1], "consistency"]
    assert found.tolist() == pytest.approx([(low + high) / 2, low, high])
    assert f"[{low:+.1f}, {high:+.1f}]" in str(comparison) and "shuffled" in str(comparison)
    assert comparison.differences(list(ARMS)[1]).loc["NCL", "consistency"].high == pytest.approx(-low)


def test_names_stay_text_and_every_run_is_drawn(comparison):
    page = comparison._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;" in page and "data:image/png" in page
    dots = [
        x for line in comparison.plot().axes[0].lines if line.get_marker() == "o" for x in line.get_xdata()
    ]
    assert sorted(dots) == sorted(comparison.rows.detection)


def test_only_a_named_folder_or_the_command_uses_finished_runs_again(tiny_flags, tmp_path, capsys):
    command = ["compare", "--vary", "prior=0.3,0.4", *tiny_flags, "--epochs", "1", "--seeds", "0"]
    settings = TINY | {"epochs": 1}
    for call, reused in (
        (lambda: main(command), 2),
        (lambda: bl.compare(ARMS, [0], out=tmp_path, **settings), 2),
        (lambda: bl.compare(ARMS, [0], **settings), 0),
    ):
        call()
        result = call()
        assert capsys.readouterr().err.count("Reusing") == reused
    assert "no interval" in str(result)


def test_the_command_runs_every_combination(tiny_flags, tmp_path, capsys):
    varied = ["--vary", "prior=0.2,0.8", "--vary", "stop-gradient=true,False", "--seeds", "0", "1"]
    assert main(["compare", *varied, *tiny_flags, "--epochs", "1", "--out", str(tmp_path / "c.csv")]) == 0
    rows = pd.read_csv(tmp_path / "c.csv")
    assert rows[["seed", "prior", "stop_gradient"]].values.tolist() == [
        [seed, prior, stop] for seed in (0, 1) for prior in (0.2, 0.8) for stop in (True, False)
    ]
    assert "Minus prior=0.2 stop_gradient=true, seed by seed [95% interval]" in capsys.readouterr().out
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--vary prior=0.2", "two values or more"),
        ("--vary priors=0.2,0.3", "did you mean prior"),
        ("--vary prior=0.2,high", "of type float"),
        ("--vary prior=0.2,2", "between 0 and 1"),
        ("--vary prior=0.2,.20", "a value twice"),
        ("--vary standardise=yes,no", "true or false"),
        ("--vary prior=0.2,0.3 --prior 0.5", "prior is given twice"),
        ("--vary gate=ste,soft --method ncl", "does not use gate, since its method is ncl"),
        ("--vary method=cl,ncl --prior 0.3", "does not use prior"),
        ("--vary cached_views=2,4", "does not use cached_views, since its backbone trains"),
        ("--vary hidden=8,16 --preset photos --method kmeans", "does not use hidden"),
        ("--vary prior=0.2,0.3 --density 2", "density is a share"),
        ("--vary steps=2500,10000 --max-epochs 5 --train-size 64 --test-size 10", "come to the same run"),
        ("--vary steps=5,10 --epochs 3", "steps and epochs both"),
        ("--vary max_epochs=2,4", "max_epochs only limits steps"),
        ("--vary seed=0,1", "the same seeds"),
        ("--vary prior=0.2,0.3 --seeds 1 1", "different numbers"),
        ("--vary prior=0.2,0.3 --out rows.txt", "must end in .csv"),
    ],
)
def test_a_wrong_flag_is_refused_before_any_training(flags, said, refused):
    assert said in refused("compare", *flags.split())


@pytest.mark.parametrize(
    "arguments",
    [(["ncl", "cl"],), ({"a": {}},), ({"a": "ncl", "b": "cl"},), (ARMS, 3), (ARMS, "01"), (ARMS, [])],
)
def test_wrong_arms_or_seeds_are_refused(arguments):
    with pytest.raises(bl.UserError, match="^(arms|seeds?) must be"):
        bl.compare(*arguments)


def test_runs_can_have_a_folder_and_start_afresh(tmp_path):
    for fresh in (False, True):
        bl.compare(ARMS, [0], out=tmp_path, fresh=fresh, **TINY | {"epochs": 1})
    assert sorted(path.parent.name for path in tmp_path.glob("*/earlier-1")) == ["_b_x_b_-0", "ncl-0"]


def test_a_collapsed_run_is_called_so_and_is_in_no_mean(forgetting_parts):
    class Dying(nn.Linear):
        def __init__(self, config, width):
            super().__init__(width, 16)
            self.live = [16, 0, 2, 16][config.seed]

        def forward(self, h):
            return super().forward(h).relu() * (torch.arange(16) < self.live)

    bl.register("head", "dying", Dying)
    with pytest.warns(UserWarning, match="has collapsed") as caught:
        result = bl.compare({"NCL": {"method": "ncl"}, "mine": {"head": "dying"}}, range(4), **TINY)
    rows, text = result.rows.query("arm == 'mine'").set_index("seed"), str(result)
    assert len(caught) == 4  # by `train` and by `evaluate`
    assert rows.collapsed.tolist() == [0, 1, 1, 0] and rows.retrieval_p5.isna().tolist() == [0, 1, 0, 0]
    assert "mine: 2 of 4 runs collapsed" in text and re.search(r"(?m)^runs +4 +2 of 4", text)
    assert re.search(rf"(?m)^SC +\S+ ±\S+ +{rows.consistency[[0, 3]].mean():.1f} ±", text)
    gains = rows.consistency - result.rows.query("arm == 'NCL'").set_index("seed").consistency
    assert result.differences().loc["mine", "consistency"]["mean"] == pytest.approx(gains[[0, 3]].mean())
    assert sum(len(line.get_xdata()) for line in result.plot().axes[0].lines if line.get_marker() == "v") == 2


@pytest.mark.parametrize(
    ("live", "losses", "collapsed"),
    [
        (200, [5, 3, 2.6], 0),
        (200, [5, 2.8, 5.8], 1),
        (200, [6.2363], 1),
        (200, [6.4, 6.1, 6.2], 0),
        (9, [5, 4.8], 1),
    ],
)
def test_what_counts_as_collapsed(live, losses, collapsed):
    g = torch.rand(50, 256) * (torch.arange(256) < live)
    assert (features_collapsed(g) or loss_collapsed(losses, math.log(511))) == collapsed


def test_arms_that_are_scored_on_other_images_are_not_paired():
    result = bl.compare({"all": {}, "few": {"test_size": 20}}, (0, 1), **TINY)
    assert result.differences().isna().all(axis=None) and "few was scored on other images" in str(result)


def test_an_output_replaces_only_its_own_kind(tiny_flags, tmp_path, refused):
    for number in range(30):
        cases.save(cases.square(number), tmp_path / "images" / cases.NAMES[number % 3] / f"{number}.png")
    command = [
        "compare",
        "--vary",
        "prior=0.2,0.8",
        "--seeds",
        "0",
        *tiny_flags,
        "--data",
        tmp_path / "images",
    ]
    shutil.copy(records.SHIPPED / "main.csv", tmp_path)
    shutil.copy(tmp_path / "images/blue/0.png", tmp_path / "photo.png")
    assert "not a comparison;" in refused(*command, "--out", tmp_path / "main.csv")
    assert "not a comparison's plot" in refused(*command, "--out", tmp_path / "photo.csv")
    assert "would join the images" in refused(*command, "--out", tmp_path / "images/blue/0.csv")
    assert [main([*map(str, command), "--out", str(tmp_path / "c.csv")]) for _ in range(2)] == [0, 0]
