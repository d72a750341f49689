"""The padding-free model against transformers' own padded one."""

import copy

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from harness.model import attention, dropout, layers
from harness.model.batch import Batch, Layout
from harness.model.dropout import Dropout, keep_mask
from harness.model.encoder import Encoder
from harness.model.families import ADAPTERS, set_dropout
from harness.model.hardware import CPU
from harness.model.model import span_loss
from tests.support import (
    same_bits,
    toy_config,
    toy_method,
    toy_model,
    toy_windows,
    trained,
)


def padded_inputs(batch, config):
    lengths = batch.layout.lengths
    inputs = {
        "input_ids": pad_sequence(batch.ids.split(lengths), True, config.pad_token_id),
        "attention_mask": pad_sequence([torch.ones(n, dtype=torch.long) for n in lengths], True),
    }
    if config.model_type not in ("distilbert", "modernbert"):
        inputs["token_type_ids"] = pad_sequence(batch.segments.split(lengths), True)
    return inputs


@pytest.mark.parametrize("form", ["window_by_window", "all_at_once"])
@pytest.mark.parametrize("family", [*ADAPTERS, "albert", "deberta-v2"])
def test_outputs_and_gradients_equal_the_stock_padded_model(family, form, monkeypatch):
    # The form for GPUs is plain PyTorch, so a CPU can check it too.
    if form == "all_at_once":
        monkeypatch.setattr(attention, "window_by_window", attention.all_at_once)
        monkeypatch.setattr(layers, "with_filler", lambda rows: rows)
    torch.manual_seed(0)
    stock = transformers.AutoModel.from_config(toy_config(family, dropout=0.0)).double()
    ours = Encoder(copy.deepcopy(stock))
    ours.neck, batch = None, Batch(toy_windows()[:7], CPU)
    inputs = padded_inputs(batch, stock.config)
    assert not inputs["attention_mask"].all()
    assert bool(ours.stack) == (family in ADAPTERS)

    expected = stock(**inputs, output_hidden_states=True).hidden_states
    expected = [layer[inputs["attention_mask"].bool()] for layer in expected]
    found = ours(batch)
    # The stock ModernBERT turns its queries and keys in fp32.
    close = {"rtol": 1e-4, "atol": 1e-5} if family == "modernbert" else {}
    assert_close(found, expected, **close)

    direction = torch.randn_like(found[-1])
    for states in (found, expected):
        (states[-1] * direction).sum().backward()
    gradients = [{n: p.grad for n, p in m.named_parameters()} for m in (ours.model, stock)]
    assert_close(*gradients, **close)


def test_attention_with_dropout_is_plain_attention_times_the_mask(monkeypatch):
    masks = []

    def remembered(like, p):
        masks.append(keep_mask(like, p))
        return masks[-1]

    monkeypatch.setattr(attention, "keep_mask", remembered)
    qkv = torch.randn(9, 3, 2, 4)
    found = attention.window_by_window(Layout([5, 4], CPU), qkv, 0.25)
    for rows, (mask, _) in zip((slice(0, 5), slice(5, 9)), masks, strict=True):
        q, k, v = qkv[rows].unbind(1)
        weights = torch.einsum("ihd,jhd->hij", q, k).softmax(-1) * mask[:, : len(q), : len(q)]
        assert_close(found[rows], torch.einsum("hij,jhd->ihd", weights / 0.75, v))


@pytest.mark.parametrize("family", ["distilbert", "bert", "electra", "modernbert"])
def test_dropout_is_where_the_stock_model_has_it(family, monkeypatch):
    # With a mask that keeps everything, each dropout shows as its own scale.
    set_dropout(config := toy_config(family), 0.2, 0.5)
    stock = transformers.AutoModel.from_config(config, attn_implementation="eager").train()
    ours, batch = Encoder(copy.deepcopy(stock)), Batch(toy_windows()[:3], CPU)
    ours.neck = None
    for module in (attention, dropout):
        monkeypatch.setattr(module, "keep_mask", lambda x, p: (torch.ones_like(x), 1 / (1 - p)))
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, p, *_, **__: x / (1 - p))
    expected = batch.layout.unpad(stock(**padded_inputs(batch, config))[0])
    assert_close(ours(batch)[-1], expected, atol=1e-4, rtol=1e-4)


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    torch.manual_seed(0)
    layer = Dropout(0.1)
    first, second = layer(torch.ones(1_000_001)), layer(torch.ones(1_000_001))
    dropped = first == 0
    assert dropped.float().mean() == pytest.approx(0.1, abs=1e-3)
    assert first.mean() == pytest.approx(1, abs=2e-3)
    assert (dropped[1:] & dropped[:-1]).float().mean() == pytest.approx(0.01, abs=5e-4)
    assert (dropped & (second == 0)).float().mean() == pytest.approx(0.01, abs=5e-4)
    assert torch.equal(layer.eval()(torch.ones(5)), torch.ones(5))


def test_the_loss_is_the_mean_of_two_cross_entropies_over_real_tokens():
    logits, labels = torch.randn(8, 2), torch.tensor([[1, 2], [0, 4]])
    expected = [
        (cross_entropy(part[:, 0], label[0]) + cross_entropy(part[:, 1], label[1])) / 2
        for part, label in zip(logits.split([3, 5]), labels, strict=True)
    ]
    assert_close(span_loss(logits, Layout([3, 5], CPU), labels), torch.stack(expected))


def test_bf16_gives_nearly_the_fp32_logits_in_full_precision():
    batch = Batch(toy_windows()[:6], CPU)
    exact, quick = (toy_model(precision=p).eval()(batch) for p in ("fp32", "bf16"))
    assert quick.dtype == torch.float32
    assert not torch.equal(quick, exact)
    assert np.corrcoef(quick.detach().flatten(), exact.detach().flatten())[0, 1] > 0.999


@pytest.mark.parametrize("hidden", [(), (16,)])
@pytest.mark.parametrize("family", ["distilbert", "modernbert", "deberta-v2"])
def test_bf16_gives_nearly_the_fp32_gradient_of_every_parameter(family, hidden):
    # Thousands of tokens, since a sum over them that is kept in bf16 goes wrong only then.
    batch, gradients = Batch(toy_windows(400), CPU), []
    for precision in ("fp32", "bf16"):
        model = toy_model(precision=precision, hidden=hidden, family=family).eval()
        model(batch).square().mean().backward()
        gradients.append({name: weight.grad for name, weight in model.named_parameters()})
    exact, quick = gradients
    for name in exact:
        if not name.endswith(
            ("k_lin.bias", "key.bias", "key_proj.bias")
        ):  # Softmax cancels it, so its gradient is 0.
            assert (quick[name] - exact[name]).norm() < 0.1 * exact[name].norm(), name


@pytest.mark.parametrize("family", ["distilbert", "bert", "electra", "deberta"])
def test_fresh_layers_are_the_top_ones_and_follow_the_seed(family):
    def forgetting(count, seed):
        encoder = trained(toy_method("baseline", toy_model(family=family))).model.encoder
        encoder.reinit_top_layers(count, seed)
        return encoder

    before, after = (dict(forgetting(count, 0).named_parameters()) for count in (0, 1))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "layer.1." in name}
    matrices = torch.cat([after[name].flatten() for name in changed if after[name].ndim == 2])
    assert matrices.std().item() == pytest.approx(0.2, rel=0.1)
    assert same_bits(forgetting(1, 0), forgetting(1, 0))
    assert not same_bits(forgetting(1, 0), forgetting(1, 1))
