"""The backbones that are trained from scratch."""

import torch
from torch import Tensor, nn

from ..config import Config

# The mean and standard deviation of red, green and blue.
PIXELS = {
    "plain": ((0.45, 0.45, 0.45), (0.25, 0.25, 0.25)),
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.247, 0.243, 0.261)),
    "cifar100": ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


def pixel_norm(config: Config) -> str:
    """The setting `normalisation`, with `auto` resolved: a CIFAR's own figures, or else ImageNet's."""
    if config.normalisation != "auto":
        return config.normalisation
    return config.data if config.data in PIXELS else "imagenet"


class Centre(nn.Module):
    """Bring pixels to about zero mean and unit variance."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        mean, std = torch.tensor(PIXELS[pixel_norm(config)])[..., None, None]  # [3, 1, 1] each
        self.mean, self.scale = nn.Buffer(mean, persistent=False), nn.Buffer(1 / std, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean).mul_(self.scale)


class AveragePositions(nn.Module):
    """[N, C, H, W] -> [N, C]. Unlike AdaptiveAvgPool2d's, its gradient keeps the input's layout."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_contiguous():
            return x.mean(dim=(2, 3))
        positions = x.permute(0, 2, 3, 1).flatten(1, 2)  # [N, H W, C]
        return positions.sum(dim=1) / positions.shape[1]


def resnet(config: Config) -> tuple[nn.Module, int]:
    """torchvision's, with the paper's stem for small images."""
    from torchvision import models  # slow to import

    resnet = models.get_model(config.backbone)
    width, resnet.fc = resnet.fc.in_features, nn.Identity()
    if config.image_size <= 64:
        resnet.conv1 = nn.Conv2d(3, 64, kernel_size=3, stride=1, padding=2, bias=False)
        resnet.maxpool = nn.Identity()
    return nn.Sequential(Centre(config), resnet), width


def stem(config: Config, width: int) -> list[nn.Module]:
    """[N, 3, 32, 32] -> [N, width, 8, 8]. Pooling comes before the norm, which then has a quarter to do."""
    return [
        Centre(config),
        nn.Conv2d(3, width, kernel_size=4, stride=2, padding=1, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
    ]


def small(config: Config) -> tuple[nn.Module, int]:
    """Three convolutions."""
    network = nn.Sequential(
        *stem(config, 32),
        nn.Conv2d(32, 64, kernel_size=3, padding=1, bias=False),
        nn.MaxPool2d(2),  # [N, 64, 4, 4]
        nn.BatchNorm2d(64),
        nn.ReLU(inplace=True),
        nn.Conv2d(64, 256, kernel_size=3, padding=1, bias=False),
        nn.BatchNorm2d(256),
        nn.ReLU(inplace=True),
        AveragePositions(),
        nn.BatchNorm1d(256, affine=False),
    )
    return network, 256


def small_uncentred(config: Config) -> tuple[nn.Module, int]:
    """Without the last norm, so that its features are non-negative, as a ResNet's are."""
    network, width = small(config)
    return network[:-1], width  # type: ignore[index]


def narrow_resnet(config: Config) -> tuple[nn.Module, int]:
    """ResNet-18's eight blocks at a quarter of their width, on 8 x 8 positions. A CPU can train it."""
    from torchvision.models.resnet import BasicBlock, conv1x1  # slow to import

    blocks = [BasicBlock(16, 16), BasicBlock(16, 16)]  # [N, 16, 8, 8]
    for width in (32, 64, 128):  # each halves the side
        shortcut = nn.Sequential(conv1x1(width // 2, width, stride=2), nn.BatchNorm2d(width))
        blocks += [BasicBlock(width // 2, width, 2, shortcut), BasicBlock(width, width)]
    for layer in (x for block in blocks for x in block.modules() if isinstance(x, nn.Conv2d)):
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")  # as torchvision does
    return nn.Sequential(*stem(config, 16), *blocks, AveragePositions()), 128
