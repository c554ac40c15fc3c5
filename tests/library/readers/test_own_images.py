"""Folders and .npz files as people have them."""

import os
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import bayesncl_lite as bl
from bayesncl_lite.data import ReadingRules
from bayesncl_lite.readers import load_data, pictures
from bayesncl_lite.system import disk_arrays
from bayesncl_lite.system.locations import data_folder

RED = (200, 30, 30)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(os.fsencode(path)[-24:])).integers(0, 256, (20, 24, 3), np.uint8)
    (image or Image.fromarray(noise)).save(path, **options)
    return path


def fill(folder, **counts):
    for name, count in counts.items():
        for index in range(count):
            save(folder / name / f"{index}.png")
    return folder


def load(path, **settings):
    return load_data(bl.Config(data=path, **settings))


def all_names(data):
    return sorted(data.train.names + data.test.names)


def half_transparent():
    image = Image.new("P", (40, 40), 1)
    image.putpalette([*RED, 0, 0, 0])
    image.info["transparency"] = 1
    return image


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("a.JPG", Image.new("RGB", (300, 170), RED), RED),
        ("a.webp", Image.new("RGB", (9, 50), RED), RED),
        ("a.Bmp", Image.new("RGB", (1, 1), RED), RED),
        ("grey.png", Image.new("L", (40, 40), 90), (90, 90, 90)),
        ("bit.png", Image.new("1", (40, 40), 1), (255, 255, 255)),
        ("palette.gif", Image.new("RGB", (40, 40), RED).quantize(), RED),
        ("clear.png", half_transparent(), (255, 255, 255)),
        ("alpha.png", Image.new("RGBA", (40, 40), (0, 0, 0, 128)), (127, 127, 127)),
        ("grey-alpha.png", Image.new("LA", (40, 40), (0, 0)), (255, 255, 255)),
        ("cmyk.jpeg", Image.new("RGB", (40, 40), RED).convert("CMYK"), RED),
        ("deep.png", Image.fromarray(np.full((40, 40), 100 * 257, np.uint16)), (100, 100, 100)),
        ("deep.tiff", Image.fromarray(np.full((40, 40), 100 * 257, ">u2")), (100, 100, 100)),
        ("deep.pgm", Image.fromarray(np.full((40, 40), 100 * 257, np.uint16)), (100, 100, 100)),
        ("float.tif", Image.fromarray(np.full((40, 40), 0.4, np.float32)), (102, 102, 102)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_image_keeps_its_colour(tmp_path, name, image, colour):
    pixels = pictures.decode(save(tmp_path / name, image), 32, ReadingRules())
    assert pixels.shape == (32, 32, 3) and pixels.dtype == np.uint8
    assert np.abs(pixels.astype(int) - colour).max() <= 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    upright = Image.new("RGB", (160, 240))
    upright.paste("white", (0, 0, 160, 120))
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / f"a{suffix}", upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    pixels = pictures.decode(path, 32, ReadingRules())
    assert pixels[:12].min() > 240 and pixels[-12:].max() < 15


def test_class_folders_are_split_by_class_and_alike_for_every_seed(tmp_path):
    fill(tmp_path, cat=20, dog=5, train=2, yak=1)
    data = load(tmp_path)
    assert data.classes == ("cat", "dog", "train", "yak")
    assert data.train.labels.bincount().tolist() == [16, 4, 1, 1]
    assert data.test.labels.bincount().tolist() == [4, 1, 1]
    assert len(set(all_names(data))) == 28
    assert load(tmp_path, seed=7).test.names == data.test.names
    for name, image, label in zip(data.train.names, data.train.images, data.train.labels, strict=True):
        assert name.startswith(data.classes[label])
        assert np.array_equal(image, pictures.decode(tmp_path / name, 32, ReadingRules()))


@pytest.mark.parametrize(
    ("folders", "used"), [(["val"], "val"), (["Test"], "Test"), (["valid", "test"], "test")]
)
def test_split_folders_are_respected(tmp_path, folders, used):
    fill(tmp_path / "unzipped/train", a=3, b=3)
    for name in folders:
        fill(tmp_path / "unzipped" / name, b=2)
    data = load(tmp_path)
    assert len(data.train) == 6 and data.test.labels.tolist() == [1, 1]
    assert all(name.startswith(f"{used}/b/") for name in data.test.names)


def test_a_test_folder_without_labels_gives_way(tmp_path):
    fill(fill(tmp_path / "train", a=5, b=5).parent, test=3)
    with pytest.warns(UserWarning, match="test is not used"):
        assert [name[:5] for name in load(tmp_path).test.names] == ["train"] * 2
        fill(tmp_path / "val", a=1)
        assert load(tmp_path).test.names == ("val/a/0.png",)


@pytest.mark.filterwarnings("ignore:.*read as unlabelled", "error:.*no labels")
@pytest.mark.parametrize(
    "layout", [{".": 10}, {"2024/may": 4, "2024/june": 3, "2025/may": 3}, {".": 4, "a": 3, "b": 3}]
)
def test_an_unlabelled_folder_holds_nothing_out_and_gets_no_warning(tmp_path, tiny, layout):
    run = bl.train(tiny, data=fill(tmp_path / "photos", **layout), epochs=1)
    assert (len(run.data.train), len(run.data.test), len(run.history)) == (10, 0, 1)
    scores = {"active_ratio", "density", "gates_open", "passed", "blank", "collapsed", "kinds"}
    assert set(bl.evaluate(run.folder)) == scores and len(run.encode().g) == 10


@pytest.mark.filterwarnings("error")
def test_litter_is_ignored_and_odd_names_survive(tmp_path):
    fill(tmp_path, **{unicodedata.normalize("NFD", "crème brûlée"): 3, "b c": 3})
    clean = all_names(load(tmp_path))
    fill(tmp_path, **{".git": 1, "__MACOSX/b c": 1, "b c/@eaDir": 1, "b c/.ipynb_checkpoints": 1})
    (tmp_path / "empty").mkdir()
    (tmp_path / "b c/loop").symlink_to(tmp_path)
    for name in (".DS_Store", "b c/._0.png", "b c/Thumbs.db", "b c/desktop.ini", "README.txt"):
        (tmp_path / name).write_text("litter")
    data = load(tmp_path)
    assert data.classes == ("b c", "crème brûlée") and all_names(data) == clean


def test_unreadable_images_are_named_each_time_and_change_nothing(tmp_path):
    clean = load(fill(tmp_path, a=6, b=6))
    (tmp_path / "a/empty.jpg").touch()
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/0.png").read_bytes()[:200])
    (tmp_path / "b/gone.png").symlink_to(tmp_path / "nowhere")
    for _ in range(2):
        with pytest.warns(UserWarning) as caught:
            data = load(tmp_path)
        assert sorted(str(w.message).split()[1] for w in caught) == ["a/cut.png", "a/empty.jpg", "b/gone.png"]
    assert data.test.names == clean.test.names and data.fingerprint() == clean.fingerprint()


def test_images_are_decoded_once_and_again_when_they_change(tmp_path, monkeypatch):
    first = load(fill(tmp_path, a=5, b=5))
    listing, pixels = sorted(tmp_path.rglob("*")), first.train.images.clone()
    first.train.images[0] += 1  # must not reach the cache
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "decode", None)
        second = load(tmp_path)
    assert torch.equal(second.train.images, pixels) and sorted(tmp_path.rglob("*")) == listing

    save(tmp_path / first.train.names[3], Image.new("RGB", (8, 8), RED))
    changed = load(tmp_path)
    assert changed.train.images[3, 0, 0].tolist() == list(RED)
    assert changed.fingerprint() != first.fingerprint()
    assert torch.equal(second.train.images, pixels)
    (tmp_path / first.train.names[3]).unlink()
    assert len(all_names(load(tmp_path))) == 9


