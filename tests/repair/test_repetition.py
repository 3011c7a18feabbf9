"""`fix` does not repeat a command that harms the user's data."""

import os
import subprocess
from pathlib import Path

import pytest

from pinsmith.base.errors import Unfit
from pinsmith.output import console
from pinsmith.repair.runner import Repetition


@pytest.fixture
def runs(image, write, monkeypatch, tmp_path):
    """Call it with a shell line. It returns why the third run is refused, or None."""
    for name in ("project/ledger", "project/inbox/1", "project/train.log", "elsewhere/rows"):
        write(name, "old\n")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", str(image.python.parent), prepend=os.pathsep)

    def run(line, restart="safe"):
        repetition = Repetition(restart, console)
        try:
            for _ in range(3):
                with repetition.one_run(["sh", "-c", line]) as observation:
                    subprocess.run(line, shell=True, env=observation.environment(os.environ, 60))
        except Unfit as refusal:
            return refusal.message

    return run


@pytest.mark.parametrize(
    "line",
    [
        "python -c \"open('ledger', 'w').write('a longer result')\"",
        "python -c \"open('train.log', 'a').write('x'); open('new', 'a').write('x')\"",
        "python -c \"import os, shutil; shutil.rmtree('out', True); os.mkdir('out'); open('out/a', 'w')\"",
        "rm -rf out; mkdir out; echo x >> out/a; echo > ledger",
    ],
)
def test_a_command_may_overwrite_its_outputs(runs, line):
    assert runs(line) is None


@pytest.mark.parametrize(
    ("line", "harm"),
    [
        ("python -c \"open('../elsewhere/rows', 'a').write('x')\"", "elsewhere/rows"),
        ("python -c \"import os; os.rename('inbox/1', 'done')\"", "it moved inbox/1"),
        ("echo x >> ledger", "it appended to ledger"),
        ("echo x >> ../elsewhere/rows", "it appended to ../elsewhere/rows"),
        ("python -c \"open('ledger').read(); open('ledger', 'w')\"", "it read ledger, and wrote it anew"),
        ("rm inbox/1", "it removed inbox/1"),
    ],
)
def test_a_command_that_removes_moves_or_appends_is_not_run_again(runs, line, harm):
    assert harm in runs(line)


@pytest.mark.parametrize(("flags", "ledger"), [((), "old\nx"), (("--restart", "always"), "old\nxxx")])
def test_a_dry_run_repeats_an_append_only_on_the_users_word(image, index, write, flags, ledger):
    index.add("lib", "1.0", files={"lib.py": "def old(): pass"})
    index.add("lib", "2.0", files={"lib.py": ""})
    image.add("lib", "2.0", files={"lib.py": ""})
    write("ledger", "old\n")
    code = "import lib; file = open('ledger', 'a'); file.write('x'); file.close(); getattr(lib, 'old')()"
    result = image.pinsmith("fix", "--dry-run", *flags, "--", "python", "-c", code)
    assert (Path("ledger").read_text(), result.code) == (ledger, 0 if flags else 1), result.err
