"""Whether going back would break a requirement that involves somebody else's later work."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from pinsmith.base.text import normalise
from pinsmith.image import collector
from pinsmith.transaction.journal import name_of
from pinsmith.transaction.later_work import LaterWork

_NAME = re.compile(r"[\w.-]*")


def needing_the_new(later: LaterWork, markers: Mapping[str, str]) -> Iterator[str]:
    """Say which newcomers need a version that the transaction installed."""
    changes = {c.name: c for c in later.stored.journal.packages if c.name not in later.taken_over}
    for newcomer in later.newcomers:
        for line in newcomer.requires:
            change = changes.get(_name_in(line))
            if change and _only_first_meets(line, change.after, change.before, markers):
                yield f"{newcomer}, which was installed later, needs {_without_marker(line)}"


def missed_by_the_old(later: LaterWork, markers: Mapping[str, str]) -> Iterator[str]:
    """Say which old packages need something that has since been changed or removed."""
    journal = later.stored.journal
    now = {package.name: package.version for package in later.installed}
    before = {
        name_of(info): _version_in(info) for infos in (journal.installed or {}).values() for info in infos
    }
    for change in journal.packages:
        before.pop(change.name, None)
    for info, line in _old_requirements(later):
        name = _name_in(line)
        if name in before and _only_first_meets(line, before[name], now.get(name), markers):
            old = f"{name_of(info)} {_version_in(info)}"
            yield f"{old} needs {_without_marker(line)}, and {name} was changed or removed later"


def _old_requirements(later: LaterWork) -> Iterator[tuple[str, str]]:
    for info in later.old_files:
        metadata = f"{info}/METADATA"
        if later.stored.is_set_aside(metadata):
            for line in collector.headers(later.stored.backup_of(metadata)).get("requires-dist", []):
                yield info, line


def _name_in(line: str) -> str:
    match = _NAME.match(line)
    return normalise(match[0] if match else "")


def _version_in(info: str) -> str:
    return info.rpartition(".")[0].partition("-")[2].partition("-")[0]


def _without_marker(line: str) -> str:
    return line.partition(";")[0].strip()


def _only_first_meets(line: str, first: str | None, second: str | None, markers: Mapping[str, str]) -> bool:
    """Whether the first version meets the requirement, and the second does not. None is no package."""
    if first is None or first == second:
        return False
    try:
        from packaging.requirements import Requirement

        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate({**markers, "extra": ""}):
            return False
        accepts = requirement.specifier.contains
        return accepts(first, prereleases=True) and not (second and accepts(second, prereleases=True))
    except ImportError:  # packaging itself may be half replaced, so take the careful side
        return "extra" not in line.partition(";")[2]
    except ValueError:
        return False
