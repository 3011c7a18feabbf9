"""The sets at both ends of each of a rule's ranges.

An end is the oldest or the newest release that has a wheel for a Python on which the rule can fire.
The other packages stay as the proof pins them, if they have a wheel for that Python.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.builds.tables import pythons_within
from pinsmith.knowledge.rules import Rule
from tools.mine import index
from tools.prove.proofs import Proof


class End(NamedTuple):
    title: str  # such as `numpy==2.0.0` or `python==3.14`
    pins: tuple[str, ...]  # one for each range
    python: str


def of(rule: Rule, proof: Proof) -> Iterator[End]:
    """Yield the ends of each package's range, and then those of Python's."""
    inside = {}
    for text in rule.when:
        name = versions.name_in(text)
        wanted = versions.specifier(text.removeprefix(name))
        if wanted:
            inside[name] = [release for release in releases(name) if release.version in wanted]
    pythons = []
    for python in pythons_within([rule.python], index.PYTHONS):
        if all(any(python in release.pythons for release in each) for each in inside.values()):
            pythons.append(python)
    if not pythons:
        raise BadInput("no Python has a wheel in each range", "Correct the rule's ranges.")

    def pins_on(python: str) -> dict[str, str]:
        return {name: _nearest(name, inside[name], proof, python) for name in inside}

    for name, in_range in inside.items():
        usable = [release for release in in_range if not release.pythons.isdisjoint(pythons)]
        for release in (usable[0], usable[-1]):
            fitting = [python for python in pythons if python in release.pythons]
            python = min(fitting, key=lambda python: _distance(python, proof.python))
            pin = f"{name}=={release.version}"
            yield End(pin, tuple((pins_on(python) | {name: pin}).values()), python)
    for python in (pythons[0], pythons[-1]) if rule.python else ():
        yield End(f"python=={python}", tuple(pins_on(python).values()), python)


def _nearest(name: str, in_range: list[index.Wheel], proof: Proof, python: str) -> str:
    """The proof's own pin, or else the nearest release that has a wheel for this Python."""
    pins = [f"{name}=={release.version}" for release in in_range]
    own = next((pins.index(pin) for pin in proof.failing.pins if pin in pins), 0)
    fitting = [number for number, release in enumerate(in_range) if python in release.pythons]
    return pins[min(fitting, key=lambda number: abs(number - own))]


def _distance(python: str, other: str) -> int:
    return abs(versions.numbers(python)[1] - versions.numbers(other)[1])


@cache
def releases(name: str) -> list[index.Wheel]:
    return index.wheels(index.default_index(), name)
