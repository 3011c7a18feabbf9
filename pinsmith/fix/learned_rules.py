"""What a search learned, as rules that the user can keep."""

from __future__ import annotations

import re

from pinsmith.base import versions
from pinsmith.base.credentials import HIDDEN, redact_all
from pinsmith.base.text import escaped
from pinsmith.fix.candidates import KNOWN
from pinsmith.fix.search import Move, Solution
from pinsmith.knowledge.rules import Fix, Rule


def learned(solution: Solution) -> tuple[Rule, ...]:
    """One for each fault that was not known before."""
    rules = (_rule(move) for move in solution.moves if move.candidate.kind != KNOWN)
    return tuple({rule.id: rule for rule in rules if rule}.values())


def _rule(move: Move) -> Rule | None:
    found, packages = move.before.blame, move.before.case.snapshot.packages
    if found is None:
        return None
    name, fix = versions.name_in(move.candidate.name), move.fix
    involved = [
        each for each in dict.fromkeys([move.candidate.requirer, *found.names, name]) if each in packages
    ]
    when = {each: f"{each}=={packages[each].version.partition('+')[0]}" for each in involved}
    if name in packages and fix.install:
        # The bisection found the boundary; beyond the installed release, nothing was seen.
        good, bad = fix.install[0].partition("==")[2], when[name].partition("==")[2]
        is_older = versions.within(good, f"<{bad}")
        when[name] = f"{name}>{good},<={bad}" if is_older else f"{name}>={bad},<{good}"
        fix = Fix(install=(f"{name}<={good}" if is_older else f"{name}>={good}",))
    symptom = _symptom(found.raised.message, keep={*packages, name})
    return Rule(
        id="-".join([*when, *(["without", name] if name not in packages else []), "breaks"]),
        breaks=f"It fails with {found.raised.kind}: {symptom}.",
        when=tuple(when.values()),
        absent=(name,) if name not in packages else (),
        symptom=(symptom,) if symptom else (),
        fixes=(fix,),
        known="run",
    )


def _symptom(message: str, keep: set[str]) -> str:
    """The message's first line, with `...` for each path and secret, since those differ elsewhere."""
    line = redact_all(message.strip().partition("\n")[0], keep).replace(HIDDEN, "...")
    return re.sub(r"\(?(?<![^\s('\"])/\S+", "...", escaped(line[:200])).strip(". ")
