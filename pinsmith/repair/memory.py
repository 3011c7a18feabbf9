"""What a search leaves for the next time.

Each repair goes into the cache. The same image and failure then need no search, only the proof.
What the search learned also becomes rules that the user can keep.
"""

from __future__ import annotations

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from pinsmith.base import folders, versions
from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.credentials import HIDDEN, redact_all
from pinsmith.base.text import escaped
from pinsmith.diagnosis.blame import Blame, Direction
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.planner.plan import Plan
from pinsmith.repair.candidates import Move, Rank, fitting_release
from pinsmith.repair.diagnosis import Diagnosis
from pinsmith.repair.model import Evidence
from pinsmith.repair.releases import Releases
from pinsmith.repair.search import Attempt
from pinsmith.session.context import Context

_FORMAT = 1
_PATH = re.compile(r"\(?(?<![^\s('\"])/\S+")


class Memory:
    """The entry for one image and one failure. A cache that cannot be read or written is no error."""

    def __init__(self, context: Context, evidence: Evidence, signature: tuple[str, ...]) -> None:
        image = evidence.base_plan.predicted if evidence.base_plan else context.snapshot
        options = context.options
        question = {
            "packages": sorted(map(str, image.packages.values())),
            "python": image.python.markers.get("python_version"),
            "failure": signature,
            "command": evidence.command,
            "options": (options.allow, options.rules, options.no_rules, options.as_of),
        }
        name = hashlib.sha256(json.dumps(question).encode()).hexdigest()
        path = None if options.no_cache else folders.cache("pinsmith", "repairs", f"{name}.json")
        self._path = Path(path) if path else None

    def recall(self) -> list[Fix]:
        """Return the repair of the last time, if there was one."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._path.read_bytes()) if self._path else {}
            if stored["format"] == _FORMAT:
                return [Fix(tuple(map(str, stored["install"])), tuple(map(str, stored["remove"])))]
        return []

    def remember(self, fix: Fix | None) -> None:
        """Remember a repair, or forget the last one. Variables and damaged files are not in the question."""
        if self._path is None:
            return
        with suppress(OSError):
            if fix is None or fix.env or fix.reinstall:
                self._path.unlink()
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            stored = {"format": _FORMAT, "install": fix.install, "remove": fix.remove}
            with atomic_write(self._path) as draft:
                draft.write_text(json.dumps(stored), encoding="utf-8")


# Write what a search learned as rules that the user can keep.
#
# 1. The rule is about the blamed packages, even if the search moved another that took them along.
# 2. The repair gives one end of the broken range.
# 3. A name that has gone seldom comes back. So the other end is open, unless some release fits again.
#    Only a release that is broken by itself gets a rule for that one release.


def learned(solution: Attempt, releases: Releases) -> tuple[Rule, ...]:
    """Return a rule for each fault that was not known before."""
    rules: dict[str, Rule] = {}
    for move in solution.moves:
        if move.before.blame and move.candidate.rank is not Rank.KNOWN:
            rule = _rule(move, move.before.blame, solution.trial.plan, releases)
            rules[rule.id] = rule
    return tuple(rules.values())


def _rule(move: Move, blame: Blame, plan: Plan, releases: Releases) -> Rule:
    packages = move.before.case.snapshot.packages
    changed, good = _what_helped(move, blame, plan)
    when = {}
    for name in (*blame.names, changed):
        if name in packages:
            when[name] = f"{name}=={packages[name].public_version}"

    fix = move.fix
    id_words = list(when)
    absent: tuple[str, ...] = ()
    bad = move.before.installed(changed)
    if changed not in packages:
        absent = (changed,)
        id_words += ["without", changed]
    elif good and bad and move.candidate.rank is Rank.SECOND_BEST and not move.before.tests_of(changed):
        fix = Fix(install=(f"{changed}!={bad}",))
    elif good and bad:
        when[changed] = changed + _broken_range(changed, good, bad, move.before, releases)
        fix = Fix(install=(f"{changed}<={good}" if good < bad else f"{changed}>={good}",))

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


def _what_helped(move: Move, blame: Blame, plan: Plan) -> tuple[str, Version | None]:
    """Step 1. Return a package, and its release that works. There is none for a removal."""
    name = versions.name_in(move.candidate.name)
    if not move.fix.install or move.candidate.rank is Rank.MISSING:
        return name, None
    if name not in blame.names:
        for change in plan.changes:
            after = versions.version(change.after or "")
            before = move.before.installed(change.name)
            if change.name == blame.provider and before and after and after != before:
                return change.name, after
    return name, versions.version(move.fix.install[0].partition("==")[2])


def _broken_range(name: str, good: Version, bad: Version, diagnosis: Diagnosis, releases: Releases) -> str:
    """Steps 2 and 3."""
    goes_up = good < bad
    fits_again = fitting_release(name, Direction.NEWER if goes_up else Direction.OLDER, diagnosis, releases)
    if goes_up:
        return f">{good},<{fits_again}" if fits_again else f">{good}"
    return f">{fits_again},<{good}" if fits_again else f"<{good}"


def _symptom(line: str, keep: set[str]) -> str:
    """Put `...` for each path and secret, since those differ on another machine."""
    line = redact_all(line, keep).replace(HIDDEN, "...")
    return _PATH.sub("...", escaped(line[:200])).strip(". ")
