"""Fixtures: a folder of scenes with awkward names, and a gated run on it."""

import pytest
from PIL import Image

import bayesncl_lite as bl
from bayesncl_lite.data import scenes

CLASSES = ('<b>bold & "quoted"', "=1+1", "$x^{ 007")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for index, image in enumerate(scenes.generate(45).images):
        (folder / CLASSES[index % 3]).mkdir(exist_ok=True)
        Image.fromarray(image.numpy()).save(folder / CLASSES[index % 3] / f"<i>{index}.png")
    return folder


@pytest.fixture(scope="module")
def run(photos, tiny_run, tmp_path_factory):
    return bl.train(tiny_run.config, data=photos, out=tmp_path_factory.mktemp("run"))
