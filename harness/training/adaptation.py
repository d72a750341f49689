"""Adapting a trained model to new domains."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.methods.base import Method, NoOptions, Setup
from harness.methods.baseline import Baseline
from harness.methods.maml import Features, Weights, inner_loop
from harness.model.decoding import Tick
from harness.model.model import QAModel
from harness.model.streams import stream
from harness.model.windows import Windows
from harness.settings import OTHER_DOMAINS, Adapt, Train
from harness.training.sampler import count_steps
from harness.training.trainer import Trainer


def finetune_recipe(train: Train, adapt: Adapt) -> Train:
    """The training recipe, on the adaptation's own schedule."""
    return replace(
        train,
        epochs=adapt.epochs,
        max_steps=None,
        batch_size=adapt.batch_size or train.batch_size,
        lr=adapt.lr or train.lr,
        eval_every=adapt.eval_every,
        balanced=False,
        domains=None,
        mix_ood=0,
        reinit_layers=0,
    )


def finetuner(
    model: QAModel,
    windows: Windows,
    recipe: Train,
    seed: int,
    validate: Callable[[], float] | None,
    attached: Method | None = None,
) -> Trainer:
    """A trainer for plain L_QA on the new domains' windows."""
    setup = Setup(model, windows, seed, count_steps(len(windows), recipe))
    return Trainer(Baseline(NoOptions(), setup), recipe, validate, "adapt", attached)


def draw_shots(windows: Windows, shots: int, seed: int) -> Windows:
    """The windows of so many questions a domain. A smaller draw lies inside a larger one."""
    drawn = []
    for index, name in enumerate(windows.tokens.domains):
        # By a question's place in its domain, so that a domain has one draw, alone or with others.
        questions = np.unique(windows.question[windows.domain == index])
        drawn.append(stream(seed, f"shots {name}").permutation(questions)[:shots])
    return windows[np.isin(windows.question, np.concatenate(drawn))]


def support_sets(
    id_train: Windows | None, ood_train: Windows | None, size: int, seed: int, pooled: bool = False
) -> dict[str, Windows]:
    """By domain: all of its `ood_train`, or else a seeded draw of its `id_train`.

    With `pooled`, all of `ood_train` also serves as the support set of `OTHER_DOMAINS`.
    """
    sets = {}
    if id_train is not None:
        for name in id_train.tokens.domains:
            own = id_train.within((name,))
            sets[name] = own[stream(seed, f"head support {name}").permutation(len(own))[:size]]
    if ood_train is not None:
        sets |= {name: ood_train.within((name,)) for name in ood_train.tokens.domains}
        sets |= {OTHER_DOMAINS: ood_train} if pooled else {}
    return {name: windows for name, windows in sets.items() if len(windows)}


def adapt_heads(
    model: QAModel, supports: dict[str, Windows], steps: int, lr: float, tick: Tick
) -> dict[str, Weights]:
    """A copy of the head for each domain, adapted by MAML's inner loop."""
    heads = {}
    for domain, windows in supports.items():
        with model.encoder.autocast():
            support = Features.encode(model, windows, [np.arange(len(windows))])
            (weights,) = inner_loop(model.head, support, steps, lr)
        heads[domain] = {name: weight.detach().clone() for name, weight in weights.items()}
        tick(int(windows.lengths.sum()))
    return heads
