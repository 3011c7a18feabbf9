"""Write what a search learned as rules that the user can keep."""

from __future__ import annotations

import re

from pinsmith.base import versions
from pinsmith.base.credentials import HIDDEN, redact_all
from pinsmith.base.text import escaped
from pinsmith.explain.blame import Blame
from pinsmith.fix.candidates import CandidateKind
from pinsmith.fix.moves import Attempt, Move
from pinsmith.knowledge.rules import Fix, Rule

_PATH = re.compile(r"\(?(?<![^\s('\"])/\S+")


def learned(solution: Attempt) -> tuple[Rule, ...]:
    """Return a rule for each fault that was not known before."""
    rules: dict[str, Rule] = {}
    for move in solution.moves:
        if move.before.blame and move.candidate.kind is not CandidateKind.KNOWN:
            rule = _rule(move, move.before.blame)
            rules[rule.id] = rule
    return tuple(rules.values())


def _rule(move: Move, blame: Blame) -> Rule:
    packages = move.before.case.snapshot.packages
    changed = versions.name_in(move.candidate.name)
    when = {}
    for name in (move.candidate.requirer, *blame.names, changed):
        if name in packages:
            when[name] = f"{name}=={packages[name].public_version}"

    fix = move.fix
    id_words = list(when)
    absent: tuple[str, ...] = ()
    if changed not in packages:
        absent = (changed,)
        id_words += ["without", changed]
    elif fix.install:
        # The bisection found the boundary. Beyond the installed release, nothing was tried.
        good = fix.install[0].partition("==")[2]
        bad = packages[changed].public_version
        if versions.within(good, f"<{bad}"):
            when[changed] = f"{changed}>{good},<={bad}"
            fix = Fix(install=(f"{changed}<={good}",))
        else:
            when[changed] = f"{changed}>={bad},<{good}"
            fix = Fix(install=(f"{changed}>={good}",))

    symptom = _symptom(blame.raised.first_line, keep={*packages, changed})
    return Rule(
        id="-".join([*id_words, "breaks"]),
        breaks=f"It fails with {blame.raised.kind}: {symptom}.",
        when=tuple(when.values()),
        absent=absent,
        symptom=(symptom,) if symptom else (),
        fixes=(fix,),
        known="run",
    )


def _symptom(line: str, keep: set[str]) -> str:
    """Put `...` for each path and secret, since those differ on another machine."""
    line = redact_all(line, keep).replace(HIDDEN, "...")
    return _PATH.sub("...", escaped(line[:200])).strip(". ")
