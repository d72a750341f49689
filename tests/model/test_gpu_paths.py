"""As much of the CUDA paths as a machine without a GPU can check. `benchmarks.gpu` has the rest."""

from contextlib import nullcontext

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from harness.model import attention, layers
from harness.model.batch import _INFERENCE_TOKENS, Batch
from harness.model.hardware import CPU
from tests.support import toy_method, toy_model, toy_windows

META = torch.device("meta")


def plain_flash(qkv, bounds, longest, p):
    window = (torch.arange(len(qkv))[:, None] >= bounds).sum(dim=1)
    same = window[:, None] == window
    return scaled_dot_product_attention(*qkv.permute(1, 2, 0, 3), same, scale=1.0).transpose(0, 1)


def test_the_compiled_path_equals_the_plain_one_and_is_one_graph_for_all_sizes(monkeypatch):
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(layers._with_flash, backend=backend, fullgraph=True)
    monkeypatch.setattr(layers, "_graphed", lambda: compiled)
    monkeypatch.setattr(attention, "flash", plain_flash)
    for count in (7, 20, 40):
        plain, fast = (toy_model(dropout=0.0).double().train() for _ in range(2))
        fast.encoder.compiled = True
        logits = [model(Batch(toy_windows()[:count], CPU)) for model in (fast, plain)]
        assert_close(*logits)
        sum(part.square().sum() for part in logits).backward()
        assert_close(*([weight.grad for weight in m.parameters()] for m in (fast, plain)))
    assert backend.frame_count == 1


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["baseline", "friendly-kl", "friendly-nll", "maml-mlp"])
def test_a_steps_losses_and_gradients_never_read_a_value_on_the_host(name, compiled, monkeypatch):
    # Meta tensors have shapes but no values, so whatever would wait for a GPU raises here.
    monkeypatch.setattr(layers, "_graphed", lambda: layers._with_flash)
    method = toy_method(name).to(META)
    model = method.setup.model.to(META).train()
    model.encoder.compiled = compiled
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setitem(_INFERENCE_TOKENS, "meta", 1000)
    batch = Batch(method.setup.windows[:8], META)
    losses = method.losses(batch, model.encoder(batch), 0)
    sum(losses.own.values(), losses.objective).backward()
    assert all(w.grad.shape == w.shape for w in (*model.parameters(), *method.parameters()))
