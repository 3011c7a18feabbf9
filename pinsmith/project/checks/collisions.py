"""Find the lines for one package that exclude each other, without comparing every pair."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.version import Version

from pinsmith.base import ranges, versions
from pinsmith.knowledge.goal import Demand

_FIRST_LINES = 4  # a line is held against these, however many follow


def among(demands: Iterable[Demand]) -> Iterator[tuple[Demand, Demand]]:
    """Yield each line that collides with an earlier one, as (earlier, later)."""
    earlier = _Earlier()
    for demand in demands:
        for rival in earlier.rivals_of(demand):
            if not ranges.overlap(rival.requirement.specifier, demand.requirement.specifier):
                yield rival, demand
                break
        earlier.add(demand)


class _Earlier:
    """The few lines that stand for all so far. A range that fits the tightest bounds fits the looser ones."""

    def __init__(self) -> None:
        self.first: list[Demand] = []
        self.floor: tuple[tuple[Version, bool], Demand] | None = None  # the highest
        self.cap: tuple[tuple[Version, bool], Demand] | None = None  # the lowest
        self.excluding: dict[Version, Demand] = {}  # by `!=`

    def rivals_of(self, demand: Demand) -> list[Demand]:
        rivals = list(self.first)
        rivals += [bound[1] for bound in (self.floor, self.cap) if bound]
        for operator, version in _bounds(demand):
            if operator == "==" and version in self.excluding:
                rivals.append(self.excluding[version])
        return list(dict.fromkeys(rivals))

    def add(self, demand: Demand) -> None:
        if len(self.first) < _FIRST_LINES:
            self.first.append(demand)
        for operator, version in _bounds(demand):
            if operator == "!=":
                self.excluding.setdefault(version, demand)
            floor = (version, operator == ">")  # `>1` is above `>=1`
            if operator in (">", ">=", "==") and (self.floor is None or floor > self.floor[0]):
                self.floor = (floor, demand)
            cap = (version, operator != "<")  # `<1` is below `<=1`
            if operator in ("<", "<=", "==") and (self.cap is None or cap < self.cap[0]):
                self.cap = (cap, demand)


def _bounds(demand: Demand) -> Iterator[tuple[str, Version]]:
    """Each clause as an operator and a version. `==1.2.*` and `~=1.2.0` give a floor and a cap."""
    for clause in demand.requirement.specifier:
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
