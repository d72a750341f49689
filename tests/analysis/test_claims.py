import pytest

from harness.analysis.claims import ADAPTS, HIDES, SHOWS, STABLE, claims
from harness.analysis.findings import Findings
from harness.report.document import compose
from tests.analysis.studies import Study

FRIENDLY = {"lambda_adv": 0.3, "lambda_friend": 0.3}


def probed(study, arm, domain, kind, loss=0.5, guess=None, **fields):
    """Guessing gives 50% of domains, and a third of types."""
    for seed, luck in enumerate((-1, 0, 1)):
        guesses = study.questions["type"] if guess is None else [guess] * len(study.questions)
        noise = luck * (arm != "base")
        stages = {
            "probe": study.probing(guesses, [0.5] * len(guesses), domain + noise, kind + noise),
            "train": study.training(domain=[1, 1, loss], type=[1, 1, 0.5]),
        }
        study.run(arm, seed, 50 + luck, stages=stages, **fields)


def verdicts(study):
    return {claim.what: claim.holds for claim in claims(Findings(study.results()))}


@pytest.mark.parametrize(
    ("domain", "kind", "expected"),
    [(55, 80, ("yes", "yes")), (75, 50, ("partly", "no")), (91, 45, ("no", "no"))],
)
def test_probes_are_judged_beside_the_baselines(domain, kind, expected, tmp_path):
    probed(study := Study(tmp_path), "base", 90, 50)
    probed(study, "kl", domain, kind, settings=FRIENDLY, method="friendly-kl")
    assert verdicts(study) == {HIDES: expected[0], SHOWS: expected[1], STABLE: "yes"}
    said = compose(Findings(study.results()), quote_data=False).details
    assert any("did not hide the domain" in line for line in said) == (expected[0] == "no")


@pytest.mark.parametrize("collapse", [{"loss": 5.0}, {"guess": "HUM"}])
def test_a_discriminator_that_is_lost_or_gives_one_answer_has_collapsed(collapse, tmp_path):
    probed(study := Study(tmp_path), "kl", 90, 50, settings=FRIENDLY, method="x", **collapse)
    assert verdicts(study) == {HIDES: "no", SHOWS: "not shown", STABLE: "no"}


@pytest.mark.parametrize(("before", "holds"), [(40, "yes"), (60, "no")])
def test_the_inner_loop_helps_if_adaptation_beats_zero_shot(before, holds, tmp_path):
    maml, zero_shot = {"inner_steps": 2, "adapt.kind": "head"}, {"zero_shot/ood_test": before}
    study = Study(tmp_path).runs("maml", [50, 50.5, 51], settings=maml, scores=zero_shot)
    assert verdicts(study) == {ADAPTS: holds}
