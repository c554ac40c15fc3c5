"""The loss that the book teaches is the one that trains, so an edit of it acts everywhere."""

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_lite.head import GatedHead
from bayesncl_lite.refit import refit_gate
from bayesncl_lite.runs.accelerated import Accelerated
from bayesncl_lite.scoring import table
from bayesncl_lite.system import hardware

TAUGHT = [
    (bl.losses, "info_nce"),
    (bl.losses, "bernoulli_kl"),
    (GatedHead, "loss"),
    (bl.gates, "non_negative"),
]


@pytest.mark.parametrize(("owner", "name"), TAUGHT, ids=[name for _, name in TAUGHT])
def test_everything_that_trains_calls_it(owner, name, tiny, tiny_run, monkeypatch):
    head, _ = GatedHead(4, 8, 8, gelu_gradient=True), tiny_run.model
    monkeypatch.setattr(owner, name, lambda *_, **__: 1 / 0)
    for trains in (
        lambda: bl.train(tiny),
        lambda: bl.train(tiny, frozen_from=tiny_run.folder, renormalise=False),
        lambda: refit_gate(tiny_run, steps=1),
        lambda: head.loss(head(torch.randn(4, 4))),
    ):
        with pytest.raises(ZeroDivisionError):
            trains()


def test_an_edit_acts_in_the_compiled_step(tiny, monkeypatch):
    monkeypatch.setattr(hardware, "compiled", lambda function, *_: torch.compile(function, backend="eager"))
    learner = Accelerated(tiny.replace(frozen_from="cl", compile=True, precision="fp32"), hardware.CPU, 4)
    h, info_nce = torch.randn(64, 256), bl.losses.info_nce
    assert learner.step(h, 0)["contrastive"] < 10
    monkeypatch.setattr(bl.losses, "info_nce", lambda *arguments: info_nce(*arguments) + 100)
    assert learner.step(h, 1)["contrastive"] > 100


def test_a_new_score_takes_one_line(tiny_run, monkeypatch):
    run = tiny_run
    monkeypatch.setitem(
        table.SCORES, "peak", table.Score((), lambda s: s.g.max().item(), "peak", "the largest entry")
    )
    g, labels = run.encode().g, run.data.test.labels
    assert bl.evaluate(run)["peak"] == bl.audit(g, labels).scores["peak"] == g.max()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: GatedHead(16, 8, 8)(torch.randn(4, 10, 16)), r"takes features \[N, 16\]; got \[4, 10, 16\]"),
        (lambda: GatedHead(16, 8, 8)(torch.randn(4, 15)), r"takes features \[N, 16\]"),
        (lambda: GatedHead(-1), "width is"),
        (lambda: GatedHead(4, method="kmeans"), "method must be"),
        (lambda: bl.load(None), "need a run"),
    ],
)
def test_a_wrong_argument_is_named(call, said):
    with pytest.raises(bl.UserError, match=said):
        call()
