"""The probe's view of an image."""

from __future__ import annotations

import io
import re
import sys
from collections import Counter
from typing import Any, TextIO

from pinsmith import __version__
from pinsmith.base.advice import Command
from pinsmith.base.errors import BadInput
from pinsmith.base.text import printable
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import is_repairable
from pinsmith.image.snapshot import Interpreter, Snapshot, to_json
from pinsmith.knowledge import auto
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings

_INDENT = 12  # room for the longest label


def snapshot_json(snapshot: Snapshot, report: Report) -> dict[str, Any]:
    """Return the snapshot with its findings, as `probe --json` prints it."""
    return {**to_json(snapshot), **findings.report_json(report)}


def show(case: Case, report: Report) -> None:
    """Print the image's main facts, its findings, and the next step."""
    _show_summary(_facts(case), report, sys.stdout)
    if any(is_repairable(finding) for finding in report.findings):
        console.suggest("To see the repair:", Command("plan"))
    elif not case.has_job:
        findings.show_no_job(_auto_profile(case) or "auto")


def markdown(case: Case, report: Report) -> str:
    """Return text for a bug report. It is in code blocks, so that nothing is read as markup or a mention."""
    summary = io.StringIO()
    _show_summary({"pinsmith": __version__, **_facts(case)}, report, summary)
    packages = case.snapshot.packages.values()
    pins = "".join(printable(f"{package.name}=={package.version}\n") for package in packages)
    details = f"<details><summary>All {len(packages)} packages</summary>\n\n{_code_block(pins)}\n</details>\n"
    return f"{_code_block(summary.getvalue())}\n{details}"


def _code_block(text: str) -> str:
    """The fence is longer than any run of backticks in the text, so the text cannot close it."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(longest_run + 1, 3)
    return f"{fence}text\n{text}{fence}\n"


def _show_summary(facts: dict[str, str | None], report: Report, stream: TextIO) -> None:
    for label, value in facts.items():
        if value:
            console.say(value, "bold", label=label, indent=_INDENT, stream=stream)
    console.say(stream=stream)
    findings.show_findings(report.findings, stream)
    findings.show_skipped(report.skipped, stream)
    console.say(f"Found {findings.tally(report)}.", "bold", stream=stream)


def _facts(case: Case) -> dict[str, str | None]:
    snapshot = case.snapshot
    variables = [f"{name}={value}" for name, value in snapshot.env.items() if value]
    return {
        "Image": snapshot.title,
        "Platform": _platform(case),
        "GPU": _gpus(snapshot),
        "Driver": snapshot.hardware.driver,
        "torch": _torch(case),
        "Stack": _stack(case),
        "Profile": _profile(case),
        "Packages": str(len(snapshot.packages)),
        "Installs to": _install_target(snapshot.python),
        "Variables": ", ".join(variables),
    }


def _platform(case: Case) -> str:
    markers = case.snapshot.python.markers
    system = f"{markers.get('platform_system', '')} {markers.get('platform_machine', '')}".strip()
    platform = case.knowledge.machines.platform(case.snapshot.platform)
    if platform:
        return f"{platform.title}, {system}"
    return system


def _gpus(snapshot: Snapshot) -> str:
    hardware = snapshot.hardware
    if not hardware.gpus:
        state = "not known" if hardware.gpus is None else "none"
        if hardware.detail:
            return f"{state}: {hardware.detail}"
        return state
    cards = []
    for gpu, count in Counter(hardware.gpus).items():
        details = f"capability {gpu.capability or 'unknown'}"
        if gpu.memory_mib:
            details += f", {gpu.memory_mib / 1024:.0f} GiB"
        card = f"{gpu.name} ({details})"
        if count > 1:
            card = f"{count} x {card}"
        cards.append(card)
    return ", ".join(cards)


def _torch(case: Case) -> str:
    torch = case.snapshot.packages.get(TORCH)
    if torch is None:
        return "not installed"
    build = case.build_of(torch)
    if build is None:
        return torch.version
    if build.cuda:
        device = f"CUDA {build.cuda}"
    elif build.hip:
        device = f"ROCm {build.hip}"
    else:
        device = build.label or "cpu"
    return f"{torch.version}, built for {device}"


def _stack(case: Case) -> str:
    """List the installed packages that matter for training. torch has a line of its own."""
    packages, torch_table = case.snapshot.packages, case.knowledge.torch
    names = {*case.knowledge.stack, *case.goal.windows, *torch_table.companions, *torch_table.need_compiler}
    names.discard(TORCH)
    installed = sorted(names & packages.keys())
    return ", ".join(f"{name}=={packages[name].version}" for name in installed)


def _profile(case: Case) -> str | None:
    if case.goal.profile:
        return case.goal.profile.name
    choice = _auto_profile(case)
    if choice is None:
        return None
    return f"none; --profile auto would choose {choice}"


def _auto_profile(case: Case) -> str | None:
    """Return the name of the profile that `--profile auto` would choose, if any suits."""
    try:
        return auto.choose(case.snapshot, {})[0].name
    except BadInput:
        return None


def _install_target(python: Interpreter) -> str | None:
    if not python.target:
        return None
    traits = [python.kind or ""]
    if not python.writable:
        traits.append("read-only")
    if python.externally_managed:
        traits.append("externally managed")
    return f"{python.target} ({', '.join(traits)})"