def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))
    pixels = load(fill(tmp_path / "images", a=5, b=5)).train.images.clone()
    labels = load(tmp_path / "images").train.labels
    for name, damage in (
        ("rows.bin", lambda old: b"{"),
        ("rows.bin", lambda old: bytes(len(old))),
        ("index.txt", lambda old: b"{"),
        ("*.json", lambda old: b"{"),
        ("*.json", lambda old: old.replace(b"[1, ", b"[2, ")),
    ):
        (path := next(data_folder().rglob(name))).write_bytes(damage(path.read_bytes()))
        train = load(tmp_path / "images").train
        assert torch.equal(train.images, pixels) and torch.equal(train.labels, labels)


def test_a_changed_folder_is_noticed_by_its_run(tmp_path, tiny):
    settings = {"data": fill(tmp_path / "images", a=5, b=3), "out": tmp_path / "run", "epochs": 1}
    assert bl.evaluate(bl.train(tiny, **settings))["test_images"] == 2
    save(tmp_path / "images/a/new.png")
    with pytest.raises(bl.UserError, match="other images"):
        bl.train(tiny, **settings)
    with pytest.warns(UserWarning, match="changed since training"):
        bl.evaluate(tmp_path / "run")


def test_classes_picks_folders(tmp_path):
    for split in ("train", "val"):
        fill(tmp_path / "all" / split, **{"n01/images": 2, "n02/images": 2, "n03/images": 2})
    chosen = tmp_path / "classes.txt"
    chosen.write_bytes("\ufeffn03 \r\n\r\nn01\r\n".encode())
    data = load(tmp_path / "all", classes=chosen)
    assert (data.classes, len(data.train), len(data.test)) == (("n01", "n03"), 4, 4)
    chosen.write_text("n01\nn09\n")
    with pytest.raises(bl.UserError, match="no images of class n09"):
        load(tmp_path / "all", classes=chosen)
    with pytest.raises(bl.UserError, match="scenes is not a folder"):
        load("scenes", classes=chosen)


