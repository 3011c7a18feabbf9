"""Compare what the profile and the user ask for with the image's packages and variables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import urls, versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import as_recorded, is_secret, strip_credentials
from pinsmith.checks.case import Case
from pinsmith.checks.declared import MISSING
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, FindingKind, Skipped, installing
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.requirement import OriginKind, Requirement
from pinsmith.knowledge.rules import Fix

OUTSIDE, UNMET, WRONG_PYTHON = "outside-window", "unmet-requirement", "python-version"
PYTHON_NOT_KNOWN = "the list does not say which Python it is for; pass --python-version"
DIFFERS = "variable-differs"


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Yield a finding for each window of the profile, and each requirement of the user, that is not met."""
    if case.goal.profile:
        for result in _check_profile(case, case.goal.profile):
            if case.goal.is_profile_guessed and isinstance(result, Finding) and result.severity == ERROR:
                result = _as_advice(case, result)
            yield result
    for requirement in case.asked:
        yield from _check_requirement(case, requirement)


def _check_profile(case: Case, profile: Profile) -> Iterator[Finding | Skipped]:
    yield from _check_python(case.snapshot, profile)
    roots = {name for name, _ in case.roots}
    is_whole = not (case.goal.is_profile_guessed and case.goal.has_project)
    for window in case.goal.all_windows.values():
        package = case.snapshot.packages.get(window.name)
        if package:
            yield from _check_window(case, profile, window, package)
        elif window.required and (is_whole or window.name in roots):
            yield _missing_finding(case, profile, window)


def _as_advice(case: Case, finding: Finding) -> Finding:
    """A guessed profile is no part of the job. What is not marked as a bystander, a plan still repairs."""
    name = finding.subjects[0]
    is_planned = name in case.goal.windows and name in case.closure
    why = f"{finding.why} --profile auto only guessed that profile.".strip()
    return replace(finding, severity=WARNING, why=why, bystander=not is_planned, kind=FindingKind.GUESSED)


def is_met(requirement: Requirement, package: Package, case: Case) -> bool:
    """Return whether an installed package meets one of the user's requirements."""
    parsed = requirement.parsed
    if parsed.url:
        was_installed = strip_credentials(requirement.text) in case.snapshot.choices.requirements
        return urls.provides(package.url, parsed.url, any_commit=was_installed)
    if versions.satisfies(package.version, parsed.specifier):
        return True
    # PyPI's torch 2.10.0 is the cu128 build, though its version does not say so.
    build = case.build_of(package)
    if build and build.label and not package.label:
        return versions.satisfies(f"{package.version}+{build.label}", parsed.specifier)
    return False


def _check_requirement(case: Case, requirement: Requirement) -> Iterator[Finding]:
    package = case.snapshot.packages.get(requirement.name)
    if package is None:
        state = "it is not installed"
    elif is_met(requirement, package, case):
        return
    else:
        state = f"{requirement.name} is {package.version or 'another copy'}"
    text = strip_credentials(requirement.text)
    what = f"{requirement.origin} asks for {text}, but {state}"
    kind = FindingKind.OTHER
    if requirement.origin.kind is OriginKind.MODEL:
        kind = FindingKind.MODEL
    elif requirement in case.goal.implied:
        kind = FindingKind.IMPLIED
    yield Finding(UNMET, ERROR, (requirement.name,), what, fix=installing(text), kind=kind)


def _check_python(snapshot: Snapshot, profile: Profile) -> Iterator[Finding | Skipped]:
    python = snapshot.python.version
    if profile.python and python is None:
        yield Skipped(WRONG_PYTHON, PYTHON_NOT_KNOWN)
    elif python and not versions.within(python, profile.python):
        what = f"Python is {python}, but {profile} needs {profile.python}"
        fix = Command("install", ("--profile", profile.reference, "--venv", "DIR"))
        yield Finding(WRONG_PYTHON, ERROR, ("python",), what, fix=fix)


def _missing_finding(case: Case, profile: Profile, window: Window) -> Finding:
    name = window.name
    if name in case.omitted:
        return Finding("omitted-package", NOTE, (name,), f"{profile} needs {name}, which you leave out")
    requirement = name + window.versions
    what = f"{profile} needs {requirement}, but it is not installed"
    return Finding(MISSING, ERROR, (name,), what, fix=installing(requirement))


def _check_window(
    case: Case, profile: Profile, window: Window, package: Package
) -> Iterator[Finding | Skipped]:
    name = window.name
    is_overridden = name in case.goal.overridden
    if package.parsed_version is None:
        yield Skipped("windows", f"the version of {name} is not known")
    elif not versions.within(package.version, window.versions):
        what = f"{package} is outside {window.versions}, the window of {profile}"
        if is_overridden or name in case.goal.omits:
            yield Finding("overridden", NOTE, (name,), f"{what}, by your choice", window.reason)
        else:
            yield Finding(OUTSIDE, ERROR, (name,), what, window.reason, installing(name + window.versions))
    elif not versions.within(package.version, window.tested):
        yield Finding(
            "untested-version",
            NOTE if is_overridden else WARNING,
            (name,),
            what=f"{package} is beyond {window.tested}, which is what {profile} was tested with",
            why="It may well work.",
            fix=advice(Command("check", ("--smoke",)), ", or ", installing(name + window.tested)),
        )


def check_variables(case: Case) -> Iterator[Finding | Skipped]:
    """Yield a note for each variable that the profile would set differently."""
    for name, wanted in case.goal.env.items():
        if name not in case.snapshot.env:
            yield Skipped("variables", f"the value of {name} was not recorded")
            continue
        actual = as_recorded(name, case.snapshot.env[name])
        if actual == as_recorded(name, wanted):
            continue
        state = "unset" if actual is None else repr(actual)
        change = Fix(env=((name, wanted),))
        what = f"{name} is {state}, and the profile would {change}"
        yield Finding(DIFFERS, NOTE, (name,), what, fix=_how_to_set(name, wanted))


def _how_to_set(name: str, value: str | None) -> Prose:
    if is_secret(name, value):  # `env` prints no secret
        return Command("run", program=("python", "train.py"))
    return advice('eval "$(', Command("env"), ')"')
