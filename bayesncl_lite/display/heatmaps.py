"""Where a feature looks, found by covering parts of a picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..model import Encoder
from ..runs.encoding import backbone_features, head_stages

GRID = 8
GREY = 128
TINT = 0.6  # the heatmap's share of an overlay
SIDE = 256


def evidence(model: Encoder, images: Tensor, reach: int = 0) -> Tensor:
    """[N, K, GRID, GRID] for uint8 images [N, H, H, 3]: the fall in u when each cell is painted grey.

    The paint also covers the cells within `reach` of it. u comes before the ReLU, the scaling and the gate,
    so a feature whose gate is closed has a map too. A rise counts as zero.
    """
    cell = torch.arange(images.shape[1]) * GRID // images.shape[1]
    near = (cell - torch.arange(GRID)[:, None]).abs() <= reach  # [GRID, H]
    covers = (near[:, None, :, None] & near[None, :, None, :]).flatten(0, 1)  # [cells, H, H]
    covers = torch.cat([torch.zeros_like(covers[:1]), covers])  # the first covers nothing
    maps = []
    for image in images:
        h = backbone_features(model, torch.where(covers[..., None], GREY, image))
        (u,) = head_stages(model, h, ("u",))
        maps.append((u[0] - u[1:]).relu().T.unflatten(1, (GRID, GRID)))
    return torch.stack(maps)


def overlay(images: Tensor, maps: Tensor) -> Tensor:
    """uint8 images [N, H, H, 3] in grey under `maps` [N, GRID, GRID], from purple for 0 to yellow."""
    from matplotlib import colormaps  # slow to import

    heat = F.interpolate(maps[:, None], images.shape[1:3], mode="bilinear")[:, 0]
    heat = heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    colours = torch.from_numpy(colormaps["viridis"](heat.numpy(), bytes=True)[..., :3])
    return (TINT * colours + (1 - TINT) * images.float().mean(dim=3, keepdim=True)).round().byte()


def heatmap(model: Encoder, image: Tensor, feature: int) -> Tensor:
    """uint8 [SIDE, SIDE, 3] for one image [H, H, 3].

    It covers three cells by three at a time, since a good encoder hardly notices the loss of one.
    """
    large = F.interpolate(image.permute(2, 0, 1)[None].float(), SIDE, mode="bilinear").permute(0, 2, 3, 1)
    return overlay(large, evidence(model, image[None], reach=1)[:, feature])[0]
