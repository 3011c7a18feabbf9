"""Versions, ranges and requirements, parsed once and compared as pip compares them."""

from __future__ import annotations

import re
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pinsmith.base.text import normalise

_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")
_MARKER = re.compile(r"\s;|;\s|;(?!.*/)")

specifier = cache(SpecifierSet)


@cache
def version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:  # also for a number with thousands of digits
        return None


def split_label(text: str) -> tuple[str, str]:
    """A version and its build label: `2.10.0` and `cu128`, of `2.10.0+cu128`."""
    public, _, label = text.partition("+")
    return public, label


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
        pass  # this machine's own values are to blame, such as a kernel's release that is no version
    return parsed


@cache
def name_in(text: str) -> str:
    """The normalised name in a requirement, without the cost of parsing the rest."""
    return normalise(match[1]) if (match := _NAME.match(text)) else ""


def split_marker(line: str) -> tuple[str, str]:
    """A requirement, and its marker if it has one. A semicolon inside a URL starts none."""
    text, marker = (*_MARKER.split(line, maxsplit=1), "")[:2] if ";" in line else (line, "")
    return text, marker.strip()


def satisfies(installed: str, versions: SpecifierSet) -> bool:
    """As pip judges an installed version. One that cannot be read gets the benefit of the doubt."""
    if not versions:
        return True
    parsed = version(installed)
    return parsed is None or versions.contains(parsed, prereleases=True)


def within(installed: str, versions: str | SpecifierSet) -> bool:
    """For windows, rules and tables, where `2.8.0a0+nv25` or `5.0.0.dev0` counts as its release."""
    parsed = version(installed)
    if parsed is None:
        return False
    wanted = specifier(versions) if isinstance(versions, str) else versions
    names_prerelease = any(clause.prereleases for clause in wanted)
    if parsed.is_prerelease and not names_prerelease:
        parsed = Version(parsed.base_version)
    return wanted.contains(parsed, prereleases=True)


def numbers(text: str) -> tuple[int, ...]:
    """`12.8` or `555.42.06`, for comparing."""
    return tuple(map(int, re.findall(r"\d+", text)))


def spelled(versions: SpecifierSet) -> str:
    """A range with its floor first, as people write it."""
    return ",".join(sorted(set(map(str, versions)), key=lambda clause: (">=~<!".find(clause[0]), clause)))
