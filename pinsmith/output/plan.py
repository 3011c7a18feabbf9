"""A Plan, for the terminal and as JSON."""

from __future__ import annotations

from typing import Any, TextIO

from pinsmith.base.text import counted, listed, printable, size
from pinsmith.checks.finding import Finding
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings
from pinsmith.planner.plan import Change, HeldBack, Plan, Step

_WIDEST_LABEL = 38  # one very long version must not push every reason to the right
_MARGIN = "  "
_MOST_OWN_PINS = 3  # a file of pins gets one line, and not one for each package


def plan_json(plan: Plan) -> dict[str, Any]:
    """Return a plan as `--json` prints it."""
    return {
        "image": plan.before.title,
        "changes": [_change_json(change) for change in plan.changes],
        "steps": [_step_json(step) for step in plan.steps],
        "env": plan.env,
        "side_effects": [findings.finding_json(finding) for finding in plan.side_effects],
        "warnings": [findings.finding_json(finding) for finding in _job_warnings(plan)],
        "held_back": [_held_back_json(held) for held in plan.held_back],
        "skipped": findings.skipped_json(plan.skipped),
        "download_bytes": plan.download_size,
        "notes": list(plan.notes),
    }


def _job_warnings(plan: Plan) -> list[Finding]:
    return [warning for warning in plan.report.warnings if not warning.bystander]


def _change_json(change: Change) -> dict[str, Any]:
    return {"name": change.name, "from": change.before, "to": change.after, "reason": change.reason}


def _held_back_json(held: HeldBack) -> dict[str, str]:
    return {"name": held.name, "version": held.version, "newest": held.newest, "reason": held.reason}


def _step_json(step: Step) -> dict[str, Any]:
    return {
        "kind": step.kind,
        "title": step.title,
        "packages": [*step.removals, *map(str, step.pins)],
        "index": step.index,
        "no_deps": bool(step.pins),
    }


def show(plan: Plan, stream: TextIO | None = None) -> None:
    """Print the plan: its notes, its steps, the problems that it leaves, and a summary."""
    for note in plan.notes:
        console.say(note, "dim", stream=stream)
    if plan.env:
        console.say(f"Variables: {Fix(env=tuple(plan.env.items()))}", "bold", stream=stream)
    _show_steps(plan, stream)
    _show_held_back(plan, stream)
    if plan.side_effects:
        console.say("Side effects:", "bold", stream=stream)
    findings.show_findings([*plan.side_effects, *_job_warnings(plan)], stream)
    findings.show_skipped(plan.skipped, stream)
    console.say(summary(plan), "bold", stream=stream)


def _show_steps(plan: Plan, stream: TextIO | None) -> None:
    """Print two columns under each step: the change, and its reason."""
    changes = {change.name: change for change in plan.changes}
    newest = {held.name: f" (the newest is {held.newest})" for held in _held_for_reason_of_change(plan)}
    widest = max((len(_label(change)) for change in plan.changes), default=0)
    indent = min(widest, _WIDEST_LABEL) + 2 * len(_MARGIN)
    for number, step in enumerate(plan.steps, 1):
        heading = f"{number}. {step.title}"
        if step.index:
            heading += f" ({step.index})"
        console.say(heading, "bold", stream=stream)
        for name in step.names:
            change = changes[name]
            label = f"{_MARGIN}{printable(_label(change))} "
            console.say(change.reason + newest.get(name, ""), label=label, indent=indent, stream=stream)


def _held_for_reason_of_change(plan: Plan) -> list[HeldBack]:
    """These need no line of their own, which would only give the same reason again."""
    reasons = {change.name: change.reason for change in plan.changes}
    return [held for held in plan.held_back if held.reason == reasons.get(held.name)]


def _show_held_back(plan: Plan, stream: TextIO | None) -> None:
    told = _held_for_reason_of_change(plan)
    held_back = [held for held in plan.held_back if held not in told]
    if held_back:
        console.say("Not the newest release, and why:", "bold", stream=stream)
    chosen = [held for held in held_back if held.is_users_choice]
    if len(chosen) <= _MOST_OWN_PINS:
        chosen = []
    for held in held_back:
        if held in chosen:
            continue
        text = f"{held.name} {held.version} (the newest is {held.newest}): {held.reason}"
        console.say(text, label=_MARGIN, indent=2 * len(_MARGIN), stream=stream)
    if chosen:
        text = f"{listed(held.name for held in chosen)}: your own requirements rule out their newest releases"
        console.say(text, label=_MARGIN, indent=2 * len(_MARGIN), stream=stream)


def _label(change: Change) -> str:
    if change.before is None:
        return f"+ {change.name} {change.after}"
    if change.after is None:
        return f"- {change.name} {change.before}"
    return f"~ {change.name} {change.before} -> {change.after}"


def summary(plan: Plan) -> str:
    """Say in one sentence how much changes, whether torch is kept, and how much is downloaded."""
    if not plan.changes:
        return f"Nothing to change in {plan.before.title}."
    facts = []
    torch = plan.before.packages.get(TORCH)
    if torch and all(change.name != TORCH for change in plan.changes):
        facts.append(f"{torch} is kept")
    if plan.download_size:
        facts.append(f"up to {size(plan.download_size)} is downloaded")
    sentence = f"{counted(len(plan.changes), 'change')} to {plan.before.title}"
    if facts:
        sentence += f"; {listed(facts)}"
    return f"{sentence}."
