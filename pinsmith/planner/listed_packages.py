"""Plan for a list, such as `pip freeze` writes. A list does not say what its packages require.

uv looks for the listed versions on the index. It may skip one only because the index lacks it, or has
no wheel of it for this image. That version is installed all the same, so it gets a stub.

A plan can spare a bystander only if it knows what that requires. The index is asked about the listed
packages that pinsmith's own rules and profiles name. The others may be private, and there are hundreds.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from pinsmith.base.errors import OperationFailed
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Resolution
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable


def with_known_bystanders(case: Case, index_session: IndexSession) -> Case:
    """Return the case with the requirements of the well-known bystanders of a list."""
    if not index_session.resolver.without_stubs:
        return case
    names = (_well_known(case) & index_session.resolver.without_stubs) - case.closure
    packages = case.snapshot.packages
    with suppress(OperationFailed):  # the plan then says that requirements were not checked
        packages = packages | _with_requires(case, names, index_session)
    return replace(case, snapshot=replace(case.snapshot, packages=packages))


def add_stubs(case: Case, names: Collection[str], index_session: IndexSession) -> bool:
    """Give a stub to these packages, which uv did not keep. Return whether uv can now keep any of them."""
    resolver = index_session.resolver
    names = resolver.without_stubs.intersection(names)
    on_index = _with_requires(case, names, index_session)
    absent = [case.snapshot.packages[name] for name in sorted(names - on_index.keys())]
    resolver.add_stubs([*on_index.values(), *absent])
    # With several indexes, uv may also skip a version that the first of them has only for another Python.
    may_be_kept = bool(absent) or (bool(on_index) and len(index_session.uv.indexes.as_uv_asks()) > 1)
    if may_be_kept:
        resolver.forget()
    return may_be_kept


def _well_known(case: Case) -> set[str]:
    """Name the packages of the rules and the profiles. The torch family has checks of its own."""
    names = {name for rule in case.knowledge.rules for name in rule.subjects[:1]}
    for profile in case.knowledge.shipped_profiles:
        names.update(profile.windows)
    torch = case.knowledge.torch
    return names - torch.family - torch.companions.keys()


def _with_requires(case: Case, names: Collection[str], index_session: IndexSession) -> dict[str, Package]:
    """Return those of the listed packages that the index has a wheel of, with what they require."""
    installed = case.snapshot.packages
    pins = _find([installed[name] for name in sorted(names)], index_session)
    packages = {}
    for pin, package in index_session.metadata.of_wheels(pins.values()).items():
        packages[pin.name] = replace(installed[pin.name], requires=package.requires)
    return packages


def _find(packages: list[Package], index_session: IndexSession) -> Resolution:
    """Look for all the versions at once. uv fails at the first one that it lacks, so drop that and go on."""
    while packages:
        try:
            return index_session.resolver.alone([f"{each.name}=={each.version}" for each in packages])
        except Unsatisfiable as error:
            rest = [package for package in packages if package.name not in error.mentions]
            packages = rest if rest != packages else []
    return {}
