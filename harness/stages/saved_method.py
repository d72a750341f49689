"""A method that changes the model is stored with its weights, so that they can be loaded again."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import BaseModel

from harness.methods.plugins import Plugin
from harness.methods.registry import plugin_of
from harness.settings import Settings
from harness.stages.context import RunContext
from harness.stages.run_spec import PATHS, Inputs, RunSpec
from harness.store import roles
from harness.store.entries import StagesField
from harness.store.metadata import Metadata
from harness.store.records import Record
from harness.store.store import Store
from harness.study.fields import build, settings_of
from harness.study.space import Config


class SavedMethod(BaseModel, frozen=True):
    """All that the method's `__init__` is given."""

    values: dict[str, object]
    seed: int
    plugins: tuple[Plugin, ...]
    stages: StagesField
    files: StagesField
    teachers: dict[str, "SavedMethod"]

    @classmethod
    def of(cls, context: RunContext) -> "SavedMethod":
        run, inputs = context.run, context.run.inputs
        plugin = plugin_of(run.settings.method, run.config.plugins)
        stages = context.stages | {roles.tokens(s): inputs.tokens[s] for s in run.trained_splits}
        others = set(inputs.questions) - set(run.trained_splits)
        unused = {roles.LEAKS, *map(roles.questions, others), *map(roles.types, others)}
        return cls(
            values={name: value for name, value in run.values.items() if name not in PATHS},
            seed=run.seed,
            plugins=(plugin,) if plugin else (),
            stages=_timeless({role: r for role, r in stages.items() if role not in unused}),
            files=_timeless(run.files),
            teachers={name: cls.of(teacher) for name, teacher in context.teachers.items()},
        )

    def restored(self, store: Store, device: str, **settings: object) -> RunContext:
        """`settings` override the run's."""
        values, stages = self.values | settings, self.stages
        shared = {
            name: s.check(values[name])
            for name, s in settings_of(Settings).items()
            if name in values
        }
        config = Config(build(Settings, shared), {}, self.plugins)
        options = settings_of(config.method.Options)
        config = replace(config, options={n: s.check(values[n]) for n, s in options.items()})
        splits = [split for split in ("id_train", "ood_train") if roles.tokens(split) in stages]
        inputs = Inputs(
            encoder=stages[roles.ENCODER],
            questions={split: stages[roles.questions(split)] for split in splits},
            tokens={split: stages[roles.tokens(split)] for split in splits},
            head=stages.get(roles.HEAD),
        )
        run = RunSpec("", config, inputs, device, self.seed, files=dict(self.files.items()))
        teachers = {n: t.restored(store, device, **settings) for n, t in self.teachers.items()}
        return RunContext(run, store, stages=stages, teachers=teachers)


def _timeless(records: Mapping[str, Record[Metadata]]) -> roles.RunStages:
    """The file enters the stage's digest, which must not depend on how long others took."""
    return roles.RunStages({n: r.model_copy(update={"seconds": 0}) for n, r in records.items()})
