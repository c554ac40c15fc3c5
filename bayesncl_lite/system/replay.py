"""Record a function's GPU work once as a CUDA graph, and afterwards launch all of it with one call."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 3  # compiling and cuDNN's search for kernels cannot be recorded


class Replayed:
    """`function`, for inputs of one shape. It may not wait for the GPU. Its Python runs only at first."""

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
