"""`profiles validate`: load a profile or some rules, to see whether they are well formed."""

from __future__ import annotations

import os

from pinsmith.base.text import counted
from pinsmith.knowledge import machines, profiles, rules, toml


def all_shipped() -> list[str]:
    """Return the name of each shipped profile, and the folder of the shipped rules."""
    return [*profiles.shipped_names(), os.path.join(toml.SHIPPED, "rules")]


def validate(name: str) -> str:
    """Load a profile, a rules file or a folder of rules, and say what it holds. A fault raises `BadInput`."""
    if _holds_rules(name):
        return counted(len(rules.load(name)), "rule")
    profile = profiles.load(name)
    machines.load().gpus_named(profile.gpu or "none")  # this refuses an unknown GPU
    return f"a profile of {counted(len(profile.windows), 'window')}"


def _holds_rules(name: str) -> bool:
    if os.path.isdir(name):
        return True
    return profiles.is_path(name) and toml.load(name).data.keys() == {"format", "rule"}
