import copy
import io

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from harness.model.batch import Batch
from harness.model.hardware import CPU
from harness.model.model import span_loss
from harness.settings import Train
from harness.training.sampler import BatchSampler, count_steps
from harness.training.trainer import Trainer, rate_factor
from tests.support import same_bits, toy_method, toy_model, toy_windows, trained


def test_training_equals_a_plain_loop_with_stock_adamw():
    model, windows = toy_model(dropout=0.0).double(), toy_windows()
    plain = copy.deepcopy(model)
    trained(toy_method("baseline", model, windows, steps=8), clip=0.5)
    optimiser = torch.optim.AdamW(plain.parameters(), lr=1e-2, eps=1e-6, weight_decay=0)
    order = BatchSampler(windows, Train(batch_size=8), 0, "train")
    for step in range(8):
        batch = Batch(windows[order.rows(step)], CPU)
        optimiser.zero_grad()
        span_loss(plain(batch), batch.layout, batch.labels).mean().backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimiser.step()
    assert_close(model.state_dict(), plain.state_dict())


def test_an_epoch_visits_each_window_once_in_a_new_order():
    windows = toy_windows()
    order, steps = BatchSampler(windows, Train(batch_size=7), 0, "train"), -(-len(windows) // 7)
    first, second = (
        np.concatenate([order.rows(epoch * steps + s) for s in range(steps)]) for epoch in (0, 1)
    )
    assert sorted(first) == sorted(second) == list(range(len(windows)))
    assert list(first) != list(second)
    assert count_steps(len(windows), Train(batch_size=7, epochs=2)) == 2 * steps


def test_balanced_batches_give_a_small_domain_its_equal_share():
    windows = toy_windows()
    windows = windows[(windows.domain != 0) | (windows.question < 4)]
    order = BatchSampler(windows, Train(batch_size=6, balanced=True), 0, "train")
    for step in range(20):
        assert np.bincount(windows.domain[order.rows(step)]).tolist() == [2, 2, 2]


def test_the_rate_warms_up_and_then_falls():
    assert [rate_factor(s, 6, 1 / 3) for s in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert rate_factor(5, 6, None) == 1


def test_a_seed_decides_everything_and_the_global_generator_nothing():
    torch.manual_seed(1)
    first = trained(toy_method("friendly-kl"))
    method = toy_method("friendly-kl")
    torch.manual_seed(2)
    assert same_bits(trained(method).model, first.model)
    assert not same_bits(trained(toy_method("friendly-kl", seed=1)).model, first.model)


def test_the_best_checkpoint_is_kept():
    scores = iter([10, 30, 20])
    best = trained(toy_method("baseline", steps=5), lambda: next(scores), eval_every=2)
    assert best.history.best_step == 4
    assert [row for row in best.history.curve if row[1] == "val_f1"] == [
        (2, "val_f1", 10),
        (4, "val_f1", 30),
        (5, "val_f1", 20),
    ]
    assert same_bits(best.model, trained(toy_method("baseline", steps=4)).model)


@pytest.mark.parametrize(("breaks_at", "kept"), [(1, None), (3, 2)])
def test_a_nan_loss_ends_training_at_the_best_finite_checkpoint(breaks_at, kept):
    method = toy_method("baseline", steps=9)
    trainer = Trainer(method, Train(lr=1e-2, batch_size=8, eval_every=2), lambda: 50.0)
    for _ in trainer.run():
        if trainer.history.step == breaks_at:
            trainer.model.head.out.weight.data[0, 0] = torch.nan
    history = trainer.history
    assert (history.diverged, history.step, history.best_step) == (True, breaks_at + 1, kept)
    if kept:
        assert same_bits(trainer.model, trained(toy_method("baseline", steps=kept)).model)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("friendly-nll", {}),
        ("maml-mlp", {"support": "recycled"}),
        ("maml-linear", {"probes": True}),
    ],
)
def test_resumed_training_equals_uninterrupted_training(name, options):
    def fresh():
        method = toy_method(name, steps=9, **options)
        recipe = Train(lr=1e-2, batch_size=16, warmup=0.2, eval_every=2)
        return Trainer(method, recipe, lambda: -method.setup.model.head.out.weight.std().item())

    whole, saved = fresh(), []
    for _ in whole.run():
        torch.save(whole.state(), file := io.BytesIO())
        saved.append(file.getvalue())
    for state in saved[1::3]:
        resumed = fresh()
        resumed.restore(torch.load(io.BytesIO(state), weights_only=True))
        list(resumed.run())
        assert same_bits(resumed.model, whole.model)
        assert same_bits(resumed.method, whole.method)
        assert resumed.history == whole.history
