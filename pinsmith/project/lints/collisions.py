"""Find the lines for one package that exclude each other, without comparing every pair."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.version import Version

from pinsmith.base import ranges, versions
from pinsmith.knowledge.requirement import Requirement

_FIRST_LINES = 4  # a line is compared with these, however many follow


def among(requirements: Iterable[Requirement]) -> Iterator[tuple[Requirement, Requirement]]:
    """Yield each line that collides with an earlier one, as (earlier, later)."""
    earlier = _Earlier()
    for requirement in requirements:
        for rival in earlier.rivals_of(requirement):
            if not ranges.overlap(rival.parsed.specifier, requirement.parsed.specifier):
                yield rival, requirement
                break
        earlier.add(requirement)


class _Earlier:
    """The few lines that stand for all so far. A range that fits the tightest bounds fits the looser ones."""

    def __init__(self) -> None:
        self.first: list[Requirement] = []
        self.floor: tuple[tuple[Version, bool], Requirement] | None = None  # the highest
        self.cap: tuple[tuple[Version, bool], Requirement] | None = None  # the lowest
        self.excluding: dict[Version, Requirement] = {}  # by `!=`

    def rivals_of(self, requirement: Requirement) -> list[Requirement]:
        rivals = list(self.first)
        rivals += [bound[1] for bound in (self.floor, self.cap) if bound]
        for operator, version in _bounds(requirement):
            if operator == "==" and version in self.excluding:
                rivals.append(self.excluding[version])
        return list(dict.fromkeys(rivals))

    def add(self, requirement: Requirement) -> None:
        if len(self.first) < _FIRST_LINES:
            self.first.append(requirement)
        for operator, version in _bounds(requirement):
            if operator == "!=":
                self.excluding.setdefault(version, requirement)
            floor = (version, operator == ">")  # `>1` is above `>=1`
            if operator in (">", ">=", "==") and (self.floor is None or floor > self.floor[0]):
                self.floor = (floor, requirement)
            cap = (version, operator != "<")  # `<1` is below `<=1`
            if operator in ("<", "<=", "==") and (self.cap is None or cap < self.cap[0]):
                self.cap = (cap, requirement)


def _bounds(requirement: Requirement) -> Iterator[tuple[str, Version]]:
    """Each clause as an operator and a version. `==1.2.*` and `~=1.2.0` give a floor and a cap."""
    for clause in requirement.parsed.specifier:
        version = versions.version(clause.version.removesuffix(".*"))
        if version is None:
            continue
        if clause.operator == "~=":
            series = version.release[:-1]
        elif clause.operator == "==" and clause.version.endswith(".*"):
            series = version.release
        else:
            yield clause.operator[:2], version
            continue
        yield ">=", version
        yield "<", Version(f"{version.epoch}!" + ".".join(map(str, (*series[:-1], series[-1] + 1))))
