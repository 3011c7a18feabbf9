"""Without --python, the image is the Python that the user's own command would have had."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.images import Image, pinsmith, run

COMMAND = Path(sys.executable).with_name("pinsmith")
SHOW = ("-c", "import sys; print(sys.prefix)")
UV_PROJECT = "[project]\nname = 'mine'\nversion = '1'\n[tool]\nuv.package = false\n"


def on_path(image):
    return {"PATH": f"{image.python.parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("how", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH", "PATH, with a deleted venv active"])
def test_the_command_takes_the_active_environment_or_else_the_python_on_path(image, tmp_path, how):
    env = {
        "VIRTUAL_ENV": {"VIRTUAL_ENV": str(image.root), **on_path(Image(tmp_path / "other"))},
        "CONDA_PREFIX": {"CONDA_PREFIX": str(image.root), "CONDA_DEFAULT_ENV": "mine"},
        "PATH": on_path(image),
    }.get(how, {"VIRTUAL_ENV": "/no/such/venv", **on_path(image)})
    result = run(COMMAND, "run", "--", "python", *SHOW, env=env)
    assert result.out == f"{image.root}\n" and f"The image is {image.python}" in result.err


def test_python_m_keeps_to_its_interpreter_and_so_do_its_suggestions(image):
    result = pinsmith("run", "absent", "--", "python", *SHOW, env={"VIRTUAL_ENV": str(image.root)})
    assert result.err.endswith(f"pinsmith install --python {sys.executable} absent\n")


@pytest.mark.parametrize("how", ["python", "script", "version", "launcher", "conda"])
def test_the_python_that_the_command_names_is_the_one_that_is_repaired(image, index, tmp_path, write, how):
    index.add("lib", "1")
    active = Image(tmp_path / "active")
    write("job", f"#!{image.python}\nimport lib").chmod(0o755)
    (image.python.parent / "python3.99").symlink_to("python")
    write("bin/conda", '#!/bin/sh\nprefix=$3; shift 4; exec "$prefix/bin/python" "$@"').chmod(0o755)
    command = {
        "python": [image.python, "job"],
        "script": ["./job"],
        "version": ["python3.99", "job"],
        "launcher": ["env", "A=1", "timeout", "60", image.python, "job"],
        "conda": ["conda", "run", "-p", image.root, "python", "job"],
    }[how]
    env = {"VIRTUAL_ENV": str(active.root), **on_path(image)}
    result = pinsmith("run", "--install", "--no-verify", "lib", "--", *command, env=env)
    assert (result.code, image.versions(), active.versions()) == (0, {"lib": "1"}, {}), result.err


def test_a_uv_project_is_known_however_its_table_is_spelled(write):
    write("pyproject.toml", UV_PROJECT + "[tool.other]\nmanaged = false\n")
    own = Image(Path(".venv").absolute())
    assert str(own.python) in pinsmith("check", "--json").json["image"]


@pytest.mark.parametrize("how", ["a script", "made elsewhere", "committed"])
def test_an_environment_that_came_with_the_project_is_not_started(write, tmp_path, how):
    write("pyproject.toml", UV_PROJECT)
    Image(tmp_path / ("there" if how == "made elsewhere" else ".venv")).root.rename(".venv")
    venv = Image(tmp_path / ".venv", create=False)
    (venv.site / "hook.pth").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n")
    if how == "a script":
        venv.python.unlink()
        write(".venv/bin/python", f"#!/bin/sh\nmkdir {tmp_path}/ran\n").chmod(0o755)
    elif how == "committed":
        assert run("git", "init", "-q").code == run("git", "add", "-f", ".venv").code == 0
    result = pinsmith("check", ".")
    assert result.code == 2 and "--python .venv" in result.err and not (tmp_path / "ran").exists()
