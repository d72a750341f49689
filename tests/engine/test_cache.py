"""Getting stages from the store, or computing them once."""

import threading

import pytest

from harness.engine.cache import StageCache
from harness.stages.code import Code
from harness.stages.stage import Stage
from harness.store.metadata import Metadata
from harness.store.store import Store
from tests.support import LocalStudy, answers


@pytest.mark.parametrize(
    "pattern",
    [
        "encoder/*/*/model.safetensors",
        "questions/*/*/*.arrow",
        "tokens/*/*/*.i32",
        "train/*/record.json",
        "train/*/*/weights.safetensors",
        "score/*/*/answers.parquet",
    ],
)
def test_a_truncated_file_is_computed_again(pattern, toy_study, tmp_path):
    study = toy_study(arms={"a": {}, "b": {"adapt.epochs": 2}})
    expected = LocalStudy(study, tmp_path / "clean").run()
    LocalStudy(study, tmp_path).run(at_most=1)
    for file in (files := list((tmp_path / "store").glob(pattern))):
        file.write_bytes(file.read_bytes()[:-5])
    found = LocalStudy(study, tmp_path).run()
    assert files
    assert answers(found, "a/0", "adapted/ood_test").equals(
        answers(expected, "a/0", "adapted/ood_test")
    )
    assert found.digests("adapted/ood_test") == expected.digests("adapted/ood_test")


def test_a_stage_asked_for_twice_at_once_is_computed_once(tmp_path):
    calls, records, started = [], [], threading.Barrier(4)

    class Slow(Stage):
        kind, parameters, code = "toy", dict, lambda self: Code({})

        def compute(self, context, folder):
            calls.append(threading.Event().wait(0.2))
            return Metadata()

    def ask():
        chain = StageCache(Store(tmp_path))
        started.wait()
        records.append(chain.prepare(Slow()))

    for thread in (threads := [threading.Thread(target=ask) for _ in range(4)]):
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(calls), records) == (1, [records[0]] * 4)
