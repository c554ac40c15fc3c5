import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from browsers import browser, lab, lab_server  # noqa: F401
from hypothesis import settings

import bayesncl_lite as bl
from bayesncl_lite.data import scenes
from bayesncl_lite.system.locations import data_folder

ROOT = Path(__file__).parent.parent
TINY = {
    "train_size": 128,
    "test_size": 100,
    "batch_size": 32,
    "epochs": 3,
    "hidden": 32,
    "dimensions": 16,
    "probe_epochs": 2,
    "device": "cpu",
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# These start first, so that no worker is left alone with a long file at the end.
SLOW = ("test_book", "test_site", "jupyterlab", "test_devices", "test_studies", "test_limits", "test_install")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A worker takes a whole group: a file, or all the tests that share the one JupyterLab."""

    def group(item):
        return "jupyterlab" if "lab_server" in item.fixturenames else item.path.stem

    items.sort(key=lambda item: SLOW.index(group(item)) if group(item) in SLOW else len(SLOW))
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(group(item)))


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A temporary folder that all test processes share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def scratch_data_folder(scratch):
    """A data folder with the user's CIFAR and none of their runs, so that everything is really trained."""
    folder = scratch / "data"
    folder.mkdir(exist_ok=True)
    for source in data_folder().glob("cifar*"):
        if not (folder / source.name).exists():
            try:
                (folder / source.name).symlink_to(source.resolve())
            except FileExistsError:  # another worker got there first
                continue
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BAYESNCL_DATA", str(folder))
        yield folder


@pytest.fixture(scope="session")
def expected():
    """Small inputs, with the values that the authors' released code gives for them."""
    return json.loads((ROOT / "tests/data/expected.json").read_text())


@pytest.fixture
def tiny():
    """Settings that train in well under a second."""
    return bl.Config.preset("smoke", **TINY)


@pytest.fixture
def tiny_flags():
    return [part for name, value in TINY.items() for part in ("--" + name.replace("_", "-"), str(value))]


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, scratch_data_folder):
    """A finished BayesNCL run on scenes. Do not change it."""
    return bl.train(out=tmp_path_factory.mktemp("run"), progress=False, **TINY)


@pytest.fixture
def archive_run(tiny, tmp_path, monkeypatch):
    """A run in `run`, trained on `train.npz`, beside `new.npz`. Their folder is the working directory."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train.npz", "new.npz")):
        made = scenes.generate(60, seed=seed)
        np.savez(name, images=made.images, labels=made.labels)
    return bl.train(tiny, data="train.npz", out="run")


@pytest.fixture
def refused(capsys):
    """Run the command line on bad input, and return its one line of complaint."""
    from bayesncl_lite.cli import main

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 2
        out, err = capsys.readouterr()
        assert out == "" and err.count("\n") == 1, (out, err)
        return err

    return run


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stop_after(epoch):
    """A hook that interrupts training, as Ctrl-C does."""

    def hook(row):
        if row["epoch"] == epoch:
            raise KeyboardInterrupt

    return hook


@pytest.fixture
def forgetting_parts(monkeypatch):
    from bayesncl_lite import config
    from bayesncl_lite.parts import registry

    names, pretrained = {kind: list(each) for kind, each in config.PARTS.items()}, set(config.PRETRAINED)
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(bl.gates, "GATES", dict(bl.gates.GATES))
    yield
    for kind, each in config.PARTS.items():
        each[:] = names[kind]
    config.PRETRAINED.intersection_update(pretrained)
