"""The Optuna journal of a study's searches, which optuna-dashboard opens."""

from collections.abc import Callable, Mapping
from pathlib import Path

import optuna
from optuna.storages import InMemoryStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState

from harness.errors import InputError
from harness.store.files import replacing

Stands = Callable[[FrozenTrial], bool]


class _NoLock(JournalFileOpenLock):
    """The output folder is locked already, and Optuna's lock file would outlive a crash."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def _storage(path: Path) -> JournalStorage:
    return JournalStorage(JournalFileBackend(str(path), _NoLock(str(path))))


def reopen(path: Path, searches: Mapping[str, tuple[str, Stands]]) -> dict[str, optuna.Study]:
    """An Optuna study for each search, given by its signature with its name and its test.

    A trial that does not stand, because it was cut short or its runs have left the store, waits
    again under its old number and with its old values. The file is replaced in one step.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        old = _storage(path) if path.exists() else InMemoryStorage()
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it: the search starts again, and takes from "
            "the store every run that it meets a second time."
        ) from None
    earlier = {name.rpartition(" ")[2]: name for name in optuna.get_all_study_names(old)}
    names = earlier | {key: f"{name} {key}" for key, (name, _) in searches.items()}
    with replacing(path) as draft:
        new = _storage(draft)
        for signature, name in names.items():
            study = optuna.create_study(storage=new, study_name=name, direction="maximize")
            if signature not in earlier:
                continue
            before = old.get_study_id_from_name(earlier[signature])
            for key, value in old.get_study_system_attrs(before).items():
                new.set_study_system_attr(new.get_study_id_from_name(name), key, value)
            for trial in old.get_all_trials(before, deepcopy=False):
                if signature not in searches or searches[signature][1](trial):
                    study.add_trial(trial)
                else:
                    point = {name: v for name, v in trial.user_attrs.items() if name == "point"}
                    study.enqueue_trial(values_of(trial), point)
    storage = _storage(path)
    return {key: optuna.load_study(storage=storage, study_name=names[key]) for key in searches}


def values_of(trial: FrozenTrial) -> dict[str, object]:
    """The values that a trial has, or is waiting to be given."""
    waiting = trial.system_attrs.get("fixed_params", {})
    return {**waiting, **trial.params} if trial.state != TrialState.COMPLETE else trial.params
