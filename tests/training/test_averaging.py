"""Moving averages of the weights."""

from torch.testing import assert_close

from harness.settings import Train
from harness.training.trainer import Trainer
from tests.support import (
    same_bits,
    toy_method,
    trained,
)


def test_averaging_is_a_mean_and_then_a_moving_one_and_leaves_training_alone():
    plain = Trainer(toy_method("baseline", steps=4), Train(lr=1e-2, batch_size=8))
    path = [plain.model.head.out.weight.detach().clone() for _ in plain.run()]
    expected = ((path[0] + path[1]) / 2 / 2 + path[2] / 2) / 2 + path[3] / 2
    method, seen = toy_method("baseline", steps=4), []

    def validate():
        seen.append(method.setup.model.head.out.weight.detach().clone())
        return len(seen)

    averaged = trained(method, validate, average=0.5, eval_every=2)
    assert_close(averaged.model.head.out.weight, expected)
    assert_close(seen, [(path[0] + path[1]) / 2, expected])


def test_an_averaging_run_resumes_bit_for_bit():
    recipe = Train(lr=1e-2, batch_size=8, average=0.5)
    first, second = (Trainer(toy_method("baseline"), recipe) for _ in range(2))
    for _ in range(3):
        first.step()
    second.restore(first.state())
    for _ in second.run():
        pass
    assert same_bits(second.model, trained(toy_method("baseline"), average=0.5).model)
