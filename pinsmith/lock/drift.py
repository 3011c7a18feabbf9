"""Where an image has moved away from a lock."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from pinsmith.base import urls, versions
from pinsmith.base.advice import Command
from pinsmith.base.text import counted, listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, LOCK_UNFIT, NOTE, Finding
from pinsmith.image.snapshot import Hardware, Package

DRIFT, UNFIT = "lock-drift", LOCK_UNFIT


def check(
    case: Case, lock: str, wanted: Mapping[str, Package], supplied: Collection[str], wheels: Collection[str]
) -> Iterator[Finding]:
    """`wheels` names the files that stand for a URL in a wheelhouse."""
    installed = case.snapshot.packages
    for name, package in wanted.items():
        if is_followed(case, installed.get(name), package, wheels):
            continue
        state = _described(installed[name], package) if name in installed else "none"
        what = f"{lock} has {_described(package, installed.get(name))}, but the image has {state}"
        if name in supplied:
            why = "No index had it, so the image must supply it."
            yield Finding(UNFIT, ERROR, (name,), what, why, "start from the image that was locked")
        else:
            yield _drift(lock, name, what)


def unwanted(case: Case, lock: str, removed: Collection[str], known: Collection[str]) -> Iterator[Finding]:
    installed = case.snapshot.packages
    for name in sorted(installed.keys() & set(removed)):
        yield _drift(lock, name, f"{lock} removes {name}, but the image has {installed[name]}")
    if extra := sorted(installed.keys() - {*known, *removed}):
        what = f"{lock} does not list {counted(len(extra), 'installed package')}: {listed(extra)}"
        yield Finding("not-in-lock", NOTE, tuple(extra), what)


def _drift(lock: str, name: str, what: str) -> Finding:
    return Finding(DRIFT, ERROR, (name,), what, fix=Command("install", ("--lock", lock)))


def hardware(case: Case, lock: str, locked: Hardware) -> Iterator[Finding]:
    """Only a note: whether the build runs here is for the hardware check to say."""
    here = case.snapshot.hardware.gpus
    if locked.gpus and here and all(gpu.capability != locked.gpus[0].capability for gpu in here):
        what = f"{lock} was made for {locked.gpus[0].name}, and this is {here[0].name}"
        yield Finding("lock-other-gpu", NOTE, ("gpu",), what)


def is_followed(case: Case, installed: Package | None, wanted: Package, wheels: Collection[str]) -> bool:
    if installed is None:
        return False
    if wanted.url and not _has_source(installed, wanted.url, wheels):
        return False
    if not wanted.version or (wanted.url and not installed.version):
        return True
    build = case.build_of(installed)
    if wanted.build and build and build.label:
        # The default index calls its cu128 build `2.10.0`, and PyTorch's calls it `2.10.0+cu128`.
        releases = {versions.version(each.version.partition("+")[0]) for each in (installed, wanted)}
        return build.label == wanted.build.label and len(releases) == 1
    parsed = versions.version(wanted.version)
    return versions.version(installed.version) == parsed if parsed else installed.version == wanted.version


def _has_source(installed: Package, url: str, wheels: Collection[str]) -> bool:
    from_wheelhouse = urls.file_name(installed.url or "") in wheels
    return from_wheelhouse or urls.provides(installed.url, url, any_commit=False)


def _described(package: Package, other: Package | None) -> str:
    """With its build or its source, where that may be all that differs."""
    label = package.build.label if package.build and "+" not in package.version else None
    is_close = other is not None and other.version == package.version
    return (
        str(package)
        + (f"+{label}" if label else "")
        + (f" from {package.url}" if package.url and is_close else "")
    )
