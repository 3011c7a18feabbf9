"""Show what `explain` found, in the terminal or as JSON."""

from __future__ import annotations

from typing import Any

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.checks.finding import NOTE, Finding, FindingKind, Report
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.causes import Explanation
from pinsmith.diagnosis.known_causes import Cause, Support
from pinsmith.diagnosis.sentences import if_it_used_to_work, why_unblamed
from pinsmith.output import console, findings, settings
from pinsmith.output.quotes import shell_setting

_INDENT = 11
_SEARCH = Command("fix", program=("COMMAND",))


def as_json(explanation: Explanation, report: Report) -> dict[str, Any]:
    """Return the keys of `explain --json`. `report` is the gate's."""
    if not explanation.causes:
        return {
            "causes": [],
            "reason": why_unblamed(explanation.blame),
            "log_python": explanation.other_python,
        }
    causes = []
    for cause in explanation.causes:
        row = findings.finding_json(cause.finding)
        command = _command_for(cause, report)
        causes.append(
            {**row, "confirmed": cause.confirmed, "command": command, "move": _move_json(cause.blame)}
        )
    return {"causes": causes, "log_python": explanation.other_python}


def _move_json(blame: Blame | None) -> dict[str, Any] | None:
    if blame is None or blame.way is None:
        return None
    way = blame.way
    return {"package": blame.provider, "direction": way.direction.value, "versions": way.specifier or None}


def show(explanation: Explanation, report: Report, title: str) -> None:
    """Print the causes, and name the image that they were compared with. `report` is the gate's."""
    if not explanation.causes:
        _show_unknown(explanation.blame, title)
        return
    for cause in explanation.causes:
        _show_cause(cause, report)
    console.say(_basis(explanation, title), "dim", indent=_INDENT)


def _basis(explanation: Explanation, title: str) -> str:
    """Say what the causes rest on."""
    if all(cause.is_installers for cause in explanation.causes):
        return "Read from the log alone."
    if explanation.other_python:
        hint = "Name its image with --python or --from."
        return f"The log's paths say Python {explanation.other_python}, so it is not of {title}. {hint}"
    if any(cause.confirmed for cause in explanation.causes):
        return f"Compared with {title}."
    return f"Not confirmed by {title}. If the log is of another image, name that with --python or --from."


def _show_cause(cause: Cause, report: Report) -> None:
    finding = cause.finding
    heading = findings.headline(finding)
    if cause.support is Support.RULED_OUT:
        console.say(heading, "dim", label="ruled out", indent=_INDENT)
        return
    if cause.confirmed:
        console.say(heading, "error", label="cause", indent=_INDENT)
    else:
        console.say(heading, "warning", label="possibly", indent=_INDENT)
    if finding.why:
        console.say(finding.why, indent=_INDENT)
    if finding.fix:
        console.say(advice("fix: ", finding.fix), "bold", indent=_INDENT)
    command = _command_for(cause, report)
    if command:
        console.say(advice("run: ", command), "bold", indent=_INDENT)


def _show_unknown(blame: Blame | None, title: str) -> None:
    console.say(f"no cause is known: {why_unblamed(blame)}", "warning", label="unknown", indent=_INDENT)
    if blame and blame.kind is BlameKind.UNCLEAR and blame.callers:
        console.say(advice("To try other versions: ", _SEARCH), indent=_INDENT)
    if blame and blame.kind in (BlameKind.UNCLEAR, BlameKind.OWN_CODE):
        console.say(if_it_used_to_work(_SEARCH.program), indent=_INDENT)
    console.say(f"Compared with {title}.", "dim", indent=_INDENT)
    if blame is None:
        console.suggest("To examine the image without a log:", Command("check"))


def _command_for(cause: Cause, report: Report) -> Prose | None:
    """Return what to type, or None if no one command helps."""
    finding = cause.finding
    if cause.support is Support.RULED_OUT or (cause.blame and cause.blame.instead):
        return None
    if cause.confirmed and _plain_install_fixes(finding, report):
        return Command("install")
    for fix in finding.fixes:
        if fix.install and not fix.remove and not fix.env:
            return Command("install", fix.install)
        if fix.only_sets:
            return "; ".join(shell_setting(name, value) for name, value in fix.env)
    return _install_for_a_cell(cause.blame) or (_SEARCH if _search_may_help(cause) else None)


def _install_for_a_cell(blame: Blame | None) -> Command | None:
    """`fix` cannot run a notebook's cell again, so offer the likeliest version there."""
    if blame and blame.way and blame.way.specifier and settings.current().in_notebook:
        return Command("install", (f"{blame.provider}{blame.way.specifier}",))
    return None


def _plain_install_fixes(finding: Finding, report: Report) -> bool:
    """`install` with no arguments repairs what the gate finds in the job, if a package can repair it."""
    if not finding.fixes and finding.kind not in (FindingKind.COMPANION, FindingKind.TORCH_BUILD):
        return False
    for reported in report.findings:
        if reported.key == finding.key and reported.severity != NOTE and not reported.bystander:
            return True
    return False


def _search_may_help(cause: Cause) -> bool:
    """`fix` tries other versions, which does nothing for a fault of the machine or of the script."""
    if cause.is_guess or cause.finding.fixes:
        return True
    return cause.finding.kind in (FindingKind.RULE, FindingKind.COMPANION)
