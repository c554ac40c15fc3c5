"""A user's own gate, backbone, objective, data, module and hook."""

import argparse
import json
import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
import torch
from conftest import TINY, stop_after
from notebooks import ROOT
from PIL import Image
from torch import nn
from torch.utils.data import Dataset, TensorDataset

import bayesncl_lite as bl
from bayesncl_lite.data import scenes

SCENES = scenes.generate(150)
IMAGES, LABELS = SCENES.images, SCENES.labels
FLOATS = IMAGES.permute(0, 3, 1, 2) / 255


pytestmark = pytest.mark.usefixtures("forgetting_parts")


def noisy(logits, training):
    return (logits + training * torch.randn_like(logits)).sigmoid().pow(2)


def linear(config):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * config.image_size**2, 12), nn.BatchNorm1d(12))


def align(encoding, config):
    first, second = encoding.g.chunk(2)
    return (first - second).square().sum(dim=1).mean()


def same_weights(first, second):
    return first.weights_digest() == second.weights_digest()


@pytest.mark.parametrize(("kind", "function"), [("gate", noisy), ("backbone", linear), ("objective", align)])
def test_a_part_trains_resumes_and_is_scored(kind, function, tiny, tiny_run, tmp_path):
    bl.register(kind, "mine", function)
    whole = bl.train(tiny, **{kind: "mine"})

    with pytest.raises(KeyboardInterrupt):
        bl.train(whole.config, out=tmp_path, on_epoch=stop_after(2))
    seen = []
    resumed = bl.train(whole.config, out=tmp_path, on_epoch=seen.append)
    assert same_weights(whole, resumed) and not same_weights(whole, tiny_run)
    assert seen == [pytest.approx(row) for row in resumed.history[2:].to_dict("records")]
    assert f"{bl.evaluate(tmp_path)['consistency']:.2f}" in bl.report(resumed).read_text()


def test_a_registered_copy_of_the_papers_parts_gives_the_papers_model(tiny, tiny_run):
    bl.register("gate", "copy", lambda logits, training: bl.gates.straight_through(logits.sigmoid()))
    bl.register("objective", "copy", lambda e, c: bl.losses.info_nce(*e.g.chunk(2), c.temperature))
    run = bl.train(tiny, gate="copy", objective="copy")
    torch.testing.assert_close(run.encode().g, tiny_run.encode().g, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["gate", "backbone"])
def test_a_run_with_a_part_is_trained_anew_and_refused_once_the_part_has_changed(kind, tiny, tmp_path):
    options = argparse.Namespace(start=0)  # state that no reading of the code would see

    class Pixels(nn.Module):
        def forward(self, images):
            return images.flatten(1)[:, options.start :: 128]

    def gate(logits, training):
        return bl.gates.straight_through((logits + options.start).sigmoid())

    bl.register(
        kind, "mine", *[gate] if kind == "gate" else [lambda config: Pixels()], frozen=kind == "backbone"
    )
    first, again = (bl.train(tiny, **{kind: "mine"}) for _ in range(2))
    assert first.folder != again.folder and same_weights(first, again)
    named, epochs = bl.train(first.config, out=tmp_path), []
    assert bl.train(first.config, out=tmp_path, on_epoch=epochs.append).finished and not epochs
    options.start = 100
    assert not same_weights(bl.train(first.config), first)
    for use in (lambda: bl.evaluate(named.folder), lambda: bl.train(first.config, out=tmp_path)):
        with pytest.raises(bl.UserError, match=f"the {kind} 'mine' has changed"):
            use()


class Threshold(nn.Module):
    def __init__(self, config, width):
        super().__init__()
        self.linear, self.level = nn.Linear(width, 24), nn.Parameter(torch.zeros(24))
        self.steps = nn.Buffer(torch.zeros((), dtype=torch.long))

    def forward(self, h):
        self.steps += self.training
        g = (self.linear(h) - self.level).relu()
        return g, {"size": 0.1 * g.mean()}


