"""Ways of installing that work today and break the image tomorrow."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from pinsmith.base import ranges, urls, versions
from pinsmith.base.text import listed
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH
from pinsmith.project.checks.review import Review, at
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.place import Place

_CUDA_EXTRA = re.compile(r"cu(?:da)?(1\d\d)(?:.*torch(\d)(\d+)\d)?", re.IGNORECASE)  # cu128-ampere-torch2100


def check(review: Review) -> Iterator[Finding]:
    for requirements_file in review.project.requirements_files:
        asked = requirements_file.requirements
        yield from _unpinned(review, asked)
        yield from _builds(review, asked)
        for text, place in asked.unquoted:
            what = f"{text} has no quotes, so the shell takes the range for a redirect"
            why = "pip installs the newest release instead."
            subjects = (versions.name_in(text),)
            yield at(
                place, Finding("unquoted-range", WARNING, subjects, what, why, f"write {shlex.quote(text)}")
            )


def _is_pinned(requirement: Requirement) -> bool:
    url = requirement.parsed.url
    return (
        not urls.is_git(url) or bool(urls.split(url)[1])
        if url
        else ranges.has_cap(requirement.parsed.specifier)
    )


def _unpinned(review: Review, asked: RequirementSet) -> Iterator[Finding]:
    order = {requirement: number for number, requirement in enumerate([*asked.conditional, *asked.required])}
    last_pin = {
        requirement.name: order[requirement] for requirement in asked.required if _is_pinned(requirement)
    }
    by_line: dict[Place, list[str]] = defaultdict(list)
    for requirement in review.applying(asked.no_deps):
        if (
            requirement in order
            and not _is_pinned(requirement)
            and last_pin.get(requirement.name, -1) < order[requirement]
        ):
            by_line[asked.places[requirement]].append(requirement.name)
    for place, names in by_line.items():
        finding = Finding(
            "unpinned-no-deps",
            WARNING,
            tuple(names),
            f"--no-deps installs {listed(names)} with no pin",
            "pip takes the newest release, whatever the packages that use it accept.",
            "write " + " ".join(shlex.quote(_pin_for(review, name)) for name in names),
        )
        yield at(place, finding)


def _pin_for(review: Review, name: str) -> str:
    """The profile's window if that has a cap, or else the installed version."""
    window, package = review.case.goal.windows.get(name), review.case.snapshot.packages.get(name)
    wanted = versions.specifier(",".join(filter(None, [window.versions, window.tested])) if window else "")
    if ranges.has_cap(wanted):
        return name + versions.spelled(wanted)
    return f"{name}=={package.version if package and package.version else 'VERSION'}"


def _builds(review: Review, asked: RequirementSet) -> Iterator[Finding]:
    """Against the image's torch or, in an image without one, the profile's."""
    package, profile = review.case.snapshot.packages.get(TORCH), review.case.goal.profile
    build = review.case.build_of(package) if package else None
    if package and build and (build.cuda or build.label):
        release = package.version.partition("+")[0]
        label = "cu" + build.cuda.replace(".", "") if build.cuda else build.label
    elif not package and profile and profile.torch_install:
        release, _, label = profile.torch_install.partition("+")
    else:
        return
    torch = f"{TORCH} is {release}+{label}"
    for requirement in review.applying(asked.required):
        for extra in sorted(requirement.parsed.extras):
            match = _CUDA_EXTRA.search(extra)
            if match and (
                f"cu{match[1]}" != label
                or (match[2] and (int(match[2]), int(match[3])) != versions.numbers(release)[:2])
            ):
                finding = Finding(
                    "cuda-extra-mismatch",
                    WARNING,
                    (requirement.name, TORCH),
                    f"the extra {requirement.name}[{extra}] is for another build of torch: {torch}",
                    "It brings wheels for that build, so pip replaces torch or falls back to an old release.",
                    f"remove {extra} from the extras of {requirement.name}",
                )
                yield at(asked.places[requirement], finding)
    for other, place in asked.torch_builds:
        if other != label:
            what = f"this index serves {other} builds, but {torch}"
            why = "A torchvision or torchaudio from it may not load beside that torch."
            fix = f"change {other} to {label}"
            yield at(place, Finding("torch-index-mismatch", WARNING, (TORCH,), what, why, fix))
