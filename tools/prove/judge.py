"""One proof: the symptom shows in the failing set and at its ends, and in no fixed set. The rule agrees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from pinsmith.base.versions import name_in
from pinsmith.checks.rules import fires
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.symptoms import shows
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tools.prove import ends, environments
from tools.prove.ends import End
from tools.prove.environments import Ending
from tools.prove.proofs import Proof, Set


def examine(rule: Rule, proof: Proof, folder: Path, with_ends: bool) -> tuple[list[str], list[str]]:
    """Return the objections, and the ends that were run."""
    every_end = list(ends.of(rule, proof)) if with_ends else []
    objections = list(_objections(rule, proof, folder, every_end))
    return objections, list(dict.fromkeys(end.title for end in every_end))


def _objections(rule: Rule, proof: Proof, folder: Path, every_end: list[End]) -> Iterator[str]:
    as_of = proof.as_of or _day_after_newest(proof)
    usual = environments.resolve(folder, proof.failing, proof.python, as_of)

    def run(wanted: Set, python: str, pins: list[str]) -> tuple[Ending, bool]:
        interpreter = environments.build(folder, wanted, python, pins)
        return environments.run(interpreter, proof.code, wanted.env), _fires(rule, interpreter, wanted.env)

    failing = [("the failing set", proof.failing, proof.python, usual)]
    for end in every_end:
        wanted = proof.failing.after(Fix(end.pins))
        pins = environments.resolve_near(
            folder, wanted, end.python, usual if end.python == proof.python else []
        )
        if all((end.python, set(pins)) != (python, set(others)) for _, _, python, others in failing):
            failing.append((f"the end {end.title}, on Python {end.python},", wanted, end.python, pins))
    for title, wanted, python, pins in failing:
        ending, fired = run(wanted, python, pins)
        if not shows(ending.output, rule.symptom):
            yield f"{title} does not show the symptom:\n{_tail(ending)}"
        if not fired:
            yield f"the rule does not fire on {title}"
    for fix in proof.fixes:
        wanted = proof.failing.after(fix)
        ending, fired = run(wanted, proof.python, environments.resolve(folder, wanted, proof.python, as_of))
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
    pins = [*proof.failing.pins, *(p for fix in proof.fixes for p in fix.install)]
    days = [
        _dates(name_in(pin)).get(pin.partition("==")[2], "")
        for pin in pins
        if name_in(pin) != environments.BASE
    ]
    newest = max(days, default="")
    return newest and str(date.fromisoformat(newest) + timedelta(days=1))


def _dates(name: str) -> dict[str, str]:
    return {str(wheel.version): wheel.date for wheel in ends.releases(name)}
