"""In a uv project the image is its .venv, and a saved repair outlives `uv run`."""

import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.images import Image, pinsmith, run

UV = find_uv_bin()
PYPROJECT = """\
# mine
[project]
name = "mine"
version = "1"
requires-python = ">=3.10"
dependencies = ["asker"]

[tool.uv]
package = false
"""


@pytest.fixture
def project(index, write, monkeypatch):
    """Its script fails at first use, since base 2 dropped a keyword."""
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("UV_PYTHON", sys._base_executable)
    index.add("base", "1", date="2025-01-01", files={"base.py": "def helper(old): pass"})
    index.add("base", "2", date="2025-03-01", files={"base.py": "def helper(): pass"})
    asker = {"asker.py": "import base\ndef work(): base.helper(old=1)"}
    index.add("asker", "1", ["base"], date="2025-02-01", files=asker)
    write("pyproject.toml", PYPROJECT)
    write("job.py", "import asker; asker.work(); print('trained')")
    return Image(Path(".venv").absolute(), create=False)


def test_check_examines_the_projects_environment_once_uv_has_made_it(project):
    assert run(UV, "lock").code == 0
    unmade = pinsmith("check", ".")
    assert unmade.code == 2 and "uv sync" in unmade.err
    assert run(UV, "sync").code == 0
    assert str(project.python) in pinsmith("check", ".", "--json").json["image"]


@pytest.mark.parametrize("command", [("fix",), ("run", "--fix")])
def test_a_saved_repair_is_kept_by_the_next_uv_run(project, command):
    result = pinsmith(*command, "--save", "--", UV, "run", "job.py")
    assert (result.code, project.versions()["base"]) == (0, "1"), result.err
    assert Path("pyproject.toml").read_text().startswith(PYPROJECT)
    assert run(UV, "run", "job.py").out == "trained\n"


def test_without_save_the_job_runs_and_the_project_is_as_it_was(project):
    result = pinsmith("run", "--fix", "--", UV, "run", "job.py")
    assert (result.code, result.out) == (0, "trained\n"), result.err
    assert Path("pyproject.toml").read_text() == PYPROJECT and "--save" in result.err
