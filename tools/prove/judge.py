"""One proof: the symptom shows in the failing set, and in no fixed one, and the rule agrees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from pinsmith.base.versions import name_in
from pinsmith.checks.rules import fires
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.symptoms import shows
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tools.mine import index
from tools.prove import environments
from tools.prove.environments import Ending
from tools.prove.proofs import Proof, Set


def objections(rule: Rule, proof: Proof, folder: Path) -> Iterator[str]:
    as_of = proof.as_of or _day_after_newest(proof)

    def run(wanted: Set) -> tuple[Ending, bool]:
        interpreter = environments.build(folder, wanted, proof.python, as_of)
        return environments.run(interpreter, proof.code, wanted.env), _fires(rule, interpreter, wanted.env)

    for change in (Fix(), *proof.far_ends):
        ending, fired = run(proof.failing.after(change))
        title = f"the failing set after `{change}`" if str(change) else "the failing set"
        if not shows(ending.output, rule.symptom):
            yield f"{title} does not show the symptom:\n{_tail(ending)}"
        if not fired:
            yield f"the rule does not fire on {title}"
    for fix in proof.fixes:
        ending, fired = run(proof.failing.after(fix))
        if shows(ending.output, rule.symptom) or not ending.passed:
            yield f"it still fails after `{fix}`:\n{_tail(ending)}"
        if fired and not rule.quiet:
            yield f"the rule still fires after `{fix}`"


def _tail(ending: Ending) -> str:
    return "\n".join(ending.output.splitlines()[-12:])


def _fires(rule: Rule, interpreter: Path, env: dict[str, str]) -> bool:
    case = load_context(Options(python=str(interpreter), gpu="none", no_rules=True)).case
    snapshot = replace(case.snapshot, env={name: env.get(name) for name in rule.env})
    return fires(replace(case, snapshot=snapshot), rule) is True


def _day_after_newest(proof: Proof) -> str:
    """Everything unpinned is then what people got when the break appeared, and stays so."""
    pins = [*proof.failing.install, *proof.failing.no_deps, *(p for fix in proof.fixes for p in fix.install)]
    days = [
        _dates(name_in(pin)).get(pin.partition("==")[2], "")
        for pin in pins
        if name_in(pin) != environments.BASE
    ]
    newest = max(days, default="")
    return newest and str(date.fromisoformat(newest) + timedelta(days=1))


@cache
def _dates(name: str) -> dict[str, str]:
    return {str(wheel.version): wheel.date for wheel in index.wheels(index.default_index(), name)}
