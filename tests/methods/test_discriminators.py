"""Each objective against a form written out by hand."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from harness.methods.discriminators import discriminators_of
from harness.model.batch import Batch
from harness.model.hardware import CPU
from tests.support import same_bits, toy_method, toy_model, toy_windows, trained

LAMBDAS = {
    "baseline": {},
    "adversarial": {"lambda_adv": 0.7},
    "friendly-kl": {"lambda_adv": 0.7, "lambda_friend": 0.4},
    "friendly-nll": {"lambda_adv": 0.7, "lambda_friend": 0.4},
}


def still(name, **options):
    """The method with no dropout anywhere, its batch, and that batch's losses."""
    method = toy_method(name, toy_model(dropout=0.0), **options).eval()
    batch = Batch(method.setup.windows[:10], CPU)
    return method, batch, method.losses(batch, method.setup.model.encoder(batch), 0)


def by_hand(name, method, batch, prior=None):
    """One window at a time, with the formulas of the docs."""
    model, total, nll = method.setup.model, 0, {"domain": 0, "type": 0}

    def probabilities(target, h):
        first, second, last = (
            m for m in discriminators_of(method)[target].net if hasattr(m, "bias")
        )
        h = torch.relu(first.weight @ h + first.bias)
        h = torch.relu(second.weight @ h + second.bias)
        return torch.softmax(last.weight @ h + last.bias, dim=0)

    def kl(p):
        u = prior or [1 / len(p)] * len(p)
        return sum(u_c * (math.log(u_c) - p_c.log()) for u_c, p_c in zip(u, p, strict=True))

    for row in range(10):
        one = Batch(batch.windows[row : row + 1], CPU)
        states = model.encoder(one)[-1]
        log_p = torch.log_softmax(states @ model.head.out.weight.T + model.head.out.bias, dim=0)
        total += -(log_p[one.labels[0, 0], 0] + log_p[one.labels[0, 1], 1]) / 2
        if name != "baseline":
            p_dom = probabilities("domain", states[0])
            total += 0.7 * kl(p_dom)
            nll["domain"] -= p_dom[one.domain[0]].log() / 10
        if name.startswith("friendly"):
            p_qt = probabilities("type", states[0])
            total += -0.4 * kl(p_qt) if name == "friendly-kl" else -0.4 * p_qt[one.type[0]].log()
            nll["type"] -= p_qt[one.type[0]].log() / 10
    return total / 10, nll


def gradients(loss, module):
    return torch.autograd.grad(
        loss, list(module.parameters()), retain_graph=True, allow_unused=True
    )


@pytest.mark.parametrize("name", LAMBDAS)
def test_the_objective_and_its_gradients_equal_the_formula(name):
    method, batch, losses = still(name, **LAMBDAS[name])
    objective, nll = by_hand(name, method, batch)
    model = method.setup.model
    assert_close(losses.objective, objective)
    assert_close(gradients(losses.objective, model), gradients(objective, model))
    for target, discriminator in discriminators_of(method).items():
        assert_close(losses.own[target], nll[target])
        found = gradients(losses.own[target], discriminator)
        assert_close(found, gradients(nll[target], discriminator))


def test_the_empirical_prior_is_the_share_of_windows_in_each_class():
    method, batch, losses = still("adversarial", lambda_adv=0.7, prior="empirical")
    domain = method.setup.windows.domain
    prior = [float(np.mean(domain == d)) for d in range(3)]
    assert len(set(prior)) > 1
    assert_close(losses.objective, by_hand("adversarial", method, batch, prior)[0])


@pytest.mark.parametrize("name", ["adversarial", "friendly-kl", "friendly-nll"])
def test_neither_loss_reaches_the_other_side(name):
    method, _, losses = still(name, **LAMBDAS[name])
    assert set(gradients(losses.objective, method)) == {None}
    assert set(gradients(sum(losses.own.values()), method.setup.model)) == {None}


