"""A picture gives the same pixels as a file, a PIL image or an array."""

import numpy as np
import pytest
import torch
from cases import scene, square
from PIL import Image

import bayesncl_lite as bl

PICTURES, LABELS = np.stack([square(number) for number in range(30)]), np.arange(30) % 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_phone_photo_is_upright_however_it_is_given(tiny_run, tmp_path, suffix):
    upright, exif = Image.new("RGB", (40, 48)), Image.Exif()
    upright.paste("white", (0, 0, 40, 24))
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / f"a{suffix}", exif=exif)
    by_name = bl.explain(tiny_run, path)
    assert by_name.image[:12].min() > 240 and by_name.image[-12:].max() < 15
    for image in (Image.open(path), Image.open(path).convert("RGB")):
        for _ in range(2):  # the caller's image stays as it was
            assert torch.equal(bl.explain(tiny_run, image).image, by_name.image)
        torch.testing.assert_close(bl.embed(tiny_run, [image]).z, by_name.encoding.z)


def test_a_jpeg_of_200_megapixels_is_read(tiny_run, tmp_path):
    Image.new("L", (16_320, 12_240), 120).save(tmp_path / "a.jpg")
    assert (bl.explain(tiny_run, tmp_path / "a.jpg").image == 120).all()


def test_a_jpeg_beyond_the_limit_is_refused(tiny_run, tmp_path):
    Image.new("L", (258, 258)).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(b"\x01\x02\x01\x02", b"\x40\x00\x40\x00", 1))  # its size
    with pytest.raises(bl.UserError, match="more than 250,000,000 pixels"):
        bl.explain(tiny_run, path)


SCALES = {"0 to 1": PICTURES / 255, "0 to 255": PICTURES / 1, "16 bits": PICTURES.astype(np.uint16) * 257}


@pytest.mark.parametrize(
    ("trained", "given"),
    [("0 to 1", "0 to 255"), ("0 to 255", "0 to 1"), ("0 to 1", "16 bits"), ("16 bits", "0 to 1")],
)
def test_pictures_on_another_scale_than_the_runs_are_read_by_their_own(tiny, trained, given):
    run = bl.train(tiny, data=(SCALES[trained], LABELS), epochs=0)
    assert np.array_equal(bl.explain(run, SCALES[given][0]).image, PICTURES[0])
    torch.testing.assert_close(bl.embed(run, SCALES[given]).z, bl.embed(run, PICTURES).z)
    assert bl.evaluate(run, data=(SCALES[given][:, ::-1], LABELS))["knn_top1"] == 100


@pytest.mark.parametrize("form", [list, tuple])
def test_two_pictures_are_not_images_and_labels(tiny_run, form):
    grey = PICTURES[:2, ..., 0]
    for pictures, two in (
        (PICTURES[:2], torch.tensor(PICTURES[:2]).permute(0, 3, 1, 2) / 255),
        (PICTURES[:2], PICTURES[:2]),
        (grey, grey),
    ):
        torch.testing.assert_close(bl.embed(tiny_run, form(two)).z, bl.embed(tiny_run, pictures).z)
    assert bl.embed(tiny_run, form([grey, np.eye(2)])).labels == ["0", "1"]


def test_columns_of_a_hugging_face_dataset(tiny_run):
    import datasets

    table = datasets.Dataset.from_dict({"image": list(map(Image.fromarray, PICTURES)), "label": LABELS})
    torch.testing.assert_close(bl.embed(tiny_run, table["image"]).z, bl.embed(tiny_run, PICTURES).z)
    assert bl.embed(tiny_run, (table["image"], table["label"])).labels == list(map(str, LABELS))


def test_a_photograph_of_three_by_two_is_cropped_at_any_size(tiny_run, tmp_path):
    photo = Image.fromarray(scene(0, 3300, 2200))
    wanted = np.asarray(photo.resize((32, 32), box=(550, 0, 2750, 2200))).astype(int)
    for name, size in {"a.jpg": photo.size, "b.png": (500, 333), "c.png": (600, 400)}.items():
        photo.resize(size).save(tmp_path / name)
        assert np.abs(bl.explain(tiny_run, tmp_path / name).image.numpy() - wanted).mean() < 2


@pytest.mark.parametrize("shade", [0, 250, 255])
def test_a_figure_on_a_transparent_ground_stays_visible(tiny_run, shade):
    icon = np.full((32, 32, 4), shade, np.uint8)
    icon[..., 3] = 255 * (np.arange(32) < 10)
    seen = bl.explain(tiny_run, Image.fromarray(icon)).image
    assert (seen[:, :10] == shade).all() and (seen[:, 10:] == (0 if shade else 255)).all()
