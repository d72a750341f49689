import numpy as np
import polars as pl
import pytest
from scipy import stats

import harness
from benchmarks.calibration import SCENARIOS, alarm_rates
from harness.analysis.comparison import Corrections, holm, judge
from harness.analysis.estimate import Estimate
from harness.analysis.looks import level
from harness.errors import InputError


def frame(domain=None, passage=None, **arms):
    """Each arm is a [seeds, questions] matrix. By default each question has its own passage."""
    return pl.DataFrame(
        {
            "arm": arm,
            "seed": seed,
            "domain": domain[q] if domain else "d",
            "passage": passage[q] if passage else q,
            "id": f"q{q}",
            "f1": float(f1),
        }
        for arm, matrix in arms.items()
        for (seed, q), f1 in np.ndenumerate(np.array(matrix))
    )


def by_seed(scores, questions=4):
    return np.repeat(np.array(scores, dtype=float)[:, None], questions, axis=1)


def assert_equals_t_test(found, expected):
    assert found.p_value == pytest.approx(expected.pvalue, rel=1e-6)
    assert (found.low, found.high) == pytest.approx(
        tuple(np.clip(expected.confidence_interval(0.96), -100, 100))
    )


def test_with_only_seed_noise_it_is_the_paired_t_test_over_seeds():
    a, b = [52, 49, 55, 51, 50], [50, 48, 50, 52, 47]
    found = harness.compare(frame(a=by_seed(a), b=by_seed(b)), "a", "b")
    assert found.difference == pytest.approx(2)
    assert found.seed_share == pytest.approx(1)
    assert_equals_t_test(found, stats.ttest_rel(a, b))


def test_an_interval_ends_where_differences_in_f1_do():
    found = harness.compare(frame(a=by_seed([90, 10]), b=by_seed([50, 50])), "a", "b")
    assert (found.low, found.high, found.verdict) == (-100, 100, "undecided")


def test_no_seeds_are_asked_for_where_the_questions_are_too_few_for_any_verdict():
    b = np.tile([0.0, 100.0], (2, 27))
    (a := b.copy())[0, 0] = 25
    found = harness.compare(frame(a=a, b=b), "a", "b")
    assert (found.verdict, found.more_seeds, found.would_settle) == ("undecided", None, False)
    assert "the questions are too few" in found.notes[-1]


def test_with_only_question_noise_it_is_the_paired_t_test_over_questions():
    a, b = [100, 0, 50, 100, 80, 0], [0, 0, 60, 100, 20, 10]
    found = harness.compare(frame(a=[a] * 3, b=[b] * 3), "a", "b")
    assert_equals_t_test(found, stats.ttest_rel(a, b))
    assert (found.verdict, found.more_seeds) == ("undecided", None)


def test_questions_on_one_passage_count_as_one_observation():
    a, b = [90, 10, 70, 40], [50, 20, 30, 35]
    passage = [p for p in range(4) for _ in range(25)]
    rows = frame(passage=passage, a=[np.repeat(a, 25)] * 2, b=[np.repeat(b, 25)] * 2)
    assert_equals_t_test(harness.compare(rows, "a", "b"), stats.ttest_rel(a, b))


def test_both_noises_add_each_with_its_own_t():
    seeds, questions = np.array([1, 2, 6]), np.array([-9, -3, 0, 4, 8])
    rows = frame(a=50 + np.add.outer(seeds, questions), b=np.full((3, 5), 50))
    found = harness.compare(rows, "a", "b")
    half = np.hypot(4.848732 * stats.sem(seeds), 2.998528 * stats.sem(questions))
    assert (found.low, found.high) == pytest.approx((3 - half, 3 + half))
    assert found.seed_share == pytest.approx((7 / 3) / (7 / 3 + 42.5 / 5))


def test_noise_of_single_answers_is_counted_once():
    a = 50 + np.random.default_rng(0).normal(0, 10, (5, 30)) + np.arange(30)
    found = harness.compare(frame(a=a, b=np.zeros((5, 30))), "a", "b")
    # The mean squares of a two-way analysis of variance.
    rest = a - a.mean(0) - a.mean(1, keepdims=True) + a.mean()
    from_questions = (5 * a.mean(0).var(ddof=1) - (rest**2).sum() / (4 * 29)) / 150
    half = np.hypot(2.998528 * stats.sem(a.mean(1)), 2.150325 * from_questions**0.5)
    assert found.high - found.difference == pytest.approx(half)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_seeds_that_agree_by_chance_leave_the_noise_that_their_answers_show(seeds):
    a, b = 100 * np.eye(seeds, 200), np.zeros((seeds, 200))  # Each seed wins another question.
    found = harness.compare(frame(a=a, b=b), "a", "b", margin=0.1)
    over_questions = stats.ttest_rel(a.mean(axis=0), b.mean(axis=0)).confidence_interval(0.96)
    assert (found.low, found.high) == pytest.approx(tuple(over_questions), abs=0.01)


