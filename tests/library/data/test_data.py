import hashlib
import http.server
import io
import json
import pickle
import tarfile
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.datasets import CIFAR100

import bayesncl_lite as bl
from bayesncl_book.studies import records
from bayesncl_lite.cli import main
from bayesncl_lite.data import Split, cifar, scenes
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs import evaluation


@pytest.fixture
def empty_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))
    (tmp_path / "data").mkdir(exist_ok=True)
    return tmp_path / "data"


def test_scenes_are_seeded_and_have_the_prevalence_asked_for():
    made = scenes.generate(2000, 0.8)
    assert torch.equal(made.images[:600], scenes.generate(600, 0.8).images)
    assert not torch.equal(scenes.generate(10, seed=0).images, scenes.generate(10, seed=1).images)
    assert made.labels.bincount().tolist() == [200] * 10
    assert (made.backgrounds.bincount(minlength=5) / 2000).tolist() == pytest.approx(
        [0.8, 0.05, 0.05, 0.05, 0.05], abs=0.03
    )


@pytest.mark.parametrize("prevalence", [1.5, -0.1, float("nan")])
def test_impossible_prevalence_is_refused(prevalence):
    with pytest.raises(bl.UserError, match="background"):
        scenes.generate(10, prevalence)


@pytest.mark.parametrize("size", [1, 7, 10, 95])
def test_subsets_of_any_size_are_balanced(size):
    labels = torch.arange(10).repeat_interleave(20)
    chosen = (
        Split(torch.zeros(200, 2, 2, 3, dtype=torch.uint8), labels).subset(size).labels.bincount(minlength=10)
    )
    assert chosen.sum() == size and chosen.max() - chosen.min() <= 1


def test_a_holdout_is_neither_trained_on_nor_the_test_split(tiny):
    held, plain = load_data(tiny.replace(holdout=50)), load_data(tiny)
    splits = torch.cat([held.train.images, held.test.images, plain.test.images])
    assert len(held.test) == 50 and len(splits.flatten(1).unique(dim=0)) == len(splits)


