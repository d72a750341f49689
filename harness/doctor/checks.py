"""The fast path beside the stock fp32 model, on the same random weights and windows."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.doctor.workload import Workload
from harness.errors import last_line
from harness.methods.registry import methods
from harness.model import attention
from harness.model.batch import upload
from harness.model.decoding import predict_spans
from harness.model.hardware import DTYPES
from harness.model.streams import seeded

# The largest relative error of a parameter's gradient. Faults in attention give 0.3 or more.
_TOLERANCE = {"fp32": 0.005, "fp16": 0.05, "bf16": 0.15}
_SUPPORT_SIZE = 8


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    found: str


def small(config: Any) -> Any:
    """Two layers, with weights large enough that attention is far from uniform."""
    config = copy.deepcopy(config)
    if kinds := getattr(config, "layer_types", None):
        config.layer_types = kinds[:2]
    config.num_hidden_layers = min(config.num_hidden_layers, 2)
    config.initializer_range = config.hidden_size**-0.5
    return config


def check_kernels(work: Workload) -> Iterator[Check]:
    """All that the choice of kernels can change."""
    yield check_method(work, "baseline")
    yield _attempt("dropout", lambda: _dropout(work))
    if work.kernels.flash:
        yield _attempt("attention dropout", lambda: _attention_dropout(work))


def check_method(work: Workload, name: str) -> Check:
    return _attempt(name, lambda: _equals_stock(work.with_dropout(0, 0), name))


def check_no_waiting(work: Workload) -> Check:
    def steps() -> tuple[bool, str]:
        for name in methods():
            trainer = work.trainer(name, **_options(name))
            trainer.step()
            torch.cuda.set_sync_debug_mode("error")
            try:
                trainer.step()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return True, "no method's step makes the host wait for the GPU"

    return _attempt("waiting", steps)


def _attempt(name: str, check: Callable[[], tuple[bool, str]]) -> Check:
    try:
        return Check(name, *check())
    except Exception as error:  # A kernel that this card lacks may fail in any way.
        return Check(name, False, f"{type(error).__name__}: {last_line(str(error))[:200]}")


def _options(name: str) -> dict[str, object]:
    return (
        {"support_size": _SUPPORT_SIZE} if hasattr(methods()[name].Options, "support_size") else {}
    )


def _equals_stock(work: Workload, name: str) -> tuple[bool, str]:
    # In eval mode the discriminators have no dropout. The model is no part of its method.
    pair = [each.method(name, **_options(name)).eval() for each in (work, work.stock())]
    weights = [[*method.setup.model.parameters(), *method.parameters()] for method in pair]
    pair[0].setup.model.scale_losses(weights[0])
    batches, loss_errors, gradient_errors = work.batches(2), [], list[Tensor]()
    # The first comes twice, so that a graph is replayed after another has used its memory.
    for step, batch in enumerate([*batches, batches[0]]):
        for weight in (*weights[0], *weights[1]):
            weight.grad = None
        ours, stock = (method.backward(batch, step).objective.detach() for method in pair)
        loss_errors.append(_error(ours, stock))
        gradients = [(a.grad, b.grad) for a, b in zip(*weights, strict=True) if b.grad is not None]
        # Softmax cancels some biases, whose gradients are then rounding error alone.
        floor = 0.02 * max(expected.norm() for _, expected in gradients)
        gradient_errors += (_error(found, expected, floor) for found, expected in gradients)
    loss, gradient = (torch.stack(errors).max().item() for errors in (loss_errors, gradient_errors))

    windows = work.windows[:48]
    found, expected = (predict_spans(m.setup.model, windows)[windows.question] for m in pair)
    same, tolerance = float((found == expected).all(axis=1).mean()), _TOLERANCE[work.precision]
    # Random weights leave many near ties, which rounding may decide either way.
    passed = loss < tolerance / 10 and gradient < tolerance and same >= 0.95 - tolerance
    return passed, f"loss off by {loss:.0e}, gradients by {gradient:.0e}, {same:.0%} same answers"


def _error(found: Tensor | None, expected: Tensor, floor: Tensor | float = 0) -> Tensor:
    gap = expected if found is None else found - expected
    error: Tensor = gap.norm() / (expected.norm() + floor)
    return error


def _dropout(work: Workload) -> tuple[bool, str]:
    """Two steps lie as far apart as the stock model's do, and a step's seed decides its draws."""
    (batch,) = work.batches(1)

    def passes(each: Workload) -> list[Tensor]:
        encoder, states = each.method().setup.model.encoder, []
        for step in (0, 1, 0):
            with seeded(0, "dropout", step, device=work.device):
                states.append(encoder(batch)[-1].detach().clone())
        return states

    (first, second, again), (stock_first, stock_second, _) = passes(work), passes(work.stock())
    if not (expected := (stock_first - stock_second).norm().item()):
        return True, "the encoder has none"
    ratio, repeats = (first - second).norm().item() / expected, torch.equal(first, again)
    found = f"{ratio:.2f} times the stock model's noise, {'' if repeats else 'not '}repeatable"
    return repeats and abs(ratio - 1) < 0.05, found


def _attention_dropout(work: Workload, p: float = 0.25) -> tuple[bool, str]:
    """Flash attention drops its share of the weights, and the same ones on the way back."""
    layout, heads = work.batches(1)[0].layout, work.config.num_attention_heads
    shape, dtype = (layout.tokens, heads, work.config.hidden_size // heads), DTYPES[work.precision]
    bounds = upload(np.cumsum([0, *layout.lengths]), work.device).int()

    def attend(values: Tensor) -> Tensor:
        zeros = torch.zeros_like(values)
        qkv = torch.stack([zeros, zeros, values], dim=1).to(dtype)
        return attention.flash(bounds, layout.longest, qkv, p).float()

    with seeded(0, "flash", device=work.device):
        values = torch.randn(shape, device=work.device, requires_grad=True)
        output, kept = attend(values), attend(torch.ones_like(values))
    # The n weights of a row are equal, so the sum of those kept has the variance p / (1 − p) / n.
    variance = (kept - 1).square().mean().item() * layout.tokens / len(layout.lengths)
    rate = variance / (1 + variance)
    # The output is linear in the values, so this is 1 if both passes have one mask.
    (gradient,) = torch.autograd.grad(output, values, output.detach())
    agreement = ((gradient * values).sum() / output.square().sum()).item()
    passed = abs(rate - p) < 0.05 and abs(agreement - 1) < 0.03
    return passed, f"a rate of {rate:.2f} for {p}, its gradient off by {abs(agreement - 1):.0e}"


def first_failure(work: Workload) -> Check | None:
    """The short form, on a study's own encoder."""
    checks = check_kernels(replace(work, config=small(work.config)))
    return next((check for check in checks if not check.passed), None)
