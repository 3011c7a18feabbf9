"""Where a project's image starts, and which code runs in it."""

import json
import sys

import pytest

from tests.commands.preflight.support import add_app, add_space_recipe, errors, fix_of, got, preflight

OWN_PYTHON = "{}.{}".format(*sys.version_info)  # the guess for a project that names none
NOTEBOOK = {
    "nbformat": 4,
    "metadata": {},
    "cells": [{"cell_type": "code", "source": "!pip install -q app==1.0\nimport app"}],
}
UV_LOCK = 'version = 1\nrequires-python = ">=3.12"\n[[package]]\nname = "app"\nversion = "1.0"\n'
POETRY = '[tool.poetry]\nname = "x"\nversion = "0"\n[tool.poetry.dependencies]\npython = "~3.9"\napp = "^1"\n'
MODAL = (
    'import modal\nimage = modal.Image.debian_slim(python_version="3.12").pip_install("app==1.0")\n'
    "service = modal.App(image=image)\n@service.function()\ndef train():\n    import app\n"
)
BLOCK = '# /// script\n# requires-python = "==3.12.*"\n# dependencies = ["app==1.0"]\n# ///\nimport app\n'


@pytest.mark.parametrize(
    ("name", "text", "python"),
    [
        ("requirements.txt", "app==1.0\n", OWN_PYTHON),
        ("environment.yml", "dependencies:\n  - python=3.9\n  - pip:\n      - app==1.0\n", "3.9"),
        ("uv.lock", UV_LOCK, "3.12"),
        ("pyproject.toml", POETRY, "3.9"),
        ("pyproject.toml", '[project]\nname = "x"\ndependencies = ["app<2"]\n', OWN_PYTHON),
        ("setup.sh", "V=1.0\npython -m pip install app==$V\n", OWN_PYTHON),
        ("run.ipynb", json.dumps(NOTEBOOK), OWN_PYTHON),
        ("job.py", MODAL, "3.12"),
        ("job.py", BLOCK, "3.12"),
        ("Dockerfile", "ARG PY=3.12\nFROM python:${PY}-slim\nARG V=1.0\nRUN pip install app==$V\n", "3.12"),
    ],
    ids=lambda value: value[:16],
)
def test_each_kind_of_project_gives_its_python_and_its_pins(index, write, name, text, python):
    add_app(index)
    write(f"project/{name}", text)
    result = preflight("project")
    assert (result.code, result.json["python"], got(result, "app")) == (0, python, ["1.0"])
    assert result.findings == {}


@pytest.mark.parametrize(("line", "images"), [("app", 2), ("-r requirements.txt", 1)])
def test_requirements_beside_a_conda_environment_are_replayed_once(index, write, line, images):
    add_app(index)
    write("environment.yml", f"dependencies:\n  - python=3.11\n  - pip:\n      - {line}\n")
    write("requirements.txt", "python==3.11.0\n")
    result = preflight()
    assert (errors(result), len(result.json["images"])) == ({"no-solution": "requirements.txt:1"}, images)


def space(write, front_matter, requirements="", app="import gradio, spaces\n"):
    write("README.md", f"---\nsdk: gradio\n{front_matter}\n---\n")
    write("requirements.txt", requirements)
    write("app.py", app)


@pytest.fixture
def hub(index):
    add_space_recipe(index)
    for version in ("90.0", "91.0"):
        index.add("gradio", version)


def test_a_space_gets_its_sdk_and_the_platforms_packages(hub, write):
    space(write, "sdk_version: 90.0")
    result = preflight()
    assert (result.code, result.findings, got(result, "gradio", "datasets")) == (0, {}, ["90.0", "0.1"])


def test_a_space_installs_its_sdk_and_its_requirements_in_one_command(hub, write):
    space(write, "sdk_version: 90.0", "gradio==91.0\n")
    result = preflight()
    assert (
        fix_of(result, "no-solution")
        == "write `sdk_version: 91.0` at README.md:3, in place of `sdk_version: 90.0`"
    )


@pytest.mark.parametrize(
    ("front_matter", "app", "expected"),
    [
        ("python_version: 3.10", "", {"space-setting": "README.md:3"}),
        ('python_version: "3.10"', "", {}),
        ("app_file: main.py", "", {"missing-file": "README.md:3"}),
        ("", "import os\nimport cv2\n", {"missing-import": "app.py:2"}),
        ("", "try:\n  import cv2\nexcept ImportError: ...\n", {}),
        ("", "import gradio.gone\n", {"unknown-name": "app.py:1"}),
    ],
)
def test_what_keeps_a_space_from_starting(hub, write, front_matter, app, expected):
    space(write, front_matter, app=app)
    assert errors(preflight()) == expected


