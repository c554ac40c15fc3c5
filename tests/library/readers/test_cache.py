"""The one cache, and the copy of Python objects that training keeps."""

import filelock
import numpy as np
import pytest
import torch
from cases import square
from PIL import Image

import bayesncl_lite as bl
from bayesncl_lite.readers.cache import Store
from bayesncl_lite.system import disk_arrays

VALUES = torch.arange(24.0).view(4, 2, 3)
PICTURES, LABELS = np.stack([square(number) for number in range(30)]), np.arange(30) % 3
DAMAGE = {
    "cut": lambda old: old[: len(old) // 2],
    "zeroed": lambda old: old[: len(old) // 3] + bytes(len(old) // 3) + old[2 * (len(old) // 3) :],
    "empty": lambda old: b"",
}


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def read(numbers, computed, stop_at=None):
    def compute(places):
        for place in places:
            if numbers[place] == stop_at:
                raise KeyboardInterrupt
            computed.append(numbers[place])
            yield place, VALUES[numbers[place]].numpy()

    store, keys = Store("test", "a", (2, 3), np.float32), list(map(str, numbers))
    store.fill(keys, compute)
    return store.read(keys)


def test_each_array_is_computed_once_in_whatever_set_it_comes():
    computed = []
    read([0, 1], computed)[0] += 1  # must not reach the file
    assert torch.equal(read([3, 1, 3, 0], computed), VALUES[[3, 1, 3, 0]]) and computed == [0, 1, 3]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", ["rows.bin", "index.txt"])
def test_what_is_damaged_is_computed_again_once(data_folder, name, damage):
    read(range(4), [])
    (path,) = data_folder.rglob(name)
    path.write_bytes(damage(path.read_bytes())[:-1])
    first, second = [], []
    assert torch.equal(read(range(4), first), VALUES) and torch.equal(read(range(4), second), VALUES)
    assert first and not second


def test_stopped_work_resumes():
    computed = []
    with pytest.raises(KeyboardInterrupt):
        read(range(4), computed, stop_at=2)
    assert torch.equal(read(range(4), computed), VALUES) and computed == [0, 1, 2, 3]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_copy_of_given_arrays_is_made_again(tiny, data_folder, damage):
    first = bl.train(tiny, data=(PICTURES, LABELS), epochs=0).data
    (path,) = (data_folder / "given").rglob("*.npz")
    path.write_bytes(damage(path.read_bytes()))
    assert bl.train(tiny, data=(PICTURES, LABELS), epochs=0, seed=1).data.fingerprint() == first.fingerprint()


def test_looking_at_objects_leaves_no_copy(tiny_run, data_folder, tmp_path):
    bl.explain(tiny_run, Image.fromarray(PICTURES[0]))
    embedding = bl.embed(tiny_run, PICTURES)
    bl.report(bl.audit(embedding.z, LABELS), tmp_path / "report.html", images=PICTURES)
    assert not data_folder.exists()


def test_waiting_for_another_process_is_announced(tmp_path, monkeypatch, capsys):
    other = filelock.FileLock(tmp_path / disk_arrays.LOCK)
    other.acquire()
    monkeypatch.setattr(disk_arrays, "SILENT_WAIT", 0)
    monkeypatch.setattr(disk_arrays, "messages", other.release)  # it finishes as the line is printed
    with disk_arrays.filling(tmp_path):
        assert "Waiting for another process" in capsys.readouterr().out
