"""Add a limit to a requirement, in the text as the user wrote it."""

from __future__ import annotations

import re
from collections.abc import Callable

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.base import versions

# Says whether a requirement's marker holds in the image.
Applies = Callable[[ParsedRequirement], bool]

_GAP = r"(?:[ \t]|\\\r?\n)*"  # a requirements file may continue a line anywhere
_CLAUSE = rf"[<>=!~]{{1,3}}{_GAP}[\w.*+!-]+"
_NAME_AND_RANGE = re.compile(
    rf"""
    {_GAP} [\w.-]+ (?: {_GAP} \[ [^\]]* \] )?
    (?: {_GAP} \(? {_GAP} (?P<range> {_CLAUSE} (?: {_GAP} , {_GAP} {_CLAUSE} )* ) )?
    """,
    re.VERBOSE,
)
_CAP = re.compile(rf"<=?{_GAP}[\w.+!-]+")


class CannotEdit(Exception):
    """The file is written in a way that pinsmith cannot change safely. The argument says why."""


def is_about(text: str, wanted: ParsedRequirement, applies: Applies) -> bool:
    """Return whether a line of the user's is for the wanted package, on this machine."""
    if versions.name_in(text) != versions.name_in(wanted.name):
        return False
    written = versions.requirement(text)
    return written is not None and applies(written)


def implies(text: str, wanted: ParsedRequirement) -> bool:
    """Return whether a line already says all that is wanted. It must accept the wanted version."""
    written = versions.requirement(text)
    if written is None or not wanted.extras <= written.extras:
        return False
    if written.url:
        return True
    for clause in written.specifier:
        if clause.operator in ("==", "===") and not clause.version.endswith("*"):
            return True
    return set(wanted.specifier) <= set(written.specifier)


def narrowed(text: str, wanted: ParsedRequirement) -> str:
    """Add the wanted limit to the requirement at the start of the text. The rest of the text stays.

    The requirement must accept the wanted version. So a cap in it is the weaker one, and is replaced.
    """
    limit = str(wanted.specifier)
    match = _NAME_AND_RANGE.match(text)
    if match is None:
        raise CannotEdit(f"its line for {wanted.name} has an unusual form")
    if match["range"] is None:
        return text[: match.end()] + limit + text[match.end() :]
    cap = _CAP.search(text, *match.span("range"))
    if cap and limit.startswith("<"):
        return text[: cap.start()] + limit + text[cap.end() :]
    return text[: match.end()] + "," + limit + text[match.end() :]
