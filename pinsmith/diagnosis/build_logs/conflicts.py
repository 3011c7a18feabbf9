"""Find the two requirements that exclude each other, and say how to get out.

First read who demands which versions, from the words in which pip and uv refuse an install. Then:

1. Group the demands by the package that they are on, and then by who has them.
   A resolver tries many releases of one requirer, so a requirer can have many demands.
2. Take two requirers of which no two demands overlap. Prefer the user, whose line is the easiest to change.
3. Word the way out by who the two are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.declared import CONFLICT
from pinsmith.checks.finding import ERROR, Finding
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
_MOST_DEMANDS = 2000  # of one refusal
_LONGEST_REFUSAL = 5000  # lines
_EXTRAS = r"(?:\[[\w,. -]{0,200}\])?"
_CLAUSE = r"(?:[<>]=?|[=!~]==?)[\w*+!-]{1,40}(?:\.[\w*+-]{1,40}){0,8}"
_MARKER = r"(?:\{[^{}]{0,400}\})?"
# One requirement in uv's prose, as in `gradio[oauth]{python_version < '3.13'}>=5,<6`.
UV_REQUIREMENT = rf"(?<![\w.-]){NAME}(?<!\.){_EXTRAS}{_MARKER}(?:{_CLAUSE}(?:, ?{_CLAUSE}){{0,20}})?"

_PIP_HEADING = re.compile(r"The conflict is caused by:")
_PIP_USER = re.compile(r"The user requested (?P<constraint>\(constraint\) )?(?P<wanted>.{1,500})")
_PIP_PACKAGE = re.compile(
    rf"(?P<name>{NAME}){_EXTRAS} (?P<version>\S{{1,60}}) depends on (?P<wanted>.{{1,500}})"
)
_PIP_TWICE = re.compile(
    r"Double requirement given: (\S{1,200})(?: \(from .{1,300})? \(already in ([^\s]{1,200})"
)
_PIP_FROM_URL = re.compile(rf"({NAME}{_EXTRAS}) (\d\S{{0,60}}) \(")

_UV_HEADING = re.compile(r"No solution found when resolving")
_UV_CONCLUSION = re.compile(r", we can conclude that .{1,2000}?\.(?= |$)")
_UV_USER = r"you require|your (?:project|workspace)(?:\[[\w,-]{1,100}\])? (?:depends on|requires)"
_UV_NEXT_SUBJECT = r"(?! (?:depends?|ha(?:s|ve)|is|are|was|were|requires?|cannot)\b)"
_UV_NOT_A_NAME = r"(?!(?:you|your|the|there|only|all|one|we|because)\b[ :])"
_UV_WANTED = rf"{_UV_NOT_A_NAME}{UV_REQUIREMENT}(?=[ ,]|\.?$|\. ){_UV_NEXT_SUBJECT}"
_UV_DEMAND = re.compile(
    rf"(?:{_UV_USER}|(?P<by>{UV_REQUIREMENT}) depends? on) "
    rf"(?P<first>{_UV_WANTED})(?: and (?P<second>{_UV_WANTED}))?"
)


@dataclass(frozen=True)
class Demand:
    """One requirement in a refusal."""

    by: str  # the package that has it; empty for the user
    title: str  # that package as the log names it, with its version
    name: str
    wanted: SpecifierSet
    is_constraint: bool = False

    def __str__(self) -> str:
        return self.name + versions.spelled(self.wanted)


@dataclass(frozen=True)
class Refusal:
    """A resolver's report that no set of releases fits."""

    number: int  # of its first line
    demands: tuple[Demand, ...]
    prose: str = ""  # uv's explanation and hints, in one line


def refusals(log: BuildLog) -> Iterator[Refusal]:
    """Yield the last refusal of each kind. An earlier one was either repaired or repeated."""
    for number, _ in list(log.find(_PIP_HEADING))[-1:]:
        yield Refusal(number, tuple(_pip_demands(log.lines[number + 1 : number + 1 + _MOST_DEMANDS])))
    for number, match in list(log.find(_PIP_TWICE))[-1:]:
        both = (demand(text.rstrip(",)")) for text in match.groups())
        yield Refusal(number, tuple(filter(None, both)))
    for number, _ in list(log.find(_UV_HEADING))[-1:]:
        prose = _uv_prose(log.raw_lines, log.lines, number)
        yield Refusal(number, tuple(islice(_uv_demands(prose), _MOST_DEMANDS)), prose)


def demand(text: str, title: str = "", is_constraint: bool = False) -> Demand | None:
    """Parse a requirement as either installer prints it. `title` names the package that has it."""
    from_url = _PIP_FROM_URL.match(text)
    if from_url:
        text = f"{from_url[1]}=={from_url[2]}"
    text = _without_markers(text).replace(" and ", ",")
    parsed = versions.requirement(text)
    if parsed is None:
        return None
    by = versions.name_in(title)
    return Demand(by, _without_markers(title), versions.name_in(text), parsed.specifier, is_constraint)


def _without_markers(text: str) -> str:
    return re.sub(r"\{[^{}]*\}", "", text).partition(";")[0].strip()


def _pip_demands(lines: list[str]) -> Iterator[Demand]:
    for line in filter(None, lines):
        by_user, by_package = _PIP_USER.match(line), _PIP_PACKAGE.match(line)
        if by_user:
            found = demand(by_user["wanted"], is_constraint=bool(by_user["constraint"]))
        elif by_package:
            found = demand(by_package["wanted"], f"{by_package['name']} {by_package['version']}")
        else:
            return
        if found:
            yield found


def _uv_prose(raw_lines: list[str], lines: list[str], start: int) -> str:
    """Join the lines of uv's explanation. Older releases of uv wrap them, even at a hyphen."""
    parts = [lines[start], " "]
    for number in range(start + 1, min(start + _LONGEST_REFUSAL, len(lines))):
        line = lines[number]
        is_indented = line != raw_lines[number]
        if line and not is_indented and not line.startswith(("hint:", "help:", "cause:", "Because", "And ")):
            break
        if line:
            parts += [line, "" if re.search(r"\w-$", line) else " "]
    return "".join(parts).strip()


def _uv_demands(prose: str) -> Iterator[Demand]:
    """Read the facts, and skip the conclusions: uv words those in the same way."""
    facts = _UV_CONCLUSION.sub(".", prose.partition(" hint: ")[0])
    for match in _UV_DEMAND.finditer(facts):
        title = match["by"] or ""
        first = demand(match["first"], title)
        if first:
            yield first
        second = demand(match["second"] or "", title)
        if first and second and title and second.name == first.name:
            second = _second_range(second)
        if second:
            yield second


def _second_range(second: Demand) -> Demand:
    """One release has only one range for a package. So a second is a constraint, or is of other releases."""
    if "==" in second.title:
        return replace(second, by="", title="", is_constraint=True)
    return replace(second, title=second.by)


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