@pytest.mark.parametrize("source", ["trained", "frozen", "stored"])
def test_a_head_is_trained_saved_resumed_and_scored_as_itself(source, tiny, tiny_run, tmp_path):
    bl.register("head", "threshold", Threshold)
    views = {"views": stored_views(), "labels": LABELS}
    settings = {"trained": {}, "frozen": {"frozen_from": tiny_run.folder}, "stored": {"data": views}}[source]
    run = bl.train(tiny, head="threshold", **settings)
    with pytest.raises(KeyboardInterrupt):
        bl.train(run.config, out=tmp_path, on_epoch=stop_after(2))
    assert same_weights(bl.train(run.config, out=tmp_path), run)
    head, history, encoding = run.model.projector, run.history, run.encode()
    assert head.level.any() and head.steps == 3 * (len(run.data.train) // 32)
    assert history.loss.tolist() == pytest.approx((history.contrastive + history["size"]).tolist())
    torch.testing.assert_close(encoding.g, bl.losses.unit(head(run.model.head.standardise(encoding.h))[0]))
    scores = bl.evaluate(tmp_path)
    assert (
        scores["density"] == pytest.approx((encoding.g > 1e-5).float().mean()) and "gates_open" not in scores
    )
    assert "threshold on" in bl.report(run).read_text()
    picture = views["views"][0, 0] if source == "stored" else IMAGES[0]
    assert len(table := bl.explain(run, picture).table()) and not table.blocked.any()


def test_a_head_is_built_afresh_for_each_seed_and_can_be_compared(tiny):
    bl.register("head", "threshold", Threshold)
    rows = bl.compare({"NCL": {"method": "ncl"}, "mine": {"head": "threshold"}}, (0, 1), **TINY).rows
    assert rows.final_loss.is_unique and rows["head"].tolist() == ["gated", "threshold"] * 2
    first, second = (bl.train(tiny, head="threshold", epochs=0, seed=seed).model.projector for seed in (0, 1))
    assert not torch.equal(first.linear.weight, second.linear.weight)


def test_an_objective_may_have_weights(tiny):
    class Tempered(nn.Module):
        def __init__(self):
            super().__init__()
            self.log_scale = nn.Parameter(torch.zeros(()))

        def forward(self, encoding, config):
            return bl.losses.info_nce(*encoding.g.chunk(2), config.temperature) * self.log_scale.exp()

    bl.register("objective", "tempered", objective := Tempered())
    assert (
        bl.load(bl.train(tiny, objective="tempered").folder).model.head.objective.log_scale
        != 0
        == objective.log_scale
    )


LOOSE = nn.Parameter(torch.zeros(()))


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("gate", lambda logits, training: (logits - LOOSE).sigmoid()),
        ("gate", lambda logits, training: (logits > LOOSE) * logits.sigmoid()),
        ("objective", lambda encoding, config: align(encoding, config) * nn.Parameter(torch.ones(())).exp()),
    ],
)
def test_a_weight_that_nothing_would_train_is_refused(kind, function, tiny):
    bl.register(kind, "mine", function)
    with pytest.raises(bl.UserError, match=f"the {kind} 'mine' uses a weight .* as a head"):
        bl.train(tiny, **{kind: "mine"})


def test_the_gated_head_learns_in_a_plain_loop():
    encoder, head = nn.Linear(6, 16), bl.GatedHead(16, hidden=32, dimensions=64, prior=0.6)
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], 0.003)
    batch, losses = stored_views()[:64], []
    for _ in range(40):
        loss = head.loss(head(encoder(torch.cat([batch[:, 0], batch[:, 1]]))))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] - 0.4 and all(parameter.grad.any() for parameter in head.parameters())
    with pytest.raises(bl.UserError, match="prior must be"):
        bl.GatedHead(16, prior=2)


