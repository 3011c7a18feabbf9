"""The probe's view of an image."""

from __future__ import annotations

from collections import Counter
from typing import Any

from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report
from pinsmith.image import serial
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, findings
from pinsmith.text import printable


def snapshot_json(snapshot: Snapshot, report: Report) -> dict[str, Any]:
    return {**serial.to_json(snapshot), **findings.report_json(report)}


def show(case: Case, report: Report) -> None:
    for label, value in _facts(case).items():
        console.say(value, "bold", label=label, indent=12)
    console.say()
    findings.show_findings(report.findings)
    findings.show_skipped(report.skipped)
    advice = "" if report.ok else " `pinsmith plan` shows the repair."
    console.say(f"Found {findings.tally(report)}.{advice}", "bold")


def markdown(case: Case, report: Report) -> str:
    """For pasting into a bug report."""

    def plain(text: str) -> str:
        return "".join(f"\\{c}" if c in "\\`*_<>|[]" else c for c in " ".join(printable(text).split()))

    rows = [f"| {label} | {plain(value)} |" for label, value in _facts(case).items()]
    found = [f"- **{each.severity}** {plain(each.message)}" for each in report.findings]
    pins = [
        printable(f"    {p.name}=={p.version}".replace("\n", " ")) for p in case.snapshot.packages.values()
    ]
    details = [f"<details><summary>All {len(pins)} packages</summary>", "", *pins, "", "</details>"]
    return "\n".join(["| pinsmith probe | |", "| --- | --- |", *rows, "", *found, "", *details, ""])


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
        "Packages": str(len(packages)),
        "Installs to": python.target and f"{python.target} ({', '.join([python.kind or '', *limits])})",
        "Variables": ", ".join(f"{name}={value}" for name, value in snapshot.env.items() if value),
    }
    return {label: value for label, value in facts.items() if value}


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
