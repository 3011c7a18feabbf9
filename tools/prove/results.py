"""What the prover has shown: for each rule, its ranges at that time and the releases at their ends."""

from __future__ import annotations

from pathlib import Path

from pinsmith.knowledge import toml
from pinsmith.knowledge.rules import Rule
from pinsmith.output import quotes

FILE = Path(__file__).with_name("results.toml")


def load(path: Path = FILE) -> dict[str, dict[str, list[str]]]:
    return dict(toml.load(str(path)).table("rule").data) if path.exists() else {}


def record(rule: Rule, method: str, releases: list[str] | None, path: Path) -> None:
    """Keep the result of one proof. `method` is "read" or "ran". No releases means that it failed."""
    results = load(path)
    results.pop(rule.id, None)
    if releases is not None:
        results[rule.id] = {"when": ranges(rule), method: releases}
    rows = {id: {key: tuple(value) for key, value in results[id].items()} for id in sorted(results)}
    lines = [
        "# Written by `make prove`. Do not edit it.",
        "format = 1",
        *quotes.toml_section("[rule]", rows),
    ]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def ranges(rule: Rule) -> list[str]:
    """Return the conditions that a proof holds for."""
    return [*rule.when, f"python{rule.python}"] if rule.python else list(rule.when)
