"""The differences between images, for the terminal and as JSON."""

from __future__ import annotations

from typing import Any

from pinsmith.base.text import counted, listed
from pinsmith.commands.diff.compare import BUILD, COMMIT, VARIABLE, Difference, Group
from pinsmith.output import console, findings

_MOST_FINDINGS = 3


def diff_json(groups: list[Group]) -> dict[str, Any]:
    """Return the object that `diff --json` prints."""
    rows = []
    for group in groups:
        changes = [_json(difference) for difference in group.differences]
        rows.append({"images": group.images, "changes": changes})
    return {"same": len(groups) == 1, "groups": rows}


def _json(difference: Difference) -> dict[str, Any]:
    return {
        "kind": difference.kind,
        "name": difference.name,
        "from": difference.before,
        "to": difference.after,
        "trips": [findings.finding_json(finding) for finding in difference.trips],
        "clears": [findings.finding_json(finding) for finding in difference.clears],
    }


def show(groups: list[Group]) -> None:
    """Print the images that agree, and then how each other group differs from them."""
    usual, *others = groups
    if len(usual.images) > 1:
        style = "bold" if others else "ok"
        console.say(f"{len(usual.images)} images agree: {listed(usual.images, 8)}", style)
    for group in others:
        names = listed(group.images, 8)
        count = counted(len(group.differences), "difference")
        if len(usual.images) > 1:
            console.say(f"Odd one out: {names}, with {count} from those:", "bold")
        elif len(others) > 1:
            console.say(f"Odd one out: {names}, with {count} from {usual.images[0]}:", "bold")
        else:
            console.say(f"{count} from {usual.images[0]} to {names}:", "bold")
        _show_differences(group.differences)


def _show_differences(differences: tuple[Difference, ...]) -> None:
    """A finding about several packages is shown once, under the first."""
    shown: set[tuple[str, ...]] = set()
    for difference in differences:
        line = _line(difference)
        if difference.clears:
            ids = dict.fromkeys(finding.id for finding in difference.clears)
            line += f"  (clears {listed(ids, 3)})"
        console.say(line, indent=2)

        new = [finding for finding in difference.trips if finding.key not in shown]
        shown.update(finding.key for finding in new)
        for finding in new[:_MOST_FINDINGS]:
            text = f"{finding.message} [{finding.id}]"
            console.say(text, finding.severity, label=f"      {finding.severity}", indent=14)
        if len(new) > _MOST_FINDINGS:
            console.say(f"and {len(new) - _MOST_FINDINGS} more, which --json lists", "dim", indent=14)


def _line(difference: Difference) -> str:
    name, before, after = difference.name, difference.before, difference.after
    if difference.kind in (BUILD, COMMIT):
        return f"~ {name}'s {difference.kind} {before or 'none'} -> {after or 'none'}"
    if difference.kind == VARIABLE:
        return f"~ {name} {_value(before)} -> {_value(after)}"
    if before is None:
        return f"+ {name} {after}"
    if after is None:
        return f"- {name} {before}"
    return f"~ {name} {before} -> {after}"


def _value(value: str | None) -> str:
    return "unset" if value is None else repr(value)
