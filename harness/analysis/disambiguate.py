"""Telling apart encoders, and data, that have one name and different contents."""

from collections import defaultdict

from harness.settings import SPLITS
from harness.store import roles
from harness.store.entries import RunEntry
from harness.store.metadata import QuestionsMetadata
from harness.store.records import Record, content_key


def disambiguate(entries: list[RunEntry]) -> list[RunEntry]:
    """`one/final` and `two/final` are both called `final`, so each becomes `final@HASH`."""
    # A run that has not begun has no stages, but its configuration's other runs may.
    begun = {entry.config: entry for entry in entries if roles.ENCODER in entry.stages}
    contents = {config: _contents(entry) for config, entry in begun.items()}
    meanings: dict[tuple[str, object], set[str]] = defaultdict(set)
    for entry in entries:
        for setting, content in contents.get(entry.config, {}).items():
            meanings[setting, entry.settings[setting]].add(content)

    def renamed(entry: RunEntry) -> RunEntry:
        names = {
            setting: f"{entry.settings[setting]}@{content[:6]}"
            for setting, content in contents.get(entry.config, {}).items()
            if len(meanings[setting, entry.settings[setting]]) > 1
        }
        return entry.model_copy(update={"settings": entry.settings | names}) if names else entry

    return list(map(renamed, entries))


def file_hashes(questions: Record[QuestionsMetadata]) -> dict[str, tuple[str, ...]]:
    """By domain, those of the files that a split was read from."""
    return {name: counts.sources for name, counts in questions.metadata.domains.items()}


def _contents(entry: RunEntry) -> dict[str, str]:
    splits = (role for role in map(roles.questions, SPLITS) if role in entry.stages)
    files = {role: file_hashes(entry.stages[role]) for role in splits}
    contents = {"model": entry.stages[roles.ENCODER].metadata.revision}
    # Each fold has its own part of the one data.
    return contents if entry.settings.get("holdout") else contents | {"data": content_key(files)}
