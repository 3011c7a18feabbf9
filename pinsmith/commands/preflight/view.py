"""A verdict, for the terminal, as JSON and as GitHub's annotations."""

from __future__ import annotations

import os
from typing import Any

from pinsmith.base.text import counted, listed, printable
from pinsmith.builds.model import LineKind
from pinsmith.checks.finding import NOTE, Finding
from pinsmith.commands.preflight.assessing import Assessment
from pinsmith.commands.preflight.verdict import Verdict
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings
from pinsmith.output.suggestions import render

_MOST_SHOWN = 8  # packages in a summary


def as_json(verdict: Verdict) -> dict[str, Any]:
    """Return what `--json` prints. `python` and `packages` are those of the main image."""
    images = [_image_json(image) for image in verdict.images]
    return {
        **images[0],
        **findings.report_json(verdict.report),
        "images": images,
        "notes": list(verdict.assumptions),
    }


def _image_json(image: Assessment) -> dict[str, Any]:
    snapshot = image.prediction.snapshot
    packages = {name: package.version or None for name, package in snapshot.packages.items()}
    return {"image": snapshot.title, "python": snapshot.python.version, "packages": packages}


def show(verdict: Verdict) -> None:
    """Print the findings, what each image gets, and whether the project passes."""
    for assumption in verdict.assumptions:
        console.tell(assumption)
    for finding in verdict.report.findings:
        if finding.severity != NOTE or not console.is_quiet():
            findings.show_finding(finding)
    findings.show_skipped(verdict.report.skipped)
    for image in verdict.images:
        if image.judge and not console.is_quiet():
            console.say(_summary(image), "note", label="gets", indent=console.INDENT)
    titles = listed(dict.fromkeys(image.build.title for image in verdict.images), 3)
    console.conclude(verdict.report.ok, f"{findings.tally(verdict.report)} foreseen for {titles}")
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for finding in verdict.report.findings:
            if finding.severity != NOTE:
                print(annotation(finding), flush=True)


def _summary(image: Assessment) -> str:
    packages, build = image.prediction.snapshot.packages, image.build
    named = [line.name for line in build.lines if line.kind is not LineKind.PLATFORM]
    known = image.judge.start.knowledge.stack if image.judge else frozenset()
    names = sorted(dict.fromkeys([*named, TORCH]), key=lambda name: name not in known | {TORCH})
    shown = [str(packages[name]) for name in names if name in packages][:_MOST_SHOWN]
    text = f"{build.title}: Python {image.python} and {counted(len(packages), 'package')}"
    return f"{text}, with {listed(shown, _MOST_SHOWN)}" if shown else text


def annotation(finding: Finding) -> str:
    """Return the workflow command that marks a finding's line in a pull request."""
    properties = {"title": f"pinsmith {finding.id}"}
    if finding.file:
        path = os.path.relpath(finding.file, os.environ.get("GITHUB_WORKSPACE") or ".")
        properties |= {"file": path, "line": str(finding.line or 1)}
    spelled = [
        f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    ]
    message = f"{finding.message}\nfix: {render(finding.fix)}" if finding.fix else finding.message
    return f"::{finding.severity} {','.join(spelled)}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
