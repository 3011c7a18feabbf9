"""A Snapshot from a file: saved JSON, a list from pip, uv or conda, or a bug report."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import replace

from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.image import bug_report, package_list, serial
from pinsmith.image.snapshot import Interpreter, Snapshot

# A lock that pinsmith cannot read -> the command that makes a list from it.
_OTHER_TOOLS_LOCKS = {
    "pdm.lock": "pdm export --without-hashes",
    "Pipfile.lock": "pipenv requirements",
}

# A list does not say what it was made on, and GPU images are nearly all this.
_LINUX = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "platform_python_implementation": "CPython",
    "platform_release": "",
    "platform_system": "Linux",
    "platform_version": "",
    "sys_platform": "linux",
}


def load(path: str) -> Snapshot:
    """Read a saved snapshot, a list of packages or a bug report. `empty` is an image with nothing in it."""
    if path == "empty":
        return Snapshot(Interpreter(markers=_LINUX), {}, origin="an empty image")
    _refuse_if_lock(path)
    text = read_text(path).strip()
    if text.startswith("{"):
        snapshot = serial.from_json(Snapshot, text, path)
        packages = {package.name: package for package in snapshot.packages.values()}
        return replace(snapshot, packages=packages, origin=path)

    report = bug_report.parse(text, path)
    if report is None:
        return _of_list(text, path)
    if not report.is_filtered:
        with suppress(BadInput):
            whole = _of_list(text, path)
            if report.stated.keys() <= whole.packages.keys():
                return whole  # the report's lines were only a header above a list
    return _of_report(report)


def _of_report(report: bug_report.BugReport) -> Snapshot:
    if not report.packages:
        raise BadInput(f"{report.path} lists no packages", "Give the output of `pip freeze`.")
    python = Interpreter(markers=_LINUX | report.markers)
    snapshot = Snapshot(
        python, report.packages, hardware=report.hardware, origin=report.path, is_partial=True
    )
    if report.python:
        return with_python_version(snapshot, report.python)
    return snapshot


def _of_list(text: str, path: str) -> Snapshot:
    packages = package_list.parse(text, path)
    python = packages.pop("python", None)  # conda lists it
    snapshot = Snapshot(Interpreter(markers=_LINUX), packages, origin=path)
    if python:
        return with_python_version(snapshot, python.version)
    return snapshot


def _refuse_if_lock(path: str) -> None:
    name = os.path.basename(path)
    if name in _OTHER_TOOLS_LOCKS:
        command = _OTHER_TOOLS_LOCKS[name]
        hint = f"Make a list from it with `{command} > list.txt`, and give list.txt in its place."
    elif re.fullmatch(r"pylock.*\.toml", name):
        hint = "To compare an image with it, pass it to --lock in place of --from."
    else:
        return
    raise BadInput(f"{path} is a lock, not a list of what is installed", hint)


def with_python_version(snapshot: Snapshot, version: str) -> Snapshot:
    """Return the snapshot as it would be with this Python, given as 3.12 or 3.12.4."""
    if not re.fullmatch(r"3\.\d+(\.\d+)?", version):
        raise BadInput(f"{version!r} is not a Python version", "Write it as 3.12 or 3.12.4.")
    if (snapshot.python.version or "").startswith(version + "."):
        return snapshot  # it is that Python already, and knows its patch number
    major, minor, *patch = version.split(".")
    full_version = version if patch else f"{version}.0"
    markers = {
        **snapshot.python.markers,
        "python_version": f"{major}.{minor}",
        "python_full_version": full_version,
        "implementation_version": full_version,
    }
    return replace(snapshot, python=replace(snapshot.python, version=version, markers=markers))
