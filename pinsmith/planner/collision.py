"""Explain why no plan exists: which requirements collide, where each came from, and how to get out.

A "part" is one thing that the request asks of uv: a requirement, a constraint or a held package.

1. Start with the parts whose packages uv's message names. If those resolve, start with all the parts.
2. Drop one part at a time. If the rest still fails, leave it out. What remains is the conflict.
3. Resolve the conflict alone, so that uv's own explanation is short.
4. Look for ways out (see `ways_out`).
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from pinsmith.base.advice import Prose, advice
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import ways_out
from pinsmith.planner.ways_out import Part, Way, is_bare_name

_MAX_EXPLANATION = 500  # characters of uv's message
_MOST_FOR_A_FIX = 4  # ways out, so that there is time to try --ignore too
_NO_PLAN = "no plan exists: "
_STUB_URL = re.compile(r" @ file://\S+-py3-none-any\.whl")


class Collision(NoPlan):
    """A request that uv cannot resolve. It is kept, to be explained if no other draft works."""

    def __init__(self, request: ResolveRequest, error: Unsatisfiable) -> None:
        super().__init__(error.message)
        self.request = request
        self.error = error


class Unfixable(NoPlan):
    """An error in the predicted image, and how each of its fixes failed."""

    def __init__(self, finding: Finding, failures: list[tuple[Fix, NoPlan]]) -> None:
        super().__init__(finding.message)
        self.finding = finding
        self.failures = failures


class _Explained(NamedTuple):
    lines: list[str]
    ways: Iterable[Way]  # none has been tried yet
    hint: Prose  # for when no way works


def explain(case: Case, failure: NoPlan, resolver: Resolver, has_plan: Callable[[Goal], bool]) -> NoPlan:
    """Return the error to show. This costs several plans, so call it only for the final failure."""
    if not isinstance(failure, Collision | Unfixable):
        return failure
    lines, ways, hint = _explained(case, failure, resolver)
    return NoPlan(_NO_PLAN + "\n".join(lines), ways_out.hint(ways, has_plan) or hint)


def _explained(case: Case, failure: NoPlan, resolver: Resolver) -> _Explained:
    if isinstance(failure, Collision):
        return _explain_collision(case, failure, resolver)
    if isinstance(failure, Unfixable):
        return _explain_unfixable(case, failure, resolver)
    return _Explained(failure.message.splitlines(), (), failure.advice)


def _explain_unfixable(case: Case, failure: Unfixable, resolver: Resolver) -> _Explained:
    finding = failure.finding
    causes = [(fix, _explained(case, cause, resolver)) for fix, cause in failure.failures]
    lines = [f"{finding.message.rstrip('.')}."]
    lines += [f"Cannot {fix}: {cause.lines[0]}" for fix, cause in causes]
    ignoring = replace(case.goal, ignores=(*case.goal.ignores, finding.id))
    accept = Way(f"pass --ignore {finding.id}, to accept the break", ignoring)
    if not causes:
        hint = advice("Fix it yourself: ", finding.fix, f". To accept the break, pass --ignore {finding.id}.")
        return _Explained(lines, (), hint)
    first = causes[0][1]
    is_refusal = not isinstance(failure.failures[0][1], Collision | Unfixable)
    if is_refusal:  # its hint says what only the user can do
        return _Explained(lines, (), advice(first.hint, f" To accept the break, pass --ignore {finding.id}."))
    return _Explained(lines, chain(islice(first.ways, _MOST_FOR_A_FIX), [accept]), first.hint)


def _explain_collision(case: Case, collision: Collision, resolver: Resolver) -> _Explained:
    request = collision.request
    conflict, error = smallest_conflict(request, collision.error, resolver)
    parts = listed([describe(part) for part in conflict], 8)
    verb = "collide" if len(conflict) > 1 else "cannot be met"
    lines = [f"{parts} {verb}.", f"uv says: {shortened(error.message)}"]
    hint = "No single change that pinsmith tried gives a plan. Ask for less, or use another Python or image."
    if len(conflict) == 1 and conflict[0] in case.asked:
        hint = f"Check the name and version of {conflict[0].name}, and your index settings."
    elif len(conflict) == 1:
        hint = f"Check that your index has a release of {conflict[0].name} for this Python."
    return _Explained(lines, ways_out.of_conflict(case, request, conflict, resolver), hint)


def smallest_conflict(
    request: ResolveRequest, error: Unsatisfiable, resolver: Resolver, keeping: Part | None = None
) -> tuple[list[Part], Unsatisfiable]:
    """Steps 1 to 3. Return the conflict, and uv's explanation of it. `keeping` is known to be in it."""
    parts: list[Part] = list(dict.fromkeys((*request.constraints, *request.requirements, *request.held)))
    mentioned = error.mentions
    conflict = [part for part in parts if part.name in mentioned or part == keeping]
    if resolver.is_satisfiable(_with_only(request, conflict)):
        conflict = parts
    for part in list(conflict):
        rest = [other for other in conflict if other != part]
        if part != keeping and not resolver.is_satisfiable(_with_only(request, rest)):
            conflict = rest
    try:
        resolver.resolve(_with_only(request, conflict))
    except Unsatisfiable as shorter:
        error = shorter
    return _without_repeated_names(conflict), error


def _with_only(request: ResolveRequest, parts: list[Part]) -> ResolveRequest:
    return replace(
        request,
        requirements=tuple(part for part in request.requirements if part in parts),
        constraints=tuple(part for part in request.constraints if part in parts),
        held=tuple(part for part in request.held if part in parts),
    )


def _without_repeated_names(conflict: list[Part]) -> list[Part]:
    """A bare name only brings a package in. Do not show it beside a limit on the same package."""
    limited = {part.name for part in conflict if not is_bare_name(part)}
    return [part for part in conflict if not is_bare_name(part) or part.name not in limited]


def describe(part: Part) -> str:
    """Write a part with where it came from."""
    if isinstance(part, Held):
        return f"{part.package} ({part.why})"
    return str(part)


def shortened(explanation: str) -> str:
    """Cut the middle out of a long explanation of uv's."""
    explanation = _STUB_URL.sub("", explanation)
    if len(explanation) <= _MAX_EXPLANATION:
        return explanation
    half = _MAX_EXPLANATION // 2
    return f"{explanation[:half]} [...] {explanation[-half:]}"
