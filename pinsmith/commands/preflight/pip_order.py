"""Where pip and uv choose differently, because two packages cannot both have their newest release.

pip settles the package that is nearer to the user's lines first. uv may settle the other one first, and then
go back years in this one. That would be an error which pip's user never sees. So for each package that an
error is about:

1. Ask for a newer release of it.
2. If that resolves, and moves no package that is nearer to the lines, it is the one that pip takes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.builds.model import Build, Install, Line, LineKind
from pinsmith.checks.finding import Finding
from pinsmith.checks.graph import Graph
from pinsmith.commands.preflight.replay import Prediction


def with_newer(build: Build, prediction: Prediction, errors: list[Finding]) -> Iterator[tuple[str, Build]]:
    """Yield each package of the errors that pip was free to take newer, and the build that asks for that."""
    for name in dict.fromkeys(error.subjects[0] for error in errors):
        install, package = prediction.installs.get(name), prediction.snapshot.packages.get(name)
        if not (install and package and package.version) or install.is_uv or package.url:
            continue
        if any(line.name == name and "==" in line.text for line in install.lines):
            continue
        floor = Line(f"{name}>{package.public_version}", install.place, LineKind.PLATFORM)
        asking = replace(install, constraints=(*install.constraints, floor))
        yield name, replace(build, installs=[asking if each == install else each for each in build.installs])


def as_written(build: Build) -> Build:
    """Return the build without what `with_newer` added."""
    installs = []
    for install in build.installs:
        own = tuple(line for line in install.constraints if line.kind is not LineKind.PLATFORM)
        installs.append(replace(install, constraints=own))
    return replace(build, installs=installs)


def is_pips_choice(name: str, before: Prediction, after: Prediction) -> bool:
    """Return whether the newer release was had at the cost of no package that pip settles earlier."""
    if after.blamed or name not in after.snapshot.packages:
        return False
    order = _order(before.installs[name], before)
    for earlier in order[: order.index(name)] if name in order else ():
        old, new = before.snapshot.packages.get(earlier), after.snapshot.packages.get(earlier)
        if (
            old
            and new
            and old.parsed_version
            and new.parsed_version
            and new.parsed_version < old.parsed_version
        ):
            return False
    return True


def _order(install: Install, prediction: Prediction) -> list[str]:
    """The lines as they are written, then their dependencies, and so on."""
    graph = Graph(prediction.snapshot)
    order = list(dict.fromkeys(line.name for line in install.lines))
    for name in order:
        if name in prediction.snapshot.packages:
            order += sorted({dependency.name for dependency in graph.dependencies(name)} - set(order))
    return order
