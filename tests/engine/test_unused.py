"""Every setting changes the stored scores, or is known to have no effect where it stands.

The settings and their values come from the settings' own definitions, so a new one is tested too.
"""

import json
import shutil
import typing

import pytest
from safetensors.numpy import load_file

from harness.engine.unused import unused_settings
from harness.errors import InputError
from harness.methods.registry import methods
from harness.settings import Settings
from harness.study.fields import settings_of
from tests.support import LocalStudy, edit, save_toy_model, write_study

BASES = {
    **{
        name: {"method": name} | ({"support_size": 8} if "maml" in name else {})
        for name in methods()
    },
    "nothing to choose": {"train.eval_every": 99, "adapt.eval_every": 99, "windows.length": 128},
    "no adaptation": {"adapt.kind": "none", "train.max_steps": None, "train.epochs": 0.2},
    "no steps": {"method": "maml-mlp", "inner_steps": 0, "adapt.steps": 0},
    "no adversary": {"method": "friendly-kl", "lambda_adv": 0, "discriminator_depth": 0},
    "no friend": {"method": "friendly-nll", "lambda_friend": 0},
    "model-labelled types": {"method": "friendly-nll", "data": "untyped"},
    "a QA model": {"model": "qa"},
}
SHARED = {
    "data": "data", "model": "model", "precision": "fp32", "max_answer_tokens": 6,
    "windows.length": 48, "windows.stride": 8, "windows.question_tokens": 8,
    "train.max_steps": 3, "train.batch_size": 6, "train.lr": 0.01, "train.eval_every": 2,
    "adapt.epochs": 0.3, "adapt.eval_every": 1, "adapt.steps": 2, "adapt.support_size": 4,
    "question_types.trec": "trec", "question_types.epochs": 5, "question_types.lr": 0.02,
}  # fmt: skip
NAMES = {
    "data": "other data",
    "model": "other model",
    "language": "de",
    "adapt.shots": 4,
    "train.domains": ["forum", "almanac"],
    "question_types.trec": "other trec",
    "question_types.model": "other model",
}
"""What no type can supply. A new setting of such a kind fails here until it is added."""


def other_value(setting, now):
    if setting.name in NAMES:
        return NAMES[setting.name]
    kinds = typing.get_args(setting.annotation) or (setting.annotation,)
    literals = [v for kind in kinds for v in typing.get_args(kind) or [kind] if isinstance(v, str)]
    if literals:
        return next(value for value in literals if value not in (now, "auto"))
    if bool in kinds:
        return not now
    if int in kinds:
        return {None: 1, -1: 1, 0: 1, 1: 2, 2: 1}.get(now) or now * 3 // 4
    return 0.5 if not now else now * 0.4


@pytest.fixture(scope="module")
def folder(toy_files, tmp_path_factory):
    """Data on which each setting has something to act: leaks, and questions without types."""
    folder = shutil.copytree(toy_files, tmp_path_factory.mktemp("unused") / "files")
    seen = json.loads((folder / "data/ood_train/fable.jsonl").read_text().splitlines()[0])
    edit(folder / "data/ood_test/fable.jsonl", lambda rows: [*rows, seen])
    for name, family, auto in (
        ("other model", "electra", ""),
        ("qa", "bert", "ForQuestionAnswering"),
    ):
        save_toy_model(folder / name, toy_files, family, f"AutoModel{auto}")
    edit(
        shutil.copytree(folder / "data", folder / "other data") / "id_train/forum.jsonl",
        lambda rows: rows[1:],
    )
    types = {}

    def untyped(rows):
        types.update({q["question"]: q.pop("type") for row in rows for q in row["qas"]})
        return rows

    for file in shutil.copytree(folder / "data", folder / "untyped").glob("*/*"):
        edit(file, untyped)
    lines = [f"{kind}:{len(text) % 2} {text}\n" for text, kind in sorted(types.items())]
    for name, own in (("trec", lines[::3]), ("other trec", lines[1::3])):
        (folder / name).mkdir()
        for file in ("train_5500.label", "TREC_10.label"):
            (folder / name / file).write_text("".join(own))
    return folder


def outcome(study, arm, with_probes):
    """The QA model's weights and every score. A discriminator's weights are no result."""
    found = {}
    for role, record in study.runs[f"{arm}/0"].stages.items():
        if record.kind in ("train", "adapt"):
            weights = load_file(study.store.path(record, "weights.safetensors"))
            found[role] = [
                w.tobytes() for n, w in sorted(weights.items()) if not n.startswith("method.")
            ]
            found[role].append(record.metadata.val_f1)
        elif record.kind in ("score", "probe"):
            found[role] = record.digest if record.kind == "score" or with_probes else True
    return found


@pytest.mark.parametrize("base", BASES)
def test_a_setting_changes_the_result_unless_it_is_known_not_to(base, folder, short_probes):
    def study(arms, base=base):
        return LocalStudy(
            write_study(folder, SHARED | BASES[base] | {"seeds": 1, "arms": arms}), folder
        )

    spec = study({"base": {}}).scheduler.specs["base"][0]
    known = settings_of(Settings) | settings_of(spec.config.method.Options)
    given = spec.values | SHARED | BASES[base]
    # The baseline tries every setting. Others try their options, and what stands otherwise there.
    plain = unused_settings(study({"base": {}}, "baseline").scheduler.specs["base"][0])
    arms = {"base": {}}
    for name, setting in known.items():
        is_new = (
            base == "baseline"
            or name not in settings_of(Settings)
            or (name in plain) != (name in unused_settings(spec))
        )
        # These make another kind of study or arm, and have tests of their own.
        is_kind = name in ("method", "holdout", "predictions", "fixed")
        if not is_kind and is_new and not (name == "head" and spec.config.method.head):
            arms[name] = {name: other_value(setting, given[name])}
    found = study(arms).run()
    without_effect = {
        name for name in list(arms)[1:]
        for with_probes in [name.startswith("question_types.")]
        if outcome(found, name, with_probes) == outcome(found, "base", with_probes)
    }  # fmt: skip
    said = {
        name for name in arms
        if name in unused_settings(spec) and name in unused_settings(found.scheduler.specs[name][0])
    }  # fmt: skip
    assert without_effect == said


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"head_depth": {"grid": [1, 2]}}, "the span head is linear"),
        ({"train": {"max_steps": 4, "epochs": {"uniform": [1, 2]}}}, "train.max_steps is set"),
        ({"adapt": {"support_size": {"grid": [4, 8]}}}, "adapt.kind is finetune"),
        ({"train": {"max_steps": 4, "eval_every": {"grid": [4, 50]}}}, "no checkpoint is chosen"),
        ({"question_types": {"shuffled": {"grid": [False, True]}}}, "needs no question types"),
        ({"method": "adversarial", "lambda_adv": 0, "ramp": {"uniform": [0, 1]}}, "every λ is 0"),
    ],
)
def test_varying_a_setting_that_has_no_effect_is_refused(changes, reason, toy_study, tmp_path):
    with pytest.raises(InputError, match=f"has no effect at any point, since .*{reason}"):
        LocalStudy(toy_study(**changes), tmp_path)


def test_a_setting_may_be_shared_with_arms_that_do_not_use_it(toy_study, cli, tmp_path):
    study = toy_study(head_depth={"grid": [1, 2]}, arms={"baseline": {}, "maml-mlp": {}})
    output = cli("plan", write_study(tmp_path, study))
    assert "head_depth has no effect in baseline, since the span head is linear" in output
    assert "adapt.epochs has no effect in maml-mlp, since adapt.kind is head" in output
