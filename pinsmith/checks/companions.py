"""Compiled packages that were built for another torch, or another CUDA."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped, either
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import versions
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH, Companion, is_official


def check(case: Case) -> Iterator[Finding | Skipped]:
    packages = case.snapshot.packages
    if TORCH not in packages:
        return
    for name, companion in case.knowledge.torch.companions.items():
        if name in packages and (result := examine(case, companion, packages[name], packages[TORCH])):
            yield result


def examine(case: Case, companion: Companion, package: Package, torch: Package) -> Finding | Skipped | None:
    table = case.knowledge.torch
    build = case.build_of(package)
    pairing = table.pairing(package.name, torch.version) if is_official(torch) else None
    built_for = build.torch if build else None
    if pairing and versions.version(package.version):
        fits = versions.within(package.version, pairing)
        built_for = built_for or next((row.minor for row in table.releases_for(package)), None)
    elif built_for:
        fits = versions.numbers(built_for) == versions.numbers(torch.version)[:2]
    else:
        return Skipped(
            f"{package.name}-torch-pair", f"it is not known whether {package} was built for {torch}"
        )
    if not fits:
        same_minor = versions.numbers(built_for or "") == versions.numbers(torch.version)[:2]
        target = f"torch {built_for}" if built_for and not same_minor else "another release of torch"
        what = f"{package} was built for {target}, but torch is {torch.version}"
        return _finding(case, companion, "torch-pair", what, pairing)
    torch_build = case.build_of(torch)
    if build and build.cuda and torch_build:
        strict = companion.same_cuda_minor and versions.within(package.version, companion.same_cuda_minor)
        digits = 2 if strict else 1
        if versions.numbers(build.cuda)[:digits] != versions.numbers(torch_build.cuda or "")[:digits]:
            other = f"CUDA {torch_build.cuda}" if torch_build.cuda else torch_build.label or "the CPU"
            what = f"{package} was built for CUDA {build.cuda}, but {torch} for {other}"
            label = torch_build.nearest_label if companion.on_torch_index else None
            exact = f"=={package.version.partition('+')[0]}+{label}" if label else None
            return _finding(case, companion, "torch-build", what, exact)
    return None


def _finding(case: Case, companion: Companion, kind: str, what: str, wanted: str | None) -> Finding:
    name = companion.name
    replace = [Fix(install=(name + wanted,))] if wanted else []
    # What the job leaves out, or what has no matching wheel on any index, is better gone.
    remove = (
        [Fix(remove=(name,))] if name not in case.closure and (name in case.omitted or not wanted) else []
    )
    fixes = (*remove, *replace)
    in_job = case.job_uses(name, companion.takes_down)
    return Finding(
        f"{name}-{kind}",
        ERROR if in_job else WARNING,
        (name, TORCH),
        what,
        companion.breaks,
        either(fixes) or f"install a {name} that was built for this torch",
        companion.source,
        fixes,
        bystander=not in_job,
    )