def test_domains_weigh_equally_whatever_their_size():
    rows = frame(["big"] * 6 + ["small"] * 2, a=[[60] * 6 + [20] * 2] * 2, b=[[50] * 8] * 2)
    assert harness.compare(rows, "a", "b").difference == pytest.approx((10 - 30) / 2)


def test_the_order_of_rows_does_not_matter_and_swapping_arms_mirrors_the_result():
    a, b = np.random.default_rng(1).uniform(0, 100, (2, 4, 12))
    rows = frame(list("xy" * 6), [q // 4 for q in range(12)], a=a, b=b)
    found = harness.compare(rows, "a", "b")
    assert harness.compare(rows.sample(fraction=1, shuffle=True, seed=0), "a", "b") == found
    mirror = harness.compare(rows, "b", "a")
    assert (mirror.low, mirror.p_value) == pytest.approx((-found.high, found.p_value))


def test_seeds_that_only_one_arm_has_are_left_out_and_reported():
    found = harness.compare(frame(a=by_seed([51, 52, 0, 0]), b=by_seed([50, 50])), "a", "b")
    assert (found.difference, found.seeds, found.only_a, found.only_b) == (1.5, (0, 1), (2, 3), ())
    assert found.notes == ("Only a has seeds 2, 3, left out.",)


def test_one_seed_gives_no_interval_and_says_so():
    found = harness.compare(frame(a=by_seed([90]), b=by_seed([10])), "a", "b")
    assert (found.difference, found.low, found.high, found.p_value) == (80, None, None, None)
    assert found.verdict == "undecided"
    assert "One seed gives no interval" in found.notes[0]


def test_a_question_without_a_score_in_one_run_is_left_out_of_all_and_reported():
    rows = frame(a=[[0, 60, 60], [np.nan, 60, 60]], b=[[100, 50, 50]] * 2).fill_nan(None)
    found = harness.compare(rows, "a", "b")
    assert (found.difference, found.questions) == (10, 2)
    assert "Only the 2 questions" in found.notes[0]


def test_a_domain_with_one_passage_falls_back_to_its_questions_and_says_so():
    a, b = [100, 0, 50, 70], [0, 0, 60, 10]
    found = harness.compare(frame(passage=[7] * 4, a=[a] * 2, b=[b] * 2), "a", "b")
    assert_equals_t_test(found, stats.ttest_rel(a, b))
    assert "d has one passage" in found.notes[0]


def test_the_chance_of_winning_is_mann_whitneys_share_of_pairs():
    a, b = [50, 53, 49, 55], [50, 48, 54, 47]
    found = harness.compare(frame(a=by_seed(a), b=by_seed(b)), "a", "b")
    assert found.win_chance == stats.mannwhitneyu(a, b).statistic / 16


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([55, 56, 54], "better"),
        ([45, 44, 46], "worse"),
        ([50, 50, 50], "equivalent"),
        ([50.30, 50.31, 50.29], "equivalent"),
        ([47, 50, 56], "undecided"),
    ],
)
def test_verdicts(scores, verdict):
    found = harness.compare(frame(a=by_seed(scores), b=by_seed([50] * 3)), "a", "b")
    assert found.verdict == verdict
    assert (found.p_value < 0.05) == (not found.low <= 0 <= found.high)


def test_more_seeds_is_the_fewest_at_which_a_t_test_would_decide():
    found = harness.compare(frame(a=by_seed([49, 52, 55]), b=by_seed([50] * 3)), "a", "b")
    needed = next(
        n for n in range(4, 99) if stats.t.isf(level((3,), n) / 2, n - 1) * 3 / n**0.5 < 2
    )
    assert found.more_seeds == needed - 3


def test_holm_matches_a_hand_calculation():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.7, 0.6]) == [1, 1]


def test_a_difference_that_stands_alone_can_fall_to_the_correction():
    gain = Estimate(2.5, 10, 10.0, (), (), ())  # t = 2.5
    nothing = Estimate(0.0, 10, 10.0, (), (), ())
    assert judge([(gain, Corrections())], margin=1)[0].verdict == "better"
    assert judge([(e, Corrections()) for e in (gain, nothing)], margin=1)[0].verdict == "undecided"


