"""The projects of uv, Poetry and conda are installed as their tools would."""

import pytest
from uv import find_uv_bin

from pinsmith.commands.preflight import discovery
from tests.builds.support import PYTHON, build_of, exactly, found, lines
from tests.support.images import run

UV = """[project]
name = "mine"
version = "1"
requires-python = ">=3.10"
dependencies = ["main"]
optional-dependencies = { gpu = ["of-gpu"] }
[dependency-groups]
dev = ["of-dev"]
docs = ["of-docs"]
"""
POETRY = """[tool.poetry.dependencies]
main = "*"
of-gpu = { version = "*", optional = true }
[tool.poetry.extras]
gpu = ["of-gpu"]
[tool.poetry.group.dev.dependencies]
of-dev = "*"
[tool.poetry.group.docs]
optional = true
dependencies = { of-docs = "*" }
"""


def built(write, pyproject, command, **more):
    files = {"pyproject.toml": pyproject, "Dockerfile": f"{PYTHON}COPY . .\nRUN {command}\n", **more}
    return build_of(write, files)


@pytest.mark.parametrize(
    ("pyproject", "command", "expected"),
    [
        (UV, "uv sync", "main of-dev"),
        (UV, "uv run app.py", "main of-dev"),
        (UV, "uv sync --no-dev --extra gpu", "main of-gpu"),
        (UV, "UV_NO_DEV=1 uv sync --group docs", "main of-docs"),
        (UV, "uv sync --all-groups --all-extras --no-group dev", "main of-docs of-gpu"),
        (UV, "uv sync --only-group docs", "of-docs"),
        (UV + '[tool.uv]\ndefault-groups = ["docs"]', "cd / && uv sync --project app", "main of-docs"),
        (UV, "uv pip install --system -r pyproject.toml --extra gpu", "main of-gpu"),
        (POETRY, "poetry install", "main of-dev"),
        (POETRY, 'poetry install --no-root --extras "gpu" --without dev', "main of-gpu"),
        (POETRY, "poetry install --only main -E gpu", "main of-gpu"),
        (POETRY, "poetry install --with docs,dev", "main of-dev of-docs"),
    ],
    ids=lambda value: value[:40],
)
def test_extras_and_groups_are_chosen_as_the_tool_does(write, pyproject, command, expected):
    assert sorted(exactly(built(write, pyproject, command))) == expected.split()


@pytest.mark.parametrize("command", ["uv sync", "uv pip install --system main"])
def test_uvs_overrides_are_obeyed(write, command):
    [install] = built(write, UV + '[tool.uv]\noverride-dependencies = ["pre==1.0"]', command).installs
    assert [line.text for line in install.overrides] == ["pre==1.0"]


def test_a_lock_that_is_out_of_date_is_treated_as_uv_treats_it(index, write):
    for name in ("main", "of-gpu", "of-dev", "of-docs", "six"):
        index.add(name, "1.0")
    write("pyproject.toml", UV)
    assert run(find_uv_bin(), "lock").code == 0
    [install] = built(write, UV, "uv sync --locked --no-dev").installs
    assert [line.text for line in (*install.lines, *install.preferred)] == ["main", "main==1.0"]

    added = UV.replace('["main"]', '["main", "six"]')
    assert found(built(write, added, "uv sync --locked")) == ["stale-lock:5"]
    assert found(built(write, UV.replace('"main"', '"main>=1"'), "UV_LOCKED=1 uv sync")) == ["stale-lock:5"]
    assert exactly(built(write, added, "uv sync --frozen --no-dev")) == ["main==1.0"]
    assert exactly(built(write, added, "uv sync --no-dev")) == ["main", "six"]
    assert found(built(write, added, "rm uv.lock && uv sync --frozen")) == ["missing-file:4"]


@pytest.mark.parametrize(("wanted", "errors"), [("*", []), ("^2", ["stale-lock:2"])])
def test_poetry_installs_its_lock(write, wanted, errors):
    files = {
        "pyproject.toml": f'[tool.poetry.dependencies]\nsix = "{wanted}"\n',
        "poetry.lock": '[[package]]\nname = "six"\nversion = "1.0"\n',
    }
    build = build_of(write, files)
    assert (found(build), [line.text for line in build.installs[0].preferred]) == (errors, ["six==1.0"])


