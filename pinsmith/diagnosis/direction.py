"""Find which way the provider has to go, from the error and the image. `dating` asks the index.

The first of these that says anything decides:

1. The error states a version or a direction.
2. The provider calls an override with arguments that the override does not know yet.
3. The requirer declares a range that the provider is outside of, perhaps only for an extra.
4. The provider's source has a note that the name was removed.
5. The provider is a major release past the oldest one that the requirer accepts.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.diagnosis import messages
from pinsmith.diagnosis.blame import Blame, BlameKind, Direction, Way, into_range
from pinsmith.diagnosis.failure import Failure
from pinsmith.image.snapshot import Package
from pinsmith.source.module_index import ModuleIndex

_ERROR_SAYS = "The error says which way to go."
_ADVICE_IN_LOG = re.compile(r"(?:down|up)grade to .{1,80}")
_MOST_ADVICE = 20
_LACKS_SOMETHING = (BlameKind.MISSING_NAME, BlameKind.CHANGED_SIGNATURE)
_SHORTEST_RARE_NAME = 8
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


def find_way(blame: Blame, failure: Failure, log: str, module_index: ModuleIndex) -> Way | None:
    """Return the way for the blame's provider, or None. The module's docstring gives the steps."""
    provider = module_index.packages.get(blame.provider or "")
    if provider is None or provider.parsed_version is None or blame.requirer == blame.provider:
        return None
    return (
        _from_error(blame, failure, log, provider, module_index)
        or _from_override(blame, provider)
        or _from_declared_range(blame, provider, module_index)
        or _from_removal_note(blame, provider, module_index)
        or _from_declared_floor(blame, provider, module_index)
    )


def _from_error(
    blame: Blame, failure: Failure, log: str, provider: Package, module_index: ModuleIndex
) -> Way | None:
    names = module_index.spellings_of(provider.name)
    message = messages.readable(blame.raised)
    # Some packages print their advice before the traceback, and not in the exception.
    texts = [*map(messages.readable, failure.chain), *_ADVICE_IN_LOG.findall(log)[-_MOST_ADVICE:]]
    text = "\n".join(texts)

    stated_ranges = list(named_ranges(text, names))
    is_about_provider = blame.kind is BlameKind.REFUSED_VERSION or blame.kind in _LACKS_SOMETHING
    if is_about_provider:
        stated_ranges += ranges_in_prose(message)
    for wanted in stated_ranges:
        way = into_range(provider.public_version, wanted, _ERROR_SAYS, is_sure=True)
        if way:
            return way

    direction = direction_in(text, names)
    if direction:
        return Way(direction, _ERROR_SAYS, is_sure=True)
    if is_about_provider and says_gone(message):
        return Way(Direction.OLDER, _ERROR_SAYS, is_sure=True)
    return None


def _from_override(blame: Blame, provider: Package) -> Way | None:
    if not blame.is_override or messages.lacks_arguments(blame.raised):
        return None
    return Way(Direction.OLDER, f"That code was probably written for an older {provider.name}.")


def _declared_ranges(blame: Blame, provider: Package, module_index: ModuleIndex) -> Iterator[SpecifierSet]:
    """Yield what the requirer declares for the provider. A line for some Pythons or systems is skipped."""
    requirer = module_index.packages.get(blame.requirer or "")
    if requirer is None:
        return
    for line in requirer.requires or ():
        if versions.name_in(line) != provider.name:
            continue
        requirement = versions.requirement(line)
        _, marker = versions.split_marker(line)
        if requirement is None or re.search("python|platform|os_name", marker):
            continue
        # An extra with exact pins is for the requirer's own tests, on its oldest dependencies.
        if not marker or "==" not in str(requirement.specifier):
            yield requirement.specifier


def _from_declared_range(blame: Blame, provider: Package, module_index: ModuleIndex) -> Way | None:
    for wanted in _declared_ranges(blame, provider, module_index):
        reason = f"The metadata of {blame.requirer} names {provider.name}{versions.spelled(wanted)}."
        way = into_range(provider.public_version, wanted, reason, is_sure=False)
        if way:
            return way
    return None


def _from_removal_note(blame: Blame, provider: Package, module_index: ModuleIndex) -> Way | None:
    name = blame.request.name if blame.request else ""
    if blame.kind not in _LACKS_SOMETHING or len(name) < _SHORTEST_RARE_NAME:
        return None
    pattern = rf"{re.escape(name)}\b[^\n]{{0,80}}(?:removed|deprecated)[^\n]{{0,80}}"
    for match in module_index.matches(pattern, provider.name):
        reason = f"A note in the source of {provider.name} says that {name} is on its way out, or gone."
        for wanted in before_removal(match[0]):
            way = into_range(provider.public_version, wanted, reason, is_sure=False)
            if way:
                return way
        return Way(Direction.OLDER, reason)
    return None


def _from_declared_floor(blame: Blame, provider: Package, module_index: ModuleIndex) -> Way | None:
    if blame.kind not in _LACKS_SOMETHING or provider.parsed_version is None:
        return None
    majors: list[int] = []
    for wanted in _declared_ranges(blame, provider, module_index):
        for clause in wanted:
            if clause.operator in (">=", ">", "~="):
                majors += versions.numbers(clause.version)[:1]
    if not majors or max(majors) >= provider.parsed_version.major:
        return None
    reason = f"{blame.requirer} was probably written for {provider.name} {max(majors)}.x, which it accepts."
    return Way(Direction.OLDER, reason)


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
