import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from harness.methods.maml import Features
from harness.model.batch import Batch
from harness.model.hardware import CPU
from harness.training.adaptation import adapt_heads, support_sets
from tests.support import (
    same_bits,
    toy_method,
    toy_model,
    toy_windows,
)


def step(method, rows=slice(9)):
    """The loss on a batch, and the model's gradients."""
    model = method.setup.model
    batch = Batch(method.setup.windows[rows], CPU)
    torch.manual_seed(0)
    loss = method.losses(batch, model.encoder(batch), 0).objective
    return loss, torch.autograd.grad(loss, list(model.parameters()))


def mean_loss(head, model, windows, detach):
    losses = []
    for row in range(len(windows)):
        one = Batch(windows[row : row + 1], CPU)
        states = model.encoder(one)[-1]
        logits = head(states.detach() if detach else states)
        losses.append(cross_entropy(logits.T, one.labels[0]))
    return torch.stack(losses).mean()


def sgd_copy(model, windows, steps, lr):
    head = copy.deepcopy(model.head)
    optimiser = torch.optim.SGD(head.parameters(), lr=lr)
    for _ in range(steps):
        mean_loss(head, model, windows, detach=True).backward()
        optimiser.step()
        optimiser.zero_grad()
    return head


def test_no_inner_steps_is_the_baseline():
    assert_close(step(toy_method("maml-linear", inner_steps=0)), step(toy_method("baseline")))


@pytest.mark.parametrize("hidden", [(), (16,)])
def test_first_order_equals_sgd_on_copies_of_the_head(hidden):
    model, windows = toy_model(dropout=0.0, hidden=hidden), toy_windows(15)
    found = step(toy_method("maml-linear", model, windows, inner_steps=3, inner_lr=0.5))

    queries, total = windows[:9], 0
    head_gradients = [torch.zeros_like(p) for p in model.head.parameters()]
    for domain in range(3):
        own = queries[queries.domain == domain]
        others = windows[(windows.domain == domain) & ~np.isin(windows.question, own.question)]
        head = sgd_copy(model, others, 3, 0.5)
        loss = mean_loss(head, model, own, detach=False) * len(own) / 9
        loss.backward()
        total += loss
        for summed, parameter in zip(head_gradients, head.parameters(), strict=True):
            summed += parameter.grad
    expected = [p.grad for p in model.encoder.parameters()] + head_gradients
    assert_close(found, (total, tuple(expected)))


def test_the_inner_loop_leaves_the_shared_head_and_the_mode_untouched():
    method = toy_method("maml-mlp", inner_lr=1.0)
    before = copy.deepcopy(method.setup.model.head)
    step(method)
    assert same_bits(method.setup.model.head, before)
    assert all(p.grad is None for p in method.setup.model.parameters())
    assert method.setup.model.encoder.model.training


def test_the_order_of_domains_does_not_matter():
    windows = toy_windows()
    tokens = replace(windows.tokens, domain=2 - windows.tokens.domain, domains=("c", "b", "a"))
    steps = [
        step(toy_method("maml-mlp", windows=w, support_size=5, inner_lr=0.5))
        for w in (windows, replace(windows, tokens=tokens))
    ]
    assert_close(*steps)


@pytest.mark.parametrize("second_order", [True, False])
def test_only_the_second_order_gradient_passes_a_finite_difference_check(second_order):
    model = toy_model(dropout=0.0, hidden=(16,)).double()
    method = toy_method("maml-mlp", model, inner_steps=3, inner_lr=0.5, second_order=second_order)
    head = list(model.head.parameters())
    torch.manual_seed(1)
    direction = [torch.randn_like(p) for p in head]
    gradient = step(method)[1][-len(head) :]
    slope = sum((g * d).sum() for g, d in zip(gradient, direction, strict=True)).item()

    def loss_after(move):
        for parameter, d in zip(head, direction, strict=True):
            parameter.data += move * d
        return step(method)[0].item()

    measured = (loss_after(1e-7) - loss_after(-2e-7)) / 2e-7
    assert (slope == pytest.approx(measured, rel=1e-5)) == second_order


@pytest.mark.parametrize(("support", "passes"), [("exact", 1 + 1), ("recycled", 1)])
def test_the_support_sets_are_encoded_in_one_pass_or_not_at_all(support, passes):
    method, calls = toy_method("maml-linear", support=support), []
    step(method, slice(20, 40))
    method.setup.model.encoder.register_forward_hook(lambda *_: calls.append(1))
    step(method)
    assert len(calls) == passes


def test_recycled_support_is_the_latest_queries_of_other_questions():
    model = toy_model(dropout=0.0)
    method = toy_method("maml-linear", model, support="recycled", support_size=3)
    assert method.support({0: [0]}, 0) == ([], None)
    step(method, slice(30))
    seen = method.setup.windows[:30]
    latest = seen[seen.domain == 0][-3:]
    _, support = method.support({0: latest.question[-1:].tolist()}, 1)
    expected = Features.encode(
        model, latest, [np.flatnonzero(latest.question != latest.question[-1])]
    )
    assert_close(support.states, expected.states)


def test_a_domain_with_no_other_questions_uses_the_shared_head():
    windows = toy_windows(3)
    maml, baseline = (toy_method(name, windows=windows) for name in ("maml-linear", "baseline"))
    assert_close(step(maml), step(baseline))


def test_head_adaptation_is_sgd_on_all_of_a_new_domain_or_a_draw_of_a_known_one():
    model, new = toy_model(dropout=0.0), toy_windows(10, domains=("new",))
    supports = support_sets(toy_windows(), new, size=4, seed=0)
    assert {name: len(s) for name, s in supports.items()} == {
        "a": 4,
        "b": 4,
        "c": 4,
        "new": len(new),
    }
    heads = adapt_heads(model, supports, 5, 0.1, lambda tokens: None)
    assert_close(heads["new"], dict(sgd_copy(model, new, 5, 0.1).named_parameters()))


def test_a_support_set_holds_a_mixed_in_window_once():
    windows = toy_windows().joined(toy_windows(6, domains=("new",)), times=8)
    _, support = toy_method("maml-linear", windows=windows).support({3: []}, step=0)
    assert len(support.labels) == len(toy_windows(6, domains=("new",)))
