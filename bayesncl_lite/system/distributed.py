"""Training under `torchrun`. With one process, everything here does nothing."""

import contextlib
import os
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import Tensor, nn


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextlib.contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the process group that torchrun describes, and yield this process's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def barrier() -> None:
    if world_size() > 1:
        dist.barrier()


def from_first(text: str) -> str:
    """The first process's `text`."""
    shared = [text]
    if world_size() > 1:
        dist.broadcast_object_list(shared)
    return shared[0]


def average(x: Tensor) -> Tensor:
    """The mean of x over processes."""
    if world_size() > 1:
        x = x / world_size()
        dist.all_reduce(x)
    return x


def gather(rows: Tensor) -> Tensor:
    """Every process's [n, K] rows as [world * n, K], with gradients."""
    parts = [torch.empty_like(rows) for _ in range(world_size())]
    dist.all_gather(parts, rows.detach().contiguous())
    # Every process computes the same loss, so the sum of their gradients for these rows is world times ours.
    parts[rank()] = rows.detach() + world_size() * (rows - rows.detach())
    return torch.cat(parts)


def share_batch_norm(model: nn.Module, device: torch.device) -> None:
    """On CUDA, take batch statistics over all processes. PyTorch has no such layer for CPUs.

    A frozen part is left alone: it takes no statistics, and the conversion would drop fused activations.
    """
    if world_size() > 1 and device.type == "cuda":
        for name, part in model.named_children():
            if part.training:
                setattr(model, name, nn.SyncBatchNorm.convert_sync_batchnorm(part))


def replicated(model: nn.Module, device: torch.device) -> nn.Module:
    """`model`, with its gradients averaged over processes."""
    return nn.parallel.DistributedDataParallel(model, device_ids=[device] if device.type == "cuda" else None)
