"""The trained models that come with the book."""

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book import models
from bayesncl_lite.data import cifar
from bayesncl_lite.data.pairs import Pairs
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.system.formats import read_tensors, write_tensors


def test_they_are_small_and_have_the_declared_settings():
    assert sum(path.stat().st_size for path in models.SHIPPED.rglob("*.*")) < 15e6
    assert {folder.name for folder in models.SHIPPED.iterdir()} == set(models.CONFIGS)
    for name, config in models.CONFIGS.items():
        run = bl.load(name)
        if "spike_limit" not in run.manifest["config"]:  # trained before there was one
            config = config.replace(spike_limit=0)
        assert run.config.identity() == config.identity()
        assert run.finished and run.reading.book_order and not run.collapsed
        assert models.load_or_train(models.CONFIGS[name], test_size=10).folder == run.folder


def test_the_long_runs_share_one_backbone():
    first, *others = (
        bl.load(name).model.backbone.state_dict() for name in models.CONFIGS if "cifar100" in name
    )
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)


@pytest.mark.parametrize("data", ["scenes", *cifar.NAMES])
def test_each_has_learned(data):
    """Its features pick out the partner of a view far better than they did before training."""
    if data in cifar.NAMES and not cifar.is_present(data):
        pytest.skip(f"{data} is not downloaded")
    runs = [bl.load(folder) for folder in models.SHIPPED.glob(f"{data}-*")]
    config = runs[0].config.replace(train_size=2, test_size=128, compile=False)
    views = Pairs(load_data(config).test.images, config, torch.device("cpu")).views(torch.arange(128))
    for run in runs:
        with torch.no_grad():
            trained, untrained = (
                m.eval().head.contrastive(m(views)) for m in (run.model, Encoder.of(run.config))
            )
        assert trained < untrained - 1.5, run.folder.name


def test_a_shipped_run_is_an_ordinary_one_with_a_probe_of_its_rounded_weights(
    tiny_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(models, "SHIPPED", tmp_path)
    with pytest.raises(bl.UserError, match="settings of one of the book's models"):
        models.ship(tiny_run)
    monkeypatch.setattr(models, "name_of", lambda config: "tiny")
    folder = models.ship(tiny_run)
    torch.testing.assert_close(bl.load(folder).encode().z, tiny_run.encode().z, atol=5e-3, rtol=0)

    weights, metadata = read_tensors(folder / "weights.safetensors")
    assert weights["projector.0.weight"].dtype == torch.float16
    write_tensors(
        folder / "weights.safetensors",
        weights | {"projector.0.weight": -weights["projector.0.weight"]},
        metadata,
    )
    with pytest.raises(bl.UserError, match="would not give the features"):
        bl.load(folder).encode()


def test_the_preset_auto_opens_the_longest_run():
    for data, epochs in (("cifar100", 402), ("scenes", 15)):
        assert len(models.load_or_train(data=data, preset="auto").history) == epochs


def test_other_settings_are_trained(tiny):
    assert models.load_or_train(tiny).folder.parent != models.SHIPPED
