"""What an install did."""

from __future__ import annotations

import os
import shlex
from typing import Any

from pinsmith.output import console, findings
from pinsmith.output.plan import plan_json
from pinsmith.text import counted, listed
from pinsmith.workflows.apply import Outcome


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    return {**plan_json(outcome.plan), **findings.report_json(outcome.report), "applied": outcome.applied}


def show(outcome: Outcome, python: str | None, persisted: bool) -> None:
    """`python` is the interpreter to name in the commands that are suggested, if it needs naming."""
    plan = outcome.plan
    flag = f" --python {shlex.quote(python)}" if python else ""
    if plan.changes:
        findings.show_skipped(item for item in outcome.report.skipped if item not in plan.skipped)
        done = f"{counted(len(plan.changes), 'change')} applied; {findings.tally(outcome.report)} left"
        console.say(f"{done} in {plan.before.title}", "ok", label="ok", indent=9)
    settled = {**os.environ, **plan.before.choices.persisted_env}
    pending = [name for name, value in plan.env.items() if settled.get(name) != value]
    if pending and not persisted:
        console.say(f"This shell still needs {listed(pending)}. Either:")
        console.command(f'eval "$(pinsmith env{flag})"')
        console.command(f"pinsmith run{flag} -- python train.py")
