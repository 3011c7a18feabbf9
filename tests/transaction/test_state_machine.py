"""Random sequences of installs, undos, kills and pip's own work, on wheels that share files and a namespace.

PINSMITH_TEST_SEQUENCES=100 runs more sequences, and other ones each time.
"""

import csv
import os
import tempfile
from collections import defaultdict
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support.images import Image
from tests.support.kills import killed_at
from tests.support.wheels import _digest as digest

FAST = ("--no-verify", "--gpu=none", "--forget")
NAMES, VERSIONS = st.sampled_from(["aa", "bb"]), st.sampled_from("123")
MOVES = st.integers(0, 30)
SEQUENCES = os.environ.get("PINSMITH_TEST_SEQUENCES")  # read before the tests clear the environment


def add_wheel(index, name, version):
    files = {
        f"space/{name}/__init__.py": f"def main(): print({version})",
        f"space/{name}/only{version}.py": "",
        "shared/same.py": "",
        "shared/by_version.py": f"V = {version}",
        f"shared/only{version}.py": f"NAME = {name!r}",
    }
    return index.add(name, version, files=files, scripts={f"run-{name}": f"space.{name}:main"})


class Transactions(RuleBasedStateMachine):
    def __init__(self, wheels):
        super().__init__()
        self.wheels = wheels
        self.image = Image(tempfile.mkdtemp())
        self.notes = self.image.site / "space" / "notes.txt"
        self.notes.parent.mkdir()
        self.notes.write_text("mine")
        self.venvs_own = {*self.files(), self.image.root / ".lock"}  # uv makes that one
        self.image.uv_install(wheels["aa", "1"])
        self.pips_work = {"aa": "1"}  # name -> version or None, until pinsmith is asked to change it
        self.broken_by_pip = set()  # pip deletes a shared file with either of its owners

    @rule(name=NAMES, version=VERSIONS)
    def install(self, name, version):
        self.pips_work.pop(name, None)
        result = self.image.pinsmith("install", *FAST, f"{name}=={version}")
        assert (result.code, self.image.versions()[name]) == (0, version), result.err

    @rule(name=NAMES, version=VERSIONS, moves=MOVES)
    def install_and_kill(self, name, version, moves):
        self.pips_work.pop(name, None)
        killed_at(moves, self.image, "install", *FAST, f"{name}=={version}")

    @rule()
    def undo(self):
        before, was_open = self.image.tree(), self.is_open()
        result = self.image.pinsmith("undo")
        assert result.code == 0 or (result.code, was_open, self.image.tree()) == (1, False, before), (
            result.err
        )

    @rule(moves=MOVES)
    def undo_and_kill(self, moves):
        killed_at(moves, self.image, "undo")

    @rule(name=NAMES, version=st.none() | VERSIONS)
    def pip(self, name, version):
        infos = list(self.image.site.glob(f"{name}-*.dist-info"))
        if not all((info / "RECORD").exists() for info in infos) or not (version or infos):
            return  # pip would refuse, or do nothing
        for info in infos:
            self.broken_by_pip.update(path for path in self.record(info) if "shared" in path.parts)
        if version:
            self.image.pip("install", "--force-reinstall", self.wheels[name, version])
        else:
            self.image.pip("uninstall", "--yes", name)
        self.pips_work[name] = version

    @invariant()
    def the_image_is_whole(self):
        assert self.notes.read_text() == "mine"
        if self.is_open():
            assert self.image.pinsmith("check", "--gpu=none").code == 1
            return
        infos, versions = list(self.image.site.glob("*.dist-info")), self.image.versions()
        assert len(infos) == len(versions)
        assert {name: versions.get(name) for name in self.pips_work} == self.pips_work
        claims = defaultdict(set)
        for info in infos:
            for path, claimed in self.record(info).items():
                claims[path].add(claimed)
        assert set(self.files()) - self.venvs_own <= claims.keys()
        for path, accepted in claims.items():
            if path.suffix != ".pyc" and (path.exists() or path not in self.broken_by_pip):
                assert {"", f"sha256={digest(path.read_bytes())}"} & accepted, path

    def teardown(self):
        if self.is_open():
            self.undo()
            self.the_image_is_whole()

    def is_open(self):
        return (self.image.site / ".pinsmith" / "open" / "journal.json").exists()

    def files(self):
        return (
            self.image.root / path for path, (content, _) in self.image.tree().items() if content != "folder"
        )

    def record(self, info):
        rows = csv.reader((info / "RECORD").read_text().splitlines())
        return {Path(os.path.normpath(self.image.site / row[0])): row[1] for row in rows}


def test_every_file_has_an_owner_every_package_is_whole_and_nobodys_work_is_lost(index):
    wheels = {(name, version): add_wheel(index, name, version) for name in ("aa", "bb") for version in "123"}
    run_state_machine_as_test(
        lambda: Transactions(wheels),
        settings=settings(
            max_examples=int(SEQUENCES or 5),
            derandomize=not SEQUENCES,
            stateful_step_count=8,
            phases=[Phase.generate],  # shrinking would take hours
            suppress_health_check=list(HealthCheck),
        ),
    )
