"""Searches on real Optuna: first on made-up scores, then on toy runs."""

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from harness.engine.resources import Share, choose_share, heaviest, larger_share, take_worst_steps
from harness.engine.worker import ProgressEvent
from harness.search.racing import can_still_win
from harness.search.seed_search import SeedSearch
from harness.store.store import Store
from harness.study.design import Resources, Search
from harness.study.space import Range
from tests.support import LocalStudy


def search(among, score, start=(), **options):
    """Search one setting `x`. Returns the search, its Optuna study and its runs."""
    study, runs = optuna.create_study(direction="maximize"), []
    found = SeedSearch(study, Search(**options), lambda pick: str(pick("x", among)), start)
    while asked := found.ask():
        candidate, seeds = asked[0], list(asked[1])
        for seed in seeds:
            runs.append((candidate.params["x"], seed))
            value = score(candidate.params["x"], found.seeds.index(seed))
            if (following := found.tell(candidate, seed, value, 360)) is not None:
                seeds.append(following)
    return found, study, runs


@pytest.mark.parametrize("racing", [True, False])
@pytest.mark.parametrize("first", ["A", "B"])
def test_the_best_mean_wins_and_not_the_best_seed(first, racing):
    scores = {"A": [60, 40, 41], "B": [50, 50, 50]}
    found, study, runs = search(
        Range("choice", ("A", "B")), lambda x, n: scores[x][n], ({"x": first},), racing=racing
    )
    assert found.winner.params == study.best_params == {"x": "B"}
    assert runs[0][0] == first
    assert {t.params["x"]: t.value for t in study.trials} == {"A": 47, "B": 50}
    assert len(runs) == 6  # Though the budget is 20, and Optuna repeated itself.


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random", "quasi-random"])
def test_each_sampler_finds_a_hill_while_racing_spares_seeds(sampler):
    def hill(x, n):
        return 60 - 40 * (x - 0.3) ** 2 + [0, 5, -5][n] + hash((round(x, 6), n)) % 100 / 500

    found, study, runs = search(Range("uniform", (0.0, 1.0)), hill, configs=15, sampler=sampler)
    assert found.winner.params["x"] == pytest.approx(0.3, abs=0.1)
    assert found.winner.number == study.best_trial.number
    assert len(found.candidates) == 15
    assert len(runs) < 35
    assert {seed for _, seed in runs} == {10_000, 10_001, 10_002}


def test_racing_judges_on_the_same_seeds_and_by_the_noise_seen():
    hard_first_seed = [[40.0, 60.2, 59.8], [39.0, 58.9, 59.1]]
    assert can_still_win([40.5], hard_first_seed)
    assert not can_still_win([38.0], hard_first_seed)
    noisy = [[40.0, 66.0, 54.0], [39.0, 52.0, 66.0]]
    assert can_still_win([38.0], noisy)
    assert can_still_win([1.0], hard_first_seed[:1])


def test_a_budget_in_hours_counts_the_time_of_the_runs():
    found, _, runs = search(Range("uniform", (0.0, 1.0)), lambda x, n: 50, hours=1, racing=False)
    assert (len(found.candidates), len(runs)) == (4, 12)  # Each run takes a tenth of an hour.


def test_a_budget_in_hours_ends_when_every_run_fails():
    among = Range("uniform", (0.0, 1.0))
    found = SeedSearch(optuna.create_study(), Search(hours=1), lambda pick: str(pick("x", among)))
    while asked := found.ask():
        found.close(asked[0], "incomplete")
    assert (len(found.candidates), found.winner) == (10, None)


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


GPU_BOX = [{"CPU": 32, "GPU": 4}]


@pytest.mark.parametrize(
    ("asked", "nodes", "runs", "footprint", "share", "slots"),
    [
        ({}, [{"CPU": 8}], 100, None, Share(1, 0), 8),
        ({}, [{"CPU": 8}], 3, None, Share(2, 0), 4),
        ({}, [{"CPU": 8}, {"CPU": 4}], 100, None, Share(1, 0), 12),
        ({}, [{"CPU": 8, "memory": 3}], 100, None, Share(3, 0), 2),
        ({}, GPU_BOX, 100, 0.28, Share(1, 0.3333), 12),
        ({}, GPU_BOX, 100, 0.95, Share(1, 1), 4),
        ({}, GPU_BOX, 4, 0.05, Share(1, 1), 4),
        ({}, [{"CPU": 8, "GPU": 4}], 100, 0.05, Share(1, 0.5), 8),
        ({"gpus": 0.25, "cpus": 4}, GPU_BOX, 100, None, Share(4, 0.25), 8),
    ],
)
def test_trials_fill_the_machines_without_oversubscribing(
    asked, nodes, runs, footprint, share, slots
):
    assert choose_share(Resources(**asked), nodes, runs, footprint) == share
    assert share.slots(nodes) == slots


def test_a_share_grows_until_it_is_a_whole_gpu():
    assert [larger_share(g) for g in (0.125, 0.3333, 0.5, 1.0, 0)] == [0.25, 1, 1, None, None]


def test_the_footprint_is_taken_on_each_shape_of_job(toy_study, tmp_path):
    arms = {"baseline": {}, "friendly-kl": {}, "maml-mlp": {}, "big": {"train.batch_size": 32}}
    jobs = [jobs[0] for jobs in LocalStudy(toy_study(arms=arms), tmp_path).scheduler.specs.values()]
    shapes = [(job.settings.method, job.settings.train.batch_size) for job in heaviest(jobs)]
    assert shapes == [("baseline", 8), ("maml-mlp", 8), ("baseline", 32)]
    for job in heaviest(jobs):
        take_worst_steps(job, Store(tmp_path / "store"))
