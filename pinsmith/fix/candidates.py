"""What might mend a failure, in the order in which it is worth trying."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pinsmith.base import versions
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.explain import causes, wording
from pinsmith.explain.blame import OWN, UNCLEAR, UNRELATED, Blame
from pinsmith.explain.clues import imported, unique
from pinsmith.explain.messages import MODULE
from pinsmith.fix.runner import Run
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.modules.module_index import ModuleIndex

KNOWN = "known"  # the fix of a rule, or of one of the gate's findings
ADD, REMOVE = "add", "remove"
DATED = "dated"  # the package as it was when the asker was released
NEWER, OLDER = "newer", "older"
_MOST_REQUIREMENTS = 25


@dataclass(frozen=True)
class Candidate:
    rank: float  # lower is tried sooner
    kind: str
    name: str = ""
    requirer: str = ""  # for DATED
    fix: Fix = field(default_factory=Fix)  # for KNOWN, ADD and REMOVE
    is_optional: bool = False  # an ADD that the asker ought to do without, so the fault may lie elsewhere


@dataclass(frozen=True)
class Diagnosis:
    case: Case  # the image in which it failed
    run: Run
    blame: Blame | None
    candidates: tuple[Candidate, ...]


def diagnose(run: Run, module_index: ModuleIndex, allowed: Sequence[str]) -> Diagnosis:
    case = module_index.case
    explanation = causes.explain(run.log, module_index, gate.check(case))
    found = explanation.blame if run.failure else None
    known = [
        Candidate(0.1 * bool(fix.env), KNOWN, fix=fix)
        for cause in explanation.causes
        if cause.confirmed and cause.worth <= causes.IMPLICATED
        for fix in cause.finding.fixes
    ]
    if run.code is None and not (found and found.is_loading):  # it may only be slow
        return Diagnosis(case, run, None, ())
    guesses = (
        [] if found is None or found.kind in (OWN, UNRELATED) else _guesses(found, module_index, allowed)
    )
    distinct: dict[tuple[object, ...], Candidate] = {}
    for each in sorted([*known, *guesses], key=lambda each: each.rank):
        if each.kind in (KNOWN, ADD) or _may_move(each.name, case):
            distinct.setdefault((each.kind, each.name, each.requirer, each.fix), each)
    return Diagnosis(case, run, found, tuple(distinct.values()))


def _may_move(name: str, case: Case) -> bool:
    package = case.snapshot.packages.get(name)
    return bool(
        package and name != TORCH and not package.from_source_tree and versions.version(package.version)
    )


def _guesses(found: Blame, module_index: ModuleIndex, allowed: Sequence[str]) -> Iterator[Candidate]:
    additions = list(_additions(found, module_index, allowed))
    yield from additions
    requirer, provider = found.requirer or "", found.provider or ""
    if found.by_user or not found.callers:
        yield from (Candidate(3, kind, provider) for kind in (OLDER, NEWER))
        return
    # A lone package that raises on purpose is most likely refusing the user's input.
    is_refusal = found.kind == UNCLEAR and len(found.callers) == 1 and found.is_deliberate
    yield Candidate(2, DATED, provider, requirer)
    for name in found.others:
        yield Candidate(3, DATED, name, requirer)
    if not is_refusal:
        yield Candidate(4, NEWER, requirer)
        yield Candidate(6, NEWER, provider)
        yield from _removals(found, module_index)
    for inner, outer in zip(found.callers, found.callers[1:], strict=False):
        yield Candidate(5, DATED, inner, outer)
    suspects = unique(
        [*imported(found.raised, module_index), *module_index.requirements(requirer)[:_MOST_REQUIREMENTS]]
    )
    for name in suspects:
        if name not in (requirer, provider):
            yield Candidate(7, DATED, name, requirer)
    if is_refusal:
        return
    for outer in found.callers:
        if outer not in (requirer, provider):
            yield Candidate(8, DATED, provider, outer)
            yield Candidate(12, NEWER, outer)
        for name in module_index.requirements(outer)[:_MOST_REQUIREMENTS]:
            yield Candidate(13, DATED, name, outer)
    if found.kind != UNCLEAR:
        yield Candidate(6, OLDER, provider)
        yield Candidate(11 if _may_move(provider, module_index.case) or additions else 4.5, OLDER, requirer)


def _additions(found: Blame, module_index: ModuleIndex, allowed: Sequence[str]) -> Iterator[Candidate]:
    """Only what is declared, well known or allowed: a guess could install a stranger's code."""
    is_absent = found.kind == MODULE or bool(found.ask and found.ask.kind == MODULE)
    names = [*(allowed if is_absent else ()), *filter(None, [wording.to_add(found, module_index)])]
    requirer = module_index.packages.get(found.requirer or "")
    for name in names:
        if versions.name_in(name) not in module_index.packages:
            lines = [
                line for line in (requirer and requirer.requires) or () if versions.name_in(line) == name
            ]
            declared = versions.requirement(lines[0]) if len(lines) == 1 else None
            fix = Fix(install=(name + str(declared.specifier if declared else ""),))
            is_optional = bool(lines) and all("extra" in line.partition(";")[2] for line in lines)
            yield Candidate(1, ADD, name, fix=fix, is_optional=is_optional and found.is_loading)


def _removals(found: Blame, module_index: ModuleIndex) -> Iterator[Candidate]:
    """A package that nothing requires, which another imports whenever it is there."""
    for name in unique([*found.callers[:-1], found.provider]):
        is_wanted = (
            name in module_index.case.closure or name == found.callers[-1] or module_index.dependants(name)
        )
        if not is_wanted:
            yield Candidate(9, REMOVE, name, fix=Fix(remove=(name,)))