def test_large_images_keep_a_margin_and_train(tmp_path, tiny):
    assert load(fill(tmp_path, a=3, b=3), image_size=224).train.images.shape == (4, 256, 256, 3)
    run = bl.train(tiny, data=tmp_path, image_size=70, epochs=1, probe_views=True)
    assert run.data.test.images.shape[1] == 80
    with torch.no_grad():
        torch.testing.assert_close(
            run.encode().h, run.model(run.data.test.images[:, 5:75, 5:75].permute(0, 3, 1, 2) / 255).h
        )
    assert bl.evaluate(run)["linear_top5"] == 100  # of two classes


def test_a_holdout_keeps_the_shares_of_unbalanced_classes(tmp_path):
    data = load(fill(tmp_path, a=30, b=10), holdout=8)
    assert data.test.labels.bincount().tolist() == [6, 2]
    assert not set(data.test.names) & set(data.train.names)


def test_folders_that_cannot_be_used_are_refused(tmp_path, refused):
    assert "holds no images" in refused("train", "--data", tmp_path)
    assert "too few readable images" in refused("train", "--data", fill(tmp_path, a=1, b=1))
    assert "folder of images or a file that ends in .npz" in refused("train", "--data", tmp_path / "a/0.png")
    for side in (9_000, 10_000, 14_000):  # below Pillow's own warning, above it, and above its error
        save(tmp_path / "a/huge.png", Image.new("1", (side, side)), compress_level=1)
        assert "huge.png has more than 80,000,000 pixels" in refused("train", "--data", tmp_path)


def test_a_full_disk_is_foreseen(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(".")._replace(free=9))
    with pytest.raises(bl.UserError, match="larger disk"):
        load(fill(tmp_path, a=3, b=3))


def test_large_selections_go_to_disk_and_are_the_same(tmp_path, monkeypatch):
    settings = {"holdout": 4, "train_size": 6}
    in_memory = load(fill(tmp_path, a=10, b=10), **settings)
    monkeypatch.setattr(disk_arrays, "IN_MEMORY_BYTES", 1_000)
    on_disk = load(tmp_path, **settings)
    assert torch.equal(on_disk.train.images, in_memory.train.images)
    assert not on_disk.train.images.untyped_storage().resizable()  # torch does not own the memory