@pytest.mark.parametrize("recipe", [{}, {"clip": 0.1, "warmup": 0.3, "weight_decay": 0.1}])
@pytest.mark.parametrize("name", ["adversarial", "friendly-kl", "friendly-nll"])
def test_lambda_zero_is_the_baseline_bit_for_bit(name, recipe):
    baseline = trained(toy_method("baseline"), **recipe).model
    zero = trained(toy_method(name, **dict.fromkeys(LAMBDAS[name], 0.0)), **recipe).model
    assert same_bits(zero, baseline)
    assert not same_bits(trained(toy_method(name), **recipe).model, baseline)


@pytest.mark.parametrize("name", ["baseline", "adversarial", "friendly-kl", "maml-linear"])
def test_probes_learn_and_change_nothing(name):
    plain, probed = (trained(toy_method(name, probes=p), clip=0.1) for p in (False, True))
    assert same_bits(plain.model, probed.model)
    assert {"domain", "type"} <= {metric for _, metric, _ in probed.history.curve}
    untrained = discriminators_of(toy_method(name, probes=True))
    for target, discriminator in discriminators_of(probed.method).items():
        assert not same_bits(discriminator, untrained[target])


def after_training(name, **options):
    """Each discriminator's NLL and its KL from uniform, on the training set."""
    method = toy_method(name, steps=120, domain_reads="mean", **options)
    model = trained(method, lr=3e-3, batch_size=16).model.eval()
    batch = Batch(method.setup.windows, CPU)
    layers, found = model.encoder(batch), {}
    for target, d in discriminators_of(method.eval()).items():
        h = d.read(batch, layers)
        found[target] = {
            "nll": d.own_loss(h, batch, 0).item(),
            "kl": d.kl(d.frozen_log_probs(h, 0)).item(),
        }
    return found


def test_lambda_moves_each_discriminator_the_way_it_should():
    # A discriminator that learns would chase the encoder, so it is held still to show the push.
    still = {"discriminator_lr": 1e-12, "discriminator_depth": 0}
    friendly = still | {"lambda_adv": 0}
    passive = after_training("friendly-kl", lambda_friend=0, **friendly)
    bystander, adversary = (after_training("adversarial", lambda_adv=x, **still) for x in (0, 5))
    kl = after_training("friendly-kl", lambda_friend=1, **friendly)
    nll = after_training("friendly-nll", lambda_friend=1, **friendly)
    assert adversary["domain"]["kl"] < bystander["domain"]["kl"] / 2  # Towards chance.
    assert adversary["domain"]["nll"] == pytest.approx(math.log(3), abs=0.02)
    assert kl["type"]["kl"] > 2 * passive["type"]["kl"]  # Sure, right or wrong.
    assert nll["type"]["nll"] < passive["type"]["nll"] / 2  # Right.


def test_a_discriminator_can_read_the_mean_of_any_layer():
    method, batch, _ = still("friendly-kl", type_reads="mean", type_layer=1)
    layers = method.setup.model.encoder(batch)
    expected = torch.stack([part.mean(0) for part in layers[1].split(batch.layout.lengths)])
    assert_close(method.d_qt.read(batch, layers), expected)


def test_lambda_ramps_up_from_zero():
    method = toy_method("adversarial", steps=100, ramp=0.2)
    assert [method.ramp(step) for step in (0, 5, 20, 99)] == [0, 0.25, 1, 1]


def test_a_discriminator_has_its_own_rate_and_shape():
    options = {"discriminator_depth": 1, "discriminator_width": 5, "discriminator_lr": 0.5}
    before = toy_method("adversarial", windows=toy_windows(), steps=1, **options)
    after = trained(toy_method("adversarial", steps=1, **options)).method
    assert [tuple(p.shape) for p in after.parameters()] == [(5, 16), (5,), (3, 5), (3,)]
    # Adam's first step moves every weight that has a gradient by the rate.
    moved = (after.d_dom.net[-1].bias - before.d_dom.net[-1].bias).abs()
    assert_close(moved, torch.full((3,), 0.5), atol=1e-3, rtol=0)
