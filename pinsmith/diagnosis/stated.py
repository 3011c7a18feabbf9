"""Read what a text says about the version that a package should have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.diagnosis.way import Direction

_VERSION = r"(?<![\d.])v?(?P<version>\d{1,4}(?:\.\d{1,4}){1,3}|\d{1,4}(?=\.x))(?:\.x)?"
_CLAUSE = r"(?:[<>]=?|[=~!]=) ?\d{1,4}(?:\.\d{1,4}){0,3}"
_FEW_WORDS = r"(?:[\w`'\"-]{1,40} ){0,3}"
_FLOORS = (
    rf"(?:at least|minimum(?: required)?|upgrade {_FEW_WORDS}to|greater than or equal to) "
    rf"{_FEW_WORDS}[`'\"]?{_VERSION}",
    rf"(?:>= ?|versions? above ){_VERSION}",
    rf"{_VERSION}(?:\+(?!\w)|[`'\"]? (?:or|and) (?:higher|later|newer|above|greater))",
)
_LAST_GOOD = rf"{_VERSION}[`'\"]? (?:or|and) (?:lower|earlier|older|below|less)"
_REMOVED = rf"(?:removed|dropped) (?:in|since|as of|from) {_FEW_WORDS}{_VERSION}"
_GONE = re.compile(r"(?:was|were|been|is) (?:removed|moved|renamed|deprecated)|no longer|deprecated alias")


def named_ranges(text: str, names: Iterable[str]) -> Iterator[SpecifierSet]:
    """Yield each range that the text writes as a requirement, such as `numpy>=1.22,<2`."""
    pattern = rf"{_any_of(names)}(?:\[[\w,-]*\])?[ `'\"(]{{0,3}}({_CLAUSE}(?:, ?{_CLAUSE}){{0,5}})"
    for clauses in re.findall(pattern, text, re.IGNORECASE):
        parsed = versions.requirement(f"any{clauses}")
        if parsed:
            yield parsed.specifier


def ranges_in_prose(text: str) -> Iterator[SpecifierSet]:
    """Yield each range that the text puts into words, such as "2.6 or higher". It may be of any package."""
    for pattern in _FLOORS:
        for match in re.finditer(pattern, text, re.IGNORECASE):
            yield SpecifierSet(f">={match['version']}")
    for match in re.finditer(_LAST_GOOD, text, re.IGNORECASE):
        *series, last = versions.numbers(match["version"])  # "2.2 or less" includes 2.2.6
        yield SpecifierSet("<" + ".".join(map(str, [*series, last + 1])))
    yield from before_removal(text)


def before_removal(text: str) -> Iterator[SpecifierSet]:
    """Yield the range before each release that is said to have removed something."""
    for match in re.finditer(_REMOVED, text, re.IGNORECASE):
        yield SpecifierSet(f"<{match['version']}")


def direction_in(text: str, names: Iterable[str]) -> Direction | None:
    """Return the direction that the text gives without a version: "please upgrade numpy"."""
    name = _any_of(names)
    if re.search(rf"downgrad\w+ {_FEW_WORDS}[`'\"]?{name}", text, re.IGNORECASE):
        return Direction.OLDER
    upgrade = rf"(?:upgrad\w+|updat\w+|-U|newer|latest) {_FEW_WORDS}[`'\"]?{name}"
    if re.search(rf"{upgrade}|{name}.{{0,40}}too old", text, re.IGNORECASE):
        return Direction.NEWER
    return None


def says_gone(text: str) -> bool:
    """Return whether the text says that something was taken away."""
    return bool(_GONE.search(text))


def _any_of(names: Iterable[str]) -> str:
    spellings = [re.escape(name).replace(r"\-", "[-_.]") for name in names]
    return rf"(?<![\w-])(?:{'|'.join(spellings)})(?![\w-])"
