"""Which arms a table shows in bold."""

from contextlib import suppress
from statistics import fmean

from harness.analysis.comparison import holm
from harness.analysis.findings import Findings
from harness.analysis.looks import ALPHA
from harness.analysis.score_matrix import Unpaired


def leaders(findings: Findings, stage: str, metric: str, domain: str | None = None) -> set[str]:
    """The arm with the best mean, and those that Holm-corrected tests do not show worse.

    Each condition has its own. An arm that is in several has to lead in all.
    """
    means = {
        arm: fmean(runs.values())
        for arm in findings.arms
        if (runs := findings.by_seed(arm, stage, metric=metric, domain=domain))
    }
    if findings.is_uneven or not findings.corrections(means).finished:
        return set()
    infos = [findings.infos[arm] for arm in means]
    most = max((len(info.condition) for info in infos), default=0)
    conditions = {str(i.condition): i for i in infos if len(i.condition) == most}.values()
    groups = [[info.name for info in infos if info.meets(one)] for one in conditions]
    rivals, beaten = set[str](), set[str]()
    for group in (group for group in groups if len(group) > 1):
        best = max(group, key=lambda arm: round(means[arm], 9))
        rivals.update(group)
        beaten |= _beaten(findings, group, best, stage, metric, domain) - {best}
    return rivals - beaten


def _beaten(
    findings: Findings, arms: list[str], best: str, stage: str, metric: str, domain: str | None
) -> set[str]:
    p_values = {}
    for arm in (arm for arm in arms if arm != best):
        with suppress(Unpaired):
            pair = findings.pair(arm, best, stage, metric)
            if (gap := pair.estimate(domain)).seeds > 1:
                stricter = ALPHA / pair.corrections.level(gap.seeds)
                p_values[arm] = gap.p_value(-gap.difference) * stricter
    beaten = {arm for arm, p in zip(p_values, holm([*p_values.values()]), strict=True) if p < ALPHA}
    if (stage, metric, domain) == (findings.stage, "f1", None):
        # A noisy best arm can hide a loss that the comparison with the reference has shown.
        own = [c for c in findings.comparisons.values() if {c.a, c.b} <= {*arms}]
        beaten |= {c.a for c in own if c.verdict == "worse"}
        beaten |= {c.b for c in own if c.verdict == "better"}
    return beaten
