"""Find the two requirements that exclude each other, and say how to get out.

1. Group the demands by the package that they are on, and then by who has them.
   A resolver tries many releases of one requirer, so a requirer can have many demands.
2. Take two requirers of which no two demands overlap. Prefer the user, whose line is the easiest to change.
3. Word the way out by who the two are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import combinations, product

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.declared import CONFLICT
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.diagnosis.build_logs.demands import Demand, Refusal, demand
from pinsmith.diagnosis.build_logs.log import NAME, BuildLog, Stop
from pinsmith.diagnosis.clues import unique

COLLIDING = "colliding-pins"
_MOST_REQUIRERS = 12  # of one package
_MOST_RANGES = 6  # of one requirer
_MOST_PACKAGES = 100
_LEFT_BROKEN = re.compile(
    rf"^(?:ERROR: )?(?P<by>{NAME} \S{{1,60}}) (?:requires|has requirement) (?P<wanted>.{{1,300}}?), "
    rf"but you(?:'ll)? have (?P<installed>{NAME} \S{{1,60}}) which is incompatible"
)


def of_refusal(refusal: Refusal, log: BuildLog) -> Stop | None:
    """Return the conflict that a refusal shows, or None if no two of its demands exclude each other."""
    pairs = list(_excluding_pairs(refusal.demands))
    if not pairs:
        return None
    one, other = min(pairs, key=lambda pair: sum(bool(each.by) for each in pair))
    first, second = sorted([one, other], key=lambda each: bool(each.by))  # the user's comes first

    subjects = unique([first.name, first.by, second.by])
    what = f"{_asking(first)}, but {_asking(second)}"
    if not second.by and not first.is_constraint and not second.is_constraint:
        what = f"you ask for both {first} and {second}"
    origins = [_who_brings(each.by, refusal, log) for each in (first, second) if each.by]
    why = " ".join(filter(None, ["No release meets both.", *origins]))
    fix = _way_out(first, second) + _on_a_space(first, second, log)
    finding = Finding(COLLIDING, ERROR, subjects, what, why, fix)
    return Stop(log.at_line_of(first.by or first.name, finding), refusal.number)


def of_unclear_refusal(refusal: Refusal, log: BuildLog) -> Stop:
    """Return all that can be said when the ranges overlap, or could not be read."""
    demands = list({(each.by, each.name): each for each in refusal.demands}.values())
    subjects = unique(name for each in demands for name in (each.name, each.by))[:4]
    what = "the installer found no set of releases that fits"
    if demands:
        what += f": {listed(map(_asking, demands), 4)}"
    why = f"A release that would meet them may have no wheel for {log.python}."
    fix = f"loosen or remove your pins of these packages, or {log.use_python('another Python')}"
    finding = Finding(COLLIDING, ERROR, subjects or ("requirements",), what, why, fix)
    return Stop(finding, refusal.number, is_certain=False)


def left_broken(log: BuildLog) -> Iterator[Stop]:
    """Yield the conflicts that pip only warned of, after an install that it finished."""
    for number, match in log.find(_LEFT_BROKEN):
        broken = demand(match["wanted"], match["by"])
        if broken:
            what = f"{broken.title} needs {broken}, but the install left {match['installed']}"
            why = f"pip finished the install. It matters only if your job uses {broken.by}."
            fix = f"install again, with {broken.by} on the same command line"
            yield Stop(Finding(CONFLICT, ERROR, (broken.name, broken.by), what, why, fix), number)


def _excluding_pairs(demands: tuple[Demand, ...]) -> Iterator[tuple[Demand, Demand]]:
    by_package: dict[str, dict[str, dict[SpecifierSet, Demand]]] = {}
    for each in demands:
        requirer = each.by or str(each)  # each of the user's lines binds by itself
        if each.by != each.name:  # an extra depends on its own package
            by_package.setdefault(each.name, {}).setdefault(requirer, {}).setdefault(each.wanted, each)

    for requirers in list(by_package.values())[:_MOST_PACKAGES]:
        groups = [list(group.values())[:_MOST_RANGES] for group in requirers.values()]
        for ones, others in combinations(groups[:_MOST_REQUIRERS], 2):
            if not any(versions.overlap(one.wanted, other.wanted) for one, other in product(ones, others)):
                yield _newest(ones), _newest(others)
                break


def _newest(demands: list[Demand]) -> Demand:
    """pip lists the newest release of a requirer first, and uv lists it last."""
    is_from_pip = " " in demands[0].title
    return demands[0] if is_from_pip else demands[-1]


def _asking(each: Demand) -> str:
    if each.by:
        return f"{each.title} needs {each}"
    return f"a constraint says {each}" if each.is_constraint else f"you ask for {each}"


def _who_brings(requirer: str, refusal: Refusal, log: BuildLog) -> str:
    """A requirer may be no line of the user's. Say which package needs it."""
    needers = [each for each in refusal.demands if each.name == requirer and each.by != requirer]
    if needers and all(needer.by for needer in needers):
        return f"{requirer} comes with {needers[-1].title}."
    return log.who_brings(requirer)


def _way_out(first: Demand, second: Demand) -> str:
    if not second.by:
        return "keep only one of the two"
    if not first.by:
        which = "a newer" if _is_below(second, first) else "an older"
        return f"change {first} to {second}, or take {which} {second.by}"
    lower, higher = (first, second) if _is_below(first, second) else (second, first)
    return f"take a newer {lower.by}, or an older {higher.by}"


def _is_below(one: Demand, other: Demand) -> bool:
    """For two ranges that do not overlap, return whether the first lies below the second."""
    caps = [clause for clause in one.wanted if clause.operator in ("<", "<=", "==", "~=")]
    bounds = [cap.version.removesuffix(".*").partition("+")[0] for cap in caps]
    return any(versions.overlap(other.wanted, SpecifierSet(f">={bound}")) for bound in bounds)


def _on_a_space(first: Demand, second: Demand, log: BuildLog) -> str:
    """A Space pins its SDK itself, so that requirement is in no requirements file."""
    lead = ". This" if log.is_space else ". A"
    for sdk in log.table.space_sdks:
        told = f"{lead} Space takes its {sdk} from sdk_version in README.md"
        if first.name == sdk and not second.by:
            return f"{told}: set the version there, and take {sdk} out of requirements.txt"
        if sdk in (first.name, first.by, second.by):
            return f"{told}, so change its version there"
    return ""
