"""A picture is its bytes and a row is its values: nothing leaks, and nothing is encoded twice."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from cases import save, scene
from conftest import stop_after
from PIL import Image
from torch import nn

import bayesncl_lite as bl
from bayesncl_lite.runs import encoding
from bayesncl_lite.runs.embedding import embed_all

pytestmark = pytest.mark.filterwarnings("ignore:.*collapsed")
SMALL = {"preset": "photos", "epochs": 2, "dimensions": 8, "probe_epochs": 1, "progress": False}
FROZEN = SMALL | {"frozen_from": "scenes-cl"}
LABELS = np.arange(200) % 4
RANDOM = np.random.default_rng(0)
MATRIX = (RANDOM.normal(size=(4, 32))[LABELS] + 2 * RANDOM.normal(size=(200, 32))).astype(np.float32)


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def encoded(monkeypatch):
    """The number of images in each batch that is about to be cached."""
    counts, cached = [], encoding._cached

    def counting(model, store, keys, views_at, *rest):
        return cached(model, store, keys, lambda rows: counts.append(len(rows)) or views_at(rows), *rest)

    monkeypatch.setattr(encoding, "_cached", counting)
    return counts


def photos(folder, numbers=range(40), place="c{label}/{number}.jpg"):
    for number in numbers:
        save(scene(number), folder / place.format(label=number % 4, number=number))
    return folder


def originals(split):
    return {name.split("/")[-1].split(".")[0] for name in split.names}


def test_files_that_were_saved_again_and_bursts_stay_on_one_side(tmp_path):
    for path in list(photos(tmp_path / "images").rglob("*.jpg")):
        image = Image.open(path)
        image.resize((50, 50)).save(path.with_suffix(".shared.jpg"), quality=60)
        for frame in range(12 if path.parent.name == "c0" else 0):
            x, y = divmod(frame, 4)
            image.resize((64, 64), box=(x / 2, y / 2, 62 + x / 2, 62 + y / 2)).save(
                path.with_suffix(f".{frame}.png")
            )
    data = bl.train(**FROZEN | {"epochs": 0}, data=tmp_path / "images").data
    assert (len(originals(data.train)), len(originals(data.test))) == (32, 8)
    assert len(data.train) + len(data.test) == 200


def test_near_copies_are_not_scored_in_a_users_split_or_in_other_data(tmp_path):
    photos(tmp_path / "images/train")
    photos(tmp_path / "images/test", range(36, 56))
    for path in (tmp_path / "images/test").rglob("*.jpg"):
        Image.open(path).save(path, quality=50)
    with pytest.warns(UserWarning, match="4 of the 20 test images"):
        run = bl.train(**FROZEN, data=tmp_path / "images")
    assert originals(run.data.test) == set(map(str, range(40, 56)))
    shutil.rmtree(tmp_path / "images/train")
    photos(tmp_path / "images/train", range(100, 120))
    with pytest.warns(UserWarning, match="4 of the 20 test images"):
        assert bl.evaluate(run.folder, data=tmp_path / "images")["test_images"] == 16


def test_a_test_file_that_is_replaced_by_a_training_picture_is_not_scored(tmp_path):
    run = bl.train(**FROZEN, data=photos(tmp_path / "images"))
    trained, tested = (tmp_path / "images" / split.names[0] for split in (run.data.train, run.data.test))
    Image.open(trained).save(tested, quality=50)
    trained.unlink()
    with (
        pytest.warns(UserWarning, match="1 of the 8 test images"),
        pytest.warns(UserWarning, match="changed"),
    ):
        assert bl.load(run.folder).data.test.names == run.data.test.names[1:]


def test_rows_are_found_by_their_values(tmp_path):
    np.savez(path := tmp_path / "m.npz", embeddings=MATRIX, labels=LABELS)
    run = bl.train(**SMALL, data=path)
    trained = [int(name[11:-1]) for name in run.data.train.names]
    kept = np.setdiff1d(np.arange(200), trained[:50])[::-1]
    np.savez(path, embeddings=MATRIX[kept], labels=LABELS[kept])
    with pytest.warns(UserWarning, match="40 of 40 images are left"):
        data = bl.load(run.folder).data
    assert torch.equal(data.test.views, run.data.test.views)
    assert torch.equal(data.train.views, run.data.train.views[50:])

    order = np.random.default_rng(1).permutation(200)  # exported again, in other units and half precision
    np.savez(path, embeddings=(3 * MATRIX[order]).astype(np.float16), labels=LABELS[order])
    with pytest.raises(bl.UserError, match="no longer holds the run's images"):
        bl.evaluate(run.folder)
    other = {"train_embeddings": -MATRIX, "train_labels": LABELS, "test_labels": LABELS[order]}
    with pytest.warns(UserWarning, match="160 of the 200 test images"):
        scores = bl.evaluate(run.folder, data=other | {"test_embeddings": np.load(path)["embeddings"]})
    assert scores["test_images"] == 40


@pytest.mark.parametrize("method", ["ncl", "kmeans"])
def test_the_units_of_a_matrix_do_not_matter(method):
    def features(units):
        run = bl.train(**SMALL, method=method, precision="fp32", data=(MATRIX * units, LABELS))
        return bl.load(run.folder).encode().g

    usual = features(1)
    for units in (2.0**-20, 2.0**20, 2.0 ** np.arange(-16, 16, dtype=np.float32)):
        torch.testing.assert_close(features(units), usual, atol=1e-2, rtol=0)


@pytest.mark.filterwarnings("error:.*label")
def test_without_labels_every_picture_trains_and_later_labels_score_none(tmp_path):
    run = bl.train(**FROZEN, data=photos(tmp_path / "flat", place="{number}.jpg"))
    assert (len(run.data.train), run.data.held_out) == (40, False) and run.dynamics
    pd.DataFrame({"file": range(40), "label": LABELS[:40]}).to_csv(tmp_path / "l.csv", index=False)
    labelled = bl.load(run.folder, labels=tmp_path / "l.csv")
    with pytest.warns(UserWarning, match="labels are not scored; train again"):
        assert {"test_images", "knn_top1", "detection"}.isdisjoint(bl.evaluate(labelled))
        assert bl.report(labelled).exists()
    assert len(embed_all(labelled)[1].labels) == 40
    with pytest.raises(bl.UserError, match="8 of the 8 test images .* Train on this data"):
        bl.evaluate(run.folder, labels=tmp_path / "l.csv")


def test_embed_all_gives_every_picture_with_the_held_out_first(tmp_path):
    run = bl.train(**FROZEN, data=photos(tmp_path / "images"), train_size=12)
    images, embedding = embed_all(run)
    assert len(images) == 40 and images.names[:8] == run.data.test.names
    assert embedding.labels == [name[:2] for name in embedding.names]
    torch.testing.assert_close(embedding.features, run.encode(images.images).g)
    assert torch.equal(embedding.kind, embedding.features.argmax(dim=1))


@pytest.mark.parametrize("views", [1, 3])
def test_a_picture_is_encoded_once_and_kept_once(tmp_path, data_folder, encoded, views):
    def cache_bytes():
        return sum(path.stat().st_size for path in data_folder.rglob("rows.bin"))

    settings = FROZEN | {"cached_views": views}
    first = bl.train(**settings, data=photos(tmp_path / "flat", place="{number}.jpg"))
    size, kinds_of_view = cache_bytes(), 1 + (views > 1)
    assert sum(encoded) == 40 * kinds_of_view
    moved = (tmp_path / "flat").rename(tmp_path / "moved")
    pd.DataFrame({"file": range(40), "label": LABELS[:40]}).to_csv(tmp_path / "l.csv", index=False)
    bl.evaluate(bl.train(**settings, data=moved, labels=tmp_path / "l.csv"))
    bl.embed(first, moved)
    embed_all(bl.load(first.folder, data=moved))
    assert (sum(encoded), cache_bytes()) == (40 * kinds_of_view, size)
    bl.train(**settings, data=photos(moved, [40], "{number}.jpg"))
    assert sum(encoded) == 41 * kinds_of_view and cache_bytes() < size * 42 / 40


def test_an_encoder_with_the_same_weights_and_other_code_gets_its_own_features(tmp_path, forgetting_parts):
    def features(pooling):
        bl.register("backbone", "pooled", lambda _: nn.Sequential(pooling(2), nn.Flatten()), frozen=True)
        run = bl.train(**SMALL | {"epochs": 0}, backbone="pooled", data=photos(tmp_path / "images"))
        torch.testing.assert_close(run.encode().h, run.encode(run.data.test.images).h)
        return run.encode().h

    assert (features(nn.AdaptiveMaxPool2d) > features(nn.AdaptiveAvgPool2d)).all()


@pytest.mark.parametrize("named", [True, False])
def test_a_stopped_run_finds_its_moved_photographs(tmp_path, named):
    settings = FROZEN | {"out": tmp_path / "run" if named else None}
    with pytest.raises(KeyboardInterrupt):
        bl.train(**settings, data=photos(tmp_path / "images"), on_epoch=stop_after(1))
    moved, epochs = (tmp_path / "images").rename(tmp_path / "moved"), []
    run = bl.train(**settings, data=moved, on_epoch=lambda row: epochs.append(row["epoch"]))
    assert epochs == [2] and bl.load(run.folder).config.data == str(moved)
    assert bl.evaluate(run.folder)["test_images"] == 8


def test_fresh_takes_more_rows_despite_fewer_epochs_and_a_limit_that_had_no_effect(tmp_path):
    settings = {"preset": "photos", "steps": 12, "batch_size": 32, "out": tmp_path / "run", "fresh": True}
    for rows, limit, epochs in ((100, 5_000, 4), (200, 0, 2)):
        np.save(tmp_path / "rows.npy", MATRIX[:rows])
        assert len(bl.train(data=tmp_path / "rows.npy", train_size=limit, **settings).history) == epochs


def test_only_what_a_frozen_backbone_saw_is_left_out_of_the_scores(tmp_path):
    photos(tmp_path / "classes")
    photos(tmp_path / "flat", place="{number}.jpg")
    first = bl.train(data=tmp_path / "flat", **FROZEN)
    second = bl.train(data=tmp_path / "classes", **SMALL, frozen_from=first.folder)
    assert len(second.data.test) == 8


def test_after_a_damaged_checkpoint_the_frozen_encoder_is_a_trained_one(tiny, tmp_path):
    config = tiny.replace(frozen_from="cl", epochs=2, train_size=8, test_size=20, cached_views=2)
    with pytest.raises(KeyboardInterrupt):
        bl.train(config, out=tmp_path / "run", on_epoch=stop_after(1))
    trained = bl.load(tmp_path / "run").backbone_weights()
    (tmp_path / "run/checkpoint.safetensors").write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="training starts again"):
        torch.testing.assert_close(bl.train(config, out=tmp_path / "run").backbone_weights(), trained)
