"""Read who demands which versions, from the words in which pip and uv refuse an install."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.diagnosis.build_logs.log import NAME, BuildLog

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
