"""Every setting that all methods share, with its default and its bounds.

These are plain dataclasses so that training needs no validation library. The study reader checks
values against the same definitions, and builds the JSON Schema from them.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, TypeVar

T = TypeVar("T")

SPLITS = ("id_train", "id_val", "ood_train", "ood_val", "ood_test")
SCORED_SPLITS = ("id_val", "ood_val", "ood_test")
Precision = Literal["auto", "bf16", "fp16", "fp32"]
Adaptation = Literal["finetune", "head", "none"]
CONDITIONS = ("holdout", "data", "adapt.shots")
"""Arms are compared within each value of a grid over these, and no value is ever chosen."""
DEFAULT_STORE = "runs/store"
HEAD_LR = 0.01
EVERY = "*"
"""Stands for every arm or domain that a mapping does not name."""
OTHER_DOMAINS = EVERY
"""Names the adapted head for domains that have no support set of their own."""


def earlier_splits(split: str) -> tuple[str, ...]:
    """The splits that a model may have been trained or chosen on before it meets this one."""
    return ("id_train", "ood_train") if split == "id_val" else SPLITS[: SPLITS.index(split)]


def choosing_domains(
    split: str, domains: Collection[str], trained: Collection[str] | None
) -> list[str]:
    """Those of a split that anything is chosen on. What training leaves out must stay unseen."""
    seen = [name for name in domains if name in trained] if trained and split == "id_val" else []
    return seen or list(domains)


def setting(default: T, description: str, **bounds: float) -> T:
    """A dataclass field with a description, and bounds named `gt`, `ge`, `lt` or `le`."""
    return field(default=default, metadata={"description": description, **bounds})


@dataclass(frozen=True, kw_only=True)
class Windowing:
    length: int = setting(384, "Tokens in a window, with the question.", ge=8)
    stride: int = setting(128, "Context tokens that neighbouring windows share.", ge=0)
    question_tokens: int = setting(64, "Longer questions are cut to this.", ge=1)


@dataclass(frozen=True, kw_only=True)
class Train:
    epochs: float = setting(3.0, "Passes over the training windows.", gt=0)
    max_steps: int | None = setting(None, "Take this many steps, whatever `epochs` is.", ge=0)
    batch_size: int = setting(16, "Windows in a step.", ge=1)
    lr: float = setting(3e-5, "AdamW's learning rate.", gt=0)
    eps: float = setting(1e-6, "AdamW's epsilon.", gt=0)
    weight_decay: float = setting(0.0, "AdamW's decay, on weight matrices only.", ge=0)
    warmup: float | None = setting(
        None, "Share of steps to warm up for, then decay linearly. Unset: constant.", ge=0, lt=1
    )
    clip: float | None = setting(None, "Largest gradient norm of the QA model.", gt=0)
    dropout: float = setting(0.1, "Dropout in the encoder.", ge=0, le=0.99)
    attention_dropout: float | None = setting(None, "Unset: as `dropout`.", ge=0, le=0.99)
    eval_every: int = setting(5000, "Steps between scorings of `id_val`.", ge=1)
    balanced: bool = setting(False, "Give each domain an equal share of every batch.")
    domains: tuple[str, ...] | None = setting(None, "Train on these domains only.")
    mix_ood: int = setting(0, "Times that an epoch also holds all of `ood_train`.", ge=0, le=1000)
    reinit_layers: int = setting(0, "Top layers of the encoder to initialise afresh.", ge=0)
    average: float = setting(
        0.0, "Keep a moving average of the weights, over about this share of steps.", ge=0, le=1
    )


@dataclass(frozen=True, kw_only=True)
class Adapt:
    kind: Adaptation | None = setting(None, "Unset: the method's own.")
    shots: int | None = setting(None, "Questions a domain to draw from `ood_train`.", ge=0)
    lr: float | None = setting(
        None, "Unset: `train.lr` for finetune; `inner_lr`, or else 0.01, for head.", gt=0
    )
    epochs: float = setting(10.0, "finetune: passes over `ood_train`.", gt=0)
    batch_size: int | None = setting(None, "finetune. Unset: `train.batch_size`.", ge=1)
    eval_every: int = setting(100, "finetune: steps between scorings of `ood_val`.", ge=1)
    per_domain: bool = setting(False, "finetune: one model for each domain of `ood_train`.")
    repeats: int = setting(1, "finetune: times that each trained model is fine-tuned.", ge=1, le=99)
    steps: int = setting(50, "head: SGD steps on each domain's support set.", ge=0)
    support_size: int = setting(127, "head: windows drawn from an `id_train` domain.", ge=1)


@dataclass(frozen=True, kw_only=True)
class QuestionTypes:
    trec: str | None = setting(None, "A folder with TREC's two files. Unset: download them.")
    classes: Literal["coarse", "merged", "fine"] = setting(
        "coarse", "TREC's 6 classes, those with ABBR merged into DESC, or its 50."
    )
    shuffled: bool = setting(False, "The placebo: deal the types out to questions at random.")
    model: str | None = setting(None, "The classifier's encoder. Unset: the run's own.")
    epochs: float = setting(4.0, "The classifier's passes over TREC.", gt=0)
    lr: float | None = setting(None, "Unset: 5e-5 × 768 / the encoder's width.", gt=0)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One configuration, apart from its method's own options."""

    method: str = setting("baseline", "A built-in method or a plug-in's.")
    data: str | dict[str, object] = setting("robustqa", "A suite, a folder or a mapping of splits.")
    holdout: str | None = setting(None, "The training domain that stands in for the new ones.")
    unanswerable: bool = setting(False, "In labelled files, empty answers mean unanswerable.")
    predictions: str | None = setting(None, "Files of answers, by {seed}, in place of training.")
    fixed: bool = setting(False, "predictions: they are a constant, and not one run of many.")
    keep_leaks: bool = setting(False, "Also report on questions that an earlier split holds.")
    language: str | dict[str, str] | None = setting(
        None, "A code such as de, or one by domain. Unset: as the rows or their script show."
    )
    model: str = setting("distilbert/distilbert-base-uncased", "A Hub name or a folder.")
    head: Literal["linear", "mlp"] = setting("linear", "The span head.")
    head_depth: int = setting(1, "mlp: hidden layers.", ge=1)
    head_width: int | None = setting(None, "mlp. Unset: the encoder's width.", ge=1)
    fresh_head: bool = setting(False, "Discard the span head of a model that is trained for QA.")
    min_answer_tokens: int = setting(1, "2 bans one-token answers.", ge=1)
    max_answer_tokens: int = setting(30, "The longest answer.", ge=1)
    probes: bool = setting(False, "Train unused discriminators passively, and probe `h`.")
    precision: Precision = setting("auto", "auto: the fastest that the device has.")
    compile: bool = setting(False, "On a GPU: CUDA graphs and compiled layers.")
    windows: Windowing = Windowing()
    train: Train = Train()
    adapt: Adapt = Adapt()
    question_types: QuestionTypes = QuestionTypes()
