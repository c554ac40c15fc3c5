"""The one cache, and the copy of Python objects that training keeps."""

import numpy as np
import pytest
import torch
from cases import square
from PIL import Image

import bayesncl_lite as bl
from bayesncl_lite.readers.old_cache import cached_array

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


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", ["*.bin", "index.json"])
def test_an_array_is_filled_once_and_again_when_damaged(data_folder, name, damage):
    fillings = []

    def read():
        return cached_array(
            "test", "a", VALUES.shape, np.float32, lambda: fillings.append(1) or VALUES.split(3)
        )

    read()[0] += 1  # must not reach the file
    assert torch.equal(read(), VALUES) and len(fillings) == 1
    (path,) = data_folder.rglob(name)
    path.write_bytes(damage(path.read_bytes()))
    assert torch.equal(read(), VALUES) and len(fillings) == 2 and len(list(data_folder.rglob("*.bin"))) == 1


def test_a_filling_that_fails_leaves_nothing(data_folder):
    with pytest.raises(ZeroDivisionError):
        cached_array("test", "a", (2, 1), np.float32, lambda: ([1 / n] for n in (1, 0)))
    assert {path.name for path in (data_folder / "cache/test/a").iterdir()} <= {".lock"}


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
