"""Keep the packages of a list, such as `pip freeze` writes. A list has no metadata to make stubs from.

uv looks for the listed versions on the index. It may skip one only because the index lacks it, or has
no wheel of it for this image. That version is installed all the same, so it gets a stub.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Resolver, ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.planner.bystanders import must_change
from pinsmith.planner.fewest_changes import is_same


def add_missing_stubs(case: Case, request: ResolveRequest, index_session: IndexSession) -> None:
    """Give a stub to each listed package that uv does not keep, until no such package is left."""
    resolver, installed = index_session.resolver, case.snapshot.packages
    decided = must_change(case, request) | request.held_names
    while resolver.without_stubs - decided:
        names = (resolver.without_stubs - decided) & _not_kept(case, request, resolver)
        if not names:
            return
        with ThreadPoolExecutor(4) as pool:
            packages = list(
                pool.map(lambda name: _with_requires(installed[name], index_session), sorted(names))
            )
        resolver.add_stubs(packages)


def _not_kept(case: Case, request: ResolveRequest, resolver: Resolver) -> set[str]:
    try:
        resolution = resolver.resolve(request)
    except Unsatisfiable as error:
        return error.mentions
    return {name for name, pin in resolution.items() if not is_same(case.snapshot.packages.get(name), pin)}


def _with_requires(package: Package, index_session: IndexSession) -> Package:
    """Add what the package requires, if the index has a wheel of that version."""
    try:
        pin = index_session.resolver.alone([f"{package.name}=={package.version}"])[package.name]
    except Unsatisfiable:
        return package
    if not pin.wheels:
        return package
    return replace(package, requires=index_session.metadata.of([pin])[0].requires)
