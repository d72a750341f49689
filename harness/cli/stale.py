"""`--stale`: the user's choice about models that were trained by code that has since changed."""

from collections.abc import Mapping
from contextlib import suppress

from harness.engine.cache import Staleness
from harness.errors import InputError, unknown
from harness.settings import EVERY
from harness.store.ledger import Ledger
from harness.study.load import Study


def staleness(study: Study, stale: str | Mapping[str, str], ledger: Ledger) -> Staleness:
    """Today's choices by arm or by grid, over those that the output folder remembers."""
    given = {EVERY: stale} if isinstance(stale, str) else stale
    arms = [arm.info for arm in study.arms]
    names = {name for arm in arms for name in arm.names}
    for name, choice in given.items():
        if name not in (*names, EVERY):
            raise unknown("arm for --stale:", name, names)
        if choice not in ("ask", "reuse", "redo"):
            raise InputError(f"stale must be 'reuse' or 'redo', but is {choice!r}.")
    choices = {
        arm.name: next(filter(None, map(given.get, (*arm.names, EVERY))), "ask") for arm in arms
    }
    kept = {}
    with suppress(InputError):
        kept = ledger.manifest().kept
    return Staleness(choices, {arm: kept[arm] for arm in kept if choices.get(arm) != "redo"})
