"""Build the image in which a profile is certified: a new virtual environment, with the profile installed.

A package list has hundreds of packages, and most have nothing to do with the job. So from a list:

1. Install its torch and torch's companions. If their build cannot be had, the default index's stands in.
2. Install the listed version of each package that the job or one of these needs, until none is missing.
3. Plan the profile. If the plan would add a listed package, install that one, and go back to step 2.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.checks.case import Case
from pinsmith.commands.install import procedure, venv
from pinsmith.image import saved
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.knowledge import proven
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.proven import EMPTY
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan
from pinsmith.session import plans
from pinsmith.session.context import Context, load_context
from pinsmith.session.mutex import hold_image
from pinsmith.session.options import InstallOptions, Options

# The job is run afterwards, once. A repair would hide the release that breaks it.
_UNVERIFIED = InstallOptions(verify=False, backup=False, bytecode=False)


@dataclass(frozen=True)
class StartImage:
    """The image before the profile is installed."""

    name: str = EMPTY
    listed: Snapshot | None = None
    folder: str | None = None  # where to build it, emptied before and after; None for a temporary folder


@dataclass(frozen=True)
class Built:
    """An environment that has the profile."""

    folder: str
    context: Context  # as it is now
    plan: Plan  # the one that installed the profile


def read_start(path: str | None, name: str | None = None) -> StartImage:
    """Read the image that `--from` names. Its set is named after the file, unless a name is given."""
    if path in (None, EMPTY):
        return StartImage()
    stem = re.sub(r"[^\w-]+", "-", os.path.splitext(os.path.basename(path))[0])
    return StartImage(name or (stem if stem != EMPTY else "list"), saved.load(path))


@contextmanager
def built(options: Options, start: StartImage, follows_sets: bool, progress: Progress) -> Iterator[Built]:
    """Install the profile in a temporary environment. Without `follows_sets`, it gets the newest releases."""
    options = replace(options, source=None, forget=True, python_version=_python_version(options, start))
    with (
        _scratch(start.folder) as scratch,
        venv.fresh(options, InstallOptions(venv=os.path.join(scratch, "venv")), progress) as folder,
    ):
        builder = _ImageBuilder(replace(options, python=folder, python_version=None), follows_sets, progress)
        if start.listed:
            builder.install_start(start.listed)
        plan = builder.install_profile()
        yield Built(folder, builder.context(), plan)


@contextmanager
def _scratch(folder: str | None) -> Iterator[str]:
    folder = folder or tempfile.mkdtemp(prefix="pinsmith-")
    shutil.rmtree(os.path.join(folder, "venv"), ignore_errors=True)  # what a killed run has left
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _python_version(options: Options, start: StartImage) -> str | None:
    if options.python_version or start.listed is None:
        return options.python_version
    if start.listed.python.version is None:
        raise BadInput(
            f"{start.listed.title} does not say which Python it is for", "Pass --python-version X.Y."
        )
    return versions.minor(start.listed.python.version)


@dataclass(frozen=True)
class _ImageBuilder:
    options: Options
    follows_sets: bool
    progress: Progress

    def context(self) -> Context:
        context = load_context(self.options)
        profile = context.case.goal.profile
        if self.follows_sets or profile is None:
            return context
        return _with_profile(context, replace(profile, files=()))  # sets are found beside a profile's files

    def install_profile(self) -> Plan:
        return self._install(self.context())

    def install_start(self, listed: Snapshot) -> None:
        """Follow the steps at the top of this file."""
        left = {name: package for name, package in listed.packages.items() if package.parsed_version}
        if TORCH in left:
            self._install_torch(left.pop(TORCH))
            context = self.context()
            companions = context.case.knowledge.torch.companions
            names = {name for name in companions if companions[name].on_torch_index} & left.keys()
            self._copy(context, [left.pop(name) for name in sorted(names)])
        known = _in_earlier_sets(load_context(self.options).case.goal.profile)
        while True:
            context = self.context()
            needed = {*known, *context.case.closure, *(each.name for each in context.case.all_dependencies)}
            names = needed & left.keys() or self._would_add(context) & left.keys()
            if not names:
                return
            packages = [left.pop(name) for name in sorted(names)]
            self._copy(context, [package for package in packages if _suits_torch(context.case, package)])

    def _install(self, context: Context) -> Plan:
        with hold_image(self.options.python, self.progress) as held:
            return procedure.repair(context, held.state, _UNVERIFIED, self.progress, lambda _: None).plan

    def _install_torch(self, torch: Package) -> None:
        """Ask for the build as a profile does. A requirement would accept no other in its place."""
        options = replace(self.options, profile="none", gpu=None)
        window = Window(TORCH, f"=={torch.public_version}")
        profile = Profile("the list", reference="", torch=window, torch_install=torch.version)
        self._install(_with_profile(load_context(options), profile))

    def _would_add(self, context: Context) -> set[str]:
        with plans.index_session(context, self.progress) as index_session:
            return {pin.name for pin in plans.make(context, index_session, self.progress).pins}

    def _copy(self, context: Context, packages: list[Package]) -> None:
        """Install exactly these versions, also where they conflict. The listed image has them so."""
        torch = context.snapshot.packages.get(TORCH)
        label = (torch and torch.label) or ""
        flags = [f"--python={context.snapshot.python.executable}", "--no-deps"]
        with plans.index_session(context, self.progress) as session:
            torch_index = session.torch_index.replace("{build}", label) if session.torch_index else None
            in_build = [f"{each.name}=={each.version}" for each in packages if label and each.label == label]
            plain = [
                f"{each.name}=={each.public_version}" for each in packages if not label or each.label != label
            ]
            for pins, index in ((in_build, torch_index), (plain, None)):
                if pins:
                    session.uv.pip("install", [*flags, *pins], index)


def _in_earlier_sets(profile: Profile | None) -> set[str]:
    """Name what the job needed in an empty image. It saves a plan or two."""
    sets = proven.own_sets(profile) if profile else []
    return {name for each in sets if each.start == EMPTY for name in each.packages}


def _with_profile(context: Context, profile: Profile) -> Context:
    goal = replace(context.case.goal, profile=profile)
    return replace(context, case=replace(context.case, goal=goal))


def _suits_torch(case: Case, package: Package) -> bool:
    """Whether torch accepts this version. A build that stands in has other CUDA libraries than the list."""
    needs = [each for each in case.graph.walk([(TORCH, "")]) if each.name == package.name]
    return all(versions.satisfies(package.version, each.versions) for each in needs)
