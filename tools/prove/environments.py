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


def resolve(folder: Path, wanted: Set, python: str, as_of: str) -> list[str]:
    """Return all the pins of a set but torch's, as of a day."""
    return _compile(folder, wanted, python, ["--exclude-newer", as_of] if as_of else [])


def resolve_near(folder: Path, wanted: Set, python: str, preferred: list[str]) -> list[str]:
    """Keep the preferred pins where that is possible. The set's own pins hold, whatever another declares."""
    earlier, overrides = folder / "preferred.txt", folder / "overrides.txt"
    earlier.write_text("\n".join(preferred))
    overrides.write_text("\n".join(pin for pin in wanted.pins if "==" in pin))
    return _compile(folder, wanted, python, ["--output-file", str(earlier), "--overrides", str(overrides)])


def _compile(folder: Path, wanted: Set, python: str, flags: list[str]) -> list[str]:
    if _base_of(wanted):
        (folder / "base.txt").write_text(BASE)
        flags = [*flags, "--excludes", str(folder / "base.txt")]
    interpreter = _venv(folder / python, python)
    pins = _uv(
        interpreter, "compile", "-", "--no-annotate", "--no-header", *flags, stdin="\n".join(wanted.install)
    )
    loose = set(map(name_in, wanted.no_deps))
    return [*(line for line in pins.splitlines() if name_in(line) not in loose), *wanted.no_deps]


def _base_of(wanted: Set) -> list[str]:
    return [pin for pin in wanted.install if name_in(pin) == BASE]


def build(folder: Path, wanted: Set, python: str, pins: list[str]) -> Path:
    """An interpreter that has exactly these pins, and the set's torch."""
    base = _base_of(wanted)
    interpreter = _venv(folder / "-".join([python, *base]), python)
    if base:
        shared = _venv(folder / f"{python}-{base[0]}-base", python)
        _uv(shared, "install", *base)
        (_site(interpreter) / "base.pth").write_text(f"{_site(shared)}\n")
    _uv(interpreter, "sync", "-", "--allow-empty-requirements", stdin="\n".join(pins))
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
