"""Known breaks that no metadata declares."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.text import is_true, listed, normalise
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Skipped, either
from pinsmith.image import builds
from pinsmith.image.snapshot import BuildFacts, Package
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.torch import TORCH

_PATH = "LD_LIBRARY_PATH"


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Yield a finding for each rule that fires."""
    for rule in case.knowledge.rules:
        if rule.quiet:
            continue
        result = fires(case, rule)
        if isinstance(result, Skipped):
            yield result
        elif result:
            yield _by_its_proof(case, rule, finding(case, rule))


def _by_its_proof(case: Case, rule: Rule, found: Finding) -> Finding:
    """A rule with no proof stops no job. A plan still keeps clear of it, since that costs nothing."""
    if not rule.is_unproven or found.severity != ERROR or case.is_predicted:
        return found
    why = f"{found.why} This rule has no proof; --deep tries the imports."
    return replace(found, severity=WARNING, why=why, may_still_run=True)


def fires(case: Case, rule: Rule) -> bool | Skipped:
    """Return whether all of a rule's conditions hold. Skipped if none fails, but some are not known."""
    packages = case.snapshot.packages
    # Most rules end here, before any range is parsed.
    for requirement in rule.when:
        if versions.name_in(requirement) not in packages:
            return False
    if any(name in packages for name in rule.absent):
        return False

    unknown = []
    for subject, holds in _conditions(case, rule):
        if holds is None:
            unknown.append(subject)
        elif not holds:
            return False
    if unknown:
        return Skipped(rule.id, f"it depends on {listed(unknown)}, which is not known")
    return True


def _conditions(case: Case, rule: Rule) -> Iterator[tuple[str, bool | None]]:
    """Yield what each condition is about, and whether it holds. None means that it is not known."""
    snapshot = case.snapshot
    for requirement in rule.when:
        yield f"the version of {versions.name_in(requirement)}", _has_version(case, requirement)
    for name in filter(snapshot.may_hold, rule.absent):
        yield f"whether {name} is installed", None
    for name, state in rule.env.items():
        yield name, _has_variable(case, name, state)
    if rule.python:
        python = snapshot.python.version
        yield "the Python version", versions.within(python, rule.python) if python else None
    if rule.os:
        yield "the system", snapshot.python.markers.get("sys_platform") == rule.os
    if rule.gpu:
        yield "the GPU", _has_gpu(case, rule.gpu)
    if rule.cuda:
        yield "torch's build", _has_cuda(case, rule)


def _has_version(case: Case, requirement: str) -> bool | None:
    if case.matches(requirement):
        return True
    package = case.snapshot.packages[versions.name_in(requirement)]
    if package.parsed_version is None:
        return None
    return False


def _has_variable(case: Case, name: str, state: str) -> bool | None:
    if name not in case.snapshot.env:
        return None
    value = case.snapshot.env[name]
    if state == "set":
        return bool(value)
    if state == "unset":
        return not value
    return is_true(value) == (state == "true")


def _has_gpu(case: Case, capabilities: str) -> bool | None:
    """Return whether a card that will train is in this range. None if the cards are not known."""
    hardware = case.with_attached_gpu.hardware
    if case.other_device and not hardware.gpus:
        return False
    if hardware.gpus is None:
        return None
    return any(versions.within(gpu.capability or "", capabilities) for gpu in hardware.training_gpus)


def _has_cuda(case: Case, rule: Rule) -> bool | None:
    """Return whether torch's CUDA is in the rule's range, and matters to the package that would break."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None:
        return False
    build = case.build_of(torch)
    if build is None:
        return None
    if not build.cuda or not versions.within(build.cuda, rule.cuda):
        return False
    name = rule.subjects[0]
    if name not in case.knowledge.torch.several_cuda_builds or name not in case.snapshot.packages:
        return True
    return not _may_match_torch(case.snapshot.packages[name], build)


def _may_match_torch(package: Package, torch_build: BuildFacts) -> bool:
    """Return whether the package is not the default index's wheel, and may be built for torch's CUDA."""
    build = builds.from_name(package)
    if build and build.cuda:
        return build.cuda_major == torch_build.cuda_major
    return bool(build or package.url or package.editable or package.installer == "conda")


def _spares_the_job(case: Case, rule: Rule) -> bool:
    """Return whether the project's code is known, and keeps clear of the part that breaks."""
    if case.goal.named_profile or not case.job.names:
        return False
    if rule.names:
        return not _uses_a_name(case, rule)
    return _takes_only_spared_names(case, rule)


def _uses_a_name(case: Case, rule: Rule) -> bool:
    """`*Trainer` means trl's too, which is built on that of transformers. It does not mean Lightning's."""
    if any(normalise(pattern) in case.closure for pattern in rule.names):
        return True
    broken = {rule.subjects[0], *map(versions.name_in, rule.takes_down)}
    affected = broken | {each.requirer for each in case.job_dependencies if each.name in broken}
    for name in case.job.names:
        package = normalise(name.partition(".")[0])
        if package not in affected and package in case.snapshot.packages:
            continue
        if any(fnmatchcase(f"{name}.", f"{pattern}.*") for pattern in rule.names):
            return True
    return False


