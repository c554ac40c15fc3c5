"""Pictures that are hard to read are read, or named."""

import shutil

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image, PngImagePlugin

import bayesncl_lite as bl
from bayesncl_lite.data import ReadingRules, scenes
from bayesncl_lite.readers import load_data, pictures

CASES = ROOT / "tests/data/cases"


def test_a_large_colour_profile_is_no_obstacle():
    (pixels,) = pictures.decode_all([CASES / "large-profile.png"], 32, ReadingRules())
    assert (pixels == (200, 60, 20)).all()
    assert PngImagePlugin.MAX_TEXT_CHUNK == 2**20  # Pillow's own limit, which the process keeps


def test_images_that_come_out_black_are_named_every_time(tmp_path, tiny_run):
    shutil.copy(CASES / "low-range-int32.tiff", tmp_path)
    Image.fromarray(np.full((8, 8), 60_000, np.uint16)).save(tmp_path / "bright.png")
    for index, image in enumerate(scenes.generate(5).images.numpy()):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    for read in [lambda: load_data(bl.Config(data=tmp_path))] * 2 + [lambda: bl.embed(tiny_run, tmp_path)]:
        with pytest.warns(UserWarning, match=r"^low-range-int32.tiff in \S+ is nearly black"):
            read()
    np.savez(tmp_path / "dark.npz", images=np.arange(9, dtype=np.uint8).repeat(64).reshape(9, 8, 8))
    with pytest.warns(UserWarning, match=r"\(and 8 more\) in \S+ is nearly black"):
        load_data(bl.Config(data=tmp_path / "dark.npz"))


def test_features_are_not_taken_for_images(tmp_path, refused):
    np.savez(tmp_path / "views.npz", np.random.default_rng(0).random((20, 2, 384)))
    assert "look like features" in refused("train", "--data", tmp_path / "views.npz")
