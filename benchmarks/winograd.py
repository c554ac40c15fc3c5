"""The `bayesncl` command, with fewer multiplications in training for 3 x 3 convolutions of small maps.

    python benchmarks/winograd.py study lasting

Maps of 4 x 4 take Winograd's method, and smaller ones leave out the products with the padding. That changes
only the rounding. It is for a CPU without bf16.
"""

import sys

import torch
from torch import Tensor, nn

from bayesncl_lite.cli import main

# Four outputs of a filter w of length three, from six products: OUTPUTS @ ((FILTER @ w) * (INPUTS @ x)).
INPUTS = [[0, -5, 0, 1], [-4, -4, 1, 1], [4, -4, -1, 1], [-2, -1, 2, 1], [2, -1, -2, 1], [4, 0, -5, 0]]
FILTER = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # in 24ths
OUTPUTS = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]

direct = nn.Conv2d.forward


def along_both_axes(transform: list[list[int]]) -> Tensor:
    return torch.kron(torch.tensor(transform), torch.tensor(transform)).float()


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """[N, C, 4, 4], padded with zeros, and [K, C, 3, 3] -> [N, K, 4, 4]."""
    count, channels = x.shape[:2]
    positions = x.permute(0, 2, 3, 1).reshape(count, 16, channels)
    inputs = along_both_axes(INPUTS).expand(count, -1, -1).bmm(positions)  # [N, 36, C]
    filters = along_both_axes(FILTER) / 24**2 @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    products = inputs.transpose(0, 1).bmm(filters.view(36, channels, -1))  # [36, N, K]
    outputs = along_both_axes(OUTPUTS).expand(count, -1, -1).bmm(products.transpose(0, 1))
    return outputs.view(count, 4, 4, -1).permute(0, 3, 1, 2)


def as_one_matrix(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """[N, C, S, S] with S at most 2, padded with zeros, and [K, C, 3, 3] -> [N, K, T, T]."""
    count, side = len(x), x.shape[2]
    taps = weight.permute(0, 2, 3, 1)  # [K, 3, 3, C]
    starts = range(1, 1 - side, -stride)  # for each output position, the tap that meets the first input
    matrix = torch.cat([taps[:, i : i + side, j : j + side].flatten(1) for i in starts for j in starts])
    outputs = x.permute(0, 2, 3, 1).flatten(1) @ matrix.T  # [N, T T K]
    return outputs.view(count, len(starts), len(starts), -1).permute(0, 3, 1, 2)


def forward(layer: nn.Conv2d, x: Tensor) -> Tensor:
    plain = layer.padding == layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    fits = layer.weight.shape[1:] == (x.shape[1], 3, 3) and layer.bias is None
    in_fp32 = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if layer.training and plain and fits and in_fp32:
        if x.shape[2:] == (4, 4) and layer.stride == (1, 1):
            return convolve(x, layer.weight)
        if x.shape[2:] in ((1, 1), (2, 2)) and layer.stride in ((1, 1), (2, 2)):
            return as_one_matrix(x, layer.weight, layer.stride[0])
    return direct(layer, x)


if __name__ == "__main__":
    nn.Conv2d.forward = forward  # type: ignore[method-assign, assignment]
    sys.exit(main())
