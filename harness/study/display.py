"""Checking a study's `report` section, which names arms, domains and settings."""

from collections import Counter
from collections.abc import Collection

from harness.errors import InputError, unknown
from harness.study.load import Study
from harness.study.space import known_settings


def check_display(study: Study, domains: Collection[str]) -> None:
    display, infos = study.design.report, [arm.info for arm in study.all_arms]
    arms = {name for info in infos for name in info.names}
    everything = {*arms, *domains, *known_settings(study.all_arms[0].space.plugins)}
    for what, given, known in (
        ("name in report.names:", display.names, everything),
        ("arm in report.arms:", display.arms, arms),
        ("domain in report.domains:", display.domains, domains),
    ):
        for name in given:
            if name not in known:
                raise unknown(what, name, known)
    for kind in (arms, domains):
        ((name, count),) = Counter(display.names.get(n, n) for n in kind).most_common(1)
        if count > 1:
            raise InputError(f"report.names would show two things as {name!r}.")
