"""The findings about how a project is built."""

from __future__ import annotations

import shlex
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.place import Place
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped

NO_SOLUTION = "no-solution"
INVALID_LINE = "invalid-line"
MISSING_FILE = "missing-file"
MISSING_TOOL = "missing-tool"
WRONG_WHEEL = "wrong-wheel"
BUILD_IMPORT = "build-import"
SOURCE_BUILD = "source-build"
REFUSED_INSTALL = "refused-install"
STALE_LOCK = "stale-lock"
OTHER_PYTHON = "other-python"
OTHER_SYSTEM = "other-system"
BASE_PIN = "base-pin"
MODAL_SETTING = "modal-setting"
SPACE_SETTING = "space-setting"
STOPS = "The install stops there."


def at(place: Place, finding: Finding) -> Finding:
    """Return the finding with its file and line. In a notebook, its message starts with the cell."""
    if place.cell:
        finding = replace(finding, what=f"{place.cell}: {finding.what}")
    return replace(finding, file=place.file, line=place.line)


def error(id: str, subject: str, place: Place, what: str, fix: str, why: str = STOPS) -> Finding:
    """Return an error at a line of the project."""
    return at(place, Finding(id, ERROR, (subject,), what, why, fix))


def unsure(finding: Finding, reason: str) -> Finding:
    """Turn an error that rests on a guess into a warning, and say what the guess is."""
    if finding.severity != ERROR:
        return finding
    return replace(finding, severity=WARNING, why=f"{finding.why} {reason}".strip())


def unquoted_range(text: str, place: Place) -> Finding:
    """Return the warning for `pip install trl>=0.18`."""
    what = f"{text} has no quotes, so the shell takes the range for a redirect"
    why = "pip installs the newest release instead."
    if "<" in text:
        why = "The shell looks for a file of that name, and does not start pip."
    fix = f"write {shlex.quote(text)}"
    return at(place, Finding("unquoted-range", WARNING, (versions.name_in(text),), what, why, fix))


def skipped(place: Place, what: str) -> Skipped:
    """Say that a line was not replayed."""
    return Skipped("replay", f"{place}: {what}")
