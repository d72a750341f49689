import numpy as np
import pytest

from harness.analysis.findings import Findings
from harness.analysis.smoothing import smooth
from harness.report import sweeps
from harness.report.vega import draw
from harness.store.entries import TrialEntry
from tests.analysis.studies import Study


@pytest.fixture
def findings(tmp_path):
    """KL has a grid over λ, and NLL a search over λ and the rate."""
    study = Study(tmp_path).runs("base", [50, 52])
    for x in (0, 0.01, 1):
        study.arm(f"kl[lambda_adv={x}]", point={"lambda_adv": x})
        study.runs(f"kl[lambda_adv={x}]", [50 - 9 * x, 51 - 9 * x], method="friendly-kl")
    study.arm("nll", searched=True)
    study.runs("nll", [53, 54], method="friendly-nll")
    study.trials = [
        TrialEntry(
            family="nll", trial=n, state="complete", value=60 - n, scores={n: 60 - n},
            params={"lambda_adv": 0.01 * 1.5**n, "train.lr": 1 + n % 2}, winner=n == 0,
        )
        for n in range(10)
    ]  # fmt: skip
    return Findings(study.results())


def test_arms_that_vary_one_setting_share_a_plot_with_the_baseline_as_a_line(findings, tmp_path):
    by_lambda, by_rate = sweeps.curves(findings)
    assert (by_lambda.title, by_rate.title) == ("F1 against lambda_adv", "F1 against train.lr")
    rows = [row for row in by_lambda.spec["data"]["values"] if "chosen on" in row["panel"]]
    dots = {
        line: [r["f1"] for r in rows if r["line"] == line and "f1" in r] for line in ("kl", "nll")
    }
    assert dots == {"kl": [50, 51, 49.91, 50.91, 41, 42], "nll": [*range(60, 50, -1), 53, 54]}
    assert {row["line"] for row in rows if "fit" in row} == {"kl", "nll"}
    assert [(row["line"], row["level"]) for row in rows if "level" in row] == [("base", 51)]
    assert "<title>kl, lambda_adv=0.01, seed 1: 50.9</title>" in draw(by_lambda, tmp_path)


def test_a_search_over_two_settings_gets_a_heat_map_of_all_its_runs(findings):
    (figure,) = sweeps.heat_maps(findings)
    cells = figure.spec["data"]["values"]
    assert len({cell["x"] for cell in cells}) == 5
    assert sorted(cell["value"] for cell in cells) == list(range(51, 61))


def test_the_band_covers_the_true_curve_although_points_share_their_seeds():
    draws, x, covered = np.random.default_rng(0), np.repeat(np.linspace(0, 1, 6), 4), []
    seeds, at = np.tile(np.arange(4), 6), np.array([0.1, 0.5, 0.9])
    for _ in range(100):
        y = 50 - 8 * (x - 0.4) ** 2 + draws.normal(0, 1.5, 4)[seeds] + draws.normal(0, 0.7, 24)
        fit, half = smooth(x, y, seeds, at)
        covered.append(abs(fit - (50 - 8 * (at - 0.4) ** 2)) < half)
    assert 0.9 < np.mean(covered) < 0.995
