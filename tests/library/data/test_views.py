import pytest
import torch
import torchvision.transforms.v2.functional as TF
from scipy.stats import chisquare, ks_2samp
from torchvision.transforms import ColorJitter, RandomResizedCrop

from bayesncl_lite.data import views
from bayesncl_lite.data.pairs import Pairs

CPU = torch.device("cpu")


def with_torchvision(image, box, flip, factors, hue, slot, grey, sigma, size):
    x = TF.resized_crop(image.permute(2, 0, 1) / 255, *box.long().tolist(), [size, size], antialias=True)
    x = TF.horizontal_flip(x) if flip else x
    steps = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue)
    for index in slot.argsort():
        x = steps[index](x, [*factors.tolist(), hue.item()][index])
    x = TF.rgb_to_grayscale(x, 3) if grey else x
    return TF.gaussian_blur(x, [13, 13], [sigma.item()] * 2) if sigma else x


@pytest.mark.parametrize(("side", "size"), [(32, 32), (64, 24)])
def test_views_equal_torchvisions_at_the_same_parameters(side, size):
    images = torch.randint(256, (150, side, side, 3), dtype=torch.uint8)
    images[:10] = images[:10, ..., :1]  # grey pixels have no hue
    draws = views.draw(len(images), side, 0.08, 1.0, 0.5, CPU)
    want = torch.stack([with_torchvision(*row, size) for row in zip(images, *draws, strict=True)])
    got = views.apply(images, draws, size)
    torch.testing.assert_close(got, want, atol=1e-4, rtol=0)
    assert got.is_contiguous(memory_format=torch.channels_last)


def test_parameters_are_distributed_as_torchvisions():
    n, image = 3000, torch.empty(3, 32, 32)
    ours = views.draw(n, 32, 0.08, 1.0, 0.5, CPU)
    boxes = torch.tensor([RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(n)])
    colours = torch.tensor([ColorJitter.get_params(*[(0.2, 1.8)] * 3, (-0.2, 0.2))[1:] for _ in range(n)])
    jittered = ours.hue != 0
    columns = [*ours.box.T, *ours.factors[jittered].T, ours.hue[jittered], ours.sigma[ours.sigma > 0]]
    for mine, theirs in zip(columns, [*boxes.T, *colours.T, torch.empty(n).uniform_(0.1, 2)], strict=True):
        assert ks_2samp(mine, theirs, method="asymp").pvalue > 0.001
    rates = [x.float().mean().item() for x in (ours.flip, jittered, ours.grey, ours.sigma > 0)]
    assert rates == pytest.approx([0.5, 0.8, 0.2, 0.5], abs=0.03)
    orders = ours.slot.unique(dim=0, return_counts=True)[1]
    assert len(orders) == 24 and chisquare(orders).pvalue > 0.001


def test_every_view_has_its_own_draws(tiny):
    images = torch.randint(256, (1, 32, 32, 3), dtype=torch.uint8).repeat(32, 1, 1, 1)
    assert len(Pairs(images, tiny, CPU).views(torch.arange(32)).flatten(1).unique(dim=0)) == 64


def test_an_epoch_drops_the_short_batch_and_repeats_no_image(tiny):
    pairs = Pairs(torch.zeros(100, 32, 32, 3, dtype=torch.uint8), tiny, CPU)
    assert pairs.order(1).shape == (3, 32) and len(pairs.order(1).unique()) == 96
    assert not torch.equal(pairs.order(1), pairs.order(2))


@pytest.mark.parametrize(("side", "size"), [(32, 32), (64, 24)])
def test_bicubic_crops_equal_torchvisions(side, size):
    images = torch.randint(256, (40, side, side, 3), dtype=torch.uint8)
    draws = views.draw(40, side, 0.08, 0.0, 0.0, CPU)._replace(flip=torch.zeros(40, dtype=torch.bool))
    want = [
        TF.resized_crop(
            image.permute(2, 0, 1) / 255, *box.long().tolist(), [size, size], TF.InterpolationMode.BICUBIC
        )
        for image, box in zip(images, draws.box, strict=True)
    ]
    got = views.apply(images, draws, size, colour=False, blur=False, bicubic=True)
    torch.testing.assert_close(got, torch.stack(want).clamp(0, 1), atol=1e-4, rtol=0)
