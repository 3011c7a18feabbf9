"""Tell a version fight from bad input, for an error inside a package that names nothing that is missing.

Bad input fails alike with every release. So each sign here is a difference between releases:

1. The newest release of a package brought the statement that fails.
2. A package's code in the traceback was different on the day that its caller was released.
3. The error is an accident, and the failing line uses a package that has had a breaking release since.

An error that quotes the user's own text is about that text, whatever the signs say.
"""

from __future__ import annotations

import ast
import re
from itertools import pairwise

from packaging.version import Version

from pinsmith.diagnosis.blame import Blame
from pinsmith.diagnosis.clues import unique, used_by_failing_line
from pinsmith.repair import leads
from pinsmith.repair.candidates import Diagnosis
from pinsmith.repair.looks import finding, syntax
from pinsmith.repair.looks.look import LookKind
from pinsmith.repair.releases import Releases, series

_LOOKUP_ERRORS = ("KeyError", "IndexError", "ZeroDivisionError", "StopIteration")
# How libraries refuse input. Their own classes have names such as `ValidationError` and `ArrowInvalid`.
_REFUSAL = re.compile(r"ValueError|TypeError|AssertionError|Valid|Invalid|Parse|Decode|Argument|NotFitted")
_SHORTEST_QUOTED = 3


def points_at_versions(blame: Blame, diagnosis: Diagnosis, releases: Releases) -> bool:
    """Return whether any of the signs at the top of this file holds."""
    if not blame.callers or _quotes_the_user(blame, diagnosis):
        return False
    is_lookup = blame.raised.kind in _LOOKUP_ERRORS
    is_refusal = blame.is_deliberate and bool(_REFUSAL.search(blame.raised.kind))
    if len(blame.callers) == 1 and (is_lookup or is_refusal):
        return False  # it got its input straight from the user
    if _came_with_newest(blame, diagnosis, releases):
        return True
    if is_lookup:
        return False
    if _differed_for_its_caller(blame, is_refusal, diagnosis, releases):
        return True
    return not blame.is_deliberate and _uses_a_later_series(blame, diagnosis, releases)


def _quotes_the_user(blame: Blame, diagnosis: Diagnosis) -> bool:
    module_index = diagnosis.module_index
    quoted = set(re.findall(r"(?<!\w)['\"`]([^'\"`\n]+)['\"`]", blame.raised.message))
    for file in unique(frame.file for frame in blame.raised.frames if module_index.is_users(frame.file)):
        for node in ast.walk(syntax.parse(module_index.source_of(file))):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and len(text) >= _SHORTEST_QUOTED and text in quoted:
                return True
    return False


def _came_with_newest(blame: Blame, diagnosis: Diagnosis, releases: Releases) -> bool:
    """Sign 1."""
    kinds = (LookKind.LACKS_STATEMENT, LookKind.OTHER_DEFINITION)
    for name in unique(look.package for look in diagnosis.looks if look.kind in kinds):
        lead = leads.before_newest(name, diagnosis, releases)
        if lead and lead.is_seen:
            return True
    return False


def _differed_for_its_caller(
    blame: Blame, is_refusal: bool, diagnosis: Diagnosis, releases: Releases
) -> bool:
    """Sign 2. For a refusal, the `raise` itself must be new: the way to it changes all the time."""
    kind = LookKind.LACKS_STATEMENT if is_refusal else LookKind.OTHER_PATH
    for callee, caller in pairwise(blame.callers):
        of_its_time = _of_its_time(callee, caller, diagnosis, releases)
        if of_its_time is None or of_its_time == diagnosis.installed_version(callee):
            continue
        if any(finding.passes(look, of_its_time, releases) for look in diagnosis.looks_of(callee, kind)):
            return True
    return False


def _uses_a_later_series(blame: Blame, diagnosis: Diagnosis, releases: Releases) -> bool:
    """Sign 3."""
    user = blame.callers[0]
    for name in unique([*used_by_failing_line(blame.raised, diagnosis.module_index), blame.provider]):
        installed = diagnosis.installed_version(name)
        of_its_time = _of_its_time(name, user, diagnosis, releases)
        if name != user and installed and of_its_time and series(installed) > series(of_its_time):
            return True
    return False


def _of_its_time(name: str, user: str, diagnosis: Diagnosis, releases: Releases) -> Version | None:
    """Return the release of `name` that was the newest when the installed `user` came out."""
    date = diagnosis.release_date(user, releases)
    if date is None or diagnosis.installed_version(name) is None:
        return None
    return releases.newest(name, before=date)
