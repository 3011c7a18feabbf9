"""The probe's view of an image."""

from __future__ import annotations

import io
import re
import sys
from collections import Counter
from typing import Any, TextIO

from pinsmith import __version__
from pinsmith.base.errors import BadInput
from pinsmith.base.text import printable
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.checks.gate import is_repairable
from pinsmith.image import serial
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge import auto
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings

_INDENT = 12


def snapshot_json(snapshot: Snapshot, report: Report) -> dict[str, Any]:
    return {**serial.to_json(snapshot), **findings.report_json(report)}


def show(case: Case, report: Report) -> None:
    _show_summary(_facts(case), report, sys.stdout)
    if any(map(is_repairable, report.findings)):
        console.suggest("To see the repair:", "pinsmith plan")
    elif not case.has_job:
        findings.show_no_job(_suited(case) or "auto")


def _show_summary(facts: dict[str, str], report: Report, stream: TextIO) -> None:
    for label, value in facts.items():
        console.say(value, "bold", label=label, indent=_INDENT, stream=stream)
    console.say(stream=stream)
    findings.show_findings(report.findings, stream)
    findings.show_skipped(report.skipped, stream)
    console.say(f"Found {findings.tally(report)}.", "bold", stream=stream)


def _suited(case: Case) -> str | None:
    try:
        return auto.choose(case.snapshot, {})[0].name
    except BadInput:
        return None


def markdown(case: Case, report: Report) -> str:
    """For pasting into a bug report. In a code block, nothing is taken for markup or for a mention."""
    view = io.StringIO()
    _show_summary({"pinsmith": __version__, **_facts(case)}, report, view)
    packages = case.snapshot.packages.values()
    pins = "".join(printable(f"{package.name}=={package.version}\n") for package in packages)
    details = f"<details><summary>All {len(packages)} packages</summary>\n\n{_fenced(pins)}\n</details>\n"
    return f"{_fenced(view.getvalue())}\n{details}"


def _fenced(text: str) -> str:
    fence = "`" + max(["``", *re.findall("`+", text)], key=len)
    return f"{fence}text\n{text}{fence}\n"


def _facts(case: Case) -> dict[str, str]:
    snapshot, table = case.snapshot, case.knowledge.torch
    python, packages = snapshot.python, snapshot.packages
    platform = case.knowledge.machines.platform(snapshot.platform)
    system = " ".join(filter(None, map(python.markers.get, ("platform_system", "platform_machine"))))
    shown = {*case.knowledge.stack, *case.goal.windows, *table.companions, *table.need_compiler} - {TORCH}
    limits = ["read-only"] * (not python.writable) + ["externally managed"] * python.externally_managed
    facts = {
        "Image": snapshot.title,
        "Platform": f"{platform.title}, {system}" if platform else system,
        "GPU": _gpus(snapshot),
        "Driver": snapshot.hardware.driver,
        "torch": _torch(case),
        "Stack": ", ".join(f"{name}=={packages[name].version}" for name in sorted(shown & packages.keys())),
        "Profile": _profile(case),
        "Packages": str(len(packages)),
        "Installs to": python.target and f"{python.target} ({', '.join([python.kind or '', *limits])})",
        "Variables": ", ".join(f"{name}={value}" for name, value in snapshot.env.items() if value),
    }
    return {label: value for label, value in facts.items() if value}


def _profile(case: Case) -> str | None:
    if case.goal.profile:
        return case.goal.profile.name
    return (suited := _suited(case)) and f"none; --profile auto would choose {suited}"


def _gpus(snapshot: Snapshot) -> str:
    hardware = snapshot.hardware
    if not hardware.gpus:
        return ("not known" if hardware.gpus is None else "none") + (
            f": {hardware.detail}" if hardware.detail else ""
        )
    cards = []
    for gpu, count in Counter(hardware.gpus).items():
        memory = f", {gpu.memory_mib / 1024:.0f} GiB" if gpu.memory_mib else ""
        cards.append(
            f"{f'{count} x ' * (count > 1)}{gpu.name} (capability {gpu.capability or 'unknown'}{memory})"
        )
    return ", ".join(cards)


def _torch(case: Case) -> str:
    torch = case.snapshot.packages.get(TORCH)
    if torch is None:
        return "not installed"
    build = case.build_of(torch)
    if build is None:
        return torch.version
    kind = f"CUDA {build.cuda}" if build.cuda else f"ROCm {build.hip}" if build.hip else build.label or "cpu"
    return f"{torch.version}, built for {kind}"
