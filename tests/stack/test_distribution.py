"""pinsmith as users get it: outside the checkout, into a venv without pip."""

import os
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.images import run
from tests.support.stack import BROKEN, L4, real_image

pytestmark = pytest.mark.stack
ROOT = Path(__file__).parents[2]
PLAIN_PATH = {"PATH": os.defpath}  # no uv on it


@pytest.fixture
def wheel(tmp_path):
    assert run(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, ROOT).code == 0
    return next(tmp_path.glob("pinsmith-*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_in_the_image_it_moves_nothing_and_does_the_main_job(tmp_path, wheel, source):
    image = real_image(tmp_path / "image", BROKEN)
    wanted = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    assert run(find_uv_bin(), "pip", "install", "--python", image.python, wanted).code == 0
    assert BROKEN.items() <= image.versions().items() and "pip" not in image.versions()
    program = image.root / "bin" / "pinsmith"
    assert run(program, "check", *L4, env=PLAIN_PATH).code == 1
    installed = run(program, "install", "--no-verify", "--no-compile", *L4, env=PLAIN_PATH)
    assert installed.code == 0, installed.err
    assert run(program, "check", *L4, env=PLAIN_PATH).code == 0


def test_under_uvx_the_image_is_the_python_on_path(image, wheel):
    env = {"PATH": f"{image.python.parent}{os.pathsep}{os.defpath}"}
    uvx = (find_uv_bin(), "tool", "run", "--from", wheel, "pinsmith")
    assert run(*uvx, "probe", "--json", env=env).json["python"]["executable"] == str(image.python)
    assert (
        run(*uvx, "run", "--", "python", "-c", "import sys; print(sys.prefix)", env=env).out
        == f"{image.root}\n"
    )
