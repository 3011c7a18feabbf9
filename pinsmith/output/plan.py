"""A Plan, for the terminal and as JSON."""

from __future__ import annotations

import sys
from typing import Any, TextIO

from pinsmith.base.text import counted, listed, printable, size
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings
from pinsmith.planner.plan import Change, Plan, Step


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "image": plan.before.title,
        "changes": [
            {"name": c.name, "from": c.before, "to": c.after, "reason": c.reason} for c in plan.changes
        ],
        "steps": [_step_json(step) for step in plan.steps],
        "env": plan.env,
        "side_effects": [findings.finding_json(finding) for finding in plan.side_effects],
        "skipped": findings.skipped_json(plan.skipped),
        "download_bytes": plan.download_size,
        "notes": list(plan.notes),
    }


def _step_json(step: Step) -> dict[str, Any]:
    packages = [*step.removals, *map(str, step.pins)]
    return {
        "kind": step.kind,
        "title": step.title,
        "packages": packages,
        "index": step.index,
        "no_deps": bool(step.pins),
    }


def show(plan: Plan, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    for note in plan.notes:
        console.say(note, "dim", stream=stream)
    if plan.env:
        console.say(f"Variables: {Fix(env=tuple(plan.env.items()))}", "bold", stream=stream)
    changes = {change.name: change for change in plan.changes}
    width = min(max((len(_label(change)) for change in plan.changes), default=0), 38) + 4
    for number, step in enumerate(plan.steps, 1):
        console.say(
            f"{number}. {step.title}" + (f" ({step.index})" if step.index else ""), "bold", stream=stream
        )
        for name in step.names:
            label = f"  {printable(_label(changes[name]))}"
            console.say(changes[name].reason, label=label.ljust(width - 1) + " ", indent=width, stream=stream)
    if plan.side_effects:
        console.say("Side effects:", "bold", stream=stream)
    remaining = [each for each in plan.report.warnings if not each.bystander]
    findings.show_findings([*plan.side_effects, *remaining], stream)
    findings.show_skipped(plan.skipped, stream)
    console.say(summary(plan), "bold", stream=stream)


def _label(change: Change) -> str:
    if change.before is None:
        return f"+ {change.name} {change.after}"
    if change.after is None:
        return f"- {change.name} {change.before}"
    return f"~ {change.name} {change.before} -> {change.after}"


def summary(plan: Plan) -> str:
    if not plan.changes:
        return f"Nothing to change in {plan.before.title}."
    torch = plan.before.packages.get(TORCH)
    kept = [f"{torch} is kept"] if torch and all(change.name != TORCH for change in plan.changes) else []
    download = [f"up to {size(plan.download_size)} is downloaded"] * bool(plan.download_size)
    facts = listed([*kept, *download])
    return f"{counted(len(plan.changes), 'change')} to {plan.before.title}" + (
        f"; {facts}." if facts else "."
    )
