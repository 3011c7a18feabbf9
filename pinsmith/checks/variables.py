"""Variables that differ from the profile's."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import as_recorded, is_secret
from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE, Finding, Skipped
from pinsmith.knowledge.rules import Fix

DIFFERS = "variable-differs"


def check(case: Case) -> Iterator[Finding | Skipped]:
    recorded = case.snapshot.env
    for name, wanted in case.goal.env.items():
        if name not in recorded:
            yield Skipped("variables", f"the value of {name} was not recorded")
            continue
        found = as_recorded(name, recorded[name])
        if found != as_recorded(name, wanted):
            state = "unset" if found is None else repr(found)
            what = f"{name} is {state}, and the profile would {Fix(env=((name, wanted),))}"
            fix: Prose = advice('eval "$(', Command("env"), ')"')
            if is_secret(name, wanted):  # `env` prints no secret
                fix = Command("run", program=("python", "train.py"))
            yield Finding(DIFFERS, NOTE, (name,), what, fix=fix)
