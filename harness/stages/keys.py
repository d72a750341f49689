"""Settings as they stand in a key."""

from dataclasses import fields
from functools import cache

from harness.settings import Adapt, Train, Windowing

OMITTED: dict[str, object] = {
    "method": "baseline", "keep_leaks": False, "head": "linear", "head_depth": 1,
    "head_width": None, "min_answer_tokens": 1, "max_answer_tokens": 30, "probes": False,
    "precision": "auto", "compile": False, "language": None, "fresh_head": False,
    "holdout": None, "unanswerable": False, "predictions": None, "fixed": False,
    "windows.length": 384, "windows.stride": 128, "windows.question_tokens": 64,
    "train.epochs": 3.0, "train.max_steps": None, "train.batch_size": 16, "train.lr": 3e-5,
    "train.eps": 1e-6, "train.weight_decay": 0.0, "train.warmup": None, "train.clip": None,
    "train.dropout": 0.1, "train.attention_dropout": None, "train.eval_every": 5000,
    "train.balanced": False, "train.domains": None, "train.mix_ood": 0, "train.reinit_layers": 0,
    "train.average": 0.0,
    "adapt.kind": None, "adapt.lr": None, "adapt.epochs": 10.0, "adapt.batch_size": None,
    "adapt.eval_every": 100, "adapt.per_domain": False, "adapt.steps": 50,
    "adapt.support_size": 127, "adapt.repeats": 1, "adapt.shots": None,
    "question_types.classes": "coarse", "question_types.shuffled": False,
    "question_types.epochs": 4.0, "question_types.lr": None,
}  # fmt: skip
"""A key leaves a setting out where it has this value. These are not the defaults: never edit one,
or stored runs would be taken for runs of the new value. Add a new setting with the value that does
what was done without it, and old keys stay valid."""

_PREFIXES = {Windowing: "windows", Train: "train", Adapt: "adapt"}


@cache
def keyed(section: Windowing | Train | Adapt) -> dict[str, object]:
    values = {field.name: getattr(section, field.name) for field in fields(section)}
    prefix = _PREFIXES[type(section)]
    return {name: v for name, v in values.items() if v != OMITTED.get(f"{prefix}.{name}", ...)}
