"""The tables of parts, the two remedies, and the scores that only a run has."""

import subprocess
import sys

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_lite.config import PARTS
from bayesncl_lite.gates import Prevalence
from bayesncl_lite.losses import bernoulli_kl, unit
from bayesncl_lite.model import Encoder
from bayesncl_lite.parts import registry
from bayesncl_lite.scoring.accuracy import linear_probe


def test_every_built_in_name_has_its_code():
    assert PARTS["gate"] == list(bl.gates.GATES) and PARTS["backbone"] == list(registry.BACKBONES)


def test_config_imports_no_implementation():
    script = "import sys, bayesncl_lite.config; assert not {'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_prevalence_is_a_running_share_that_evaluation_leaves_alone():
    z, prevalence = torch.tensor([[1.0, 1, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0]]), Prevalence(3)
    assert torch.equal(prevalence(z, reweight=False), z)
    prevalence.eval()(z, reweight=False)
    assert prevalence.share.tolist() == pytest.approx([0.525, 0.4875, 0.475])


def test_ipw_weighs_a_dimension_by_one_over_its_share(tiny):
    plain, weighted = (bl.GatedHead(5, 32, 16, method="ncl", remedy=r).eval() for r in ("none", "ipw"))
    weighted.projector = plain.projector
    share = weighted.prevalence.share = torch.linspace(0.02, 0.9, tiny.dimensions)
    z, g = (heads(torch.eye(5)).g for heads in (plain, weighted))
    similarity = (z / share) @ z.T
    torch.testing.assert_close(g @ g.T, similarity / similarity.diag().outer(similarity.diag()).sqrt())
    assert not torch.allclose(g, unit(z), atol=0.05)


def test_the_prevalence_prior_is_lowest_for_the_commonest_dimension(tiny):
    model = Encoder.of(tiny.replace(remedy="prevalence-prior", dimensions=4)).eval()
    model.head.prevalence.share = torch.tensor([0.5, 0.9, 0.01, 0.3])
    encoding = model(torch.rand(6, 3, 32, 32))
    expected = bernoulli_kl(encoding.alpha, torch.tensor([0.4, 0.2, 0.8, 0.6]))
    torch.testing.assert_close(model.head.kl(encoding), expected)


def test_gate_off_scores_z_and_the_gated_background_probe_reads_g(tiny, tmp_path):
    run = bl.train(tiny, out=tmp_path, prior=0.1, kl_weight=0.1)
    scores, train, test = bl.evaluate(run), run.data.train, run.data.test
    seen, unseen = run.encode(train.images), run.encode()
    assert scores["consistency_gate_off"] == bl.metrics.interpretability(unseen.z, test.labels).consistency
    assert scores["consistency_gate_off"] != scores["consistency"]
    on_g, on_z, on_h = (
        linear_probe(getattr(seen, s), train.backgrounds, getattr(unseen, s), test.backgrounds, 2)[0]
        for s in "gzh"
    )
    assert scores["background_gated_top1"] == on_g not in (on_z, on_h) and scores["background_top1"] == on_h


def test_the_narrow_resnet_is_as_deep_as_the_papers_and_as_uncentred():
    narrow, papers = (
        registry.backbone_of(bl.Config(backbone=name))[0] for name in ("resnet18-narrow", "resnet18")
    )
    ours, theirs = (
        [x.out_channels for x in each.modules() if isinstance(x, torch.nn.Conv2d)]
        for each in (narrow, papers)
    )
    assert [4 * width for width in ours] == theirs
    assert round(sum(x.numel() for x in narrow.parameters()), -5) == 700_000  # as the protocol says
    h = narrow(torch.rand(4, 3, 32, 32))
    assert h.shape == (4, 128) and h.min() >= 0 < h.max()
