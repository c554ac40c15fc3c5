"""The step of `step.py`, made fast: half precision, the compiler, CUDA graphs and several processes."""

import copy
import gc
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .. import gates, losses
from ..config import Config
from ..gates import Encoding
from ..model import Encoder
from ..parts import registry
from ..step import Learner, Observer
from ..system import distributed, hardware

WARM_UP_CALLS = 3  # compiling and cuDNN's search for kernels cannot be recorded in a graph


class Accelerated(Learner):
    """A new model on `device`, whose steps are taken in the ways that `config` asks for."""

    def __init__(self, config: Config, device: torch.device, steps_per_epoch: int) -> None:
        model = Encoder(config).to(device, memory_format=hardware.layout(device))  # type: ignore[call-overload]
        distributed.share_batch_norm(model, device)
        super().__init__(model, steps_per_epoch)
        self.device, self.dtype = device, hardware.choose_precision(config.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

        # The backbone is nearly all of a GPU's work. On a CPU its compiled pooling is slower than eager.
        self.backbone = hardware.compiled(model.backbone, device, config.compile and device.type == "cuda")
        self.replica = distributed.replicated(_Encoding(model, self._encode), device)
        alone = distributed.world_size() == 1
        # Heads alone spend half their time outside matrix products, in work that the compiler fuses.
        self.fused = None
        wanted = config.compile and config.frozen and alone and not registry.own(config)
        if wanted and hardware.can_compile(device.type):
            twin = _with_shortcuts(model)
            self.fused = hardware.compiled(lambda h: self.loss(twin, *self._encode(twin, h)), device, True)
            self.extra_losses = ()
        graphs = config.cuda_graphs and device.type == "cuda" and alone
        self.replayed = Replayed(self._update, device) if graphs else None

    def update(self, views: Tensor, observer: Observer | None = None) -> Tensor:
        return self.replayed(views) if self.replayed and not observer else self._update(views, observer)

    def _update(self, views: Tensor, observer: Observer | None = None) -> Tensor:
        self.optimizer.zero_grad()
        if self.fused and not observer:
            loss, statistics = self.fused(views)
        else:
            encoding, extra = self.replica(views)
            loss, statistics = self.loss(self.model, _of_all_processes(encoding), extra)
        if observer:
            observer.watch(encoding)
        self.scaler.scale(loss).backward()
        if observer:
            observer.add(encoding, self.scaler.scale(torch.ones_like(loss)) * distributed.world_size())
        self.scaler.unscale_(self.optimizer)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return statistics

    def _encode(self, model: Encoder, views: Tensor) -> tuple[Encoding, dict[str, Tensor]]:
        with hardware.autocast(self.device, self.dtype):
            return model.heads_and_losses(self.features(self.backbone, views))


class _Encoding(nn.Module):
    """A module whose `forward` is one step's, which is what DistributedDataParallel needs."""

    def __init__(self, model: Encoder, encode: Callable) -> None:
        super().__init__()
        self.model, self.encode = model, encode

    def forward(self, views: Tensor) -> Any:
        return self.encode(self.model, views)


def _of_all_processes(encoding: Encoding) -> Encoding:
    """Every process's first views and then their second ones, so that all serve as negatives."""
    if distributed.world_size() == 1:
        return encoding
    return Encoding(*(torch.cat(list(map(distributed.gather, stage.chunk(2)))) for stage in encoding))


class Replayed:
    """`function` as a CUDA graph, for inputs of one shape. It may not wait for the GPU."""

    def __init__(self, function: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self.function, self.device, self.calls = function, device, 0
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, x: Tensor) -> Tensor:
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
        return self.output.clone()

    def _warm_up(self) -> Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.function(self.input)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output


class _NonNegative(torch.autograd.Function):
    """`gates.non_negative`. Left to itself, the compiler evaluates GELU eight times a step."""

    @staticmethod
    def forward(context: Any, u: Tensor) -> Tensor:
        context.save_for_backward(u)
        return F.relu(u)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return torch.ops.aten.gelu_backward(gradient, *context.saved_tensors)


def _partner_loss(z: Tensor, temperature: float) -> Tensor:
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


_shortcuts: dict[Any, Any] = {gates.non_negative: _NonNegative.apply, losses.partner_loss: _partner_loss}


def _with_shortcuts(model: Encoder) -> Encoder:
    """A twin with the same weights. A function that the user has patched keeps its place."""
    twin = copy.copy(model)
    twin.rectify, twin.partner_loss = (_shortcuts.get(f, f) for f in (model.rectify, model.partner_loss))
    return twin
