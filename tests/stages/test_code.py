"""Which edits count as changed code, and that the package declares its own."""

import json

import pytest

from harness.stages.code import DECLARED
from tests.stages import numerics


def test_the_numbers_are_those_that_were_declared():
    """If they are meant to change, tests/stages/numerics.py says how to declare it."""
    expected = json.loads(numerics.REFERENCE.read_bytes())
    assert numerics.numbers() == {n: pytest.approx(row, abs=2e-3) for n, row in expected.items()}


def test_the_declared_fingerprints_are_current():
    """Else users would be asked about their models. `python -m tests.stages.numerics` mends it."""
    declared = json.loads(DECLARED.read_bytes())
    assert {file: found for file, (_, found) in declared.items()} == numerics.fingerprints()
