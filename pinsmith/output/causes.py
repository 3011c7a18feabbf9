"""What `explain` found, for the terminal and as JSON."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import Any

from pinsmith.checks.blame import UNCLEAR
from pinsmith.checks.blame_finding import verdict
from pinsmith.checks.causes import BLAMED, RULED_OUT, Cause, Explanation
from pinsmith.checks.finding import NOTE, Report
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings

_INDENT = 11


@dataclass(frozen=True)
class Commands:
    """What to type, for the image that was examined."""

    repair: str
    python: str | None
    report: Report  # the gate's: a bare `install` mends what it finds in the job

    @property
    def search(self) -> str:
        return shlex.join(
            ["pinsmith", "fix", *(["--python", self.python] if self.python else []), "--", "COMMAND"]
        )

    def mending(self, cause: Cause) -> str | None:
        finding = cause.finding
        if cause.worth == RULED_OUT:
            return None
        is_about_torch = TORCH in finding.subjects and finding.fix.startswith("install ")
        mended = {each.key for each in self.report.findings if each.severity != NOTE and not each.bystander}
        if cause.confirmed and finding.key in mended and (finding.fixes or is_about_torch):
            return self.repair
        for fix in finding.fixes:
            if fix.install and not (fix.remove or fix.env):
                return f"{self.repair} {shlex.join(fix.install)}"
            if fix.env and not (fix.install or fix.remove):
                settings = (f"unset {n}" if v is None else f"export {n}={shlex.quote(v)}" for n, v in fix.env)
                return "; ".join(settings)
        return self.search if finding.fixes or finding.source or cause.worth >= BLAMED else None


def as_json(explanation: Explanation, commands: Commands) -> dict[str, Any]:
    causes = [
        {
            **findings.finding_json(cause.finding),
            "confirmed": cause.confirmed,
            "command": commands.mending(cause),
        }
        for cause in explanation.causes
    ]
    return {"causes": causes} if causes else {"causes": [], "reason": verdict(explanation.blame)}


def show(explanation: Explanation, commands: Commands, title: str) -> None:
    for cause in explanation.causes:
        finding = cause.finding
        label, style = ("cause", "error") if cause.confirmed else ("possibly", "warning")
        if cause.worth == RULED_OUT:
            label, style = "ruled out", "dim"
        console.say(f"{finding.what} [{finding.id}]", style, label=label, indent=_INDENT)
        if cause.worth == RULED_OUT:
            continue
        if finding.why:
            console.say(finding.why, indent=_INDENT)
        if finding.fix:
            console.say(f"fix: {finding.fix}", "bold", indent=_INDENT)
        if command := commands.mending(cause):
            console.say(f"run: {command}", "bold", indent=_INDENT)
    if not explanation.causes:
        console.say(
            f"no cause is known: {verdict(explanation.blame)}", "warning", label="unknown", indent=_INDENT
        )
        if explanation.blame and explanation.blame.kind == UNCLEAR and explanation.blame.callers:
            console.say(f"If it used to work, try other versions: {commands.search}", indent=_INDENT)
    elif not any(cause.confirmed for cause in explanation.causes):
        hint = "If the log is of another image, name that with --python or --from."
        console.say(f"Not confirmed by {title}. {hint}", "dim", indent=_INDENT)
        return
    console.say(f"Compared with {title}.", "dim", indent=_INDENT)
