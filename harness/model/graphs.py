"""A pass through the layers and back, recorded as CUDA graphs and then replayed.

A host needs longer to launch a step's kernels one by one than a recent GPU needs to run them.

All shapes share one pool of memory, so each pass overwrites the states and the gradients of the one
before. That suits only a method that takes one pass forwards and one backwards between updates.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

Run = Callable[..., list[Tensor]]
"""From rows [R, width], and tensors that need no gradient, to outputs that are shaped as those."""


class Graphs:
    def __init__(self, blocks: nn.Module, run: Run, largest: Sequence[Tensor]) -> None:
        """`run` uses the parameters of `blocks`, which must stay where they are in memory."""
        self._blocks, self._parameters = blocks, tuple(blocks.parameters())
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._recordings: dict[object, _Recording] = {}
        # A pool's blocks can be split but not joined, so the largest are taken first.
        self._first = self._record(run, largest)

    def __call__(self, run: Run, inputs: Sequence[Tensor], variant: object) -> list[Tensor]:
        """As `run(*inputs)`. `variant` tells apart `run`s that differ on inputs of one shape."""
        key = variant, *(tensor.shape for tensor in inputs)
        if key not in self._recordings:
            self._recordings[key] = self._record(run, inputs)
        recording = self._recordings[key]
        for place, tensor in zip(recording.inputs, inputs, strict=True):
            place.copy_(tensor.detach())
        leaves = inputs[0], *self._parameters
        return list(_Replay.apply(recording, *leaves))  # type: ignore[no-untyped-call]

    def _record(self, run: Run, inputs: Sequence[Tensor]) -> "_Recording":
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), _leaving_no_trace():
            recording = _Recording(_Call(self._blocks, run), inputs, self._pool)
        torch.cuda.current_stream().wait_stream(self._stream)
        return recording


class _Call(nn.Module):
    def __init__(self, blocks: nn.Module, run: Run) -> None:
        super().__init__()
        self.blocks, self.forward = blocks, run


class _Recording:
    def __init__(self, call: _Call, inputs: Sequence[Tensor], pool: Any) -> None:
        # Autograd ties a parameter to the stream that it was used on, so twins stand in for them.
        twins: dict[str, Tensor] = {n: nn.Parameter(w.detach()) for n, w in call.named_parameters()}
        self.inputs = [tensor.detach().clone() for tensor in inputs]
        rows = self.inputs[0].detach().requires_grad_()
        given, leaves = (rows, *self.inputs[1:]), [rows, *twins.values()]
        # What is compiled or set up on first use cannot be while recording.
        outputs = functional_call(call, twins, given)
        torch.autograd.grad(outputs, leaves, [output.detach() for output in outputs])

        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with _recorded(self.forward, pool):
            outputs = functional_call(call, twins, given)
            upstream = torch.zeros(len(outputs), *rows.shape, device=rows.device).unbind()
        with _recorded(self.backward, pool):
            gradients = torch.autograd.grad(outputs, leaves, upstream)
            gradients = tuple(gradient.contiguous() for gradient in gradients)
        self.outputs, self.upstream, self.gradients = (
            list(map(_borrowed, tensors)) for tensors in (outputs, upstream, gradients)
        )


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, *leaves: Tensor) -> tuple[Tensor, ...]:
        context.recording = recording
        context.set_materialize_grads(False)
        recording.forward.replay()
        return tuple(output.detach() for output in recording.outputs)

    @staticmethod
    def backward(context: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        recording = context.recording
        for place, gradient in zip(recording.upstream, upstream, strict=True):
            if gradient is not None:
                place.copy_(gradient)
        recording.backward.replay()
        return None, *(gradient.detach() for gradient in recording.gradients)


def _borrowed(tensor: Tensor) -> Tensor:
    """The same memory without a claim on it, so that the pool can lend it to other shapes too."""
    view = SimpleNamespace(__cuda_array_interface__=tensor.detach().__cuda_array_interface__)
    return torch.as_tensor(view, device=tensor.device)


@contextmanager
def _recorded(graph: torch.cuda.CUDAGraph, pool: Any) -> Iterator[None]:
    """`torch.cuda.graph` would also wait for the GPU, and empty its cache, for every shape."""
    graph.capture_begin(pool)
    try:
        yield
    finally:
        graph.capture_end()


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Dropout's draws are put back, and no earlier graph is freed, which would end a recording."""
    collects = gc.isenabled()
    gc.disable()
    try:
        with torch.random.fork_rng([torch.cuda.current_device()]):
            yield
    finally:
        if collects:
            gc.enable()
