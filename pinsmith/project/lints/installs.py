"""Find ways of installing that work today, but may break the image tomorrow."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pinsmith.base import urls, versions
from pinsmith.base.place import Place
from pinsmith.base.text import listed
from pinsmith.builds import faults
from pinsmith.builds.faults import at
from pinsmith.checks.case import Case
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.project.facts import RequirementsFile
from pinsmith.project.lints.review import Review
from pinsmith.requirements import kinds
from pinsmith.requirements.model import RequirementSet

# As in cu128-ampere-torch2100, which is for CUDA 12.8 and torch 2.10.0.
_CUDA_EXTRA = re.compile(r"cu(?:da)?(?P<cuda>1\d\d)(?:.*torch(?P<major>\d)(?P<minor>\d+)\d)?", re.IGNORECASE)


class _TorchBuild(NamedTuple):
    release: str
    label: str

    def __str__(self) -> str:
        return f"{self.release}+{self.label}"


def check(review: Review) -> Iterator[Finding]:
    """Check the install commands and options of each file."""
    torch = _torch_build(review.case)
    for file in review.project.requirements_files:
        yield from _unpinned(review, file.requirements)
        if torch and not _brings_own_torch(review, file):
            yield from _wrong_extras(review, file.requirements, torch)
            if not _leaves_torch_family(review, file.requirements):
                yield from _wrong_indexes(file.requirements, torch)
        for text, place in file.requirements.unquoted:
            yield faults.unquoted_range(text, place)


def _brings_own_torch(review: Review, file: RequirementsFile) -> bool:
    """Return whether the file installs another torch than the image's, or starts from an image of its own."""
    asked = file.requirements
    lines = [each for each in review.applying([*asked.required, *asked.conditional]) if each.name == TORCH]
    if not lines:
        return False
    is_new_image = file.kind in (kinds.DOCKERFILE, kinds.CONDA)
    return is_new_image or TORCH in asked.upgraded or not all(map(review.is_met, lines))


def _leaves_torch_family(review: Review, asked: RequirementSet) -> bool:
    """Return whether the file names torch, and the image has that and each companion which it names."""
    family = review.case.knowledge.torch.companions
    lines = [each for each in review.applying(asked.required) if each.name == TORCH or each.name in family]
    if any(each.name in asked.upgraded for each in lines):
        return False
    return any(each.name == TORCH for each in lines) and all(map(review.is_met, lines))


def _is_pinned(requirement: Requirement) -> bool:
    url = requirement.parsed.url
    if not url:
        return versions.has_cap(requirement.parsed.specifier)
    if urls.is_git(url):
        revision = urls.split(url)[1]
        return bool(revision)
    return True


def _unpinned(review: Review, asked: RequirementSet) -> Iterator[Finding]:
    for place, names in _unpinned_by_line(review, asked).items():
        what = f"--no-deps installs {listed(names)} with no pin"
        why = "pip takes the newest release, whatever the packages that use it accept."
        pins = [_suggested_pin(review.case, name) for name in names]
        fix = f"write {shlex.join(pins)}"
        yield at(place, Finding("unpinned-no-deps", WARNING, tuple(names), what, why, fix))


def _unpinned_by_line(review: Review, asked: RequirementSet) -> dict[Place, list[str]]:
    """The packages that `--no-deps` installs with no pin, and that no later command pins."""
    in_order = [*asked.conditional, *asked.required]
    position = {requirement: number for number, requirement in enumerate(in_order)}
    last_pin = {pin.name: position[pin] for pin in asked.required if _is_pinned(pin)}
    by_line: dict[Place, list[str]] = defaultdict(list)
    for requirement in review.applying(asked.no_deps):
        if requirement not in position or _is_pinned(requirement):
            continue
        if last_pin.get(requirement.name, -1) < position[requirement]:
            by_line[requirement.place].append(requirement.name)
    return by_line


def _suggested_pin(case: Case, name: str) -> str:
    """The profile's window if that has a cap, or else the installed version."""
    window = case.goal.windows.get(name)
    if window:
        wanted = versions.specifier(window.versions) & versions.specifier(window.tested or "")
        if versions.has_cap(wanted):
            return name + versions.spelled(wanted)
    package = case.snapshot.packages.get(name)
    if package and package.version:
        return f"{name}=={package.version}"
    return f"{name}==VERSION"


def _torch_build(case: Case) -> _TorchBuild | None:
    """The image's torch or, in an image without one, the profile's."""
    package = case.snapshot.packages.get(TORCH)
    if package is None:
        profile = case.goal.profile
        if profile and profile.torch_install:
            return _TorchBuild(*versions.split_label(profile.torch_install))
        return None
    build = case.build_of(package)
    if build and build.cuda:
        return _TorchBuild(package.public_version, "cu" + build.cuda.replace(".", ""))
    if build and build.label:
        return _TorchBuild(package.public_version, build.label)
    return None


def _wrong_extras(review: Review, asked: RequirementSet, torch: _TorchBuild) -> Iterator[Finding]:
    for requirement in review.applying(asked.required):
        name = requirement.name
        for extra in sorted(requirement.parsed.extras):
            if not _is_for_another_build(extra, torch):
                continue
            what = f"the extra {name}[{extra}] is for another build of torch: {TORCH} is {torch}"
            why = "It brings wheels for that build, so pip replaces torch or falls back to an old release."
            fix = f"remove {extra} from the extras of {name}"
            finding = Finding("cuda-extra-mismatch", WARNING, (name, TORCH), what, why, fix)
            yield at(requirement.place, finding)


def _is_for_another_build(extra: str, torch: _TorchBuild) -> bool:
    match = _CUDA_EXTRA.search(extra)
    if match is None:
        return False
    if f"cu{match['cuda']}" != torch.label:
        return True
    if match["major"] is None:
        return False
    return (int(match["major"]), int(match["minor"])) != versions.numbers(torch.release)[:2]


def _wrong_indexes(asked: RequirementSet, torch: _TorchBuild) -> Iterator[Finding]:
    for label, place in asked.torch_builds:
        if label != torch.label:
            what = f"this index serves {label} builds, but {TORCH} is {torch}"
            why = "A torchvision or torchaudio from it may not load beside that torch."
            fix = f"change {label} to {torch.label}"
            yield at(place, Finding("torch-index-mismatch", WARNING, (TORCH,), what, why, fix))
