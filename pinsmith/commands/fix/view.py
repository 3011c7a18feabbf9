"""Show what `fix` found, in the terminal or as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pinsmith.base.advice import Command, advice
from pinsmith.commands.fix.fixing import Result
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import console, toml
from pinsmith.output.console import INDENT
from pinsmith.output.plan import plan_json
from pinsmith.repair.keeping import Kept


def rules_toml(rules: Sequence[Rule]) -> str:
    """Return the rules as the text of a file for `--rules`."""
    lines = list(toml.pairs({"format": FORMAT}))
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
        lines += toml.section("[[rule]]", {key: value for key, value in row.items() if value})
    return "\n".join(lines) + "\n"


def _fix_words(fix: Fix) -> tuple[str, ...]:
    removals = [f"remove {name}" for name in fix.remove]
    return (*fix.install, *removals)


def as_json(result: Result, kept: Kept) -> dict[str, Any]:
    """Return the keys of `fix --json`."""
    winner = result.winner
    return {
        "image": result.image,
        "ok": result.passes,
        "applied": result.applied,
        "message": result.summary,
        "hint": result.hint,
        "changes": plan_json(winner.plan)["changes"] if winner else [],
        "env": dict(winner.fix.env) if winner else {},
        "keep": list(kept.lines),
        "saved": list(kept.files),
        "notes": [*kept.warnings, *kept.notes],
        "rules": rules_toml(result.rules) if result.rules else None,
        "trials": [
            {"change": trial.description, "passed": trial.run.passed, "result": str(trial.run)}
            for trial in result.trials
        ],
        "skipped": [{"check": str(fix), "reason": reason} for fix, reason in result.refusals],
    }


def show(result: Result, kept: Kept) -> None:
    """Print the verdict, the state of the image, the lines to keep, and the rules that were learned."""
    if not result.passes:
        _show_trials(result)
        console.say(result.summary, "error", label="failed", indent=INDENT)
    elif result.applied:
        console.say(result.summary, "ok", label="fixed", indent=INDENT)
    else:
        console.say(result.summary, "ok", label="ok", indent=INDENT)
    if result.hint:
        console.say(result.hint, indent=INDENT)

    if result.applied:
        if result.winner and result.winner.fix.env:
            settings = Fix(env=result.winner.fix.env)
            console.say(f"Each start of this Python will now {settings}.", indent=INDENT)
        console.say(advice("`", Command("undo"), f"` puts {result.image} back."), "dim", indent=INDENT)
    else:
        console.say(f"{result.image} is unchanged.", "dim", indent=INDENT)

    _show_kept(kept)
    if result.rules:
        console.say("\nTo have check and install know this, save it and pass --rules FILE:\n")
        console.write(rules_toml(result.rules))


def _show_kept(kept: Kept) -> None:
    for note in kept.notes:
        console.say(note, indent=INDENT)
    for warning in kept.warnings:
        console.say(warning, "warning", label="warning", indent=INDENT)


def _show_trials(result: Result) -> None:
    for trial in result.trials:
        console.say(f"{trial.description}: it {trial.run}", "dim", label="tried", indent=INDENT)
    for fix, reason in result.refusals:
        console.say(f"{fix}: {reason}", "dim", label="skipped", indent=INDENT)
