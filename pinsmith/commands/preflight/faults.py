"""The findings that only a forecast has."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.project.lints.review import at
from pinsmith.requirements.place import Place

NO_SOLUTION = "no-solution"
INVALID_LINE = "invalid-line"
MISSING_FILE = "missing-file"
MISSING_TOOL = "missing-tool"
WRONG_WHEEL = "wrong-wheel"
BUILD_IMPORT = "build-import"
SOURCE_BUILD = "source-build"
REFUSED_INSTALL = "refused-install"
SPACE_SETTING = "space-setting"
STOPS = "The install stops there."


def error(id: str, subject: str, place: Place, what: str, fix: str, why: str = STOPS) -> Finding:
    """Return an error at a line of the project."""
    return at(place, Finding(id, ERROR, (subject,), what, why, fix))


def unsure(finding: Finding, reason: str) -> Finding:
    """Turn an error that rests on a guess into a warning, and say what the guess is."""
    if finding.severity != ERROR:
        return finding
    return replace(finding, severity=WARNING, why=f"{finding.why} {reason}".strip())


def skipped(place: Place, what: str) -> Skipped:
    """Say that a line was not replayed."""
    return Skipped("replay", f"{place}: {what}")
