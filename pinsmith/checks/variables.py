"""Variables that differ from the profile's."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE, Finding, Skipped
from pinsmith.knowledge.rules import Fix
from pinsmith.text import SECRET_NAME

DIFFERS = "variable-differs"


def check(case: Case) -> Iterator[Finding | Skipped]:
    recorded = case.snapshot.env
    for name, wanted in case.goal.env.items():
        if name not in recorded:
            yield Skipped("variables", f"the value of {name} was not recorded")
        elif recorded[name] != wanted and not (SECRET_NAME.search(name) and wanted and recorded[name]):
            state = "unset" if recorded[name] is None else repr(recorded[name])
            what = f"{name} is {state}, and the profile would {Fix(env=((name, wanted),))}"
            yield Finding(DIFFERS, NOTE, (name,), what, fix='eval "$(pinsmith env)"')