@pytest.mark.parametrize(
    ("platform", "applies"),
    [("!=darwin", True), ("darwin", False), ("linux || win32", True), ("!= linux", False)],
)
def test_poetrys_platform_may_be_a_range(write, platform, applies):
    pyproject = f'[tool.poetry.dependencies]\nlib = {{ version = "1", platform = "{platform}" }}\n'
    [line] = build_of(write, {"pyproject.toml": pyproject}).lines
    assert line.parsed.marker.evaluate({"sys_platform": "linux"}) == applies


def test_conda_installs_before_pip(write):
    text = "dependencies:\n- numpy=2.0.1\n- pandas\n- xxhash=0.8.2\n- soxr=0.1.3\n- pip:\n  - scipy==1.10.1\n"
    build = build_of(write, {"environment.yml": text})
    assert [(install.is_conda, len(install.lines)) for install in build.installs] == [(True, 2), (False, 1)]
    assert lines(build) == ["numpy==2.0.1.*", "pandas", "scipy==1.10.1"]
    assert [bool(build.unknown_behind(name)) for name in ("numpy", "pandas")] == [False, True]


def test_an_environment_that_was_exported_on_windows_is_not_replayed(write):
    text = "dependencies:\n- python=3.9\n- vc=14.42=haa9_4\n- pip:\n  - tensorflow-intel==2.15.0\n"
    build = build_of(write, {"environment.yml": text})
    assert (found(build), found(build, "warning"), lines(build)) == ([], ["other-system:3"], [])
    beside = build_of(write, {"requirements.txt": "six"})
    assert (exactly(beside), found(beside, "warning"), beside.start.folder) == (
        ["six"],
        ["other-system:3"],
        ".",
    )
    assert found(built(write, "", "conda env create")) == ["other-system:3"]


def test_poetrys_venv_goes_along_to_the_next_stage(write):
    text = (
        f"{PYTHON}COPY . .\nRUN POETRY_VIRTUALENVS_CREATE=1 POETRY_VIRTUALENVS_IN_PROJECT=1 poetry install\n"
    )
    text += "FROM python:3.12-slim\nCOPY --from=0 /app /app\nCMD /app/.venv/bin/python /app/app.py\n"
    files = {"sub/pyproject.toml": POETRY, "sub/Dockerfile": text, "sub/app.py": ""}
    assert exactly(build_of(write, files)) == ["main", "of-dev"]
    assert len(discovery.builds_of(".", ".", discovery.Stated())) == 2  # the image, and its first stage


@pytest.mark.parametrize(
    ("command", "expected"),
    [("uv sync --locked", ["of-a", "of-b", "of-dev"]), ("uv sync --locked --package b", ["of-b"])],
)
def test_a_workspace_installs_its_members(index, write, command, expected):
    root = '[dependency-groups]\ndev = ["of-dev"]\n[tool.uv.workspace]\nmembers = ["apps/*"]\n'
    write("pyproject.toml", root)
    index.add("of-dev", "1.0")
    for name in "ab":
        index.add(f"of-{name}", "1.0")
        write(
            f"apps/{name}/pyproject.toml",
            f'[project]\nname="{name}"\nversion="1"\ndependencies=["of-{name}"]',
        )
    assert run(find_uv_bin(), "lock").code == 0
    assert sorted(exactly(built(write, root, command))) == expected


def test_a_workspace_leaves_out_what_it_excludes(write):
    root = '[tool.uv.workspace]\nmembers = ["apps/*"]\nexclude = ["apps/b"]\n'
    write("pyproject.toml", root)
    for name in "ab":
        write(f"apps/{name}/pyproject.toml", f'[project]\nname="{name}"\ndependencies=["of-{name}"]')
    assert exactly(built(write, root, "uv sync")) == ["of-a"]
