"""The differences between images, for the terminal and as JSON."""

from __future__ import annotations

from typing import Any

from pinsmith.base.text import counted, listed
from pinsmith.diff.compare import BUILD, COMMIT, VARIABLE, Difference, Group
from pinsmith.output import console, findings

_MOST_FINDINGS = 3


def diff_json(groups: list[Group]) -> dict[str, Any]:
    rows = [{"images": group.images, "changes": list(map(_json, group.differences))} for group in groups]
    return {"same": len(groups) == 1, "groups": rows}


def _json(difference: Difference) -> dict[str, Any]:
    return {
        "kind": difference.kind,
        "name": difference.name,
        "from": difference.before,
        "to": difference.after,
        "trips": list(map(findings.finding_json, difference.trips)),
        "clears": list(map(findings.finding_json, difference.clears)),
    }


def show(groups: list[Group]) -> None:
    usual, *others = groups
    is_pair = len(others) == len(usual.images) == 1
    if len(usual.images) > 1:
        console.say(
            f"{len(usual.images)} images agree: {listed(usual.images, 8)}", "bold" if others else "ok"
        )
    for group in others:
        names, count = listed(group.images, 8), counted(len(group.differences), "difference")
        if is_pair:
            console.say(f"{count} from {usual.images[0]} to {names}:", "bold")
        else:
            against = "those" if len(usual.images) > 1 else usual.images[0]
            console.say(f"Odd one out: {names}, with {count} from {against}:", "bold")
        _show_differences(group.differences)


def _show_differences(differences: tuple[Difference, ...]) -> None:
    told: set[tuple[str, ...]] = set()
    for each in differences:
        clears = f"  (clears {listed(dict.fromkeys(f.id for f in each.clears), 3)})" if each.clears else ""
        console.say(_line(each) + clears, indent=2)
        fresh = [finding for finding in each.trips if finding.key not in told]
        told |= {finding.key for finding in fresh}
        for finding in fresh[:_MOST_FINDINGS]:
            text = f"{finding.message} [{finding.id}]"
            console.say(text, finding.severity, label=f"      {finding.severity}", indent=14)
        if more := fresh[_MOST_FINDINGS:]:
            console.say(f"and {len(more)} more, which --json lists", "dim", indent=14)


def _line(each: Difference) -> str:
    if each.kind in (BUILD, COMMIT):
        return f"~ {each.name}'s {each.kind} {each.before or 'none'} -> {each.after or 'none'}"
    if each.kind == VARIABLE:
        before, after = ("unset" if value is None else repr(value) for value in (each.before, each.after))
        return f"~ {each.name} {before} -> {after}"
    if each.before is None:
        return f"+ {each.name} {each.after}"
    return (
        f"- {each.name} {each.before}"
        if each.after is None
        else f"~ {each.name} {each.before} -> {each.after}"
    )
