"""`import`, on stand-ins built from torchvision. No checkpoint of the authors' was at hand."""

import argparse

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torchvision.transforms.functional import normalize

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.data import scenes

CIFAR_100 = (0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def stand_in(name="resnet18", small=True, gated=True):
    backbone = torchvision.models.get_model(name)
    width, backbone.fc = backbone.fc.in_features, nn.Identity()
    if small:
        backbone.conv1, backbone.maxpool = nn.Conv2d(3, 64, 3, 1, 2, bias=False), nn.Identity()
    backbone(torch.randn(4, 3, 32, 32))  # so that batch norm's statistics are not its initial ones
    heads = ["projector", *["gating_head"] * gated]
    parts = {head: nn.Sequential(nn.Linear(width, 24), nn.ReLU(), nn.Linear(24, 12)) for head in heads}
    return nn.ModuleDict({"backbone": backbone, "classifier": nn.Linear(width, 100), **parts}).eval()


@pytest.fixture(scope="module")
def state():
    return stand_in().state_dict()


@pytest.fixture(autouse=True)
def with_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = scenes.generate(20)
    np.savez("pictures.npz", images=made.images, labels=made.labels % 2)


@pytest.mark.parametrize(
    ("shape", "flags", "pixels"),
    [
        ({}, "--normalisation cifar100", CIFAR_100),
        ({"gated": False}, "--normalisation cifar100 --method cl", CIFAR_100),
        ({"name": "resnet50", "small": False, "gated": False}, "--method ncl --image-size 96", IMAGENET),
    ],
)
def test_an_imported_run_gives_the_checkpoints_features(shape, flags, pixels):
    model = stand_in(**shape)
    torch.save({"epoch": 199, "state_dict": model.state_dict(), "optimizer_states": [{}]}, "model.ckpt")
    assert main(f"import model.ckpt --data pictures.npz --out run {flags}".split()) == 0
    run = bl.load("run")
    images = torch.rand(3, 3, run.config.image_size, run.config.image_size)
    with torch.no_grad():
        h, ours = model.backbone(normalize(images, *pixels)), run.model(images)
        z = model.projector(h) if "--method cl" in flags else model.projector(h).relu()
        g = F.normalize(z * (model.gating_head(h).sigmoid() > 0.5) if "gating_head" in model else z)
    torch.testing.assert_close((ours.h, ours.g), (h, g), atol=1e-4, rtol=1e-3)
    assert run.finished and g.any() and bl.evaluate(run)["test_images"] == 4


def test_cifar_brings_its_own_normalisation_and_the_report_names_the_file(state, monkeypatch):
    monkeypatch.setattr("bayesncl_lite.readers.loading.read_cifar", lambda name: scenes.dataset(20, 10, 0.6))
    monkeypatch.setattr("bayesncl_lite.data.cifar.in_book_order", lambda data: data)
    torch.save(
        {"module." + name.replace("backbone.", "backbone._orig_mod."): x for name, x in state.items()},
        "bare.pt",
    )
    for _ in range(2):  # as after a stop
        assert main(["import", "bare.pt", "--data", "cifar100", "--out", "run"]) == 0
    page = bl.report("run").read_text()
    assert bl.load("run").config.normalisation == "cifar100" and "bare.pt" in page and "untrained" not in page


def test_what_cannot_be_imported_is_refused_and_leaves_nothing(state, refused, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    ungated = {name: x for name, x in state.items() if "gating" not in name}
    cases = {
        "never unpickled": {"state_dict": state, "extra": Trap()},
        "argparse.Namespace": {"arguments": argparse.Namespace()},
        "no matrix backbone.conv1.weight": torch.zeros(3),
        "--method cl or --method ncl": ungated,
        "first norm.weight": state | {"norm.weight": torch.ones(12)},
        "holds NaN": state | {"projector.0.bias": torch.full([24], torch.nan)},
    }
    command = ["import", "model.ckpt", "--data", "pictures.npz", "--out", "run"]
    for said, saved in cases.items():
        torch.save(saved, "model.ckpt")
        assert said in refused(*command, "--normalisation", "cifar10")
    torch.save(state, "model.ckpt")
    assert "give --normalisation" in refused(*command)
    assert "has a gate" in refused(*command, "--method", "ncl")
    assert "not empty and is not a run" in refused(*command, "--normalisation", "cifar10", "--out", ".")
    (tmp_path / "model.ckpt").write_bytes((tmp_path / "model.ckpt").read_bytes()[:999])
    assert "truncated" in refused(*command)
    assert not (tmp_path / "ran").exists() and not (tmp_path / "run").exists()


def test_an_imported_model_with_two_live_dimensions_has_collapsed(state):
    bias = torch.tensor([5.0] * 2 + [-100.0] * 10)
    torch.save(state | {"projector.2.bias": bias}, "model.ckpt")
    assert (
        main(["import", "model.ckpt", "--data", "pictures.npz", "--out", "run", "--normalisation", "cifar10"])
        == 0
    )
    with pytest.warns(UserWarning, match="has collapsed"):
        assert bl.evaluate("run", probe_epochs=1)["collapsed"] == 1
