"""Labels, splits and pixels as people have them give the right scores, and nothing leaks."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from cases import NAMES, blocks, save, square
from PIL import Image
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.readers import archives, load_data, objects

PICTURES, LABELS = np.stack([square(number) for number in range(90)]), np.arange(90) % 3


@pytest.fixture
def untrained(tiny):
    return lambda data, **settings: bl.train(tiny, data=data, epochs=0, **settings)


def knn(run):
    return bl.evaluate(run)["knn_top1"]


def load(path, **settings):
    return load_data(bl.Config(data=path, **settings))


@pytest.mark.parametrize(
    ("name", "options", "pick"),
    [
        ("{}", {}, ""),
        ("{}.png", {"sep": ";", "encoding": "utf-16"}, ""),
        ("C:\\photos\\flat\\{}.png", {"sep": "\t"}, ":label"),
        ("{}.png", {"sep": " ", "header": False}, ""),
    ],
)
def test_a_table_labels_a_flat_folder(untrained, tmp_path, name, options, pick):
    for number, pixels in enumerate(PICTURES):
        save(pixels, tmp_path / f"flat/{number}.png")
    table = pd.DataFrame({"id": map(name.format, range(90)), "label": np.array(NAMES)[LABELS]})
    table.to_csv(tmp_path / "l.csv", index=False, **options)
    run = untrained(tmp_path / "flat", labels=f"{tmp_path}/l.csv{pick}")
    assert run.data.classes == tuple(NAMES) and knn(run.folder) == 100


def test_what_a_table_leaves_out_or_labels_twice_is_only_trained_on(tmp_path, capsys):
    for number, pixels in enumerate(PICTURES):
        save(pixels, tmp_path / f"{number}.png")
    rows = [(number, NAMES[number % 3]) for number in range(30)] + [(0, "red")]
    pd.DataFrame(rows, columns=["image_id", "class"]).to_csv(tmp_path / "l.csv", index=False)
    with pytest.warns(UserWarning, match="0.png has several labels"):
        data = load(tmp_path, labels=tmp_path / "l.csv")
    assert "61 rows" in capsys.readouterr().err
    assert (data.train.labels == -1).sum() == 61 and data.test.labels.min() == 0


def test_a_no_break_space_makes_no_new_class(tmp_path):
    names = ["sea lion", "dog", "sea\N{NO-BREAK SPACE}lion"]
    for number, pixels in enumerate(PICTURES[:30]):
        save(pixels, tmp_path / f"flat/{number}.png")
    pd.DataFrame({"file": range(30), "label": names * 10}).to_csv(tmp_path / "labels.csv", index=False)
    assert load(tmp_path / "flat", labels=tmp_path / "labels.csv").classes == ("dog", "sea lion")


def test_a_table_that_cannot_be_joined_is_named(tmp_path, refused):
    for number in range(20):
        save(PICTURES[number], tmp_path / f"images/{('train', 'test')[number % 2]}/{number // 2}.png")
    for said, ids in {"names both train/0.png and test/0.png": range(10), "no row of": range(50, 60)}.items():
        pd.DataFrame({"id": ids, "label": LABELS[:10]}).to_csv(tmp_path / "l.csv", index=False)
        assert said in refused("train", "--data", tmp_path / "images", "--labels", tmp_path / "l.csv")


def test_tiny_imagenets_layout_needs_only_its_table(tiny_flags, tmp_path):
    root, lines = tmp_path / "tiny-imagenet", []
    for number, pixels in enumerate(PICTURES):
        if number < 60:
            save(pixels, root / f"train/n0{number % 3}/images/n0_{number}.png")
        else:
            save(pixels, root / f"val/images/val_{number}.png")
            save(blocks(number), root / f"test/images/test_{number}.png")
            lines.append(f"val_{number}.png\tn0{number % 3}\t0\t{number % 7}\t44\t62\n")
    (root / "val/val_annotations.txt").write_text("".join(lines))
    (root / "words.txt").write_text("n00\tbullfrog, Rana catesbeiana\nn01\tcrane\nn02\tcrane\nn03\tyak\n")
    flags = ["--data", str(root), "--labels", "val/val_annotations.txt", "--out", str(tmp_path / "run")]
    assert main(["train", *tiny_flags, *flags, "--no-evaluate"]) == 0
    with pytest.warns(UserWarning, match="test is not used"):
        run = bl.load(tmp_path / "run", class_names=root / "words.txt")
        assert knn(run) == 100 and len(run.data.train) == 60
    assert run.data.classes == ("bullfrog", "crane (n01)", "crane (n02)")
    assert sorted(run.data.test.names) == [f"val/images/{line.split()[0]}" for line in lines]


def test_two_datasets_are_matched_by_class_name(untrained, tmp_path):
    for number, pixels in enumerate(PICTURES):
        if number < 60 or number % 3:
            save(pixels, tmp_path / ("train" if number < 60 else "val") / NAMES[number % 3] / f"{number}.png")
    train, val = (ImageFolder(tmp_path / name) for name in ("train", "val"))
    assert knn(untrained((train, val))) == knn(untrained((Subset(train, range(60)), val))) == 100


def test_minus_one_is_no_class_unless_the_other_is_plus_one(untrained, capsys):
    hidden = np.where(np.arange(75) < 30, LABELS[:75], -1)
    given = {"x_train": PICTURES[:75], "y_train": hidden, "x_test": PICTURES[75:], "y_test": LABELS[75:]}
    for data, sizes in ((given, (75, 15)), ((PICTURES[:75], hidden), (69, 6))):
        run = untrained(data)
        assert "45 rows of" in capsys.readouterr().err
        assert (len(run.data.train), len(run.data.test)) == sizes and len(run.data.classes) == 3
        assert knn(run) == 100
    assert set(untrained((PICTURES, LABELS % 2 * 2 - 1)).data.classes) == {"-1", "1"}


@pytest.mark.parametrize(
    ("train", "test", "classes"),
    [
        ("train_images", "test_images", ()),
        ("train", "test1", ()),
        ("training_set/training_set/{}", "test_set/test_set/{}", tuple(NAMES)),
        ("seg_train/{}", "seg_test/{}", tuple(NAMES)),
    ],
)
def test_split_folders_may_have_longer_names(tmp_path, train, test, classes):
    for number in range(60):
        save(
            PICTURES[number],
            tmp_path / (train if number < 40 else test).format(NAMES[number % 3]) / f"{number}.png",
        )
    data = load(tmp_path)
    assert (len(data.train), len(data.test), data.classes) == (40, 20, classes)


def test_raw_files_are_named_and_change_nothing(untrained, tmp_path):
    for number in range(12):
        save(PICTURES[number], tmp_path / f"photos/{NAMES[number % 3]}/{number}.png")
    run = untrained(tmp_path / "photos")
    (tmp_path / "photos/negatives").mkdir()
    for name in ("a.CR2", "b.dng", "negatives/c.NEF"):
        (tmp_path / "photos" / name).touch()
    with pytest.warns(UserWarning, match=r"skipped a.CR2 \(and 2 more\) .* raw files"):
        assert load(tmp_path / "photos").test.names == run.data.test.names
    with pytest.warns(UserWarning, match="raw files"):
        assert len(bl.embed(run, tmp_path / "photos").names) == 12


def test_classes_that_sound_like_splits_are_classes(tmp_path):
    names = ("contest", "test_tube", "train_station", "valley")
    for number in range(20):
        save(PICTURES[number], tmp_path / names[number % 4] / f"{number}.png")
    assert load(tmp_path).classes == names


def test_stored_views_follow_the_rules_of_images(untrained):
    views = np.random.default_rng(0).normal(size=(90, 2, 8))
    arrays = {
        "views": views[:60],
        "labels": LABELS[:60],
        "test_views": views[57:],
        "test_labels": LABELS[57:],
    }
    with pytest.warns(UserWarning, match="3 of the 33 test images .* are also training images"):
        data = untrained(arrays | {"classes": NAMES}).data
    assert (len(data.train), len(data.test), data.classes) == (60, 30, tuple(NAMES))


@pytest.mark.parametrize("form", ["folder", "arrays", "views"])
def test_copies_stay_on_one_side(untrained, tmp_path, form):
    twice, labels = np.stack([blocks(number // 2) for number in range(120)]), np.arange(120) // 2 % 6
    for number, pixels in enumerate(twice):
        save(pixels, tmp_path / f"class{labels[number]}/{number}.png")
    views = {"views": twice[:, ::16, ::16].reshape(120, 1, -1).repeat(2, axis=1) / 255, "labels": labels}
    data = untrained({"folder": tmp_path, "arrays": (twice, labels), "views": views}[form]).data
    assert len(data.train) + len(data.test) == 120 and 12 <= len(data.test) <= 40
    assert set(data.train.hashes).isdisjoint(data.test.hashes) and len(set(data.test.hashes)) * 2 == len(
        data.test
    )


def test_a_run_keeps_its_test_set_when_files_come_and_go(untrained, tmp_path):
    def add(numbers):
        for number in numbers:
            save(blocks(number), tmp_path / f"class{number % 3}/{number}.png")

    add(range(90))
    run = untrained(tmp_path)
    scores, tested = bl.evaluate(run), run.data.test.names
    add(range(90, 99))
    shutil.move(tmp_path / tested[0], (tmp_path / tested[0]).with_name("renamed.png"))
    assert set(load(tmp_path).test.names) & set(run.data.train.names)  # a new split would leak
    for settings in ({}, {"probe_epochs": 2}, {"test_size": 50}):
        with pytest.warns(UserWarning, match="keeps its own test set, of which 18 of 18"):
            assert bl.evaluate(run.folder, **settings) == pytest.approx(scores, nan_ok=True)
    with pytest.warns(UserWarning, match="are also training images"):
        found = bl.evaluate(run.folder, data=tmp_path)["test_images"]
    assert found == len(set(load(tmp_path).test.hashes) - set(run.data.train.hashes))


RAMP = np.linspace(0, 1, 32)[None].repeat(32, 0)


@pytest.mark.parametrize(
    ("top", "kind"), [(1023, np.uint16), (4095, np.uint16), (16383, np.uint16), (4000, np.float32)]
)
@pytest.mark.parametrize("form", ["folder", "arrays", "pictures"])
def test_deep_images_are_scaled_by_the_range_of_their_set(untrained, tmp_path, top, kind, form):
    ramps = [(RAMP * top * (1 - number / 20)).astype(kind) for number in range(10)]
    for number, pixels in enumerate(ramps):
        save(pixels, tmp_path / f"{number}.tiff")
    run = untrained(
        {"folder": tmp_path, "arrays": np.stack(ramps), "pictures": list(map(Image.fromarray, ramps))}[form]
    )
    brightest = torch.cat([run.data.train.images, run.data.test.images]).amax(dim=(1, 2, 3)).sort().values
    assert brightest.tolist() == pytest.approx(
        [255 * (1 - number / 20) for number in range(9, -1, -1)], abs=1
    )
    dim = Image.fromarray((RAMP * top / 5).astype(kind))  # alone, it would get a smaller range
    assert bl.explain(run.folder, dim).image.max() == 51


def test_a_wide_picture_keeps_its_ends(untrained):
    wide = [np.concatenate([pixels, blocks(0), blocks(0), pixels], axis=1) for pixels in PICTURES]
    assert knn(untrained((list(map(Image.fromarray, wide)), LABELS))) == 100


def test_pictures_are_not_shrunk_before_their_size_is_known(untrained):
    stripes = [np.arange(64)[None, :, None] % 2 * pixels.repeat(2, 0).repeat(2, 1) for pixels in PICTURES]
    data = [Image.fromarray(pixels.astype(np.uint8)) for pixels in stripes], LABELS
    large = untrained(data, image_size=64)
    assert not large.data.train.images[:, :, ::2].any()
    assert torch.equal(untrained(data, frozen_from=large.folder).data.train.images, large.data.train.images)
    rows = bl.compare(
        {"small": {}, "large": {"image_size": 64}}, [0], data=data, epochs=0, probe_epochs=1
    ).rows
    assert rows.data_fingerprint[1] == large.data.fingerprint() and rows.test_fingerprint.nunique() == 1


def test_pictures_may_be_a_list_of_any_sizes_and_modes(untrained):
    mixed = [Image.fromarray(x).resize((20 + n, 25 + n)).quantize(16) for n, x in enumerate(PICTURES)]
    assert knn(untrained((mixed, LABELS))) == 100 and len(untrained(mixed).data.train) == 90


def test_hugging_face_datasets_and_items_that_are_dicts(untrained):
    import datasets

    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=NAMES)})

    def part(rows, labels=LABELS):
        columns = {"img": [Image.fromarray(x) for x in PICTURES[rows]], "label": labels[rows]}
        return datasets.Dataset.from_dict(columns, features=features)

    splits = {
        "train": part(slice(60)),
        "validation": part(slice(60, 81)),
        "test": part(slice(81, 90), LABELS * 0 - 1),
    }
    for data, tested in ((datasets.DatasetDict(splits), 21), (splits["train"], 12)):
        run = untrained(data)
        assert (run.data.classes, len(run.data.test), knn(run)) == (tuple(NAMES), tested, 100)
    assert (
        knn(untrained(torch.utils.data.StackDataset(image=PICTURES, label=LABELS, weight=LABELS / 2))) == 100
    )


@pytest.mark.parametrize(
    "labels", [np.eye(4)[LABELS] + np.eye(4)[3], [[0], [1, 2]] * 45], ids=["array", "lists"]
)
def test_several_labels_for_an_image_do_not_block_training(tiny, labels):
    with pytest.warns(UserWarning, match="several"):
        run = bl.train(tiny, data=(PICTURES, labels), epochs=1)
    assert run.finished and run.data.test.labels is None


@pytest.mark.parametrize("form", ["array", "tensor", "frame", "pair", "one-hot", "dict", "npz", "npy"])
def test_a_plain_matrix_is_one_view_of_each_image(tmp_path, form):
    matrix = np.random.default_rng(0).normal(size=(90, 8)).astype(np.float32)
    np.savez(tmp_path / "m.npz", embeddings=matrix, labels=LABELS)
    np.save(tmp_path / "m.npy", matrix)
    unlabelled = {"array": matrix, "tensor": torch.tensor(matrix), "frame": pd.DataFrame(matrix)}
    unlabelled["npy"] = tmp_path / "m.npy"
    labelled = {"pair": (matrix, LABELS), "one-hot": (matrix, np.eye(3)[LABELS]), "npz": tmp_path / "m.npz"}
    labelled["dict"] = {"features": matrix, "labels": LABELS}
    path = Path(objects.as_file((unlabelled | labelled)[form], bl.Config()))
    data = load(path)
    sizes = (72, 18) if form in labelled else (90, 0)
    assert archives.views_width(path) == 8 and (len(data.train), len(data.test)) == sizes
    for split in (data.train, data.test):
        rows = [int(name.partition("[")[2][:-1]) for name in split.names]
        assert np.array_equal(split.views, matrix[rows, None])
        assert np.array_equal(split.labels, LABELS[rows]) if form in labelled else split.labels is None
