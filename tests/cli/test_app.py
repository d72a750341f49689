"""The command as a whole."""

import tomllib

from tests.support import ROOT


def test_the_version_is_the_packages(cli):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version").split() == [project["name"], project["version"]]
