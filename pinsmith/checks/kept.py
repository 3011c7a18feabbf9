"""What an install inside the job must keep: torch, its companions, and the repairs of this image.

A line that names another version of torch is the user's choice, and frees torch and its companions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.edit import Edit
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, REPLACES_TORCH, UNDOES_REPAIR, WARNING, Finding, is_waived
from pinsmith.image.snapshot import Package, Snapshot, VersionChange
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH, Companion, is_official


@dataclass(frozen=True)
class Limit:
    """The versions of one package that an install may leave behind."""

    name: str
    versions: str
    id: str  # of the finding for a line that asks for another

    def __str__(self) -> str:
        return self.name + self.versions


def repairs_between(before: Snapshot, after: Snapshot, case: Case) -> dict[str, VersionChange]:
    """Return the packages that an install moves, for the image to remember. torch has limits of its own."""
    moved = {}
    for name in sorted(before.packages.keys() & after.packages.keys()):
        old, new = before.packages[name], after.packages[name]
        is_torchs = name == TORCH or name in case.knowledge.torch.companions
        if (
            not is_torchs
            and old.parsed_version
            and new.parsed_version
            and old.public_version != new.public_version
        ):
            moved[name] = VersionChange(old.public_version, new.public_version)
    return moved


def limits(case: Case, asked: Sequence[Requirement]) -> dict[str, Limit]:
    """Return the limits, by package, for an install that asks for these requirements and constraints."""
    found = {}
    for limit in (*_of_repairs(case, asked), *_of_torch(case, asked)):
        is_overruled = limit.name in case.goal.overridden
        if not is_overruled and not is_waived(limit.id, [limit.name], case.goal.ignores):
            found[limit.name] = limit
    return found


def chooses_torch(case: Case, asked: Sequence[Requirement]) -> bool:
    """Return whether the install names another version of torch than the image has."""
    torch = case.snapshot.packages.get(TORCH)
    return any(_excludes(line, torch) for line in asked if line.name == TORCH)


def judge(case: Case, line: Requirement, limit: Limit, is_upgraded: bool) -> Finding | None:
    """Return an error if a line cannot work under its limit, or a warning if it asks for more in vain."""
    wanted = line.parsed.specifier
    if not versions.overlap(wanted, versions.specifier(limit.versions)):
        severity = ERROR
    elif is_upgraded and limit.id == UNDOES_REPAIR and _allows_old_version(case, line):
        severity = WARNING
    else:
        return None

    text = strip_credentials(line.text)
    packages = case.snapshot.packages
    if limit.id == REPLACES_TORCH:
        what = f"{text} is not built for the image's {packages[TORCH]}"
        why = "It would replace torch, or fail to load beside it."
        other_way = "name a version of torch in the same command"
    else:
        repair = case.snapshot.choices.repairs[line.name]
        upgrade = "an upgrade of " if severity == WARNING else ""
        what = f"{upgrade}{text} would undo a repair of this image"
        why = f"pinsmith changed {line.name} from {repair.before} to {repair.after}."
        if severity == WARNING:
            why += f" In a job of `run` or `require`, the install keeps {limit}."
        other_way = f"pass --ignore {limit.id}:{line.name}"
    fix = f"{Edit(str(line.origin), text, _within(line, limit))}; or {other_way}"
    return Finding(limit.id, severity, (line.name,), what, why, fix)


def _within(line: Requirement, limit: Limit) -> str:
    """Write the line with the limit in place of its own range."""
    extras = f"[{','.join(sorted(line.parsed.extras))}]" if line.parsed.extras else ""
    return line.parsed.name + extras + limit.versions


def _excludes(line: Requirement, package: Package | None) -> bool:
    if package is None or line.parsed.url:
        return True
    return not versions.satisfies(package.version, line.parsed.specifier)


def _of_torch(case: Case, asked: Sequence[Requirement]) -> Iterator[Limit]:
    torch = case.snapshot.packages.get(TORCH)
    if torch is None or torch.parsed_version is None or chooses_torch(case, asked):
        return
    # `torch==2.10.0` with another index may be meant to change the build, and only that.
    keeps_build = not any(versions.exact(line.parsed.specifier) for line in asked if line.name == TORCH)
    if keeps_build:
        yield Limit(TORCH, _exactly(torch), REPLACES_TORCH)
    for companion in case.knowledge.torch.companions.values():
        lines = [line for line in asked if line.name == companion.name]
        allowed = _companion_versions(case, companion, lines, keeps_build)
        if allowed:
            yield Limit(companion.name, allowed, REPLACES_TORCH)


def _companion_versions(
    case: Case, companion: Companion, lines: list[Requirement], keeps_build: bool
) -> str | None:
    """The installed version, while it suits torch and the lines. Otherwise those that go with torch."""
    if any(line.parsed.url for line in lines):
        return None
    torch = case.snapshot.packages[TORCH]
    package = case.snapshot.packages.get(companion.name)
    pairing = case.knowledge.torch.pairing(companion.name, torch.version) if is_official(torch) else None
    if package is None or package.parsed_version is None:
        is_unused = companion.optional_for and not lines  # whoever brings it in goes on without it
        return None if is_unused else pairing
    suits_torch = pairing is None or versions.within(package.version, pairing)
    if suits_torch and keeps_build and not any(_excludes(line, package) for line in lines):
        return _exactly(package)
    return pairing


def _exactly(package: Package) -> str:
    """`==2.10.0` would accept `2.10.0+cu130` too, which is another build."""
    operator = "==" if package.label else "==="
    return f"{operator}{package.parsed_version}"


def _of_repairs(case: Case, asked: Sequence[Requirement]) -> Iterator[Limit]:
    """A package may move on in the direction of its repair, but not back."""
    for name, repair in case.snapshot.choices.repairs.items():
        operator = "<=" if _went_back(repair) else ">="
        limit = Limit(name, operator + repair.after, UNDOES_REPAIR)
        package = case.snapshot.packages.get(name)
        if package is None or not versions.within(package.version, limit.versions):
            continue  # the user has changed it since
        if not any(_is_another_repair(case, line, limit) for line in asked if line.name == name):
            yield limit


def _is_another_repair(case: Case, line: Requirement, limit: Limit) -> bool:
    """Whether a line asks for a source or a release of its own, of which no fault is known."""
    if line.parsed.url:
        return True
    package = case.snapshot.packages[line.name]
    pinned = versions.exact(line.parsed.specifier)
    if pinned is None or versions.within(pinned, limit.versions):
        return False
    repair = case.snapshot.choices.repairs[line.name]
    short_of_old = f"<{repair.before}" if _went_back(repair) else f">{repair.before}"
    if not versions.within(pinned, short_of_old):
        return False
    other = replace(package, version=pinned, requires=None)
    snapshot = replace(case.snapshot, packages=case.snapshot.packages | {line.name: other})
    known = {finding.key for finding in gate.check(case).errors}
    return all(finding.key in known for finding in gate.check(replace(case, snapshot=snapshot)).errors)


def _allows_old_version(case: Case, line: Requirement) -> bool:
    """Whether an upgrade within the line's range leads back to the version that the repair took away."""
    repair = case.snapshot.choices.repairs[line.name]
    return _went_back(repair) and versions.satisfies(repair.before, line.parsed.specifier)


def _went_back(repair: VersionChange) -> bool:
    return versions.within(repair.after, f"<{repair.before}")
