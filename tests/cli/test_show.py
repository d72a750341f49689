"""`harness show` and `harness status`, on real runs."""

import re
import threading

import pytest

from harness.store.entries import Progress
from harness.store.ledger import Ledger

pytestmark = pytest.mark.usefixtures("no_plots")
ARMS = {"baseline": {}, "short": {"max_answer_tokens": 1}}


def test_a_run_is_shown_with_its_wrong_answers_and_their_passages(finished, cli):
    results = finished(arms=ARMS)
    shown = " ".join(cli("show", "runs/toy", "baseline/0", "--domain", "fable").split())
    rows = results.answers.filter(stage="adapted", split="ood_test", domain="fable")
    own, other = (rows.filter(arm=arm) for arm in ARMS)
    assert f"5 of {(own['f1'] < 100).sum()}" in shown
    assert "train.lr=0.01" in shown and "train qa" in shown and "A task starts" in shown
    first = re.search(r"\[fable, (\S+)\]", shown)[1]
    assert results.questions.filter(id=first)["context"][0] in shown

    shown = cli("show", "runs/toy", "baseline", "--domain", "fable", "--against", "short")
    assert re.search(rf"does better.*: \d+ of {(other['f1'] > own['f1']).sum()}\n", shown)
    assert "Did you mean 'baseline/0'" in cli("show", "runs/toy", "basline/0", expect=2)
    assert "Did you mean 'fable'" in cli("show", "runs/toy", "short", "--domain", "fabl", expect=2)


def test_a_trials_answers_are_headed_by_the_stage_that_it_was_scored_in(finished, cli):
    arms = {"tuned": {"train.lr": {"log_uniform": [0.001, 0.1]}}}
    finished(arms=arms, search={"runs": 2}, adapt={"shots": 2, "epochs": 1})
    assert "Wrong answers on id_val, zero-shot" in cli("show", "runs/toy", "tuned[trial=0]")


def test_a_failed_run_is_shown_with_its_traceback(finished, cli, monkeypatch):
    monkeypatch.setattr("harness.training.trainer.rate_factor", lambda *_: {}["gone"])
    finished()
    shown = cli("show", "runs/toy", "baseline")
    assert "failed" in shown and "Traceback" in shown and "KeyError: 'gone'" in shown


def test_status_follows_a_study_to_its_end_with_steps_means_and_best_settings(finished, cli):
    arms = {"baseline": {}, "tuned": {"train.lr": {"log_uniform": [0.001, 0.1]}}}
    results = finished(arms=arms, search={"runs": 2})
    (winner,) = (trial for trial in results.trial_entries if trial.winner)
    best = f"train.lr={winner.params['train.lr']:.3g}"
    assert f"Best settings of tuned: {best}" in cli("report", "runs/toy")

    ledger, holding = Ledger("runs/toy"), threading.Event()

    def pretend_to_run():
        with ledger.held():
            ledger.show_progress(Progress(running={"a/0": ("train", 0.5)}, steps={"a/0": (7, 1.5)}))
            holding.set()
            threading.Event().wait(2)

    threading.Thread(target=pretend_to_run).start()
    holding.wait()
    shown = cli("status", "runs/toy", "--watch")
    f1 = results.scores.filter(arm="baseline", stage="adapted", split="ood_test")["f1"].mean()
    assert shown.index("train, step 7, loss 1.50") < shown.index("toy: finished")
    assert best in shown and re.search(rf"baseline +1 +{f1:.1f}", shown)
