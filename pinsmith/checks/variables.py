"""Environment variables that differ from the profile's."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import as_recorded, is_secret
from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE, Finding, Skipped
from pinsmith.knowledge.rules import Fix

DIFFERS = "variable-differs"


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Yield a note for each variable that the profile would set differently."""
    for name, wanted in case.goal.env.items():
        if name not in case.snapshot.env:
            yield Skipped("variables", f"the value of {name} was not recorded")
            continue
        actual = as_recorded(name, case.snapshot.env[name])
        if actual == as_recorded(name, wanted):
            continue
        state = "unset" if actual is None else repr(actual)
        change = Fix(env=((name, wanted),))
        what = f"{name} is {state}, and the profile would {change}"
        yield Finding(DIFFERS, NOTE, (name,), what, fix=_how_to_set(name, wanted))


def _how_to_set(name: str, value: str | None) -> Prose:
    if is_secret(name, value):  # `env` prints no secret
        return Command("run", program=("python", "train.py"))
    return advice('eval "$(', Command("env"), ')"')
