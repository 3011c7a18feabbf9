"""Stacks: sets of libraries that do one kind of job together. profiles/tables/stacks.toml lists them.

A stack has one profile or several. What a profile omits or limits says nothing about another stack.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from pinsmith.knowledge import profiles, toml
from pinsmith.knowledge.profiles import Profile


class Stack(NamedTuple):
    """One stack. The table's header explains the keys."""

    name: str
    marks: frozenset[str]
    builds_on: tuple[str, ...]
    overrides: tuple[str, ...]
    smoke: str
    model_types: tuple[str, ...]
    model_file: str
    is_usual: bool
    is_common: bool


@cache
def shipped() -> tuple[Stack, ...]:
    """Read the table. Every function here keeps its order, so the first of several stacks leads."""
    rows = toml.table_named("stacks").table("stacks").tables()
    return tuple(_stack(name, row) for name, row in rows)


def usual() -> tuple[Stack, ...]:
    """Return the stacks to fall back on, when nothing points to another."""
    return tuple(stack for stack in shipped() if stack.is_usual)


def marked_by(packages: Collection[str]) -> tuple[Stack, ...]:
    """Return the stacks that these package names point to."""
    return tuple(stack for stack in shipped() if any(mark in packages for mark in stack.marks))


def of_model(model_type: str) -> Stack | None:
    """Return the stack that is made for this type of model, if one is."""
    return next((stack for stack in shipped() if model_type in stack.model_types), None)


def of_profile(profile: Profile) -> tuple[Stack, ...]:
    """Return the stacks whose packages a profile requires. The first is the one that it belongs to."""
    return marked_by({window.name for window in profile.windows.values() if window.required})


def of_job(asked: Collection[str], installed: Collection[str]) -> tuple[Stack, ...]:
    """Return the stacks of a job that has no profile, from the packages that it asks for and that are there.

    1. If the job asks for a stack, take it. Take an installed stack that builds on it too, since a change
       to trl in an image with unsloth is a change to unsloth's stack.
    2. Otherwise take the installed stacks. A common one counts only if nothing else says what the job is.
    """
    wanted, present = marked_by(asked), marked_by(installed)
    if wanted:
        names = {stack.name for stack in wanted}
        above = [stack for stack in present if names.intersection(stack.builds_on)]
        return tuple(stack for stack in shipped() if stack in wanted or stack in above)
    telling = tuple(stack for stack in present if not stack.is_common)
    return telling if telling or asked else present


def profiles_of(stacks: Iterable[Stack]) -> tuple[Profile, ...]:
    """Return the shipped profiles that belong to these stacks."""
    return tuple(profile for stack in stacks for profile in _profiles_by_stack()[stack])


@cache
def _profiles_by_stack() -> dict[Stack, list[Profile]]:
    by_stack: dict[Stack, list[Profile]] = {stack: [] for stack in shipped()}
    for profile in profiles.shipped():
        by_stack[of_profile(profile)[0]].append(profile)
    return by_stack


def _stack(name: str, row: toml.Table) -> Stack:
    row.allow("marks", "builds_on", "overrides", "smoke", "model_types", "model_file", "usual", "common")
    return Stack(
        name=name,
        marks=frozenset(row.texts("marks")),
        builds_on=row.texts("builds_on"),
        overrides=row.texts("overrides"),
        smoke=row.text("smoke") or name,
        model_types=row.texts("model_types"),
        model_file=row.text("model_file"),
        is_usual=row.flag("usual"),
        is_common=row.flag("common"),
    )
