"""What an install did."""

from __future__ import annotations

import os
from typing import Any

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import is_secret
from pinsmith.base.text import counted, listed
from pinsmith.output import console, findings
from pinsmith.output.plan import plan_json
from pinsmith.session.apply import Outcome


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    return {**plan_json(outcome.plan), **findings.report_json(outcome.report), "applied": outcome.applied}


def show(outcome: Outcome, persisted: bool) -> None:
    plan = outcome.plan
    if plan.changes:
        findings.show_findings(each for each in outcome.report.warnings if each not in plan.report.findings)
        findings.show_skipped(item for item in outcome.report.skipped if item not in plan.skipped)
        done = f"{counted(len(plan.changes), 'change')} applied; {findings.tally(outcome.report)} left"
        console.conclude(True, f"{done} in {plan.before.title}")
    settled = {**os.environ, **plan.before.choices.persisted_env}
    pending = [name for name, value in plan.env.items() if settled.get(name) != value]
    secrets = [name for name, value in plan.env.items() if is_secret(name, value)]
    if persisted and secrets:
        text = f"A secret is not stored in the image. Set {listed(secrets)} yourself, or start the job with:"
        console.suggest(text, Command("run", program=("python", "train.py")))
    if pending and not persisted:
        ways = (advice('eval "$(', Command("env"), ')"'), Command("run", program=("python", "train.py")))
        if set(secrets) & set(pending):  # `env` prints no secret
            console.suggest(f"This shell still needs {listed(pending)}. Start the job with:", ways[1])
        else:
            console.suggest(f"This shell still needs {listed(pending)}. Either:", *ways)
