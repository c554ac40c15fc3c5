"""Choose the device and the precision, and compile where that works."""

import contextlib
import ctypes
import functools
import importlib
import os
import platform
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from .errors import UserError

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """`auto` prefers CUDA, then MPS, then the CPU. It passes over a GPU that this torch cannot use."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        if cause := _why_unavailable(torch.device(name)):
            warnings.warn(
                f"this build of torch cannot use the GPU, so the CPU is used: {cause}", stacklevel=2
            )
            name = "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UserError(f"device must be auto, cpu, mps, cuda or cuda:N; got {name!r}") from None
    present = {
        "cpu": True,
        "cuda": (device.index or 0) < torch.cuda.device_count(),
        "mps": torch.backends.mps.is_available(),
    }
    if not present.get(device.type, False):
        raise UserError(f"device {name} is not available here; try --device auto")
    if cause := _why_unavailable(device):
        raise UserError(f"this build of torch cannot use {name}: {cause}")
    return device


def _why_unavailable(device: torch.device) -> str:
    """Why nothing computes there. torch lists a GPU as available even if it has no kernels for it."""
    if device.type == "cuda" and device.index is None and "LOCAL_RANK" in os.environ:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    try:
        torch.ones(1, device=device).add(1).cpu()
    except RuntimeError as error:
        return str(error).strip().splitlines()[0]
    return ""


def layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS batch norm's backward pass fails with it (pytorch issue 175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Without waiting only on CUDA: MPS may read a temporary after it is freed (pytorch issue 189690)."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware is faster in it, fp16 on older GPUs, and fp32 otherwise."""
    if name == "auto":
        if device.type == "cuda":
            name = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        else:
            name = "bf16" if device.type == "cpu" and _faster_in_bf16() else "fp32"
    if name == "fp16" and device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if name == "bf16" else torch.float32


def _faster_in_bf16() -> bool:
    """Intel's processors need AMX for that. Without it, as in some virtual machines, bf16 is the slower."""
    helped = "Intel" not in _processor() or torch.cpu._is_amx_tile_supported()
    return helped and torch.cpu._is_avx512_bf16_supported()


def precision_name(name: str, device: torch.device) -> str:
    """What `choose_precision` gives, as the records write it."""
    return str(choose_precision(name, device)).removeprefix("torch.")


@contextlib.contextmanager
def tuned(device: torch.device) -> Iterator[None]:
    """Process-wide settings for many steps of one shape, undone afterwards.

    glibc keeps up to 1 GB of freed memory. Otherwise every step pays again for its activations' page faults.
    """
    libc = ctypes.CDLL("libc.so.6") if device.type == "cpu" and platform.libc_ver()[0] == "glibc" else None
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    benchmark = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = benchmark or device.type == "cuda"
    if libc:
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**30)
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        if libc:  # the two thresholds are then where glibc's own adjustment ends
            libc.mallopt(trim_threshold, 2**26)
            libc.malloc_trim(0)


@contextlib.contextmanager
def within_memory(settings: str) -> Iterator[None]:
    """Turn a failed allocation into one line that names the `settings` to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise UserError(f"there is not enough memory; lower {settings}") from None
        raise


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Torch as it starts, whatever the caller has set for gradients, autocast or new tensors."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device() != CPU:
            stack.enter_context(CPU)
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield


def autocast(device: torch.device, dtype: torch.dtype) -> contextlib.AbstractContextManager:
    if dtype == torch.float32:
        return contextlib.nullcontext()
    # Inside a caller's autocast the cache of cast weights is never emptied, so it would go stale.
    return torch.autocast(device.type, dtype, cache_enabled=False)


@contextlib.contextmanager
def seeded(device: torch.device, *seed: int) -> Iterator[None]:
    """Seed the CPU and `device`, no other, from a tuple of integers. Their states come back afterwards."""
    number = int(np.random.SeedSequence([len(seed), *seed]).generate_state(1)[0])
    accelerators = [] if device.type in ("cpu", "meta") else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
        torch.default_generator.manual_seed(number)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(number)
        elif device.type == "mps":
            torch.mps.manual_seed(number)
        yield


@contextlib.contextmanager
def compiler_settings() -> Iterator[None]:
    """For any call that may compile, backward passes included. Torch's settings come back afterwards."""
    compiler, dynamo = torch.compiler.config, importlib.import_module("torch._dynamo").config
    tag, limit = compiler.cache_key_tag, dynamo.recompile_limit
    # Torch would reuse kernels that it wrote for another vector width, and they overrun their buffers.
    compiler.cache_key_tag = tag + torch.backends.cpu.get_cpu_capability()
    # A study trains many shapes in one process; past the limit torch would quietly stop compiling.
    dynamo.recompile_limit = max(limit, 64)
    try:
        yield
    finally:
        compiler.cache_key_tag, dynamo.recompile_limit = tag, limit


@functools.cache
def can_compile(device_type: str) -> bool:
    """Try a tiny function: a missing C++ compiler or Triton shows only when something is compiled."""
    if device_type not in ("cpu", "cuda"):
        return False
    try:
        with compiler_settings():
            torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device_type))
    except Exception as error:  # the backends raise many kinds
        cause = str(error).strip().splitlines()[0]
        warnings.warn(f"torch.compile does not work here, so training runs uncompiled: {cause}", stacklevel=2)
        return False
    return True


def compiled(function: Callable, device: torch.device, wanted: bool) -> Callable:
    """`function`, compiled if that is wanted and possible."""
    if not (wanted and can_compile(device.type)):
        return function
    fast = torch.compile(function, dynamic=False)

    def call(*arguments: object, **options: object) -> object:
        with compiler_settings():
            return fast(*arguments, **options)

    return call


def describe(device: torch.device) -> str:
    """The hardware in words, for the records."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return f"{_processor()} MPS"
    threads = torch.get_num_threads()
    counted = "1 thread" if threads == 1 else f"{threads} threads"
    return f"{_processor()} ({torch.backends.cpu.get_cpu_capability()}), {counted}"


@functools.cache
def _processor() -> str:
    name = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        lines = cpuinfo.read_text().splitlines()
        name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), name)
    return name