def test_absent_cifar_gives_the_download_command(empty_data_folder, refused):
    assert "bayesncl download cifar10" in refused("train", "--data", "cifar10")
    assert bl.default_data() == "scenes"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server with a tiny archive in CIFAR-100's layout, which stands for both hosts."""
    pixels = np.random.default_rng(0).integers(256, size=(4, 3072), dtype=np.uint8)
    files = dict.fromkeys(("train", "test"), pickle.dumps({"data": pixels, "fine_labels": [0, 1, 0, 1]}))
    files["meta"] = pickle.dumps({"fine_label_names": ["apple", "bee"]})
    archive = tmp_path / CIFAR100.filename
    with tarfile.open(archive, "w:gz") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{CIFAR100.base_folder}/{name}")
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))

    whole, host = (
        archive.read_bytes(),
        SimpleNamespace(mirror="whole", original="whole", asked=[], pixels=pixels),
    )

    class Host(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name, wanted = self.path.split("/")[1], int(self.headers.get("Range", "=0-").split("=")[1][:-1])
            host.asked.append((name, wanted))
            if (mood := getattr(host, name)) == "gone":
                return self.send_error(404)
            if not self.headers["User-Agent"].startswith("bayesncl"):
                return self.send_error(403)
            if mood == "page":
                self.send_response(200)
                self.end_headers()
                return self.wfile.write(b"<html>Too many requests</html>")
            body = whole[wanted * (mood != "no ranges") :]
            self.send_response(200 if len(body) == len(whole) else 206)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(
                {"cut": body[:1000], "silent": body[:500], "wrong": body[:9] + body[:8:-1]}.get(mood, body)
            )
            time.sleep(0.5 * (mood == "silent"))

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        monkeypatch.setattr(cifar, "MIRROR", f"http://127.0.0.1:{server.server_port}/mirror/")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        md5 = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
        replacements = {
            "url": f"http://127.0.0.1:{server.server_port}/original/{archive.name}",
            "tgz_md5": hashlib.md5(archive.read_bytes()).hexdigest(),
            "train_list": [["train", md5["train"]]],
            "test_list": [["test", md5["test"]]],
            "meta": CIFAR100.meta | {"md5": md5["meta"]},
        }
        for name, value in replacements.items():
            monkeypatch.setattr(CIFAR100, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield host
        server.shutdown()


def test_download_then_read(empty_data_folder, mirror):
    assert main(["download", "cifar100"]) == 0
    data = load_data(bl.Config(data="cifar100"))
    assert data.classes == ("apple", "bee")
    assert np.array_equal(data.train.images.permute(0, 3, 1, 2).flatten(1), mirror.pixels)
    assert main(["download", "cifar100"]) == 0 and mirror.asked == [("mirror", 0)]
    (empty_data_folder / CIFAR100.filename).unlink()  # the workflow's cache holds only the unpacked files
    assert main(["download", "cifar100"]) == 0 and mirror.asked == [("mirror", 0)]
    (empty_data_folder / CIFAR100.base_folder / "test").write_text("damaged")
    assert main(["download", "cifar100"]) == 0 and len(load_data(bl.Config(data="cifar100")).test) == 4


@pytest.mark.parametrize(
    ("first", "second", "start"),
    [
        ("gone", "whole", 0),
        ("wrong", "whole", 0),
        ("cut", "whole", 999),
        ("cut", "no ranges", 999),
        ("silent", "whole", 499),
    ],
)
def test_the_original_host_takes_over_where_the_mirror_stopped(
    empty_data_folder, mirror, monkeypatch, capsys, first, second, start
):
    monkeypatch.setattr(cifar, "TIME_OUT", 0.3 if first == "silent" else 30)
    mirror.mirror, mirror.original = first, second
    assert main(["download", "cifar100"]) == 0 and mirror.asked == [("mirror", 0), ("original", start)]
    assert len(load_data(bl.Config(data="cifar100")).train) == 4
    assert f"Trying {CIFAR100.url}, which can take an hour" in capsys.readouterr().err


@pytest.mark.parametrize(("second", "fault"), [("gone", "404"), ("page", "not an archive")])
def test_a_failed_download_is_named_and_goes_on(empty_data_folder, mirror, capsys, second, fault):
    mirror.mirror, mirror.original = "cut", second
    assert main(["download", "cifar100"]) == 2 and not cifar.is_present("cifar100")
    assert fault in capsys.readouterr().err.splitlines()[-1]
    mirror.mirror = "whole"
    assert main(["download", "cifar100"]) == 0 and mirror.asked[-1] == ("mirror", 999)


def test_a_shuffled_superset_of_cifar_gives_the_books_images_in_its_order(empty_data_folder, monkeypatch):
    ours, others = scenes.generate(60), scenes.generate(40, seed=5)
    ours = ours.take(torch.tensor([*range(59), 9]))  # CIFAR-100 holds a few images twice
    listed = np.frombuffer(b"".join(cifar.hashes(ours)), np.uint8).reshape(60, -1)
    monkeypatch.setattr(cifar, "HASHES", empty_data_folder / "hashes.npz")
    np.savez(cifar.HASHES, cifar10_train=listed, cifar10_test=listed[:20])
    order = torch.randperm(100)
    images, labels = (
        torch.cat([getattr(s, part) for s in (ours, others)])[order] for part in ("images", "labels")
    )

    def official(images):
        splits = {
            f"{s}_{k}": v for s in ("train", "test") for k, v in (("images", images), ("labels", labels))
        }
        np.savez(empty_data_folder / "cifar10.npz", **splits, classes=scenes.OBJECTS)
        return load_data(bl.Config(data="cifar10", train_size=60))

    data = official(images)
    assert torch.equal(data.train.images, ours.images) and torch.equal(
        data.test.images[:20], ours.images[:20]
    )
    assert len(data.test) == 100

    run = bl.train(data="cifar10", epochs=0, out=empty_data_folder / "run")
    assert torch.equal(bl.load(run.folder).data.train.images[:60], ours.images)
    del run.manifest["book_order"]  # as the first release wrote it
    run.manifest["format_version"] = 1
    (run.folder / "run.json").write_text(json.dumps(run.manifest))
    assert torch.equal(bl.load(run.folder).data.train.images, images)
    scored = []
    with monkeypatch.context() as patch:
        patch.setattr(
            evaluation, "_scores", lambda model, data, *rest: scored.append(data) or {"collapsed": 0}
        )
        bl.evaluate(run.folder, probe_epochs=1)
    assert torch.equal(scored[0].train.images, images)
    with pytest.warns(UserWarning, match="lacks .* of the book's"):
        official(images.flip(2))


@pytest.mark.parametrize("name", cifar.NAMES)
def test_the_cifar_at_hand_gives_the_images_of_the_records(name):
    if not cifar.is_present(name):
        pytest.skip(f"{name} is not downloaded")
    rows = records.read("main", "lite").query("dataset == @name")
    assert {load_data(bl.Config.preset("lite", data=name)).fingerprint()} == set(rows.data_fingerprint)


def test_a_hand_made_cifar_may_be_in_any_documented_form(empty_data_folder):
    made, path = scenes.generate(20), empty_data_folder / "cifar10.npz"
    images, labels = made.images.permute(0, 3, 1, 2), made.labels[:, None]
    np.savez(path, train_images=images, train_labels=labels, test_images=images, test_labels=labels)
    data = load_data(bl.Config(data="cifar10"))
    assert torch.equal(data.train.images, made.images) and torch.equal(data.test.labels, made.labels)