def test_a_run_without_its_part_names_it(tiny, tmp_path):
    bl.register("gate", "mine", noisy)
    bl.train(tiny, gate="mine", out=tmp_path)
    command = [sys.executable, "-m", "bayesncl_lite", "evaluate", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "register('gate', 'mine'" in done.stderr


@pytest.mark.parametrize("frozen", [False, True])
def test_the_users_own_module_is_not_changed(frozen, tiny):
    module = linear(tiny)
    before = module[1].weight.clone()
    bl.register("backbone", "mine", lambda config: module, frozen=frozen)
    run = bl.train(tiny, backbone="mine")
    assert torch.equal(module[1].weight, before) and module.training
    assert torch.equal(run.model.backbone[1].weight, before) == frozen


@pytest.mark.parametrize(
    ("kind", "function", "said"),
    [
        ("gate", lambda logits, training: logits[0], r"shaped \[64, 16\]; got \[16\]"),
        ("gate", lambda logits, training: None, "got NoneType"),
        ("backbone", lambda config: "resnet", "must return an nn.Module"),
        ("backbone", lambda config: nn.Conv2d(3, 4, 3), r"it gave \[2, 4, 30, 30\]"),
        ("backbone", lambda config: nn.Linear(5, 5), "cannot take images"),
        ("head", lambda config, width: nn.Flatten(0), r"features \[64, K\]"),
        ("objective", lambda encoding, config: encoding.g.sum(dim=1), r"shaped \[\]"),
        ("objective", lambda encoding, config: torch.tensor(1.0), "has a gradient"),
    ],
)
def test_a_part_that_returns_the_wrong_thing_is_named(kind, function, said, tiny):
    bl.register(kind, "mine", function)
    with pytest.raises(bl.UserError, match=f"the {kind} 'mine' .*{said}"):
        bl.train(tiny, **{kind: "mine"})


class Photos(Dataset):
    classes = scenes.OBJECTS

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, row):
        return Image.fromarray(IMAGES[row].numpy()), int(LABELS[row])


FORMS = {
    "tensors": (IMAGES, LABELS),
    "floats": (FLOATS.numpy(), LABELS.tolist()),
    "dict": {"x": IMAGES, "y": LABELS},
    "TensorDataset": TensorDataset(FLOATS, LABELS),
    "PIL": Photos(),
}


@pytest.mark.parametrize("form", FORMS)
def test_python_data_gives_the_run_of_the_same_file(form, tiny, tmp_path):
    np.savez(tmp_path / "file.npz", images=IMAGES, labels=LABELS)
    from_file, run = (bl.train(tiny, data=data, epochs=1) for data in (tmp_path / "file.npz", FORMS[form]))
    assert same_weights(run, from_file) and str(bl.evaluate(run.folder)) == str(bl.evaluate(from_file))
    assert bl.train(tiny, data=FORMS[form], epochs=1, out=run.folder).history.equals(run.history)
    assert run.data.classes == (scenes.OBJECTS if form == "PIL" else tuple("0123456789"))
    torch.testing.assert_close(bl.embed(run, FORMS[form]).features, run.encode(IMAGES).g)


def test_a_pair_of_datasets_keeps_its_split(tiny):
    data = bl.train(tiny, epochs=0, data=(Photos(), TensorDataset(FLOATS[:20].flip(3), LABELS[:20]))).data
    assert torch.equal(data.test.images, IMAGES[:20].flip(2)) and len(data.train) == tiny.train_size


def test_any_module_is_scored_on_its_output(tiny_run):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = tiny_run.model

        def forward(self, images):
            return self.inner(images).g

    sizes = {name: getattr(tiny_run.config, name) for name in ("data", "train_size", "test_size")}
    own, foreign = bl.evaluate(tiny_run), bl.evaluate(Gated(), **sizes)
    assert bl.evaluate(tiny_run.model, **sizes) == own and "gates_open" not in foreign
    for name in ("consistency", "consistency_held_out", "entropy_sum", "retrieval_p5", "density"):
        assert foreign[name] == pytest.approx(own[name])
    assert bl.evaluate(nn.Flatten(), data=(IMAGES, LABELS), probe_epochs=1)["test_images"] == 30
    assert bl.evaluate(tiny_run, data=Photos())["test_images"] == 30 and tiny_run.config.data == "scenes"


def stored_views():
    centres = torch.randn(10, 6)[LABELS] + 0.2 * torch.randn(150, 6)
    return centres[:, None] + 0.1 * torch.randn(150, 3, 6)