MEMORY_SCRIPT = """
import PIL.Image, scipy.sparse.csgraph, sys, torch, bayesncl_lite as bl
from bayesncl_lite.data import pairs
from bayesncl_lite.readers import load_data
from bayesncl_lite.system import disk_arrays
disk_arrays.IN_MEMORY_BYTES = pairs.RESIDENT_BYTES = 2**20
def own():
    return 1024 * next(int(line.split()[1]) for line in open("/proc/self/status") if "RssAnon" in line)
PIL.Image.init()  # loading its plugins is no cost of the images
before = own()
config = bl.Config(data=sys.argv[1], image_size=224, holdout=100, train_size=1_000, compile=False)
data = load_data(config)
source = pairs.Pairs(data.train.images, config, torch.device("cpu"))
assert all(image.any() for image in source.source)
print((own() - before) / data.train.images.nbytes)
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's memory counters")
def test_images_stay_out_of_the_memory_of_the_process(tmp_path):
    # Enough images that the 10 to 20 MB which malloc keeps after any work cannot decide the result.
    np.savez(tmp_path / "many.npz", images=np.random.default_rng(0).integers(1, 256, (1_300, 4, 4), np.uint8))
    command = [sys.executable, "-c", MEMORY_SCRIPT, tmp_path / "many.npz"]
    environment = os.environ | {"BAYESNCL_DATA": str(tmp_path)}
    assert float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout) < 0.2


IMAGES = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), np.uint8)
LABELS = np.arange(20) % 2


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES.transpose(0, 3, 1, 2), "y": LABELS[:, None]},
        {"images": IMAGES / 255, "labels": LABELS.astype(float)},
        {"images": IMAGES.astype(np.int64), "labels": LABELS + 7},
        {"images": IMAGES.astype(np.uint16) * 257, "labels": np.array(["a", "b"])[LABELS]},
        {"arr_0": np.asfortranarray(IMAGES), "arr_1": LABELS},
    ],
)
def test_arrays_in_any_usual_form_give_the_same_data(tmp_path, arrays):
    np.savez(tmp_path / "plain.npz", images=IMAGES, labels=LABELS)
    np.savez_compressed(tmp_path / "other.npz", **arrays)
    plain, other = load(tmp_path / "plain.npz"), load(tmp_path / "other.npz")
    assert plain.test.labels.bincount().tolist() == [2, 2]
    rows = [int(name[7:-1]) for name in plain.train.names]
    assert np.array_equal(other.train.images, IMAGES[rows])
    assert np.array_equal(other.train.labels, LABELS[rows])


def test_an_npz_keeps_its_own_split_and_class_order(tmp_path):
    grey = IMAGES[:, :28, :28, 0]
    np.savez(
        tmp_path / "a.npz",
        x_train=grey,
        y_train=LABELS,
        x_test=grey[:3, ::-1],
        y_test=LABELS[:3],
        classes=["z", "a"],
    )
    data = load(tmp_path / "a.npz")
    assert data.classes == ("z", "a") and data.test.labels.tolist() == [0, 1, 0]
    assert data.train.images.shape == (20, 32, 32, 3)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": IMAGES}, "needs an array named images"),
        ({"images": IMAGES, "labels": LABELS[:7]}, r"20 images but labels is shaped \[7\]"),
        ({"images": IMAGES.reshape(20, -1)}, "must be numbers shaped"),
        ({"images": IMAGES / 128 - 1}, "undo any normalisation"),
        ({"images": IMAGES, "labels": LABELS / 2}, "class numbers or names"),
        ({"images": IMAGES, "labels": LABELS, "classes": ["one"]}, "not among its 1 classes"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "never unpickled"),
        ({"images": IMAGES.astype(object)}, "never unpickled"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(bl.UserError, match=message):
        load(tmp_path / "a.npz")


def test_a_truncated_npz_is_refused(tmp_path):
    np.savez(path := tmp_path / "a.npz", images=IMAGES)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(bl.UserError, match="truncated"):
        load(path)
