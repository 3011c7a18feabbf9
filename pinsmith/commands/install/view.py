"""What an install did, for the terminal and as JSON."""

from __future__ import annotations

import os
from typing import Any

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import is_secret
from pinsmith.base.text import counted, listed
from pinsmith.output import console, findings
from pinsmith.output.plan import plan_json
from pinsmith.planner.plan import Plan
from pinsmith.session.apply import Outcome

_RUN = Command("run", program=("python", "train.py"))
_EVAL_ENV = advice('eval "$(', Command("env"), ')"')


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    """Return the object that `install --json` prints."""
    return {
        **plan_json(outcome.plan),
        **findings.report_json(outcome.report),
        "applied": outcome.applied,
        "keep": list(outcome.lines_to_keep),
    }


def show(outcome: Outcome, persisted: bool) -> None:
    """Print the result, and how to set the job's variables. `persisted` is `--persist-env`."""
    _show_verification(outcome)
    if outcome.plan.changes:
        _show_summary(outcome)
    _show_variables(outcome.plan, persisted)


def _show_verification(outcome: Outcome) -> None:
    """The plan was shown before, so its findings are not repeated."""
    plan, report = outcome.plan, outcome.report
    findings.show_findings(warning for warning in report.warnings if warning not in plan.report.findings)
    findings.show_skipped(skipped for skipped in report.skipped if skipped not in plan.skipped)
    for note in outcome.repair_notes:
        console.say(note)


def _show_summary(outcome: Outcome) -> None:
    plan, report = outcome.plan, outcome.report
    summary = f"{counted(len(plan.changes), 'change')} applied; {findings.tally(report)} left"
    console.conclude(True, f"{summary} in {plan.before.title}")


def _show_variables(plan: Plan, persisted: bool) -> None:
    secrets = [name for name, value in plan.env.items() if is_secret(name, value)]
    if persisted:
        if secrets:
            how = f"Set {listed(secrets)} yourself, or start the job with:"
            console.suggest(f"A secret is not stored in the image. {how}", _RUN)
        return

    current = {**os.environ, **plan.before.choices.persisted_env}
    pending = [name for name, value in plan.env.items() if current.get(name) != value]
    if set(pending) & set(secrets):  # `env` prints no secret
        console.suggest(f"This shell still needs {listed(pending)}. Start the job with:", _RUN)
    elif pending:
        console.suggest(f"This shell still needs {listed(pending)}. Either:", _EVAL_ENV, _RUN)