def test_heads_train_on_a_file_of_stored_views(tmp_path):
    views = stored_views()
    splits = {"train_views": views[:100], "train_labels": LABELS[:100]}
    np.savez(tmp_path / "v.npz", **splits, test_views=views[100:, 0], test_labels=LABELS[100:])
    small = {"preset": "heads", "epochs": 20, "hidden": 32, "dimensions": 16, "compile": False}
    run = bl.load(bl.train(data=tmp_path / "v.npz", **small).folder)
    assert torch.equal(run.encode().h, views[100:, 0]) and run.history.loss.iloc[-1] < run.history.loss[0]
    assert bl.evaluate(run)["knn_top1"] > 90 and bl.evaluate(run, batch_statistics=True)["density"] > 0
    assert "<img" not in bl.report(run).read_text()
    assert json.loads((run.folder / "run.json").read_text())["frozen_weights"] == ""
    assert len(bl.train(data={"views": views, "labels": LABELS}, **small).data.test) == 30
    assert not torch.equal(bl.refit.refit_gate(run, steps=2).head.gate[2].bias, run.model.head.gate[2].bias)
    for wrong in (lambda: bl.embed(run, IMAGES), lambda: bl.evaluate(run, data="scenes")):
        with pytest.raises(bl.UserError, match="stored views"):
            wrong()


VIEWS = stored_views()
MISTAKES = {
    "kind must be one of": lambda run: bl.register("loss", "a", align),
    "built-in gate": lambda run: bl.register("gate", "ste", noisy),
    "part's name": lambda run: bl.register("gate", noisy, "a"),
    r"function of \(logits, training\)": lambda run: bl.register("gate", "a", lambda logits: logits),
    "lambda config: module": lambda run: bl.register("backbone", "a", nn.Flatten()),
    "on_epoch must be": lambda run: bl.train(on_epoch=[]),
    "must be a Config": lambda run: bl.train(Photos()),
    "data must be a name": lambda run: bl.train(data=torch.utils.data.DataLoader(Photos())),
    "the data must lie in 0..1": lambda run: bl.train(data=(FLOATS - 0.5, LABELS)),
    "the data has 150 images": lambda run: bl.train(data=(IMAGES, LABELS[1:])),
    "one shape": lambda run: bl.train(data=([IMAGES[0], IMAGES[1, 1:]], [0, 1])),
    "is empty": lambda run: bl.train(data=TensorDataset(FLOATS[:0])),
    "2 views or more": lambda run: bl.train(data={"views": VIEWS[:, :1]}),
    "NaN": lambda run: bl.train(data={"views": VIEWS.log()}),
    "rows of views": lambda run: bl.train(data={"views": VIEWS, "labels": LABELS[1:]}),
    "no test_views": lambda run: bl.train(data={"train_views": VIEWS}),
    "name no encoder": lambda run: bl.train(data={"views": VIEWS}, frozen_from=run.folder),
    "needs data": lambda run: bl.evaluate(nn.Flatten()),
    "as data=": lambda run: bl.evaluate(nn.Flatten(), Photos()),
    "held out 0 images": lambda run: bl.evaluate(run, holdout=50),
    "got prior": lambda run: bl.evaluate(run, prior=0.5),
    "must map N images": lambda run: bl.evaluate(nn.Identity(), data="scenes", train_size=9, test_size=9),
    "need a run": lambda run: bl.evaluate(linear),
    "got int": lambda run: bl.embed(run, 3),
    "needs a file and the images": lambda run: bl.report(bl.audit(VIEWS[:, 0], LABELS)),
    "as images=": lambda run: bl.report(bl.audit(VIEWS[:, 0], LABELS), IMAGES),
}


@pytest.mark.parametrize("said", MISTAKES)
def test_a_wrong_argument_gets_one_clear_line(said, tiny_run):
    with pytest.raises(bl.UserError, match=said) as caught:
        MISTAKES[said](tiny_run)
    assert "\n" not in str(caught.value)


def test_the_chapters_hook_writes_to_tensorboard(tiny, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    text = "\n".join(cell.source for cell in nbformat.read(ROOT / "book/own-idea.ipynb", 4).cells)
    monkeypatch.chdir(tmp_path)
    bl.register("head", "threshold", Threshold)
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0], {"bl": bl, "shared": {"config": tiny}})
    logged = [event.value for event in events.EventAccumulator("logs").Reload().Scalars("loss")]
    assert logged == pytest.approx(bl.train(tiny, head="threshold").history.loss.tolist())


def test_a_gate_that_is_random_at_test_time_always_scores_the_same(tiny):
    bl.register("gate", "coin", lambda logits, training: (torch.rand_like(logits) < 0.8).float())
    run = bl.train(tiny, gate="coin")
    assert str(bl.evaluate(run)) == str(bl.evaluate(run))
