"""Which edits count as changed code, and that the package declares its own."""

import json
from pathlib import Path

import pytest

import harness
from harness.errors import InputError
from harness.settings import Train
from harness.stages import code
from harness.stages.code import DECLARED
from tests.stages import numerics
from tests.support import LocalStudy, answers, plugin, write_study


def test_the_numbers_are_those_that_were_declared():
    """If they are meant to change, tests/stages/numerics.py says how to declare it."""
    expected = json.loads(numerics.REFERENCE.read_bytes())
    assert numerics.numbers() == {n: pytest.approx(row, abs=2e-3) for n, row in expected.items()}


def test_the_declared_fingerprints_are_current():
    """Else users would be asked about their models. `python -m tests.stages.numerics` mends it."""
    declared = json.loads(DECLARED.read_bytes())
    assert {file: found for file, (_, found) in declared.items()} == numerics.fingerprints()


def test_changed_code_stops_the_study_until_the_user_chooses(toy_study, tmp_path):
    first = LocalStudy(toy_study(**plugin(tmp_path)), tmp_path).run()
    assert LocalStudy(toy_study(**plugin(tmp_path, comment="new")), tmp_path).scheduler.finished
    changed = toy_study(**plugin(tmp_path, factor="-1"))
    with pytest.raises(InputError, match=r"mine\.py changed since scaled trained.*--stale reuse"):
        LocalStudy(changed, tmp_path)
    assert LocalStudy(changed, tmp_path, "reuse").digests("train") == first.digests("train")
    redone = LocalStudy(changed, tmp_path, "redo").run()
    for role in ("train", "adapt", "adapted/ood_test"):
        assert redone.digests(role) != first.digests(role)
    assert LocalStudy(changed, tmp_path).scheduler.finished
    assert len(answers(first, "scaled/0", "adapted/ood_test")) == 30  # The old report still opens.


@pytest.fixture
def edited(monkeypatch):
    """Makes one of the package's files read as if it had been edited."""
    caches = (code.file_fingerprint, code.model_code, code._method_code, code.data_code)

    def edit(file, old, new):
        def read_text(path, *given, **named):
            text = original(path, *given, **named)
            assert path != code.PACKAGE / file or old in text
            return text.replace(old, new) if path == code.PACKAGE / file else text

        monkeypatch.setattr(Path, "read_text", read_text)
        for cache in caches:
            cache.cache_clear()

    original = Path.read_text
    yield edit
    monkeypatch.undo()
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize(
    ("file", "old", "new", "asked"),
    [
        ("data/formats.py", "Save it as UTF-8", "Use UTF-8", ""),
        ("data/spans.py", "range(-8, 9)", "range(-9, 10)", ""),
        ("methods/discriminators.py", "needs at least two", "wants two", ""),
        ("methods/discriminators.py", "nn.Dropout(0.1)", "nn.Dropout(0.2)", "adversarial"),
        ("methods/baseline.py", ".mean()", ".sum()", "baseline, adversarial"),
        ("methods/maml.py", "alpha=-lr", "alpha=lr", "maml-linear"),
        (
            "training/trainer.py",
            "weight_decay=0.0",
            "weight_decay=0.1",
            "baseline, adversarial, maml-linear",
        ),
    ],
)
def test_an_edit_concerns_only_the_arms_whose_models_it_could_change(
    file, old, new, asked, edited, toy_study, tmp_path
):
    study = toy_study(arms={"baseline": {}, "adversarial": {}, "maml-linear": {}})
    LocalStudy(study, tmp_path).run()
    edited(file, old, new)
    if asked:
        with pytest.raises(InputError, match=rf"^harness/{file} changed since {asked} trained\."):
            LocalStudy(study, tmp_path)
    else:
        assert LocalStudy(study, tmp_path).scheduler.finished


def test_a_changed_default_cannot_take_the_old_ones_runs(toy_study, tmp_path, monkeypatch):
    first = LocalStudy(toy_study(), tmp_path).run()
    monkeypatch.setitem(Train.__init__.__kwdefaults__, "eps", 0.1)
    monkeypatch.setattr(Train.__dataclass_fields__["eps"], "default", 0.1)
    again = LocalStudy(toy_study(), tmp_path).run()
    assert again.digests("train") != first.digests("train")
    assert again.runs["baseline/0"].config != first.runs["baseline/0"].config


@pytest.mark.parametrize("imported", ["from tools.scales import FACTOR", "FACTOR = lazily()"])
def test_an_edit_to_what_a_plug_in_imports_is_noticed_and_takes_effect(
    imported, toy_study, tmp_path
):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/scales.py").write_text("from .inner import FACTOR")
    study = toy_study(
        **plugin(tmp_path, factor="FACTOR"), arms={"a": {}, "b": {"method": "baseline"}}
    )
    lazily = "def lazily():\n    from tools import scales\n    return scales.FACTOR\n"
    (tmp_path / "mine.py").write_text(f"{lazily}{imported}\n{(tmp_path / 'mine.py').read_text()}")
    (tmp_path / "tools/inner.py").write_text("FACTOR = 1")
    first = LocalStudy(study, tmp_path).run()
    (tmp_path / "tools/inner.py").write_text("FACTOR = -1")
    with pytest.raises(InputError, match=r"^tools/inner\.py changed since a trained"):
        LocalStudy(study, tmp_path)
    assert (
        LocalStudy(study, tmp_path, "redo").run().digests("train")["a/0"]
        != first.digests("train")["a/0"]
    )


def test_weights_that_a_plug_in_only_names_are_noticed(toy_study, tmp_path):
    study = toy_study(**plugin(tmp_path, factor=f"bool({str(tmp_path / 'teacher.pt')!r})"))
    (tmp_path / "teacher.pt").write_text("1")
    LocalStudy(study, tmp_path).run()
    (tmp_path / "teacher.pt").write_text("2")
    with pytest.raises(InputError, match=r"teacher\.pt changed since scaled trained"):
        LocalStudy(study, tmp_path)


def test_stale_is_chosen_by_arm_and_remembered_and_mixed_code_is_reported(toy_study, cli, tmp_path):
    def run(factor, seeds, *options, expect=0):
        arms = {"a": {}, "b": {"train.lr": 0.02}}
        study = write_study(tmp_path, toy_study(**plugin(tmp_path, factor), arms=arms, seeds=seeds))
        return " ".join(cli("run", study, "--local", *options, expect=expect).split())

    run("1", 1)
    assert "mine.py changed since b trained" in run("2", 1, "--stale", "a=reuse", expect=2)
    run("2", 1, "--stale", "a=reuse", "--stale", "redo")
    assert harness.load_results("runs/study").runs["reused"].to_list() == [True, False]
    output = run("2", 2)
    assert "The runs of a differ in code, in mine.py: seeds 0 against 1." in output
    assert "The runs of b differ" not in output
    assert "differ in code" not in run("2", 2, "--stale", "redo")
    assert "changed since a, b trained" in run("3", 2, expect=2)
