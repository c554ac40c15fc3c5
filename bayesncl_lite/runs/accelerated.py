"""The step of `step.py`, made fast: half precision, the compiler, CUDA graphs and several processes."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..config import Config
from ..gates import STAGES, Encoding
from ..model import Encoder
from ..parts import registry
from ..step import Learner, Observer, Statistics
from ..system import distributed, hardware

WARM_UP_CALLS = 3  # compiling and cuDNN's search for kernels cannot be recorded in a graph


class Accelerated(Learner):
    """A `Learner` on `device` as fast as its settings allow. It starts from a model or from settings."""

    def __init__(self, start: Encoder | Config, device: torch.device, steps_per_epoch: int) -> None:
        model = start if isinstance(start, Encoder) else Encoder.of(start)
        model.to(device, memory_format=hardware.layout(device))  # type: ignore[call-overload]
        config = model.config
        distributed.share_batch_norm(model, device)
        super().__init__(model, steps_per_epoch)
        self.device, self.dtype = device, hardware.choose_precision(config.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        alone = distributed.world_size() == 1

        # The backbone is nearly all of a GPU's work. On a CPU its compiled pooling is slower than eager.
        self.backbone = hardware.compiled(model.backbone, device, config.compile and device.type == "cuda")
        # Heads alone spend half their time outside matrix products, in work that the compiler fuses.
        fuse = config.compile and config.frozen and alone and not registry.registered_parts(config)
        self.compiled_loss = hardware.compiled(super().loss, device, fuse)
        self.replica = None if alone else distributed.replicated(_Encoding(model, super().encode), device)
        graphs = config.cuda_graphs and device.type == "cuda" and alone
        self.replayed = Replayed(super().update, device) if graphs else None

    def update(self, views: Tensor, observer: Observer | None = None) -> Statistics:
        if self.replayed and not observer:
            return self.replayed(views)
        return super().update(views, observer)

    def encode(self, views: Tensor) -> Encoding:
        with hardware.autocast(self.device, self.dtype):
            return Learner.encode(self, views) if self.replica is None else self.replica(views)

    def with_all_negatives(self, encoding: Encoding) -> Encoding:
        """Every process's first views and then their second ones."""
        if self.replica is None:
            return encoding
        stages = (torch.cat(list(map(distributed.gather, getattr(encoding, x).chunk(2)))) for x in STAGES)
        return Encoding(*stages)._replace(losses=encoding.losses)  # type: ignore[arg-type]

    def loss(self, views: Tensor, observer: Observer | None = None) -> tuple[Tensor, Statistics]:
        # An observer asks for the gradients of stages that the compiler fuses away.
        return super().loss(views, observer) if observer else self.compiled_loss(views)

    def descend(self, loss: Tensor, observer: Observer | None = None) -> None:
        with hardware.compiler_settings():
            self.scaler.scale(loss).backward()
        if observer:
            observer.add(self.scaler.scale(torch.ones_like(loss)) * distributed.world_size())
        self.scaler.unscale_(self.optimizer)
        self.scaler.step(self.optimizer)
        self.scaler.update()


class _Encoding(nn.Module):
    """A module whose `forward` is one step's, which is what DistributedDataParallel needs."""

    def __init__(self, model: Encoder, encode: Callable[[Tensor], Encoding]) -> None:
        super().__init__()
        self.model, self.encode = model, encode

    def forward(self, views: Tensor) -> Encoding:
        return self.encode(views)


class Replayed:
    """`function` as a CUDA graph, for inputs of one shape. It may not wait for the GPU."""

    def __init__(self, function: Callable[[Tensor], Statistics], device: torch.device) -> None:
        self.function, self.device, self.calls = function, device, 0
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, x: Tensor) -> Statistics:
        if not self.calls:
            self.input = torch.empty_like(x)
        self.input.copy_(x)
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= WARM_UP_CALLS:
                return self._warm_up()
            if self.calls == WARM_UP_CALLS + 1:
                gc.collect()  # freeing an earlier graph would spoil the recording
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.output = self.function(self.input)
            self.graph.replay()
        return {name: value.clone() for name, value in self.output.items()}

    def _warm_up(self) -> Statistics:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.function(self.input)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output
