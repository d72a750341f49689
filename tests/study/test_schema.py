"""The JSON Schema, and the studies that ship or stand in the docs."""

import json

import jsonschema
import pytest

from harness import load_results
from harness.study.files import parse_yaml, shipped_studies
from harness.study.load import load_study
from harness.study.schema import study_schema
from tests.support import ROOT


@pytest.mark.parametrize("name", shipped_studies())
def test_each_shipped_study_opens_with_its_command_and_question_and_fits_the_schema(name):
    text = shipped_studies()[name].read_text()
    assert text.startswith(f"# harness run {name}\nquestion: ")
    assert load_study(name).arms
    jsonschema.validate(parse_yaml(text, name), study_schema())


def test_the_published_schema_is_current_and_rejects_a_misspelling(cli):
    schema = json.loads((ROOT / "docs/study.schema.json").read_text())
    assert json.loads(cli("schema")) == schema
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"arms": {"a": {"train": {"epoch": 3}}}}, schema)


@pytest.mark.parametrize("file", sorted(ROOT.glob("results/*.yaml")), ids=lambda file: file.stem)
def test_each_published_study_still_loads_and_has_the_arms_of_its_results(file):
    rows = load_results(file.with_suffix("")).runs
    assert {arm.info.name for arm in load_study(file).arms} == set(rows.filter(search=False)["arm"])
