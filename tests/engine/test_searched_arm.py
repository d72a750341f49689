"""Searches on real Optuna and toy runs."""

import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from harness.engine.worker import ProgressEvent
from tests.support import LocalStudy

RATES = {"train.lr": {"log_uniform": [1e-3, 1e-1]}}


def trials_in(folder):
    storage = JournalStorage(JournalFileBackend(str(folder / "search.journal")))
    return {
        s.study_name.split()[0]: storage.get_all_trials(s._study_id)
        for s in storage.get_all_studies()
    }


def test_the_winner_is_confirmed_on_seeds_that_the_search_never_used(toy_study, tmp_path):
    options = {"configs": 3, "seeds": 2, "objective": {"split": "id_val"}, "racing": False}
    study = LocalStudy(toy_study(seeds=2, arms={"a": RATES}, search=options), tmp_path).run()
    searched = [run for run in study.runs.values() if run.trial is not None]
    assert {run.seed for run in searched} == {10_000, 10_001}
    made = {role for run in searched for role in run.stages if "_shot" in role or "adapt" in role}
    assert made == {"predict/zero_shot/id_val", "zero_shot/id_val"}
    means = {}
    for run in searched:
        domains = run.stages["zero_shot/id_val"].metadata.domains.values()
        means[run.config] = means.get(run.config, 0) + sum(d.f1 for d in domains) / 6
    assert [t.value for t in trials_in(tmp_path)["a"]] == pytest.approx(list(means.values()))
    assert {study.runs[f"a/{seed}"].config for seed in (0, 1)} == {max(means, key=means.get)}
    assert "adapted/ood_test" in study.runs["a/0"].stages


def test_the_budget_is_a_total_and_a_reopened_search_goes_on_as_it_would_have(toy_study, tmp_path):
    def study(configs, name="a"):
        return toy_study(arms={name: RATES}, search={"configs": configs, "seeds": 2})

    whole = LocalStudy(study(8), tmp_path / "whole").run()
    LocalStudy(study(3), tmp_path).run()
    assert LocalStudy(study(3, "renamed"), tmp_path).scheduler.finished
    LocalStudy(study(8), tmp_path).run(at_most=1)  # As if killed, with a trial open.
    with (tmp_path / "search.journal").open("ab") as journal:
        journal.write(b'{"op_code":')
    parts = LocalStudy(study(8), tmp_path).run()
    assert parts.trials == whole.trials
    assert all(run.reused for run in parts.runs.values() if run.trial in (0, 1, 2))
    assert [t.state.is_finished() for t in trials_in(tmp_path)["a"]] == [True] * 8


def test_a_search_goes_on_after_its_choices_are_reordered_and_the_test_split_changes(
    toy_study, toy_files, tmp_path
):
    def study(rates, configs, test):
        data = {split: toy_files / "data" / split for split in ("id_train", "id_val")}
        data["ood_test"] = toy_files / "data/ood_test" / test
        arms = {"a": {"train.lr": {"choice": rates}}}
        return toy_study(data=data, arms=arms, search={"configs": configs, "seeds": 1})

    LocalStudy(study([0.1, 0.2, 0.3], 2, "fable.jsonl"), tmp_path).run()
    again = LocalStudy(study([0.3, 0.1, 0.2], 3, "minutes.jsonl"), tmp_path)
    assert len(again.trials) == 2
    assert len(again.run().trials) == 3


def test_searching_adaptation_alone_trains_each_seed_once(toy_study, tmp_path):
    arms = {"a": {"adapt.lr": {"log_uniform": [1e-3, 1e-1]}}}
    study = LocalStudy(toy_study(arms=arms, search={"configs": 4, "seeds": 2}), tmp_path)
    first = study.scheduler.take(4)
    assert study.scheduler.take(4) is None  # The others wait for its training.
    study.scheduler.hear(first, ProgressEvent(stored=[first.claimed[0].id]))
    second = study.scheduler.take(4)
    assert second.spec.seed == first.spec.seed
    for run in (first, second):
        study.scheduler.finish(run, ProgressEvent())
    assert study.run().stored("train") == 2 + 1


def test_a_search_over_methods_gives_each_only_its_own_settings(toy_study, tmp_path):
    arm = {"method": {"choice": ["baseline", "adversarial"]}, "tune": True}
    arm["start"] = [{"method": "baseline"}, {"method": "adversarial", "lambda_adv": 0.25}]
    study = LocalStudy(
        toy_study(arms={"a": arm}, search={"configs": 2, "seeds": 1}), tmp_path
    ).run()
    baseline, adversarial = (trial.params for trial in study.trials)
    assert baseline.keys() == {"method", "train.lr"}
    assert adversarial["lambda_adv"] == 0.25


