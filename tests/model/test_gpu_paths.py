"""As much of the CUDA paths as a machine without a GPU can check. `harness doctor` has the rest."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

from harness.model import attention, layers
from harness.model.batch import _INFERENCE_TOKENS, Batch
from harness.model.decoding import best_spans
from harness.model.hardware import COMPILED, CPU, FLASH, PLAIN
from tests.support import plain_flash, toy_method, toy_model, toy_windows

META = torch.device("meta")


class Unrecorded:
    """Stands in for `Graphs`, and notes the shapes that it would have recorded."""

    def __init__(self, rows, blocks, run, largest):
        self.rows = rows

    def __call__(self, run, inputs, variant):
        self.rows.append(len(inputs[0]))
        return run(*inputs)


@pytest.mark.parametrize(("family", "kinds_of_layer"), [("distilbert", 1), ("modernbert", 2)])
def test_compiled_layers_equal_the_plain_ones_and_serve_every_size_and_run(
    family, kinds_of_layer, monkeypatch
):
    backend, rows = CompileCounterWithBackend("aot_eager"), []
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    monkeypatch.setattr(layers, "_compiled", layers.cache(layers._compiled.__wrapped__))
    monkeypatch.setattr(layers, "Graphs", partial(Unrecorded, rows))
    monkeypatch.setattr(attention, "flash", plain_flash)
    for count in (7, 20, 40):
        plain, fast = (toy_model(dropout=0.0, family=family).double().train() for _ in range(2))
        fast.encoder.kernels, fast.encoder.neck, plain.encoder.neck = COMPILED, None, None
        logits = [model(Batch(toy_windows()[:count], CPU)) for model in (fast, plain)]
        assert_close(*logits)
        sum(part.square().sum() for part in logits).backward()
        assert_close(*([weight.grad for weight in m.parameters()] for m in (fast, plain)))
    assert backend.frame_count == kinds_of_layer
    assert [count % 128 for count in rows] == [0, 0, 0]


@pytest.mark.parametrize("kernels", [PLAIN, FLASH], ids=str)
@pytest.mark.parametrize("family", ["distilbert", "modernbert"])
@pytest.mark.parametrize("name", ["baseline", "friendly-kl", "friendly-nll", "maml-mlp"])
def test_a_step_and_its_decoding_never_read_a_value_on_the_host(name, family, kernels, monkeypatch):
    # Meta tensors have shapes but no values, so whatever would wait for a GPU raises here.
    model = toy_model(family=family, hidden=(16,))
    method = toy_method(name, model).to(META)
    model.to(META).train().encoder.kernels = kernels
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setitem(_INFERENCE_TOKENS, "meta", 1000)
    batch = Batch(method.setup.windows[:8], META)
    method.backward(batch, 0)
    assert all(w.grad.shape == w.shape for w in (*model.parameters(), *method.parameters()))
    assert best_spans(model(batch), batch, 1, 30)[1].shape == (8, 2)