def _takes_only_spared_names(case: Case, rule: Rule) -> bool:
    modules = {name.partition(".")[0] for name in rule.spares}
    taken = {name for name in case.job.names if name.partition(".")[0] in modules}
    has_other_user = any(dependency.name == rule.subjects[0] for dependency in case.job_dependencies)
    return bool(taken) and taken.issubset(rule.spares) and not has_other_user


def finding(case: Case, rule: Rule) -> Finding:
    """Describe a rule as a finding in this image, whether or not it fires there."""
    in_job = not rule.when or case.job_uses(rule.subjects[0], rule.takes_down)
    is_fatal = in_job
    why = rule.breaks
    if rule.severity == ERROR and _spares_the_job(case, rule):
        is_fatal = False
        why += " Your code uses only parts that work."
    fixes = rule.fixes
    runtime = _other_runtime(case, rule)
    if runtime:
        is_fatal = is_fatal and not runtime.may_load
        why += f" {runtime.sentence}"
        fixes += runtime.fixes
    severity = rule.severity
    if severity == ERROR and not is_fatal:
        severity = WARNING

    first, *others = [*_describe_packages(case, rule), *_describe_other_conditions(case, rule)]
    what = f"{first} has a known break"
    if others:
        what += f" with {listed(others)}"
    fix = either(fixes)
    if fix and rule.advice:
        fix += f"; or {rule.advice[0].lower()}{rule.advice[1:]}"
    return Finding(
        rule.id,
        severity,
        rule.subjects,
        what,
        why,
        fix=fix or rule.advice,
        source=rule.source,
        fixes=fixes,
        bystander=not in_job,
        kind=FindingKind.RULE,
        may_still_run=rule.severity == WARNING and in_job and _uses_a_name(case, rule),
    )


def _describe_packages(case: Case, rule: Rule) -> Iterator[str]:
    for requirement in rule.when:
        if case.matches(requirement):
            yield str(case.snapshot.packages[versions.name_in(requirement)])
        else:
            yield requirement


def _describe_other_conditions(case: Case, rule: Rule) -> Iterator[str]:
    for name, state in rule.env.items():
        value = case.snapshot.env.get(name)
        yield f"{name}={value}" if value else f"{name} {state}"
    for name in rule.absent:
        yield f"no {name}"
    if rule.gpu:
        yield f"a GPU of compute capability {rule.gpu}"
    if rule.python:
        yield f"Python {case.snapshot.python.version or rule.python}"
    if rule.cuda:
        yield f"a torch built for CUDA {rule.cuda}"


class _Runtime(NamedTuple):
    """What is known of the library that a rule's package lacks."""

    may_load: bool
    sentence: str
    fixes: tuple[Fix, ...] = ()


def _other_runtime(case: Case, rule: Rule) -> _Runtime | None:
    """A wheel for another CUDA than torch's still loads, if the loader finds that CUDA's runtime library.

    Return None if the library is nowhere, or if the rule is about something else.
    """
    if not rule.cuda or rule.subjects[0] not in case.knowledge.torch.several_cuda_builds:
        return None
    host = case.snapshot.host
    if host and any(_is_the_missing_one(major, rule) for major in host.cuda_runtimes):
        return _Runtime(True, "They may load after all, since the system has that runtime.")
    return _in_a_wheel(case, rule)


def _is_the_missing_one(major: str, rule: Rule) -> bool:
    is_torchs = versions.within(major, rule.cuda)
    return not is_torchs and any(f"libcudart.so.{major}" in symptom for symptom in rule.symptom)


def _in_a_wheel(case: Case, rule: Rule) -> _Runtime | None:
    """The package's dependencies may bring the library, into a folder where the loader does not look."""
    snapshot, table = case.snapshot, case.knowledge.torch
    wheel = snapshot.packages.get(table.runtime_wheel)
    major = wheel.version.partition(".")[0] if wheel else ""
    if wheel is None or not _is_the_missing_one(major, rule):
        return None
    driver, floor = snapshot.hardware.driver, table.driver_floor(BuildFacts(cuda=major))
    if driver and floor and versions.numbers(driver) < versions.numbers(floor):
        return None

    inside = table.runtime_folder.format(major=major)
    if not wheel.location:  # a list says nothing of folders or variables, so a plan for it can only advise
        sentence = f"{wheel} has that runtime: add its folder, site-packages/{inside}, to {_PATH}."
        return _Runtime(case.is_predicted, sentence)
    folder = os.path.join(wheel.location, inside)
    folders = [each for each in (snapshot.env.get(_PATH) or "").split(":") if each]
    if folder in folders:
        return _Runtime(True, f"They may load after all, since {_PATH} leads to that runtime.")
    fix = Fix(env=((_PATH, ":".join([*folders, folder])),))
    return _Runtime(False, f"{wheel} has that runtime, in a folder where the loader does not look.", (fix,))
