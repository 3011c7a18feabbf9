"""Show what `fix` found, in the terminal or as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.commands.fix.command import Fixed
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import console, quotes
from pinsmith.output.console import INDENT
from pinsmith.output.plan import plan_json
from pinsmith.repair.kept_lines import Kept
from pinsmith.repair.model import NoRepair, Repair


def rules_toml(rules: Sequence[Rule]) -> str:
    """Return the rules as the text of a file for `--rules`."""
    lines = list(quotes.toml_pairs({"format": FORMAT}))
    for rule in rules:
        row = {
            "id": rule.id,
            "when": rule.when,
            "absent": rule.absent,
            "breaks": rule.breaks,
            "symptom": rule.symptom,
            "known": rule.known,
            "fixes": tuple(_fix_words(fix) for fix in rule.fixes),
        }
        lines += quotes.toml_section("[[rule]]", {key: value for key, value in row.items() if value})
    return "\n".join(lines) + "\n"


def _fix_words(fix: Fix) -> tuple[str, ...]:
    removals = [f"remove {name}" for name in fix.remove]
    return (*fix.install, *removals)


def as_json(fixed: Fixed) -> dict[str, Any]:
    """Return the keys of `fix --json`."""
    found, kept = fixed.found, fixed.kept
    repair = found if isinstance(found, Repair) else None
    summary, hint = _summary_and_hint(found)
    return {
        "image": fixed.image,
        "ok": fixed.passes,
        "applied": fixed.applied,
        "message": summary,
        "hint": hint,
        "changes": plan_json(repair.plan)["changes"] if repair else [],
        "env": dict(repair.fix.env) if repair else {},
        "keep": list(kept.lines),
        "saved": list(kept.files),
        "notes": [*kept.warnings, *kept.notes],
        "rules": rules_toml(repair.rules) if repair and repair.rules else None,
        "trials": [
            {"change": trial.description, "passed": trial.run.passed, "result": str(trial.run)}
            for trial in found.trials
        ],
        "skipped": [{"check": str(fix), "reason": reason} for fix, reason in found.refusals],
    }


def show(fixed: Fixed) -> None:
    """Print the verdict, the state of the image, the lines to keep, and the rules that were learned."""
    found = fixed.found
    summary, hint = _summary_and_hint(found)
    if isinstance(found, Repair):
        console.say(found.cause, label="cause", indent=INDENT)
    if fixed.passes:
        console.say(summary, "ok", label="fixed" if fixed.applied else "ok", indent=INDENT)
    else:
        for fix, reason in found.refusals:
            console.say(f"{fix}: {reason}", "dim", label="skipped", indent=INDENT)
        console.say(summary, "error", label="failed", indent=INDENT)
    if hint:
        console.say(hint, indent=INDENT)

    if isinstance(found, Repair) and fixed.applied:
        if found.fix.env:
            console.say(f"Each start of this Python will now {Fix(env=found.fix.env)}.", indent=INDENT)
        console.say(advice("`", Command("undo"), f"` puts {fixed.image} back."), "dim", indent=INDENT)
    else:
        console.say(f"{fixed.image} is unchanged.", "dim", indent=INDENT)

    _show_kept(fixed.kept)
    if isinstance(found, Repair) and found.rules:
        console.say("\nTo have check and install know this, save it and pass --rules FILE:\n")
        console.write(rules_toml(found.rules))


def _summary_and_hint(found: Repair | NoRepair) -> tuple[str, Prose]:
    if isinstance(found, Repair):
        return f"the command passes with {found.description}", found.note
    return found.reason, found.hint


def _show_kept(kept: Kept) -> None:
    for note in kept.notes:
        console.say(note, indent=INDENT)
    for warning in kept.warnings:
        console.say(warning, "warning", label="warning", indent=INDENT)
