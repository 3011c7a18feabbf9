"""Real environments for proofs, made cheap by reuse.

Each torch lives in a venv of its own, which the venv of a proof sees through a .pth file: it is
installed once, its bytecode is compiled once, and a proof's date does not have to suit it.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from pinsmith.base.credentials import redact
from pinsmith.base.errors import OperationFailed
from pinsmith.base.versions import name_in
from tools.prove.proofs import Set

BASE = "torch"
_LIMIT_SECONDS = 600
_ENV = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "OMP_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class Ending:
    passed: bool
    output: str


def build(folder: Path, wanted: Set, python: str, as_of: str) -> Path:
    """An interpreter that has exactly this set."""
    base = [pin for pin in wanted.install if name_in(pin) == BASE]
    interpreter = _venv(folder / "-".join([python, *base]), python)
    lock = ["--exclude-newer", as_of] if as_of else []
    if base:
        shared = _venv(folder / f"{python}-{base[0]}-base", python)
        _uv(shared, "install", *base)
        (_site(interpreter) / "base.pth").write_text(f"{_site(shared)}\n")
        (folder / "base.txt").write_text(BASE)
        lock += ["--excludes", str(folder / "base.txt")]
    pins = _uv(interpreter, "compile", "-", "--no-annotate", *lock, stdin="\n".join(wanted.install))
    loose = set(map(name_in, wanted.no_deps))
    lines = [line for line in pins.splitlines() if name_in(line) not in loose]
    _uv(interpreter, "sync", "-", "--allow-empty-requirements", stdin="\n".join([*lines, *wanted.no_deps]))
    return interpreter


def run(interpreter: Path, code: str, env: dict[str, str]) -> Ending:
    """In an empty home, so that no cache or setting of the maintainer's decides the result."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "proof.py").write_text(code, encoding="utf-8")
        try:
            done = subprocess.run(
                [interpreter, "proof.py"],
                cwd=home,
                env={"PATH": f"{interpreter.parent}{os.pathsep}{os.defpath}", "HOME": home, **_ENV, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=_LIMIT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Ending(False, f"no end after {_LIMIT_SECONDS} s")
    return Ending(done.returncode == 0, done.stdout)


def _venv(path: Path, python: str) -> Path:
    if not (path / "pyvenv.cfg").exists():
        _call("venv", "--no-project", "--python", python, str(path))
    return path / "bin" / "python"


def _site(interpreter: Path) -> Path:
    return next(interpreter.parents[1].glob("lib/python*/site-packages"))


def _uv(interpreter: Path, command: str, *arguments: str, stdin: str = "") -> str:
    return _call("pip", command, "--python", str(interpreter), *arguments, stdin=stdin)


def _call(*arguments: str, stdin: str = "") -> str:
    done = subprocess.run([find_uv_bin(), *arguments], input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise OperationFailed(redact(done.stderr.strip()))
    return done.stdout
