"""Versions, ranges and requirements, parsed once and compared as pip compares them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from pinsmith.base.text import normalise

_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")
_MARKER = re.compile(r"\s;|;\s|;(?!.*/)")
_CLAUSE_ORDER = (">", "=", "~", "<", "!")  # floors, pins, caps, and last the excluded versions

specifier = cache(SpecifierSet)
_MOST_CLAUSES = 100  # the work grows with their square, so a longer range is left to the resolver
_MOST_BUMPS = 6  # only so many of a bound's last numbers are raised, so that a huge version stays cheap


@cache
def version(text: str) -> Version | None:
    """Parse a version. None if it is not valid."""
    try:
        return Version(text)
    except ValueError:  # also for a number with thousands of digits
        return None


def split_label(text: str) -> tuple[str, str]:
    """Split `2.10.0+cu128` into the version `2.10.0` and the build label `cu128`."""
    public, _, label = text.partition("+")
    return public, label


def public(text: str) -> Version:
    """Parse a version without its build label. One that is not valid counts as the oldest."""
    return version(split_label(text)[0]) or Version("0")


@cache
def requirement(text: str) -> Requirement | None:
    """Parse a requirement. None if it is not valid. The result is shared: do not change it."""
    try:
        parsed = Requirement(text)
    except (ValueError, RecursionError):
        return None
    try:
        if parsed.marker:
            parsed.marker.evaluate()
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError):
        return None  # a marker can parse and still mean nothing, as `python_version ~= 'x'` does
    except ValueError:
        pass  # the cause is a value of this machine, such as a kernel release that is not a version
    return parsed


@cache
def name_in(text: str) -> str:
    """Return the normalised name in a requirement, without the cost of parsing the rest."""
    match = _NAME.match(text)
    return normalise(match[1]) if match else ""


def split_marker(line: str) -> tuple[str, str]:
    """Split a line into its requirement and its marker. A semicolon inside a URL starts no marker."""
    if ";" not in line:  # most lines, so the gate skips the search
        return line, ""
    separator = _MARKER.search(line)
    if separator is None:
        return line, ""
    return line[: separator.start()], line[separator.end() :].strip()


def satisfies(installed: str, versions: SpecifierSet) -> bool:
    """Return whether pip would accept an installed version. A version that is not valid is accepted."""
    if not versions:
        return True
    parsed = version(installed)
    return parsed is None or versions.contains(parsed, prereleases=True)


def within(installed: str, versions: str | SpecifierSet) -> bool:
    """Return whether a version is in a window, or in the range of a rule or a table.

    Unlike for pip, `2.8.0a0+nv25` counts as 2.8.0, unless the range itself names a prerelease.
    A version that is not valid is in no range.
    """
    parsed = version(installed)
    if parsed is None:
        return False
    wanted = specifier(versions) if isinstance(versions, str) else versions
    names_prerelease = any(clause.prereleases for clause in wanted)
    if parsed.is_prerelease and not names_prerelease:
        parsed = Version(parsed.base_version)
    return wanted.contains(parsed, prereleases=True)


def allows_python(requires_python: str | None, python: str | None) -> bool:
    """Return whether a `Requires-Python` lets this Python in. Like pip, ignore one that is malformed."""
    try:
        return python is None or within(python, requires_python or "")
    except InvalidSpecifier:
        return True


def holds_python(wanted: str, python: str) -> bool:
    """Return whether a range holds this Python. For `3.11`, any of its patch releases will do."""
    if python.count(".") > 1:
        return within(python, wanted)
    return any(within(f"{python}.{patch}", wanted) for patch in range(30))


def numbers(text: str) -> tuple[int, ...]:
    """Return the numbers in text such as `12.8` or `555.42.06`, for comparing."""
    return tuple(map(int, re.findall(r"\d+", text)))


def minor(text: str) -> str:
    """Return the `2.10` of `2.10.0`."""
    return ".".join(text.split(".")[:2])


def spelled(versions: SpecifierSet) -> str:
    """Write a range with its floor first, as people do."""
    clauses = {str(clause) for clause in versions}
    return ",".join(sorted(clauses, key=lambda clause: (_CLAUSE_ORDER.index(clause[0]), clause)))


def overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    """Return whether some version could lie in both ranges. If that cannot be told, return True.

    1. The versions that both ranges accept, if there are any, start at zero or at one of their bounds.
    2. So it is enough to try zero, each bound, and a few versions just above each bound.
    """
    bounds = [clause.version.removesuffix(".*") for clause in (*first, *second)]
    if len(bounds) > _MOST_CLAUSES:
        return True
    candidates = ["0"]
    for bound in bounds:
        parsed = version(bound)
        if parsed is None:
            return True
        candidates += [bound, parsed.base_version, *_just_above(parsed)]
    return any(_accepts(first, version) and _accepts(second, version) for version in candidates)


def exact(wanted: SpecifierSet) -> str | None:
    """Return the one version that a range pins, if it does."""
    for clause in wanted:
        if clause.operator in ("==", "===") and "*" not in clause.version:
            return clause.version
    return None


def has_cap(wanted: SpecifierSet) -> bool:
    """Return whether a range has an upper bound."""
    return any(clause.operator in ("==", "===", "~=", "<", "<=") for clause in wanted)


def _accepts(wanted: SpecifierSet, version: str) -> bool:
    return satisfies(version, wanted) or within(version, wanted)


def _just_above(bound: Version) -> Iterator[str]:
    """For 1.2, yield 2, 1.3, 1.2.1, 1.2.0.1 and 1.2.0.0.1, each in the bound's epoch."""
    release = (*bound.release, 0, 0, 0)
    for position in range(len(release))[-_MOST_BUMPS:]:
        bumped = (*release[:position], release[position] + 1)
        yield f"{bound.epoch}!" + ".".join(map(str, bumped))


def with_range(parsed: Requirement, wanted: str) -> str:
    """Write a requirement with its extras and marker, and with another range or ` @ URL`."""
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    marker = f" ; {parsed.marker}" if parsed.marker else ""
    return f"{parsed.name}{extras}{wanted}{marker}"
