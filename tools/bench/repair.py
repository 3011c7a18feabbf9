"""Planning and repairing the incident's image."""

from __future__ import annotations

import json
from pathlib import Path

from tools.bench import images
from tools.bench.images import L4, UV
from tools.bench.measure import Command, header, once, output, row, side_by_side, typical

_WANTED = ("unsloth", "trl")
_RUNS = 3


def _commands(image: Path) -> tuple[Command, Command, Command]:
    """pinsmith's flags, and what a user would type for uv and for pip."""
    uv: Command = [UV, "pip", "install", f"--python={image}", *_WANTED]
    pip: Command = [image / "bin" / "python", "-m", "pip", "install", *_WANTED]
    return [f"--python={image}", *L4], uv, pip


def run_plans(pinsmith: Path, scratch: Path) -> None:
    ours, uv, pip = _commands(images.broken(scratch / "image"))
    header("Planning", "Time", "Memory")
    plans: dict[str, Command] = {
        "pinsmith plan": [pinsmith, "plan", *ours],
        "uv pip install --dry-run unsloth trl": [*uv, "--dry-run"],
        "pip install --dry-run unsloth trl": [*pip, "--dry-run"],
    }
    for title, cost in side_by_side(plans, 7).items():
        row(f"`{title}`", f"{cost.seconds:.1f} s", f"{cost.megabytes:.0f} MB")


def run_installs(pinsmith: Path, scratch: Path) -> None:
    image = scratch / "image"
    ours, uv, pip = _commands(image)
    header("Installing", "Time", "Memory", "Added", "Moved", "GRPO trains")
    installs: dict[str, Command] = {
        "pinsmith install": [pinsmith, "install", *ours],
        "pinsmith install --no-verify --no-compile": [
            pinsmith,
            "install",
            *ours,
            "--no-verify",
            "--no-compile",
        ],
        "uv pip install unsloth trl": uv,
        "pip install unsloth trl": pip,
    }
    trained: dict[frozenset[tuple[str, str]], bool] = {}  # two commands may leave the same packages
    for title, command in installs.items():
        costs = []
        for _ in range(_RUNS):
            before = images.versions(images.broken(image))
            costs.append(once(command))
        after, cost = images.versions(image), typical(costs)
        moved = ", ".join(name for name in sorted(before) if after.get(name) != before[name])
        if (packages := frozenset(after.items())) not in trained:
            trained[packages] = _grpo_trains(pinsmith, image)
        trains = "yes" if trained[packages] else "no"
        row(
            f"`{title}`",
            f"{cost.seconds:.1f} s",
            f"{cost.megabytes:.0f} MB",
            len(after.keys() - before.keys()),
            moved,
            trains,
        )


def _grpo_trains(pinsmith: Path, image: Path) -> bool:
    report = json.loads(output(pinsmith, "check", f"--python={image}", "--smoke", "--forget", "--json"))
    return any(finding["id"] == "smoke-grpo-passed" for finding in report["findings"])
