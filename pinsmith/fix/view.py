"""What `fix` found, for the terminal and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.fix.fixing import Result
from pinsmith.fix.sandbox import described
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import console, toml
from pinsmith.output.console import INDENT
from pinsmith.output.plan import plan_json


def rules_toml(rules: Sequence[Rule]) -> str:
    lines = list(toml.pairs({"format": FORMAT}))
    for rule in rules:
        fixes = tuple((*fix.install, *(f"remove {name}" for name in fix.remove)) for fix in rule.fixes)
        row = {key: getattr(rule, key) for key in ("id", "when", "absent", "breaks", "symptom", "known")}
        lines += toml.section(
            "[[rule]]", {key: value or None for key, value in {**row, "fixes": fixes}.items()}
        )
    return "\n".join(lines) + "\n"


def as_json(result: Result) -> dict[str, Any]:
    winner = result.winner
    return {
        "image": result.image,
        "ok": result.passes,
        "applied": result.applied,
        "message": result.summary,
        "hint": result.hint,
        "changes": plan_json(winner.plan)["changes"] if winner else [],
        "env": dict(winner.fix.env) if winner else {},
        "rules": rules_toml(result.rules) if result.rules else None,
        "trials": [
            {"change": described(trial.plan, trial.fix), "passed": trial.run.passed, "result": str(trial.run)}
            for trial in result.trials
        ],
        "skipped": [{"check": str(fix), "reason": reason} for fix, reason in result.refusals],
    }


def show(result: Result) -> None:
    if not result.passes:
        for trial in result.trials:
            console.say(
                f"{described(trial.plan, trial.fix)}: it {trial.run}", "dim", label="tried", indent=INDENT
            )
        for fix, reason in result.refusals:
            console.say(f"{fix}: {reason}", "dim", label="skipped", indent=INDENT)
    label, style = ("fixed" if result.applied else "ok", "ok") if result.passes else ("failed", "error")
    console.say(result.summary, style, label=label, indent=INDENT)
    if result.hint:
        console.say(result.hint, indent=INDENT)
    if result.applied and result.winner and result.winner.fix.env:
        console.say(f"Each start of this Python will now {Fix(env=result.winner.fix.env)}.", indent=INDENT)
    ending: Prose = f"{result.image} is unchanged."
    if result.applied:
        ending = advice("`", Command("undo"), f"` puts {result.image} back.")
    console.say(ending, "dim", indent=INDENT)
    if result.rules:
        console.say("\nTo have check and install know this, save it and pass --rules FILE:\n")
        console.write(rules_toml(result.rules))
