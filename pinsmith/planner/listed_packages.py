"""Planning from a list, whose packages have no metadata to make stubs from.

uv is left to find the listed versions on the index. Where it passes one over, that may be only because
the index lacks it, or has it without a fitting wheel; yet it is installed. Those get a stub after all.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import ResolveRequest
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.planner.bystanders import forced_by, is_same


def vouch_for(case: Case, request: ResolveRequest, index_session: IndexSession) -> None:
    resolver, installed = index_session.resolver, case.snapshot.packages
    settled = forced_by(case, request) | {each.package.name for each in request.held}
    while unseen := resolver.without_stubs - settled:
        try:
            resolution = resolver.resolve(request)
            skipped = {name for name, pin in resolution.items() if not is_same(installed.get(name), pin)}
        except Unsatisfiable as error:
            skipped = error.mentions
        if not (doubtful := sorted(unseen & skipped)):
            return
        with ThreadPoolExecutor(4) as pool:
            resolver.add_stubs(
                list(pool.map(lambda name: _with_needs(installed[name], index_session), doubtful))
            )


def _with_needs(package: Package, index_session: IndexSession) -> Package:
    try:
        pin = index_session.resolver.alone([f"{package.name}=={package.version}"])[package.name]
    except Unsatisfiable:
        return package
    return replace(package, requires=index_session.metadata.of([pin])[0].requires) if pin.wheels else package
