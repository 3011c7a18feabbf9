"""An image that belongs to another user than the one who runs pinsmith."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.images import Image, run
from tests.support.systems import copy_pinsmith

FAST = ("--no-verify", "--no-compile", "--gpu=none")
USER = 1000


class Machine:
    """A venv that is the user's, with pinsmith in it."""

    def __init__(self, folder):
        assert run("/usr/bin/python3", "-m", "venv", "--without-pip", folder / "venv").code == 0
        self.image = Image(folder / "venv", create=False)
        (self.image.site,) = self.image.root.glob("lib/*/site-packages")
        self.image.add("aa", "1", files={"aa/__init__.py": "", "aa/old/__init__.py": ""})
        copy_pinsmith(self.image.site)
        shutil.copy(find_uv_bin(), self.image.root / "bin")
        run("chown", "-hR", f"{USER}:{USER}", folder)
        env = {"HOME": str(folder), "TMPDIR": str(folder), "PATH": f"{self.image.root}/bin:/usr/bin:/bin"}
        self.user = {
            "env": env | {"USER": "user"},
            "user": USER,
            "group": USER,
            "extra_groups": [],
            "cwd": folder,
        }

    def as_user(self, *words):
        return run(self.image.python, "-m", "pinsmith", *words, **self.user)

    def owners(self):
        return {(self.image.root / path).lstat().st_uid for path in self.image.tree()}


@pytest.fixture
def machine(index):
    if os.getuid() or run("/usr/bin/python3", "-c", "import sys; assert sys.version_info >= (3, 10)").code:
        pytest.skip("this needs root, to become another user, and a Python that every user can run")
    index.add("aa", "2", files={"aa/__init__.py": "", "aa_new/__init__.py": ""}, scripts={"aa": "aa:main"})
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Machine(Path(folder))


def test_roots_undo_keeps_the_owners(machine):
    before = machine.image.tree()
    assert machine.as_user("install", *FAST, "aa==2").code == 0
    assert machine.image.pinsmith("undo").code == 0
    assert (machine.image.tree(), machine.owners()) == (before, {USER})


def test_the_user_can_undo_roots_install(machine):
    before = machine.image.tree()
    assert machine.image.pinsmith("install", *FAST, "aa==2").code == 0
    assert (machine.as_user("undo").code, machine.image.tree()) == (0, before)


def test_roots_bytecode_blocks_nothing(machine):
    before = machine.image.tree()
    assert machine.image.run("import aa.old").code == 0
    assert machine.as_user("install", "--gpu=none", "aa==2").code == 0
    assert machine.image.run("import aa.old").code == 1
    shutil.rmtree(machine.image.site / "aa_new" / "__pycache__")
    assert machine.image.run("import aa_new").code == 0
    assert (machine.as_user("undo").code, machine.image.tree()) == (0, before)


@pytest.mark.parametrize("command", ["install", "undo"])
def test_a_read_only_folder_is_refused_before_anything_moves(machine, command):
    install = ("install", *FAST, "aa==2")
    if command == "undo":
        assert machine.as_user(*install).code == 0
    (machine.image.root / "bin").chmod(0o555)
    before = machine.image.tree()
    result = machine.as_user(*install) if command == "install" else machine.as_user("undo")
    assert (result.code, machine.image.tree()) == (3, before)
    assert "bin cannot be written" in result.err


def test_another_user_can_plan_for_roots_venv_and_is_told_why_not_install(machine):
    run("chown", "-hR", "0:0", machine.image.root)
    assert machine.as_user("plan", "--json", "--gpu=none", "aa==2").changes == {"aa": ("1", "2")}
    result = machine.as_user("install", *FAST, "aa==2")
    assert (result.code, "cannot be written" in result.err) == (3, True)
