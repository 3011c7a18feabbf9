"""Companions: compiled packages, such as torchvision, that must match torch's release and its CUDA."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.checks.case import Case
from pinsmith.checks.finding import (
    WARNING,
    Finding,
    FindingKind,
    Skipped,
    either,
    error_or_warning,
    installing,
)
from pinsmith.image.snapshot import BuildFacts, Package
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import ANY_BUILD, TORCH, Companion, is_official

# A finding's id is the companion's name and one of these.
_WRONG_RELEASE, _WRONG_BUILD = "torch-pair", "torch-build"


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Yield a finding for each installed companion that does not match torch."""
    packages = case.snapshot.packages
    if TORCH not in packages:
        return
    for name, companion in case.knowledge.torch.companions.items():
        if name not in packages:
            continue
        result = examine(case, companion, packages[name], packages[TORCH])
        if result:
            yield result


def examine(case: Case, companion: Companion, package: Package, torch: Package) -> Finding | Skipped | None:
    """Check that a companion was built for this release of torch, and for its CUDA. None if it was."""
    release_result = _release_misfit(case, companion, package, torch)
    if isinstance(release_result, Finding):
        return release_result
    build_finding = build_misfit(case, companion, package, torch)
    if build_finding:
        return build_finding
    return release_result


def _release_misfit(
    case: Case, companion: Companion, package: Package, torch: Package
) -> Finding | Skipped | None:
    """Judge by the table of releases if it knows both packages, or else by what the companion says."""
    table = case.knowledge.torch
    build = case.build_of(package)
    built_for = build.torch if build else None
    pairing = table.pairing(package.name, torch.version) if is_official(torch) else None

    if pairing and package.parsed_version:
        if versions.within(package.version, pairing):
            return None
        releases = table.releases_for(package)
        if releases and not built_for:
            built_for = releases[0].minor
    elif not built_for:
        return Skipped(
            f"{package.name}-{_WRONG_RELEASE}", f"it is not known whether {package} was built for {torch}"
        )
    elif _is_minor_of(built_for, torch):
        return None
    return _wrong_release_finding(case, companion, package, torch, built_for, pairing)


def _is_minor_of(minor: str, torch: Package) -> bool:
    return versions.numbers(minor) == versions.numbers(torch.version)[:2]


def _wrong_release_finding(
    case: Case,
    companion: Companion,
    package: Package,
    torch: Package,
    built_for: str | None,
    pairing: str | None,
) -> Finding:
    target = "another release of torch"
    if built_for and not _is_minor_of(built_for, torch):
        target = f"torch {built_for}"
    what = f"{package} was built for {target}, but torch is {torch.version}"
    fixes = [Fix(install=(package.name + pairing,))] if pairing else []
    return _finding(case, companion, _WRONG_RELEASE, what, fixes)


def build_misfit(case: Case, companion: Companion, package: Package, torch: Package) -> Finding | None:
    """Return a finding if a companion was built for another CUDA, or another device, than torch."""
    build, torch_build = case.build_of(package), case.build_of(torch)
    if build is None or torch_build is None or _is_only_a_guess(package, torch, torch_build):
        return None
    what = f"{package} was built for {_device(build)}, but {torch} for {_device(torch_build)}"
    matching_build = f"{package.name}=={package.public_version}+{torch_build.nearest_label}"

    if build.label == "cpu":
        return _cpu_build_finding(case, companion, torch_build, what, matching_build)
    if not _builds_conflict(companion, package, build, torch_build):
        return None

    fixes = []
    if not companion.on_torch_index:
        fixes = _fitting_wheels(companion, torch_build)
    elif torch_build.nearest_label:
        fixes = [Fix(install=(matching_build,))]
    finding = _finding(case, companion, _WRONG_BUILD, what, fixes)
    if companion.also_on_torch_index:  # pip's reinstall would bring the same wheel
        start = f"install {companion.name} from PyTorch's index, in torch's build, as `"
        return replace(finding, fix=advice(start, Command("install"), "` does"))
    return finding


def _cpu_build_finding(
    case: Case, companion: Companion, torch_build: BuildFacts, what: str, matching_build: str
) -> Finding | None:
    """A CPU build still imports, so it is only a warning, and only where a GPU may be used."""
    if not companion.on_torch_index or not torch_build.cuda or case.snapshot.hardware.gpus == ():
        return None
    return replace(
        _finding(case, companion, _WRONG_BUILD, what, []),
        severity=WARNING,
        why="It imports, but its operators will fail on a GPU tensor.",
        fix=installing(matching_build),
        fixes=(Fix(reinstall=(companion.name,)),),
    )


def _is_only_a_guess(package: Package, torch: Package, torch_build: BuildFacts) -> bool:
    """Return whether nothing states the build of a vendor's torch, or of the companion beside it."""
    if is_official(torch):
        return False
    if not (torch.build or torch_build.cuda or torch_build.hip):
        return True
    # In a list, or as a prerelease, the companion may be the vendor's too.
    return package.build is None and (package.requires is None or not is_official(package))


def _device(build: BuildFacts) -> str:
    if build.cuda:
        return f"CUDA {build.cuda}"
    if build.cpu_only:
        return "the CPU"
    return build.label or "ROCm"


def _builds_conflict(
    companion: Companion, package: Package, build: BuildFacts, torch_build: BuildFacts
) -> bool:
    if not build.cuda:
        is_for_other_gpu = bool(build.hip) or build.label == "xpu"
        return is_for_other_gpu and bool(torch_build.cuda)
    cuda = versions.numbers(build.cuda)
    torch_cuda = versions.numbers(torch_build.cuda or "")
    if companion.same_cuda_minor and versions.within(package.version, companion.same_cuda_minor):
        return cuda[:2] != torch_cuda[:2]
    return cuda[:1] != torch_cuda[:1]


def _fitting_wheels(companion: Companion, torch_build: BuildFacts) -> list[Fix]:
    """Offer the same release from PyTorch's index, then the default index's releases for torch's CUDA."""
    fixes = []
    if companion.also_on_torch_index:
        fixes.append(Fix(reinstall=(companion.name,)))
    for version_range, label in companion.default_builds.items():
        has_same_cuda = bool(torch_build.cuda) and label.startswith(f"cu{torch_build.cuda_major}")
        if label == ANY_BUILD or has_same_cuda:
            fixes.append(Fix(install=(companion.name + version_range,)))
    return fixes


def _is_optional(case: Case, companion: Companion) -> bool:
    """Return whether the job has the companion only through packages that go on without it."""
    if not companion.optional_for or any(name == companion.name for name, _ in case.roots):
        return False
    requirers = {each.requirer for each in case.job_dependencies if each.name == companion.name}
    return bool(requirers) and requirers.issubset(companion.optional_for)


def _finding(case: Case, companion: Companion, problem: str, what: str, replacements: list[Fix]) -> Finding:
    name = companion.name
    fixes = list(replacements)
    # If the job does not need it, removal is the best fix for a package that is omitted or has no wheel.
    if name not in case.closure and (name in case.omitted or not replacements):
        fixes.insert(0, Fix(remove=(name,)))
    in_job = case.job_uses(name, companion.takes_down)
    return Finding(
        f"{name}-{problem}",
        error_or_warning(in_job and not _is_optional(case, companion)),
        (name, TORCH),
        what,
        why=companion.breaks,
        fix=either(fixes) if fixes else f"install a {name} that was built for this torch",
        source=companion.source,
        fixes=tuple(fixes),
        bystander=not in_job,
        kind=FindingKind.COMPANION,
    )
