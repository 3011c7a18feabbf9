"""A Lock from a Plan: its pins, and the files of every package that it keeps."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from pinsmith.base import urls, versions
from pinsmith.base.credentials import references, strip_credentials, without_secrets
from pinsmith.base.errors import PinsmithError
from pinsmith.base.text import listed
from pinsmith.base.urls import local_path
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Choices, Hardware, Package
from pinsmith.index.pins import File, Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.web import Web
from pinsmith.knowledge.requirement import Requirement
from pinsmith.lock import fetch
from pinsmith.lock.model import OWN_NAME, Lock
from pinsmith.planner.plan import Plan


def make(
    path: str, plan: Plan, given: Case, index_session: IndexSession, removed: Collection[str]
) -> tuple[Lock, list[str]]:
    """`removed` is what an earlier install took out of the image. Also returns remarks for the user."""
    case = replace(given, snapshot=plan.predicted, goal=plan.goal)
    packages, python, windows = plan.predicted.packages, plan.predicted.python, plan.goal.windows
    packages = {name: each for name, each in packages.items() if name != OWN_NAME or name in case.closure}
    pins = {pin.name: pin for pin in plan.pins}
    pins |= _kept(case, [package for name, package in packages.items() if name not in pins], index_session)
    unlisted = packages.keys() - pins.keys()
    torch_family = case.knowledge.torch.family & packages.keys()
    supplied = {name: packages[name].version for name in sorted(unlisted & {*case.closure, *torch_family})}
    labels = {name: case.build_of(packages[name]) for name in sorted(torch_family)}
    env = without_secrets(plan.env)
    platform = (f"{key} == '{python.markers[key]}'" for key in ("sys_platform", "platform_machine"))
    removals = {*removed, *(name for step in plan.steps for name in step.removals)}
    lock = Lock(
        path,
        tuple(_hashed(pins[name], index_session.web) for name in sorted(pins)),
        python=f"=={python.markers['python_version']}.*",
        environments=(" and ".join(platform),),
        choices=_choices(case),
        env=env,
        hardware=Hardware((plan.predicted.hardware.gpus or ())[:1], plan.predicted.hardware.driver),
        supplied=supplied,
        builds={name: build.label for name, build in labels.items() if build and build.label},
        remove=tuple(sorted(removals - packages.keys())),
        first=tuple(name for name in sorted(pins) if name in windows and windows[name].first),
        last=tuple(name for name in sorted(pins) if name in windows and windows[name].no_deps),
        unisolated=tuple(sorted(index_session.no_build_isolation & pins.keys())),
    )
    notes = {
        "No index at hand has {}, so the image must supply that.": [str(packages[name]) for name in supplied],
        "Left out {}, which no index has and the job does not need.": sorted(unlisted - supplied.keys()),
        "Left out the secret in {}.": sorted(plan.env.keys() - env.keys()),
        "The lock refers to {} in its URLs. Set that where you install it.": _variables_in(pins.values()),
    }
    return lock, [text.format(listed(names)) for text, names in notes.items() if names]


def _variables_in(pins: Iterable[Pin]) -> list[str]:
    addresses = []
    for pin in pins:
        addresses += [pin.url or "", pin.index or "", *(wheel.url for wheel in pin.wheels)]
    return sorted(set(references(strip_credentials(" ".join(addresses)))))


def _kept(case: Case, packages: list[Package], index_session: IndexSession) -> dict[str, Pin]:
    table = case.knowledge.torch
    pins = {
        package.name: pin for package in packages if package.url and (pin := _direct(package, index_session))
    }
    wanted = {
        package.name: package.version
        for package in packages
        if not package.url
        and not package.editable
        and versions.version(package.version)
        and versions.requirement(package.name)
        and _is_indexed_build(case, package)
    }
    # A wheel that was installed from this disk is better named by an index that has the very same file.
    local = {name: pin for name, pin in pins.items() if pin.wheels and local_path(pin.url or "")}
    wanted |= {name: pin.version for name, pin in local.items()}
    for name, pin in fetch.on_indexes(index_session, wanted, table.family).items():
        if name not in local or local[name].wheels[0].sha256 in {wheel.sha256 for wheel in pin.wheels}:
            pins[name] = pin
    return pins


def _is_indexed_build(case: Case, package: Package) -> bool:
    """conda's torch 2.5.1 may be built for another CUDA than the default index's 2.5.1."""
    if "+" in package.version or package.name not in case.knowledge.torch.family:
        return True
    actual, usual = case.build_of(package), case.build_of(replace(package, build=None))
    return actual is None or usual is None or (actual.cuda, actual.hip) == (usual.cuda, usual.hip)


def _direct(package: Package, index_session: IndexSession) -> Pin | None:
    url = package.url or ""
    path = local_path(urls.split(url)[0])
    if urls.is_git(url):
        return Pin(package.name, package.version, url) if len(urls.split(url)[1]) >= 40 else None
    if path and os.path.isdir(path):
        return Pin(package.name, package.version, url, editable=package.editable)
    if url.startswith(("https:", "http:")) or (path and os.path.isfile(path)):
        with suppress(PinsmithError):
            return index_session.resolver.alone([f"{package.name} @ {url}"])[package.name]
    return None


def _hashed(pin: Pin, web: Web) -> Pin:
    """Not every index publishes hashes."""

    def hashed(file: File) -> File:
        return file if file.sha256 else replace(file, sha256=fetch.sha256(file.url, web))

    keeps_source = pin.sdist and (pin.sdist.sha256 or not pin.wheels)
    sdist = hashed(pin.sdist) if pin.sdist and keeps_source else None
    return replace(pin, wheels=tuple(map(hashed, pin.wheels)), sdist=sdist)


def _choices(case: Case) -> Choices:
    def texts(requirements: Iterable[Requirement]) -> tuple[str, ...]:
        """A URL's package is locked with its source, so its name will do."""
        applying = (requirement for requirement in requirements if case.graph.applies(requirement.parsed))
        return tuple(sorted({d.text.partition("@")[0].strip() if d.parsed.url else d.text for d in applying}))

    goal = case.goal
    missed = {dependency.name for dependency in case.all_dependencies} - case.snapshot.packages.keys()
    return Choices(
        goal.profile.reference if goal.profile else None,
        texts(goal.requirements),
        texts(goal.overrides),
        tuple(sorted({*goal.omits, *(case.omitted & missed)})),
        tuple(sorted(goal.ignores)),
    )
