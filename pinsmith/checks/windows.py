"""What the profile and the user ask for, against what is installed."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.base import urls, versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import strip_credentials
from pinsmith.checks.case import Case
from pinsmith.checks.declared import MISSING
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped, installing
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.requirement import Requirement

OUTSIDE, UNMET, WRONG_PYTHON = "outside-window", "unmet-requirement", "python-version"
PYTHON_NOT_KNOWN = "the list does not say which Python it is for; pass --python-version"


def check(case: Case) -> Iterator[Finding | Skipped]:
    if profile := case.goal.profile:
        yield from _python(case.snapshot, profile)
        for window in case.goal.windows.values():
            yield from _window(case, profile, window)
    for requirement in case.asked:
        package = case.snapshot.packages.get(requirement.name)
        if package is None or not is_met(requirement, package, case):
            state = (
                f"{requirement.name} is {package.version or 'another copy'}"
                if package
                else "it is not installed"
            )
            text = strip_credentials(requirement.text)
            what = f"{requirement.origin} asks for {text}, but {state}"
            yield Finding(UNMET, ERROR, (requirement.name,), what, fix=installing(text))


def is_met(demand: Requirement, package: Package, case: Case) -> bool:
    requirement = demand.parsed
    if requirement.url:
        recorded = strip_credentials(demand.text) in case.snapshot.choices.requirements
        return urls.provides(package.url, requirement.url, any_commit=recorded)
    # PyPI's torch 2.10.0 is the cu128 build, though its version does not say so.
    build = case.build_of(package)
    labelled = (
        f"{package.version}+{build.label}" if build and build.label and "+" not in package.version else ""
    )
    return any(
        versions.satisfies(each, requirement.specifier)
        for each in {package.version, labelled or package.version}
    )


def _python(snapshot: Snapshot, profile: Profile) -> Iterator[Finding | Skipped]:
    python = snapshot.python.version
    if profile.python and python is None:
        yield Skipped(WRONG_PYTHON, PYTHON_NOT_KNOWN)
    elif python and not versions.within(python, profile.python):
        yield Finding(
            WRONG_PYTHON,
            ERROR,
            ("python",),
            f"Python is {python}, but {profile} needs {profile.python}",
            fix=Command("install", ("--profile", profile.reference, "--venv", "DIR")),
        )


def _window(case: Case, profile: Profile, window: Window) -> Iterator[Finding | Skipped]:
    name, subjects = window.name, (window.name,)
    package = case.snapshot.packages.get(name)
    wanted = name + window.versions
    if package is None:
        if window.required and name in case.omitted:
            yield Finding("omitted-package", NOTE, subjects, f"{profile} needs {name}, which you leave out")
        elif window.required:
            what = f"{profile} needs {wanted}, but it is not installed"
            yield Finding(MISSING, ERROR, subjects, what, fix=installing(wanted))
    elif versions.version(package.version) is None:
        yield Skipped("windows", f"the version of {name} is not known")
    elif not versions.within(package.version, window.versions):
        what = f"{package} is outside {window.versions}, the window of {profile}"
        if name in case.goal.overridden or name in case.goal.omits:
            yield Finding("overridden", NOTE, subjects, f"{what}, by your choice", window.reason)
        else:
            yield Finding(OUTSIDE, ERROR, subjects, what, window.reason, installing(wanted))
    elif not versions.within(package.version, window.tested):
        yield Finding(
            "untested-version",
            NOTE if name in case.goal.overridden else WARNING,
            subjects,
            f"{package} is beyond {window.tested}, which is what {profile} was tested with",
            "It may well work.",
            advice(Command("check", ("--smoke",)), ", or ", installing(name + window.tested)),
        )
