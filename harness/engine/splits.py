"""A configuration's data, stored and checked. Under `holdout`, that of one fold."""

from dataclasses import replace

from harness.data.sources import split_sources
from harness.engine import checks
from harness.engine.cache import StageCache
from harness.errors import InputError, unknown
from harness.notes import note
from harness.settings import Settings, earlier_splits
from harness.stages.data import DomainsStage, LeaksStage, QuestionsStage
from harness.stages.run_spec import Splits
from harness.store.metadata import QuestionsMetadata
from harness.store.records import Record, content_key
from harness.study.load import Study

Records = dict[str, Record[QuestionsMetadata]]
"""By split."""
_OWN = {"id_train": "ood_train", "id_val": "ood_test"}
"""What a held-out domain's part of each split serves as."""


def splits_key(settings: Settings) -> str:
    return content_key(
        [settings.data, settings.holdout, settings.unanswerable, settings.keep_leaks]
    )


def prepare_splits(settings: Settings, study: Study, cache: StageCache) -> Splits:
    questions = _read(settings, study, cache)
    if settings.holdout:
        questions = _fold(questions, settings.holdout, cache)
    checks.check_labels(splits := Splits(questions=questions))
    reported = splits.reported or ""
    earlier = [questions[split] for split in earlier_splits(reported) if split in questions]
    leaks = cache.prepare(LeaksStage(questions[reported], earlier))
    splits = replace(splits, has_leaks=any(leaks.metadata.domains.values()))
    if not settings.keep_leaks:
        checks.check_leaks(splits := replace(splits, leaks=leaks))
    return splits


def with_folds(study: Study, cache: StageCache) -> Study:
    """The study with its `holdout` spelt out, which takes the names of the data's domains."""
    if not (asked := study.design.holdout):
        return study
    configs = {splits_key(c.settings): c.settings for arm in study.all_arms for c in arm.corners}
    found = []
    for settings in configs.values():
        questions = _read(settings, study, cache)
        if questions.keys() < _OWN.keys():
            raise InputError("holdout needs id_train, and id_val, on which a fold is reported.")
        found.append(list(questions["id_train"].metadata.domains))
    if asked == "each" and any(domains != found[0] for domains in found):
        raise InputError("the arms' data differ in their training domains. List those to hold out.")
    return study.with_folds(found[0] if asked == "each" else dict.fromkeys(asked))


def _read(settings: Settings, study: Study, cache: StageCache) -> Records:
    sources = split_sources(settings.data, study.base)
    if study.design.holdout and (unused := [split for split in sources if split not in _OWN]):
        note(f"Under holdout, the data's own {', '.join(unused)} are not used.")
        sources = {split: files for split, files in sources.items() if split in _OWN}
    return {
        split: cache.prepare(QuestionsStage(files, split, settings.unanswerable))
        for split, files in sources.items()
    }


def _fold(questions: Records, held: str, cache: StageCache) -> Records:
    kept, own = {}, {}
    for split, whole in questions.items():
        if held not in (domains := whole.metadata.domains):
            raise unknown(f"domain of {split} to hold out:", held, domains)
        if len(domains) < 2:
            raise InputError(f"holdout needs two domains in {split}, but it has only {held}.")
        kept[split] = cache.prepare(DomainsStage(whole, [d for d in domains if d != held]))
        own[_OWN[split]] = cache.prepare(DomainsStage(whole, [held]))
    return kept | own
