"""Make a Lock from a Plan.

1. The plan has a pin for each package that it installs. Find a pin for each package that it keeps.
2. A package with no pin cannot be locked. If the job needs it, the image must supply it. If not, skip it.
3. Give every file a hash.
4. Add what `[tool.pinsmith]` holds: the choices, variables, hardware, builds and order.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pinsmith.base import urls, versions
from pinsmith.base.credentials import references, strip_credentials, without_secrets
from pinsmith.base.errors import PinsmithError
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.base.urls import local_path
from pinsmith.checks.case import Case
from pinsmith.checks.gate import check
from pinsmith.image.snapshot import Choices, Hardware, Interpreter, Package
from pinsmith.index.hashes import Hashes
from pinsmith.index.pins import File, Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.web import Web
from pinsmith.knowledge.requirement import Requirement
from pinsmith.lock import locked_files
from pinsmith.lock.model import OWN_NAME, Lock
from pinsmith.planner.plan import Plan
from pinsmith.planner.planner import on_planned_hardware
from pinsmith.session import plans
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options
from pinsmith.transaction import journal
from pinsmith.transaction.state import State

_FULL_COMMIT = 40  # hexadecimal digits


def lock_image(options: Options, path: str, folder: str | None, progress: Progress) -> tuple[Lock, Plan]:
    """Return the lock to write at `path`, and the plan that it locks. `folder` is a wheelhouse to fill."""
    context = load_context(options)
    with plans.index_session(context, progress) as index_session:
        plan = _plan_without_changes(context)
        if plan is None:
            plan = plans.make(context, index_session, progress)
        plan = replace(plan, env=context.snapshot.choices.persisted_env | plan.env)

        with progress.working(f"Finding the files of {counted(len(plan.predicted.packages), 'package')}"):
            lock, lock_notes = make(path, plan, context.case, index_session, _removed_earlier(context))
        notes = [*plan.notes, *lock_notes, *index_session.notes(lock.pins)]
        plan = replace(plan, notes=tuple(dict.fromkeys(notes)))
        for note in plan.notes:
            progress.tell(note)

        if folder:
            lock = locked_files.fill_wheelhouse(lock, folder, index_session, progress)
    return lock, plan


def _plan_without_changes(context: Context) -> Plan | None:
    """The image as it is, if it passes the check and the user asks for nothing new.

    A real plan would also fix warnings, and so lock something other than what was seen to work.
    """
    if _asks_for_something(context) or not context.snapshot.python.version:
        return None
    env = context.case.goal.env
    case, hardware_notes = on_planned_hardware(context.case)
    snapshot = replace(case.snapshot, env=case.snapshot.env | env)
    report = check(replace(case, snapshot=snapshot))
    if not report.ok:
        return None
    notes = (*context.notes, *hardware_notes)
    return Plan(context.snapshot, snapshot, case.goal, env=env, report=report, notes=notes)


def _asks_for_something(context: Context) -> bool:
    options, requested = context.options, context.requested
    by_flags = (options.profile, options.model, options.overrides, options.omits)
    return any((*by_flags, requested.required, requested.constraints))


def _removed_earlier(context: Context) -> list[str]:
    """What the last install removed. Another copy of the unrepaired image still has it."""
    target = context.snapshot.python.target
    if context.snapshot.origin or not target:
        return []
    state = State(target)
    if not state.has_last:
        return []
    return [package.name for package in journal.read(state.last).packages if package.after is None]


def make(
    path: str, plan: Plan, before: Case, index_session: IndexSession, removed: Collection[str]
) -> tuple[Lock, list[str]]:
    """Return the lock, and notes for the user. `removed` is what an earlier install took out of the image."""
    case = replace(before, snapshot=plan.predicted, goal=plan.goal)
    python, hardware = plan.predicted.python, plan.predicted.hardware
    packages = dict(plan.predicted.packages)
    if OWN_NAME not in case.closure:
        packages.pop(OWN_NAME, None)

    pins = {pin.name: pin for pin in plan.pins}
    kept = [package for name, package in packages.items() if name not in pins]
    pins |= _pins_of_kept(case, kept, index_session)
    hashes = Hashes((*plan.goal.asked, *plan.goal.constraints), index_session.web)
    pins = {name: hashes.narrowed(pin, fetches=True) for name, pin in pins.items()}
    names = sorted(pins)

    unpinned = packages.keys() - pins.keys()
    needed = {*case.closure, *case.knowledge.torch.family}
    removals = set(removed)
    for step in plan.steps:
        removals.update(step.removals)
    windows = [plan.goal.windows[name] for name in names if name in plan.goal.windows]

    lock = Lock(
        path,
        tuple(_with_hashes(pins[name], index_session.web) for name in names),
        python=f"=={python.markers['python_version']}.*",
        environments=(_platform_marker(python),),
        choices=_choices(case),
        env=without_secrets(plan.env),
        hardware=Hardware((hardware.gpus or ())[:1], hardware.driver),
        supplied={name: packages[name].version for name in sorted(unpinned & needed)},
        builds=_build_labels(case, packages),
        remove=tuple(sorted(removals - packages.keys())),
        first=tuple(window.name for window in windows if window.first),
        last=tuple(window.name for window in windows if window.no_deps),
        unisolated=tuple(sorted(index_session.no_build_isolation & pins.keys())),
    )
    return lock, _notes(lock, plan, left_out=sorted(unpinned - needed))


def _platform_marker(python: Interpreter) -> str:
    system, machine = python.markers["sys_platform"], python.markers["platform_machine"]
    return f"sys_platform == '{system}' and platform_machine == '{machine}'"


def _build_labels(case: Case, packages: Mapping[str, Package]) -> dict[str, str]:
    labels = {}
    for name in sorted(case.knowledge.torch.family & packages.keys()):
        build = case.build_of(packages[name])
        if build and build.label:
            labels[name] = build.label
    return labels


def _notes(lock: Lock, plan: Plan, left_out: list[str]) -> list[str]:
    supplied = [str(plan.predicted.packages[name]) for name in lock.supplied]
    secrets = sorted(plan.env.keys() - lock.env.keys())
    variables = _variables_in(lock.pins)
    notes = []
    if supplied:
        notes.append(f"No index at hand has {listed(supplied)}, so the image must supply that.")
    if left_out:
        notes.append(f"Left out {listed(left_out)}, which no index has and the job does not need.")
    if secrets:
        notes.append(f"Left out the secret in {listed(secrets)}.")
    if variables:
        notes.append(f"The lock refers to {listed(variables)} in its URLs. Set that where you install it.")
    return notes


def _variables_in(pins: Iterable[Pin]) -> list[str]:
    addresses = []
    for pin in pins:
        addresses += [pin.url or "", pin.index or "", *(wheel.url for wheel in pin.wheels)]
    return sorted(set(references(strip_credentials(" ".join(addresses)))))


def _pins_of_kept(case: Case, packages: list[Package], index_session: IndexSession) -> dict[str, Pin]:
    """Find where each installed package can be fetched again: at its own URL, or on an index."""
    pins = {}
    wanted = {}  # name -> the version to look for on the indexes
    for package in packages:
        if package.url:
            pin = _direct_pin(package, package.url, index_session)
            if pin:
                pins[package.name] = pin
        elif _may_be_on_an_index(case, package):
            wanted[package.name] = package.version

    # A wheel from this disk is locked from an index instead, if that has the very same file.
    local_hashes = {}
    for name, pin in pins.items():
        if pin.wheels and local_path(pin.url or ""):
            local_hashes[name] = pin.wheels[0].sha256
            wanted[name] = pin.version

    for name, pin in locked_files.on_indexes(index_session, wanted, case.knowledge.torch.family).items():
        hashes = {wheel.sha256 for wheel in pin.wheels}
        if name not in local_hashes or local_hashes[name] in hashes:
            pins[name] = pin
    return pins


def _may_be_on_an_index(case: Case, package: Package) -> bool:
    has_valid_name = versions.requirement(package.name) is not None
    if package.editable or package.parsed_version is None or not has_valid_name:
        return False
    if package.label or package.name not in case.knowledge.torch.family:
        return True
    # conda's torch 2.5.1 may be built for another CUDA than the default index's 2.5.1.
    actual, usual = case.build_of(package), case.build_of(replace(package, build=None))
    if actual is None or usual is None:
        return True
    return (actual.cuda, actual.hip) == (usual.cuda, usual.hip)


def _direct_pin(package: Package, url: str, index_session: IndexSession) -> Pin | None:
    """A pin for a package that was installed from a URL. None if that URL is gone, or is not exact."""
    address, commit, _ = urls.split(url)
    if urls.is_git(url):
        return Pin(package.name, package.version, url) if len(commit) >= _FULL_COMMIT else None
    path = local_path(address)
    if path and os.path.isdir(path):
        return Pin(package.name, package.version, url, editable=package.editable)
    is_archive = url.startswith(("https:", "http:")) or (path and os.path.isfile(path))
    if not is_archive:
        return None
    try:
        return index_session.resolver.alone([f"{package.name} @ {url}"])[package.name]
    except PinsmithError:
        return None


def _with_hashes(pin: Pin, web: Web) -> Pin:
    """Not every index publishes hashes, so some files must be fetched."""

    def hashed(file: File) -> File:
        if file.sha256:
            return file
        return replace(file, sha256=locked_files.sha256(file.url, web))

    sdist = None
    if pin.sdist and (pin.sdist.sha256 or not pin.wheels):  # beside wheels, it is not worth a download
        sdist = hashed(pin.sdist)
    return replace(pin, wheels=tuple(hashed(wheel) for wheel in pin.wheels), sdist=sdist)


def _choices(case: Case) -> Choices:
    goal = case.goal
    missing = {dependency.name for dependency in case.all_dependencies} - case.snapshot.packages.keys()
    # The profile's omissions are needed too: the lock must pass the check without its profile.
    omits = {*goal.omits, *(case.omitted & missing)}
    return Choices(
        profile=goal.lasting_profile.reference if goal.lasting_profile else None,
        requirements=_texts(case, goal.requirements),
        overrides=_texts(case, (*goal.overrides, *goal.stack_overrides)),
        omits=tuple(sorted(omits)),
        ignores=tuple(sorted(goal.ignores)),
    )


def _texts(case: Case, requirements: Iterable[Requirement]) -> tuple[str, ...]:
    """The requirements whose markers hold, without URLs. The pins have those."""
    texts = set()
    for requirement in requirements:
        if not case.graph.applies(requirement.parsed):
            continue
        if requirement.parsed.url:
            texts.add(requirement.text.partition("@")[0].strip())
        else:
            texts.add(requirement.text)
    return tuple(sorted(texts))
