"""Compiled packages that were built for another torch, or another CUDA."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Skipped, either, installing
from pinsmith.image.snapshot import Build, Package
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import ANY_BUILD, TORCH, Companion, is_official


def check(case: Case) -> Iterator[Finding | Skipped]:
    packages = case.snapshot.packages
    if TORCH not in packages:
        return
    for name, companion in case.knowledge.torch.companions.items():
        if name in packages and (result := examine(case, companion, packages[name], packages[TORCH])):
            yield result


def examine(case: Case, companion: Companion, package: Package, torch: Package) -> Finding | Skipped | None:
    """Whether the companion was built for this release of torch, and for its CUDA."""
    pair = _release_misfit(case, companion, package, torch)
    if isinstance(pair, Finding):
        return pair
    return build_misfit(case, companion, package, torch) or pair


def _release_misfit(
    case: Case, companion: Companion, package: Package, torch: Package
) -> Finding | Skipped | None:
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
    if fits:
        return None
    same_minor = versions.numbers(built_for or "") == versions.numbers(torch.version)[:2]
    target = f"torch {built_for}" if built_for and not same_minor else "another release of torch"
    what = f"{package} was built for {target}, but torch is {torch.version}"
    fixes = [Fix(install=(package.name + pairing,))] if pairing else []
    return _finding(case, companion, "torch-pair", what, fixes)


def build_misfit(case: Case, companion: Companion, package: Package, torch: Package) -> Finding | None:
    """The finding for a companion that was built for another CUDA, or another device, than torch."""
    build, torch_build = case.build_of(package), case.build_of(torch)
    if build is None or torch_build is None or _is_only_a_guess(package, torch, torch_build):
        return None
    what = f"{package} was built for {_device(build)}, but {torch} for {_device(torch_build)}"
    exact = f"{package.name}=={package.version.partition('+')[0]}+{torch_build.nearest_label}"
    if build.label == "cpu":
        if not companion.on_torch_index or not torch_build.cuda or case.snapshot.hardware.gpus == ():
            return None
        why = "It imports, but its operators will fail on a GPU tensor."
        finding = _finding(case, companion, "torch-build", what, [])
        again = (Fix(reinstall=(package.name,)),)
        return replace(finding, severity=WARNING, why=why, fix=installing(exact), fixes=again)
    if not _clashes(companion, package, build, torch_build):
        return None
    if companion.on_torch_index:
        fixes = [Fix(install=(exact,))] if torch_build.nearest_label else []
    else:
        fixes = _fitting_wheels(companion, torch_build)
    return _finding(case, companion, "torch-build", what, fixes)


def _is_only_a_guess(package: Package, torch: Package, torch_build: Build) -> bool:
    """Whether a vendor's torch, or the companion beside it, has a build that nothing states."""
    if is_official(torch):
        return False
    if not (torch.build or torch_build.cuda or torch_build.hip):
        return True
    # In a list, or as a prerelease, the companion may be the vendor's too.
    return package.build is None and (package.requires is None or not is_official(package))


def _device(build: Build) -> str:
    if build.cuda:
        return f"CUDA {build.cuda}"
    return "the CPU" if build.cpu_only else build.label or "ROCm"


def _clashes(companion: Companion, package: Package, build: Build, torch_build: Build) -> bool:
    if not build.cuda:
        return bool(torch_build.cuda and (build.hip or build.label == "xpu"))
    strict = companion.same_cuda_minor and versions.within(package.version, companion.same_cuda_minor)
    digits = 2 if strict else 1
    return versions.numbers(build.cuda)[:digits] != versions.numbers(torch_build.cuda or "")[:digits]


def _fitting_wheels(companion: Companion, torch_build: Build) -> list[Fix]:
    """The same release from PyTorch's index, then the default index's releases that suit torch's CUDA."""
    fixes = [Fix(reinstall=(companion.name,))] if companion.also_on_torch_index else []
    major = (torch_build.cuda or "none").partition(".")[0]
    for span, label in companion.default_builds.items():
        if label == ANY_BUILD or label.startswith(f"cu{major}"):
            fixes.append(Fix(install=(companion.name + span,)))
    return fixes


def _finding(case: Case, companion: Companion, kind: str, what: str, others: list[Fix]) -> Finding:
    name = companion.name
    # What the job leaves out, or what has no matching wheel on any index, is better gone.
    remove = (
        [Fix(remove=(name,))] if name not in case.closure and (name in case.omitted or not others) else []
    )
    fixes = (*remove, *others)
    fix: Prose = either(fixes)
    if companion.also_on_torch_index and kind == "torch-build":  # pip's reinstall would bring the same wheel
        fix = advice(
            f"install {name} from PyTorch's index, in torch's build, as `", Command("install"), "` does"
        )
    in_job = case.job_uses(name, companion.takes_down)
    return Finding(
        f"{name}-{kind}",
        ERROR if in_job else WARNING,
        (name, TORCH),
        what,
        companion.breaks,
        fix or f"install a {name} that was built for this torch",
        companion.source,
        fixes,
        bystander=not in_job,
        kind=FindingKind.COMPANION,
    )
