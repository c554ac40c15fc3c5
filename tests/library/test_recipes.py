"""The authors' details in the paper presets, the preset `heads`, and what its studies measure."""

import copy

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book.studies import measures, runner, sparsity
from bayesncl_lite.losses import unit
from bayesncl_lite.model import Encoder
from bayesncl_lite.parts.backbones import Centre
from bayesncl_lite.scoring.accuracy import retrieval_precision
from bayesncl_lite.step import Learner


@pytest.mark.parametrize(
    ("preset", "batch_size", "rates"),
    [("paper-cifar", 512, [0.8, 0.1]), ("paper-imagenet100", 128, [0.075, 0.1]), ("lite", 512, [0.2, 0.05])],
)
def test_the_backbones_rate_follows_the_batch_and_the_gates_does_not(preset, batch_size, rates):
    learner = Learner(
        Encoder.of(bl.Config.preset(preset, batch_size=batch_size, backbone="small", hidden=8)), 1
    )
    learner.step(torch.rand(4, 3, 32, 32), learner.warmup_steps)
    assert [group["lr"] for group in learner.optimizer.param_groups] == pytest.approx(rates)


@pytest.mark.parametrize("apart", [True, False])
def test_each_view_can_have_its_own_batch_statistics(tiny, apart):
    learner, views = (
        Learner(Encoder.of(tiny.replace(norm_per_view=apart)), 1),
        torch.rand(16, 3, 32, 32),
    )
    views[8:] *= 0.3
    model = copy.deepcopy(learner.model)
    by_view = model.head.loss(model.head(torch.cat([model.backbone(view) for view in views.chunk(2)])))
    assert torch.isclose(learner.step(views, 0)["loss"], by_view) == apart


def test_the_paper_presets_normalise_by_data_set_and_lite_does_not():
    def white(config):
        return Centre(config)(torch.ones(1, 3, 1, 1))[0, 0].item()

    recipe = bl.Config.preset("paper-cifar", data="cifar100")
    assert recipe.bicubic and recipe.norm_per_view and white(recipe) == pytest.approx(0.4929 / 0.2673)
    assert white(recipe.replace(data="photos")) == pytest.approx(0.515 / 0.229)
    assert white(bl.Config.preset("lite", data="cifar100")) == pytest.approx(2.2)


def test_evaluation_by_batch_statistics_is_training_mode_and_changes_nothing(tiny, tmp_path):
    run = bl.train(tiny, out=tmp_path, test_size=96)
    before, test = bl.evaluate(run), run.data.test
    model = copy.deepcopy(run.model).train()
    g = torch.cat([model(batch.permute(0, 3, 1, 2) / 255).g for batch in test.images.split(32)])
    found = bl.evaluate(run, batch_statistics=True)["consistency"]
    assert found == pytest.approx(bl.metrics.interpretability(g, test.labels).consistency)
    assert found != before["consistency"] == bl.evaluate(run)["consistency"]


def test_a_pretrained_encoder_is_never_fed_tiny_images():
    sizes = [{job.config.image_size for job in runner.plan("pretrained", p)} for p in ("lite", "paper-cifar")]
    assert sizes == [{96}, {224}]


def test_heads_has_the_papers_optimiser_and_steps():
    heads, paper = bl.Config.preset("heads"), bl.Config.preset("paper-cifar")
    for name in (
        "learning_rate",
        "weight_decay",
        "prior",
        "kl_weight",
        "batch_size",
        "gate_lr_ratio",
        "trust",
    ):
        assert getattr(heads, name) == getattr(paper, name)
    assert heads.epochs * (heads.train_size // 256) == pytest.approx(200 * (50_000 // 256), rel=0.001)
    assert heads.frozen and heads.cached_views >= 12 and len(runner.plan("main", "heads")) == 2 * 5 + 4 * 3


def test_a_random_gate_never_learns(tiny, tmp_path):
    trained, new = (bl.train(tiny, gate_lr_ratio=0, epochs=epochs).model for epochs in (3, 0))
    torch.testing.assert_close(trained.head.gate.state_dict(), new.head.gate.state_dict(), atol=0, rtol=0)
    assert not torch.equal(trained.head.projector[0].weight, new.head.projector[0].weight)


def test_without_renormalising_the_loss_sees_the_length_that_the_gate_left(tiny):
    heads = bl.GatedHead(5, 32, 16, renormalise=False)
    encoding = heads(torch.randn(4, 5))
    short = encoding.z * encoding.mask
    similarity = (short @ short.T / 0.2).exp().fill_diagonal_(0)
    expected = -(similarity[range(4), [2, 3, 0, 1]] / similarity.sum(dim=1)).log().mean()
    torch.testing.assert_close(heads.contrastive(encoding), expected)


def test_the_course_of_training_ends_at_the_runs_scores(tiny_run):
    columns, scores = measures.dimensions_over_training(tiny_run), bl.evaluate(tiny_run)
    end = {
        k.split(".")[1]: measures.unpacked([v])[0, -1] for k, v in columns.items() if k.startswith("course.")
    }
    for name in ("consistency", "consistency_shuffled", "consistency_held_out", "density", "near_silent"):
        assert end[name] == pytest.approx(scores[name], abs=1e-3)
    assert end["dead"] == 16 * (1 - scores["active_ratio"]) and end["step"] == 12
    assert columns["dim_support.3"] == columns["dim_support"]


def test_thinning_sets_its_threshold_on_the_training_images(tiny):
    tiny = tiny.replace(epochs=0)  # a new gate is half closed, so the gated model is the sparser
    ncl, gated = (bl.train(tiny, method=m) for m in ("ncl", "bayesncl"))
    seen, target = ncl.encode(ncl.data.train.images).g, gated.encode(ncl.data.train.images).g
    threshold = seen.flatten().sort(descending=True).values[int((target > 1e-5).sum())]
    g = ncl.encode().g
    expected = sparsity.scores_of(unit(g * (g > threshold)), ncl.data.test.labels)
    found = sparsity.full_scores(ncl)
    assert 0 < expected["density"] < bl.evaluate(ncl)["density"]
    assert {name: found[f"matched.{name}"] for name in expected} == pytest.approx(expected, nan_ok=True)

    by_kept = sparsity.by_dimensions_kept(ncl)
    for prefix, features in (("", g), ("matched.", unit(g * (g > threshold)))):
        whole = retrieval_precision(features, ncl.data.test.labels, g.shape[1], (5,))
        assert [by_kept[f"{prefix}retrieval_p5_d256"]] == pytest.approx(whole)
