"""Two functions of the method with their gradients written out, for the compiler.

Left to itself it evaluates GELU eight times a step, and misses that the similarities are symmetric.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class NonNegative(torch.autograd.Function):
    """`gates.non_negative`."""

    @staticmethod
    def forward(context: Any, u: Tensor) -> Tensor:
        context.save_for_backward(u)
        return F.relu(u)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return torch.ops.aten.gelu_backward(gradient, *context.saved_tensors)


def partner_loss(z: Tensor, temperature: float) -> Tensor:
    """`losses.partner_loss` of rows [2N, K], in two matrix products where autograd takes three."""
    fixed, rows = z.detach(), torch.arange(len(z), device=z.device)
    partners = fixed.roll(len(z) // 2, dims=0)
    logits = (fixed @ fixed.T).to(z.dtype) * (1 / temperature)  # [2N, 2N]
    logits = logits.masked_fill(rows[:, None] == rows, -math.inf)
    top = logits.amax(dim=1, keepdim=True)
    weights = (logits - top).exp()
    total = weights.sum(dim=1, keepdim=True)
    loss = (top + total.log()).mean() - (fixed * partners).sum(dim=1).mean() / temperature
    chances = weights * total.reciprocal()
    gradient = ((chances + chances.T) @ fixed - 2 * partners) * (1 / (temperature * len(z)))  # [2N, K]
    return loss + ((z - fixed) * gradient).sum()
