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
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.diagnosis import messages, stated
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.failure import Failure
from pinsmith.diagnosis.way import Direction, Way, into_range
from pinsmith.image.snapshot import Package
from pinsmith.source.module_index import ModuleIndex

_ERROR_SAYS = "The error says which way to go."
_ADVICE_IN_LOG = re.compile(r"(?:down|up)grade to .{1,80}")
_MOST_ADVICE = 20
_LACKS_SOMETHING = (BlameKind.MISSING_NAME, BlameKind.CHANGED_SIGNATURE)
_SHORTEST_RARE_NAME = 8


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

    stated_ranges = list(stated.named_ranges(text, names))
    is_about_provider = blame.kind is BlameKind.REFUSED_VERSION or blame.kind in _LACKS_SOMETHING
    if is_about_provider:
        stated_ranges += stated.ranges_in_prose(message)
    for wanted in stated_ranges:
        way = into_range(provider.public_version, wanted, _ERROR_SAYS, is_sure=True)
        if way:
            return way

    direction = stated.direction_in(text, names)
    if direction:
        return Way(direction, _ERROR_SAYS, is_sure=True)
    if is_about_provider and stated.says_gone(message):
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
        for wanted in stated.before_removal(match[0]):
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
