import os
import shlex
import sys

import pytest

from pinsmith.base.advice import Command
from pinsmith.cli import suggestions
from tests.support.images import Image, run
from tests.support.systems import copy_pinsmith


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (
            Command("install", ("--python", sys.executable, "--profile", "p", "--omit", "x", "a<2", "b'")),
            """pinsmith.require(profile='p', omit=['x'], requirements=['a<2', "b'"], install=True)""",
        ),
        (Command("install", ("--venv", "v")), "!pinsmith install --venv v"),
        (Command("undo", ("--python", "/{a}")), "pinsmith undo --python '/{a}'"),
    ],
)
def test_a_notebook_gets_a_line_for_a_cell(command, line):
    assert suggestions.for_notebook(command) == line


@pytest.mark.parametrize("has_uvx", [True, False])
def test_from_uvs_cache_a_suggestion_says_how_to_start_pinsmith(image, tmp_path, has_uvx):
    tool = Image(tmp_path / "cache" / "archive-v0" / "x")
    copy_pinsmith(tool.site)
    tool.add("pinsmith", "0.1.0", files={})
    origin = (
        '{"url": "https://me:secret99@example.org/p", "vcs_info": {"vcs": "git", "requested_revision": "v1"}}'
    )
    (tool.site / "pinsmith-0.1.0.dist-info" / "direct_url.json").write_text(origin)
    if has_uvx:
        (tmp_path / "bin" / "uvx").touch(0o755)
    image.add("app", "1", ["lib"])
    path = os.pathsep.join(map(str, [tool.python.parent, image.python.parent, tmp_path / "bin"]))
    result = run(tool.python, "-m", "pinsmith", "run", "app", "--", "true", env={"PATH": path})
    program = ["uvx", "--from", "git+https://example.org/p@v1", "pinsmith"]
    if not has_uvx:
        program = [str(tool.python.parent / "pinsmith")]
    assert shlex.split(result.err.splitlines()[-1]) == [*program, "install", "app"]