FRAGILE = """
import os
from dataclasses import dataclass
from harness.methods import Losses, Method

class Fragile(Method):
    name = "fragile"

    @dataclass(frozen=True)
    class Options:
        fate: str = "fine"

    def losses(self, batch, layers, step):
        fate = self.options.fate if self.setup.seed == 10_001 else "fine"
        if fate == "crash" and not os.environ.get("MENDED"):
            raise RuntimeError("broken")
        qa = self.qa_losses(batch, layers).mean()
        return Losses(qa * float("nan") if fate == "nan" else qa, qa)
"""


def test_a_diverged_seed_counts_and_a_crashed_one_leaves_no_mean(toy_study, tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    study = toy_study(
        plugins=[tmp_path / "fragile.py"],
        arms={"a": {"method": "fragile", "fate": {"choice": ["fine", "nan", "crash"]}}},
        search={"configs": 3, "seeds": 2},
    )
    trials = {t.params["fate"]: t for t in LocalStudy(study, tmp_path).run().trials}
    assert trials["nan"].value == trials["fine"].scores[10_000] / 2 > 0
    assert (trials["crash"].state, trials["crash"].value) == ("incomplete", None)
    assert trials["fine"].winner
    assert trials_in(tmp_path)["a"][trials["crash"].trial].state == TrialState.FAIL

    monkeypatch.setenv("MENDED", "1")
    again = LocalStudy(study, tmp_path).run()
    assert [t.state for t in again.trials] == ["complete"] * 3
    assert [r.run for r in again.runs.values() if r.trial is not None and not r.reused] == [
        f"a[trial={trials['crash'].trial}]/10001"
    ]


@pytest.mark.parametrize("early_stopping", [True, False])
def test_early_stopping_ends_a_search_run_that_trails_at_the_same_step(
    early_stopping, toy_study, tmp_path
):
    rates = [0.01, 0.011, 0.012, 1e-9]
    arm = {"train.lr": {"choice": rates}, "start": [{"train.lr": rate} for rate in rates]}
    study = toy_study(
        train={"max_steps": 61, "eval_every": 60, "batch_size": 8},
        arms={"a": arm, "fixed": {"train.lr": 1e-9}},
        search={"configs": 4, "seeds": 1, "early_stopping": early_stopping},
    )
    found = LocalStudy(study, tmp_path).run()
    assert found.runs["a[trial=3]/10000"].status == ("pruned" if early_stopping else "done")
    assert found.runs["fixed/0"].status == "done"
    assert LocalStudy(study, tmp_path).scheduler.finished


def test_runs_that_left_the_store_are_computed_again_with_the_same_values(toy_study, tmp_path):
    study = toy_study(arms={"a": RATES}, search={"configs": 2, "seeds": 1})
    first = LocalStudy(study, tmp_path).run()
    first.store.delete("predict")
    again = LocalStudy(study, tmp_path).run()
    assert (again.computed, again.trials) == (3, first.trials)


def test_a_start_point_that_is_added_later_is_tried_and_the_budget_is_noted(toy_study, tmp_path):
    def study(configs, start):
        return toy_study(
            arms={"a": RATES | {"start": start}}, search={"configs": configs, "seeds": 1}
        )

    assert not LocalStudy(study(2, []), tmp_path).run().scheduler.manifest.caveats
    lowered = LocalStudy(study(1, []), tmp_path)
    assert "a has 2 trials" in next(iter(lowered.scheduler.manifest.caveats))
    later = LocalStudy(study(2, [{"train.lr": 0.0123}]), tmp_path).run()
    assert [trial.params["train.lr"] for trial in later.trials][2:] == [0.0123]


def test_domains_that_training_leaves_out_do_not_choose_the_winner(toy_study, tmp_path):
    options = {"configs": 2, "seeds": 1, "objective": {"split": "id_val"}}
    study = toy_study(arms={"a": RATES | {"train.domains": ["forum"]}}, search=options)
    found = LocalStudy(study, tmp_path).run()
    for trial in found.trials:
        scores = found.runs[f"a[trial={trial.trial}]/10000"].stages["zero_shot/id_val"].metadata
        assert trial.value == scores.domains["forum"].f1
