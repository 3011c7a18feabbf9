"""A project's `[tool.pinsmith]` table."""

from __future__ import annotations

import os
from typing import NamedTuple

from pinsmith.base.text import read_text
from pinsmith.image.snapshot import Choices
from pinsmith.knowledge import profiles, toml


class Settings(NamedTuple):
    path: str
    choices: Choices
    rules: tuple[str, ...]


def find(folder: str) -> Settings | None:
    """In the nearest pyproject.toml, from this folder up. Paths in it are relative to that file."""
    folder = os.path.abspath(folder)
    while not os.path.isfile(path := os.path.join(folder, "pyproject.toml")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    text = read_text(path)
    if "pinsmith" not in text:
        return None
    table = toml.Table(toml.parse(text, path), path).table("tool").table("pinsmith")
    table.allow("profile", "rules", "requirements", "override", "omit", "ignore")
    profile = table.text("profile")
    choices = Choices(
        os.path.join(folder, profile) if profiles.is_path(profile) else profile or None,
        table.requirements("requirements"),
        table.requirements("override"),
        table.requirements("omit"),
        table.texts("ignore"),
    )
    return Settings(path, choices, tuple(os.path.join(folder, rules) for rules in table.texts("rules")))
