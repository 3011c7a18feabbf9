"""From borrowings that go unmet to proposed rules with exact boundaries."""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from packaging.specifiers import SpecifierSet

from pinsmith.base.versions import name_in, requirement
from tools.mine.shelf import Release
from tools.mine.survey import Borrowing, Survey

Run = tuple[Release, ...]  # releases of one package that follow one another


@dataclass(frozen=True)
class Break:
    """Each release in `requirers` imports something that each in `lackers` does not have."""

    requirers: tuple[Release, ...]
    lackers: tuple[Release, ...]
    on_import: bool
    paths: tuple[str, ...]
    errors: tuple[str, ...]


def find(
    survey: Survey, releases: Mapping[str, Sequence[Release]], requirer: str, skip: tuple[str, ...] = ()
) -> list[Break]:
    """Return the breaks of `requirer` between releases whose declared ranges accept each other."""
    providers = {name.replace("-", "_"): name for name in releases if name != requirer}
    asked: dict[tuple[str, str, bool], dict[Release, Borrowing]] = defaultdict(dict)
    for release in releases[requirer]:
        for borrowing in survey.borrowings(release, providers, skip):
            asked[borrowing.module, borrowing.name, borrowing.on_import].setdefault(release, borrowing)

    # Imports that fail for the same releases make one break. Each adds its file and its error.
    grouped: dict[tuple[Run, Run, bool], set[tuple[str, str]]] = defaultdict(set)
    for (module, name, on_import), borrowings in asked.items():
        provider = releases[providers[module.partition(".")[0]]]
        errors = _errors(survey, provider, module, name)
        if len(errors) == len(provider):
            continue  # never there: dead code, or made at run time
        for requirers, lackers in product(runs(releases[requirer], borrowings), runs(provider, errors)):
            if _can_be_installed_together(requirers, lackers):
                path = borrowings[requirers[-1]].path
                grouped[requirers, lackers, on_import].update((path, errors[lacker]) for lacker in lackers)
    return [_break(*key, failures) for key, failures in grouped.items()]


def _errors(survey: Survey, provider: Sequence[Release], module: str, name: str) -> dict[Release, str]:
    """Map each release that lacks the name to the error that importing it gives."""
    errors = {}
    for release in provider:
        error = survey.lack(release, module, name)
        if error:
            errors[release] = error
    return errors


def _can_be_installed_together(requirers: Run, lackers: Run) -> bool:
    return any(_accepts(one, other) and _accepts(other, one) for one, other in product(requirers, lackers))


def _break(requirers: Run, lackers: Run, on_import: bool, failures: set[tuple[str, str]]) -> Break:
    paths = sorted({path for path, _ in failures})
    errors = sorted({error for _, error in failures})
    return Break(requirers, lackers, on_import, tuple(paths), tuple(errors))


def runs(releases: Sequence[Release], chosen: Collection[Release]) -> Iterator[Run]:
    """Yield each group of chosen releases that follow one another."""
    return (tuple(run) for inside, run in groupby(releases, key=chosen.__contains__) if inside)


def span(run: Sequence[Release], releases: Sequence[Release]) -> str:
    """The run as a range. It starts at the oldest release that was read, and is open past the newest."""
    after = releases.index(run[-1]) + 1
    return f">={run[0].version}" + (f",<{releases[after].version}" if after < len(releases) else "")


def proposal(found: Break, releases: Mapping[str, Sequence[Release]]) -> str:
    """A rule for a maintainer to name, word and prove."""
    when, fixes = [], []
    for run in (found.requirers, found.lackers):
        name, every = run[0].name, releases[run[0].name]
        when.append(name + span(run, every))
        fixes += [[f"{name}>={every[every.index(run[-1]) + 1].version}"]] if run[-1] is not every[-1] else []
        fixes += [[f"{name}<{run[0].version}"]] if run[0] is not every[0] else []
    requirer, lacker = found.requirers[0], found.lackers[0]
    fields = {
        "id": f"{requirer.name}-{lacker.name}-{zlib.crc32(repr((when, found.paths)).encode()):08x}",
        "when": when,
        "severity": "error" if found.on_import else "warning",
        "breaks": f"{requirer.name if found.on_import else ', '.join(found.paths)} fails to import.",
        "symptom": found.errors,
        "fixes": sorted(fixes, key=lambda fix: "<" in fix[0]),
        "source": f"{requirer.name} {found.requirers[-1].version} wheel: {found.paths[0]}",
        "known": "wheels",
    }
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def _accepts(release: Release, other: Release) -> bool:
    """A range that only an extra declares binds nobody."""
    ranges = SpecifierSet()
    for text in release.requires:
        if name_in(text) == other.name and "extra" not in text and (parsed := requirement(text)):
            ranges &= parsed.specifier
    return other.version in ranges