def test_copy_is_followed_and_stages_are_kept_apart(index, write):
    add_app(index)
    index.add("tool", "1.0")
    write("deps/pins.txt", "app==1.0\n")
    write(
        "Dockerfile",
        "FROM python:3.10 AS docs\nRUN pip install tool\n"
        "FROM python:3.12\nCOPY deps/pins.txt /r.txt\nRUN pip install -r /r.txt\n",
    )
    assert got(preflight(), "app", "tool") == ["1.0", None]
    assert got(preflight("--target", "docs"), "app", "tool") == [None, "1.0"]


def test_a_file_that_was_not_copied_yet_stops_the_build(index, write):
    write("requirements.txt", "")
    write("Dockerfile", "FROM python:3.12\nWORKDIR /app\nRUN pip install -r requirements.txt\nCOPY . .\n")
    assert errors(preflight()) == {"missing-file": "Dockerfile:3"}


@pytest.mark.parametrize(("copied", "code"), [("pyproject.toml README.md", 0), ("README.md", 1)])
def test_a_package_may_be_copied_one_file_at_a_time(index, write, copied, code):
    add_app(index)
    write("README.md", "")
    write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\ndependencies = ["app==1.0"]\n')
    write("Dockerfile", f"FROM python:3.12\nWORKDIR /app\nCOPY {copied} ./\nRUN pip install -e .\n")
    result = preflight()
    assert (result.code, got(result, "app")) == (code, [None if code else "1.0"])


@pytest.mark.parametrize(
    ("base", "flags", "severity"),
    [
        ("python:3.12", (), "error"),
        ("somebody/unknown:1", (), "warning"),
        ("somebody/unknown:1", ("--from", "base.txt", "--python-version", "3.12"), "error"),
    ],
)
def test_a_missing_import_is_an_error_only_if_the_whole_base_is_known(index, write, base, flags, severity):
    add_app(index)
    write("base.txt", "lib==1.0\n")
    write("main.py", "import app\nimport cv2\n")
    write("Dockerfile", f'FROM {base}\nRUN pip install app\nCOPY . .\nCMD ["python", "main.py"]\n')
    findings = preflight(*flags).json["findings"]
    assert [(each["id"], each["line"], each["severity"]) for each in findings] == [
        ("missing-import", 2, severity)
    ]


def test_a_trainers_yaml_is_held_against_the_gpu(index, write):
    write("sft.yml", "base_model: some/model\nadapter: qlora\nbf16: true\n")
    result = preflight("--gpu", "T4")
    assert errors(result) == {"bf16-unsupported": "sft.yml:3"}
    assert ("unmet-option", "bitsandbytes") in result.findings
    assert preflight("--gpu", "L4").code == 0


def test_a_lock_gets_its_release_even_if_that_is_yanked(index, write):
    index.add("lib", "1.0")
    index.add("lib", "2.0")
    index.yanked["lib-2.0-py3-none-any.whl"] = "a mistake"
    write("pyproject.toml", '[tool.poetry.dependencies]\nlib = "*"\n')
    write("poetry.lock", '[[package]]\nname = "lib"\nversion = "2.0"\n')
    assert got(preflight(), "lib") == ["2.0"]


def test_advice_to_install_is_no_install_and_a_minor_python_has_every_patch(index, write):
    index.add("lib", "1.0", python=">=3.12.5")
    write("main.py", "import subprocess, lib, cv2\nprint('Run: pip install other')\n")
    write("Dockerfile", "FROM python:3.12\nRUN pip install lib\nCOPY . .\nCMD python main.py\n")
    assert [each["id"] for each in preflight().json["findings"]] == ["missing-import"]


@pytest.mark.parametrize(
    ("copy", "expected"),
    [("COPY main.py tools.py ./", {"missing-file": "tools.py:1"}), ("COPY . .", {})],
)
def test_a_module_of_the_project_must_be_copied_too(index, write, copy, expected):
    write("main.py", "import tools\n")
    write("tools.py", "from parts import one\n")
    write("parts/one.py", "")
    write("Dockerfile", f"FROM python:3.12\nWORKDIR /app\n{copy}\nCMD python main.py\n")
    assert errors(preflight()) == expected
