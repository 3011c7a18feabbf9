"""Explain why no plan exists: which requirements collide, where each came from, and how to get out.

A "part" is one thing that the request asks of uv: a requirement, a constraint or a held package.

1. Start with the parts whose packages uv's message names. If those resolve, start with all the parts.
2. Drop one part at a time. If the rest still fails, leave it out. What remains is the conflict.
3. Resolve the conflict alone, so that uv's own explanation is short.
4. Look for ways out (see `ways_out`).
"""

from __future__ import annotations

import re
from dataclasses import replace

from pinsmith.base.advice import advice
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.index.resolver import Held, Resolver, ResolveRequest
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import ways_out
from pinsmith.planner.ways_out import Part, is_bare_name

_MAX_EXPLANATION = 500  # characters of uv's message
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


def explain(case: Case, failure: NoPlan, resolver: Resolver) -> NoPlan:
    """Return the error to show. This costs several resolutions, so call it only for the final failure."""
    if isinstance(failure, Collision):
        return _explain_collision(case, failure, resolver)
    if isinstance(failure, Unfixable):
        return _explain_unfixable(case, failure, resolver)
    return failure


def _explain_unfixable(case: Case, failure: Unfixable, resolver: Resolver) -> NoPlan:
    finding = failure.finding
    lines = [f"{_NO_PLAN}{finding.message.rstrip('.')}."]
    hints = []
    for fix, cause in failure.failures:
        explained = explain(case, cause, resolver)
        headline = explained.message.removeprefix(_NO_PLAN).splitlines()[0]
        lines.append(f"Cannot {fix}: {headline}")
        hints.append(explained.advice)
    hint = hints[0] if hints else advice("Fix it yourself: ", finding.fix, ".")
    accept = f" To accept the break instead, pass --ignore {finding.id}."
    return NoPlan("\n".join(lines), advice(hint, accept))


def _explain_collision(case: Case, collision: Collision, resolver: Resolver) -> NoPlan:
    request = collision.request
    conflict, error = smallest_conflict(request, collision.error, resolver)
    parts = listed([describe(part) for part in conflict], 8)
    verb = "collide" if len(conflict) > 1 else "cannot be met"
    message = f"{_NO_PLAN}{parts} {verb}.\nuv says: {shortened(error.message)}"
    return NoPlan(message, ways_out.hint(case, request, conflict, resolver))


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
