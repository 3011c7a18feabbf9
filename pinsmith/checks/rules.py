"""Known breaks that no metadata declares."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.base import versions
from pinsmith.base.text import is_true, listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Skipped, either
from pinsmith.image import builds
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.rules import Rule
from pinsmith.knowledge.torch import TORCH


def check(case: Case) -> Iterator[Finding | Skipped]:
    for rule in case.knowledge.rules:
        if not rule.quiet and (result := fires(case, rule)):
            yield result if isinstance(result, Skipped) else finding(case, rule)


def fires(case: Case, rule: Rule) -> bool | Skipped:
    """Skipped where everything known matches, and something that the rule needs is not known."""
    packages = case.snapshot.packages
    names = list(map(versions.name_in, rule.when))
    if not all(name in packages for name in names) or any(name in packages for name in rule.absent):
        return False
    unknown = []
    for subject, holds in _conditions(case, rule):
        if holds is None:
            unknown.append(subject)
        elif not holds:
            return False
    return Skipped(rule.id, f"it depends on {listed(unknown)}, which is not known") if unknown else True


def _conditions(case: Case, rule: Rule) -> Iterator[tuple[str, bool | None]]:
    snapshot = case.snapshot
    for requirement in rule.when:
        package = snapshot.packages[versions.name_in(requirement)]
        known = versions.version(package.version) is not None
        yield f"the version of {package.name}", case.matches(requirement) or (False if known else None)
    for name, state in rule.env.items():
        yield name, _is(snapshot.env[name], state) if name in snapshot.env else None
    if rule.python:
        python = snapshot.python.version
        yield "the Python version", versions.within(python, rule.python) if python else None
    if rule.os:
        yield "the system", snapshot.python.markers.get("sys_platform") == rule.os
    if rule.gpu:
        yield "the GPU", _has_gpu(case, rule.gpu)
    if rule.cuda:
        yield "torch's build", _has_cuda(case, rule)


def _has_gpu(case: Case, capabilities: str) -> bool | None:
    """Whether a card that will train is in this range. None if the cards are not known."""
    hardware = case.with_attached_gpu.hardware
    if case.other_device and not hardware.gpus:
        return False
    if hardware.gpus is None:
        return None
    return any(versions.within(gpu.capability or "", capabilities) for gpu in hardware.training_gpus)


def _has_cuda(case: Case, rule: Rule) -> bool | None:
    """Whether torch's CUDA is in the rule's range, and matters to the package that would break."""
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
    return not _is_own_build(case.snapshot.packages[name], build.cuda.partition(".")[0])


def _is_own_build(package: Package, torch_major: str) -> bool:
    """Whether the package is not the default index's wheel, and may well be built for torch's CUDA."""
    own = builds.from_name(package)
    if own and own.cuda:
        return own.cuda.partition(".")[0] == torch_major
    return bool(own or package.url or package.editable or package.installer == "conda")


def _system_has_the_runtime(case: Case, rule: Rule) -> bool:
    """For a rule about a wheel for another CUDA than torch's: whether the loader finds that CUDA."""
    host = case.snapshot.host
    if not host or not rule.cuda or rule.subjects[0] not in case.knowledge.torch.several_cuda_builds:
        return False
    lacking = [major for major in host.cuda_runtimes if not versions.within(major, rule.cuda)]
    return any(f"libcudart.so.{major}" in symptom for major in lacking for symptom in rule.symptom)


def _is(value: str | None, state: str) -> bool:
    if state in ("set", "unset"):
        return bool(value) == (state == "set")
    return is_true(value) == (state == "true")


def finding(case: Case, rule: Rule) -> Finding:
    """The rule as a finding in this image, whether or not it fires there."""
    in_job = not rule.when or case.job_uses(rule.subjects[0], rule.takes_down)
    first, *others = _facts(case, rule)
    is_fatal, why = in_job, rule.breaks
    if _system_has_the_runtime(case, rule):
        is_fatal = False
        why += " They may load after all, since the system has that runtime."
    return Finding(
        rule.id,
        WARNING if rule.severity == ERROR and not is_fatal else rule.severity,
        rule.subjects,
        f"{first} has a known break" + (f" with {listed(others)}" if others else ""),
        why,
        "; or ".join(filter(None, [either(rule.fixes), rule.advice])),
        rule.source,
        rule.fixes,
        bystander=not in_job,
        kind=FindingKind.RULE,
    )


def _facts(case: Case, rule: Rule) -> Iterator[str]:
    snapshot = case.snapshot
    for requirement in rule.when:
        matched = case.matches(requirement)
        yield str(snapshot.packages[versions.name_in(requirement)]) if matched else requirement
    for name in rule.env:
        yield f"{name}={value}" if (value := snapshot.env.get(name)) else f"{name} {rule.env[name]}"
    yield from (f"no {name}" for name in rule.absent)
    if rule.gpu:
        yield f"a GPU of compute capability {rule.gpu}"
    if rule.python:
        yield f"Python {snapshot.python.version or rule.python}"
    if rule.cuda:
        yield f"a torch built for CUDA {rule.cuda}"
