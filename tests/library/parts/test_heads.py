"""Neighbours as partners, the two baselines, and the preset `photos`, on stored features."""

import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import stop_after

import bayesncl_lite as bl
from bayesncl_lite.data import neighbours
from bayesncl_lite.data.pairs import NeighbourPairs

generator = torch.Generator().manual_seed(0)
LABELS = torch.arange(400) % 8
MATRIX = torch.randn(8, 24, generator=generator)[LABELS] + 0.4 * torch.randn(400, 24, generator=generator)
SMALL = {
    "preset": "photos",
    "method": "ncl",
    "dimensions": 32,
    "hidden": 32,
    "batch_size": 64,
    "steps": 60,
    "temperature": 0.2,
    "probe_epochs": 1,
}
METHODS = {
    "ncl": {},
    "kmeans": {"method": "kmeans"},
    "autoencoder": {"method": "autoencoder", "active": 4, "autoencoder_rate": 0.02},
}


@pytest.mark.parametrize("method", METHODS)
def test_a_plain_matrix_gives_an_ordinary_run_that_finds_the_classes(method, tmp_path):
    run = bl.load(bl.train(data=(MATRIX, LABELS), **SMALL | METHODS[method]).folder)
    scores = bl.evaluate(run)
    assert run.finished and not run.collapsed and scores["detection"] > 80 > 45 > scores["detection_shuffled"]
    assert "detection" in bl.report(run, tmp_path / "report.html").read_text()
    torch.testing.assert_close(bl.embed(run, run.encode().h).features, run.encode().g)
    assert len(bl.explain(run, MATRIX[0]).table()) > 0


def test_k_means_is_scikit_learns():
    from sklearn.cluster import KMeans

    run = bl.train(data=(MATRIX, LABELS), **SMALL | METHODS["kmeans"], active=3, standardise=False, seed=1)
    found = KMeans(32, n_init=1, random_state=1).fit(F.normalize(run.data.train.views[:, 0]).numpy())
    cosines = F.normalize(run.encode().h) @ F.normalize(torch.from_numpy(found.cluster_centers_)).T
    torch.testing.assert_close(run.encode().u, cosines)
    assert run.history.epoch.tolist() == [1] and ((run.encode().g > 0).sum(dim=1) == 3).all()


def test_the_autoencoder_keeps_its_largest_codes_and_rebuilds_the_rows():
    run = bl.train(data=(MATRIX, LABELS), **SMALL | METHODS["autoencoder"])
    encoding = run.encode()
    fourth = encoding.u.topk(4).values[:, -1:]
    torch.testing.assert_close(encoding.g, F.normalize(encoding.u.relu() * (encoding.u >= fourth)))
    assert run.history.loss.iloc[-1] < 0.3  # the rows have variance 1, of which 0.14 is noise


def test_a_partner_is_one_of_the_nearest_other_rows(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ENTRIES", 400 * 7)
    config = bl.Config(neighbours=3)
    table, x = (
        neighbours.nearest_others(MATRIX, config),
        F.normalize((MATRIX - MATRIX.mean(0)) / MATRIX.std(0)),
    )
    cosines = (x @ x.T).fill_diagonal_(-2)
    torch.testing.assert_close(cosines.gather(1, table), cosines.topk(3).values)
    pairs = NeighbourPairs(torch.arange(400.0).view(400, 1, 1), table, config, torch.device("cpu"))
    first, partners = pairs.views(torch.full((200,), 5)).view(2, -1).long().tolist()
    assert set(first) == {5} and set(partners) == set(table[5].tolist())


@pytest.mark.parametrize("method", ["ncl", "kmeans"])
def test_no_test_image_and_no_label_reaches_the_weights(method):
    def weights(test, labels):
        data = {
            "train_views": MATRIX[:300, None],
            "train_labels": labels,
            "test_views": test,
            "test_labels": LABELS[300:],
        }
        return bl.train(data=data, **SMALL | METHODS[method] | {"steps": 8}).model.weights()

    first, second = weights(MATRIX[300:], LABELS[:300]), weights(-MATRIX[300:], LABELS[:300].sort().values)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_steps_set_the_length_at_any_size_and_such_a_run_resumes(tmp_path):
    small, large = (bl.train(data=MATRIX[:rows], **SMALL | {"steps": 12}).config for rows in (90, 320))
    assert (small.epochs, large.epochs) == (12, 3) and small.warmup_epochs == 4 * large.warmup_epochs == 3
    assert bl.train(data=MATRIX[:320], **SMALL | {"steps": 12}).config == bl.train(large).config == large
    assert (
        bl.train(data=MATRIX[:40], **SMALL | {"steps": 151}).config.epochs == 151
    )  # over the preset's limit
    assert bl.train(large, steps=1_000, max_epochs=4).config.epochs == 4
    assert len(bl.train(large, epochs=2).history) == 2 == bl.Config.preset("photos", epochs=2).epochs
    with pytest.raises(KeyboardInterrupt):
        bl.train(data=MATRIX[:320], **SMALL | {"steps": 12}, out=tmp_path, on_epoch=stop_after(1))
    assert (
        bl.train(data=MATRIX[:320], **SMALL | {"steps": 12}, out=tmp_path).weights_digest()
        == bl.train(large).weights_digest()
    )


def test_compare_holds_its_arms_at_one_density_above_an_untrained_floor():
    arms = {"neighbours": {}, "k-means": {"method": "kmeans"}, "one": {"method": "kmeans", "active": 1}}
    result = bl.compare(arms, (0, 1), density=0.0625, data=(MATRIX, LABELS), **SMALL)
    density = result.rows.groupby("arm").density.mean()
    assert [*density[["neighbours", "k-means"]], *result.floor.density] == pytest.approx(
        [0.0625] * 4, abs=1e-3
    )
    assert result.floor.detection.max() < result.rows.query("arm != 'one'").detection.min()
    assert "untrained head" in str(result) and "one is sparser" in str(result)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"neighbours": 5}, "neighbours needs frozen features"),
        ({"method": "kmeans"}, "method kmeans needs frozen features"),
        ({"data": MATRIX}, "or else neighbours"),
    ],
)
def test_what_cannot_train_is_refused(tiny, settings, said):
    with pytest.raises(bl.UserError, match=said):
        bl.train(tiny, **settings)


@pytest.mark.parametrize(
    ("module", "settings", "command"),
    [
        ("sklearn.cluster", {"method": "kmeans", "data": np.eye(20)}, "pip install scikit-learn"),
        ("transformers", {"train_size": 20, "test_size": 10}, "pip install transformers"),
    ],
)
def test_a_missing_library_gives_its_install_command(monkeypatch, module, settings, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(bl.UserError, match=command):
        bl.train(preset="photos", **settings)


def test_a_library_that_cannot_be_loaded_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "timm.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "timm", raising=False)
    with pytest.raises(bl.UserError, match="installed but cannot be loaded: libGL.so.1"):
        bl.train(backbone="timm:resnet18")
