import subprocess
import sys

from pinsmith.lock import entry
from pinsmith.session.options import Options


def test_the_gate_uses_the_lock_that_was_read(tmp_path):
    path = tmp_path / "pylock.toml"
    path.write_text('lock-version = "1.0"\nrequires-python = "==3.10.*"\npackages = []\n')
    context = entry.load(Options(source="empty", python_version="3.12"), str(path))
    path.unlink()
    assert [error.id for error in entry.gate(context).errors] == ["lock-unfit"]


def test_the_gate_without_a_lock_imports_no_lock_code_and_no_export(image):
    command = [sys.executable, "-X", "importtime", "-m", "pinsmith", "check", "--python", image.python]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    ours = {name for name in imported if name.startswith(("pinsmith.lock.", "pinsmith.commands.export"))}
    assert ours <= {"pinsmith.lock.entry"}
    assert "pinsmith.checks.gate" in imported
