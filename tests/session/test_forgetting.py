"""A line that is deleted from a requirements file is forgotten."""

import json
import shutil

import pytest

from pinsmith.image.collector import CHOICES
from pinsmith.session.context import load_context
from pinsmith.session.options import Options


@pytest.fixture
def installed(image, write):
    image.add("app", "1").add("old", "1").add("typed", "1")
    write("more.txt", "old==1\n")
    write("requirements.txt", "app\ntyped\n-r more.txt\n")
    assert image.pinsmith("install", "typed", "-r", "requirements.txt").code == 0
    return image


def asked(image):
    return {each.text for each in load_context(Options(python=str(image.python))).case.asked}


def test_a_deleted_line_does_not_stop_the_job(installed, write):
    write("requirements.txt", "app\n")
    shutil.rmtree(installed.site / "old-1.dist-info")
    assert asked(installed) == {"app", "typed"}
    assert installed.pinsmith("run", "-r", "requirements.txt", "--", "true").code == 0


def test_the_origin_outlives_another_install(installed, write):
    assert installed.add("new", "1").pinsmith("install", "new").code == 0
    write("more.txt", "old==2\n")
    assert asked(installed) == {"app", "typed", "new"}


def test_a_file_that_is_gone_or_unreadable_keeps_its_lines(installed, tmp_path):
    for name in ("more.txt", "requirements.txt"):
        (tmp_path / name).unlink()
        assert asked(installed) == {"app", "typed", "old==1"}


def test_choices_without_origins_stay(installed, write):
    stored = json.loads((installed.site / CHOICES).read_text())
    del stored["origins"]
    (installed.site / CHOICES).write_text(json.dumps(stored))
    write("requirements.txt", "")
    assert asked(installed) == {"app", "typed", "old==1"}


def test_a_requirement_deleted_from_the_settings_is_forgotten(image, write):
    write("pyproject.toml", '[project]\nname = "p"\n[tool.pinsmith]\nrequirements = ["app", "old"]\n')
    assert image.add("app", "1").add("old", "1").pinsmith("install").code == 0
    write("pyproject.toml", '[project]\nname = "p"\n[tool.pinsmith]\nrequirements = ["app"]\n')
    assert asked(image) == {"app"}
