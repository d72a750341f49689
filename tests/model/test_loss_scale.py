import pytest
import torch
from torch import nn

from harness.model.loss_scale import LossScale
from harness.settings import Train
from harness.training.trainer import Trainer
from tests.support import same_bits, toy_method, toy_model, trained


def through_fp16(weight, factor):
    return weight.half().float() * factor


@pytest.mark.parametrize("size", [1e-8, 1.0, 3e4])
def test_a_gradient_keeps_its_true_size_where_fp16_would_lose_it_or_overflow(size):
    weight = nn.Parameter(torch.ones(()))
    scale = LossScale([weight])
    for passes in (1, 2):
        scale.backward(through_fp16(weight, size))
        assert weight.grad.item() == pytest.approx(passes * size, rel=2e-3, abs=0)


def test_a_loss_that_has_diverged_is_passed_on():
    weight = nn.Parameter(torch.ones(()))
    LossScale([weight]).backward(through_fp16(weight, torch.nan))
    assert weight.grad.isnan()


def test_fp16_training_resumes_with_its_scale():
    def method():
        return toy_method("adversarial", toy_model(precision="fp16"))

    first, second = (Trainer(method(), Train(lr=1e-2, batch_size=8)) for _ in range(2))
    for _ in range(3):
        first.step()
    second.restore(first.state())
    list(second.run())
    whole = trained(method())
    assert same_bits(second.model, whole.model)
    assert second.model.loss_scale.scale == whole.model.loss_scale.scale