GOOD = frame(a=by_seed([51, 52]), b=by_seed([50, 50]))
IN_B = (pl.col("arm") == "b").cast(pl.Int64)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (GOOD.with_columns(stage=pl.col("seed").cast(pl.String)), "mix stages"),
        (GOOD.with_columns(split=pl.col("id")), "mix splits"),
        (GOOD.with_columns(config=pl.col("seed")), "mix configs"),
        (pl.concat([GOOD, GOOD]), "a question twice"),
        (GOOD.drop("passage"), "lacks passage"),
        (GOOD.with_columns(passage=None), "have no passage"),
        (GOOD.filter(arm="a"), "unknown arm 'b'"),
        (GOOD.clear(), "has no rows"),
        ("runs/demo", "takes a polars frame"),
        (GOOD.with_columns(f1=None), "unlabelled"),
        (GOOD.with_columns(f1=np.nan), "NaN"),
        (GOOD.with_columns(id=pl.col("id") + pl.col("arm")), "share no scored question"),
    ],
)
def test_an_unsound_frame_is_refused(rows, message):
    with pytest.raises(InputError, match=message):
        harness.compare(rows, "a", "b")


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_false_alarms_stay_at_or_under_six_per_cent(seeds):
    rates = [alarm_rates(noise, seeds, studies=250)["harness"] for noise in SCENARIOS.values()]
    assert np.mean(rates) <= 6
    # Three standard errors above 5%, in a cell this small.
    assert max(rates) <= 9.2


def test_the_simulation_catches_the_usual_tests_and_a_real_gain_is_found():
    assert alarm_rates(SCENARIOS["passages"], 10, 100)["t over seeds"] > 20
    assert alarm_rates(SCENARIOS["seeds"], 3, 100)["z over questions"] > 15
    assert alarm_rates(SCENARIOS["all three"], 10, 100, gain=8)["harness"] > 80


def test_scores_from_0_to_1_are_refused_but_zeros_are_not():
    with pytest.raises(InputError, match="from 0 to 100"):
        harness.compare(frame(a=by_seed([0.5, 0.6]), b=by_seed([0.1, 1])), "a", "b")
    assert harness.compare(frame(a=by_seed([0, 0]), b=by_seed([0, 0])), "a", "b").difference == 0


GAINS = [9.0, -4, 12, 1, 7, -2, 15, 3]


def test_a_question_that_is_asked_of_many_passages_counts_once():
    rows = frame(a=[np.repeat(GAINS, 7) + 50] * 3, b=by_seed([50] * 3, 56))
    text = pl.format("Question {}?", pl.col("passage") // 7)
    shouted = pl.when(pl.col("passage") % 2 == 0).then(text).otherwise(text.str.to_uppercase())
    found, expected = (
        harness.compare(rows.with_columns(question=shouted), "a", "b"),
        stats.ttest_1samp(GAINS, 0),
    )
    assert (found.low, found.high) == pytest.approx(
        tuple(expected.confidence_interval(0.96)), abs=0.15
    )
    assert harness.compare(rows, "a", "b").low > 3


@pytest.mark.parametrize("shared", ["passage", "id"])
def test_translations_of_a_domain_add_no_evidence(shared):
    english = frame(a=[np.array(GAINS) + 50] * 3, b=by_seed([50] * 3, 8))
    other = {"passage": pl.col("id") + "+", "id": pl.col("passage") + 100}[shared]
    rows = pl.concat([english, english.with_columns(other, domain=pl.lit("de"))])
    alone, both = (harness.compare(given, "a", "b") for given in (english, rows))
    assert (both.low, both.high) == pytest.approx((alone.low, alone.high))


def test_a_generic_question_does_not_join_every_passage():
    gains = np.random.default_rng(0).normal(0, 10, 600)
    rows = frame(passage=[q // 6 for q in range(600)], a=[gains + 50] * 3, b=by_seed([50] * 3, 600))
    number = pl.col("id").str.slice(1).cast(int)
    text = pl.when(number % 6 == 0).then(pl.lit("What is the title?")).otherwise("id")
    plain, generic = (
        harness.compare(r, "a", "b") for r in (rows, rows.with_columns(question=text))
    )
    assert 1 <= (generic.high - generic.low) / (plain.high - plain.low) < 1.3


def test_a_grids_intervals_hold_over_all_of_its_points():
    points = {f"g[x={x}]": by_seed([52, 49, 55, 51, 50]) for x in range(4)}
    found = harness.compare(frame(b=by_seed([50] * 5), **points), "g[x=1]", "b")
    expected = stats.ttest_1samp([2, -1, 5, 1, 0], 0).confidence_interval(1 - 0.04 / 4)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("seed_noise", "limit"), [(20, "seeds"), (0.1, "questions")])
def test_the_advice_follows_from_what_limits_the_interval(seed_noise, limit):
    gains = np.add.outer(seed_noise * np.array([-1, 0, 1]), np.array(GAINS) - 5)
    found = harness.compare(frame(a=gains + 50, b=by_seed([50] * 3, 8)), "a", "b")
    assert (found.seed_share > 0.5) == bool(found.more_seeds) == (limit == "seeds")
    assert not found.would_settle
