"""The paper's IPW similarity as a loss, and the method that trains on it."""

import math

import pytest
import torch
from conftest import stop_after

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.data.variety import effective_dimension, prevalence_power_for
from bayesncl_lite.scoring.kinds import kind_f1, kinds_of


def clusters(classes, rows=400, width=96):
    generator, labels = torch.Generator().manual_seed(0), torch.arange(rows) % classes
    centres = torch.randn(classes, width, generator=generator)
    return centres[labels] + 0.8 * torch.randn(rows, width, generator=generator), labels


SMALL = {"preset": "photos", "dimensions": 32, "batch_size": 64, "steps": 100, "learning_rate": 0.02}


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_loss_matches_a_loop(power):
    p1, p2 = torch.randn(2, 5, 3, dtype=torch.float64).softmax(dim=2)
    prevalence = [(p1[:, k].sum() + p2[:, k].sum()) / 10 for k in range(3)]
    logs = [math.log(sum(p1[i, k] * p2[i, k] / prevalence[k] ** power for k in range(3))) for i in range(5)]
    assert bl.losses.ipw(p1, p2, power).item() == pytest.approx(-sum(logs) / 5)


def test_perfect_classes_give_minus_the_log_of_their_number_and_a_finite_gradient():
    logits = (1e3 * torch.eye(4, 8)).requires_grad_()  # four classes are never used
    assert bl.losses.ipw(logits.softmax(dim=1), logits.softmax(dim=1)).item() == pytest.approx(-math.log(4))
    bl.losses.ipw(logits.softmax(dim=1), logits.roll(1, 0).softmax(dim=1)).backward()
    assert logits.grad.isfinite().all()


def test_the_head_finds_classes_in_a_users_own_loop():
    (x, labels), head = clusters(4), bl.GatedHead(96, dimensions=16, method="ipw", prevalence_power=0.5)
    optimizer = torch.optim.AdamW(head.parameters(), lr=0.02, weight_decay=2)
    for rows in torch.randint(400, (100, 64)):
        partners = (rows + 4 * torch.randint(100, rows.shape)) % 400
        loss = head.loss(head(x[torch.cat([rows, partners])]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert kind_f1(kinds_of(head(x).g), labels) > 90


def test_the_preset_finds_classes_and_resumes_exactly(tmp_path):
    settings = SMALL | {"data": clusters(8)}
    whole = bl.train(**settings)
    scores = bl.evaluate(whole, scores=["kind_f1", "kind_f1_shuffled", "collapsed"])
    assert scores["kind_f1"] > 85 > 45 > scores["kind_f1_shuffled"] and not scores["collapsed"]
    with pytest.raises(KeyboardInterrupt):
        bl.train(**settings, out=tmp_path, on_epoch=stop_after(3))
    assert bl.train(**settings, out=tmp_path).weights_digest() == whole.weights_digest()


def test_the_power_follows_the_data_unless_it_is_given():
    assert effective_dimension(torch.randn(5_000, 3).repeat(1, 4)) == pytest.approx(3, abs=0.05)
    few, many = clusters(8, width=200)[0], torch.randn(400, 200)
    assert prevalence_power_for(few) < prevalence_power_for(many) < prevalence_power_for(many.repeat(15, 1))
    for given, power in (({}, prevalence_power_for(many)), ({"prevalence_power": 0.3}, 0.3)):
        run = bl.train(data=many, **SMALL | {"steps": 2} | given)
        assert bl.load(run.folder).model.head.prevalence_power.item() == pytest.approx(power)


def test_it_trains_a_backbone_on_views_and_the_command_prints_few_scores(tiny_flags, tmp_path, capsys):
    assert main(["train", *tiny_flags, "--method", "ipw", "--epochs", "8", "--out", str(tmp_path)]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1 + 6
    loss = bl.load(tmp_path).history.loss
    assert loss.iloc[-1] < loss.iloc[0] - 0.2


def test_the_command_prints_eight_scores_at_most(tiny_flags, capsys):
    assert main(["train", *tiny_flags]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1 + 8


def test_the_preset_has_its_own_recipe_for_other_methods():
    ipw, ncl = bl.Config.preset("photos"), bl.Config.preset("photos", method="ncl")
    assert (ipw.optimizer, ncl.optimizer, ncl.input_noise) == ("adamw", "lars", 0)


@pytest.mark.parametrize("length", [{}, {"steps": 5_000}, {"epochs": 3}])
def test_a_config_of_the_preset_takes_that_recipe_with_another_method(length):
    asked = length | {"dimensions": 32}
    changed = bl.Config.preset("photos", **asked).replace(method="bayesncl")
    expected = bl.Config.preset("photos", method="bayesncl", **asked)
    assert changed.replace(max_epochs=0) == expected.replace(max_epochs=0)
    assert not changed.steps or changed.max_epochs == expected.max_epochs


def test_a_setting_of_another_method_is_not_ignored_in_silence():
    settings = {"data": clusters(4)[0], "preset": "photos", "steps": 2}
    with pytest.warns(UserWarning, match="ipw does not use temperature"):
        bl.train(temperature=0.1, **settings)
    with pytest.raises(bl.UserError, match="has its own loss"):
        bl.train(objective="sphere-knn", **settings)


def test_k_means_does_not_give_each_row_of_a_small_set_its_own_centre():
    run = bl.train(data=clusters(4, rows=120)[0], preset="photos", method="kmeans")
    assert len(bl.embed(run, clusters(4, rows=120)[0]).kind.unique()) == 12
    assert not run.collapsed
