"""The changes to a Build that might clear a finding. None of them is known to work until it is replayed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.edit import Edit
from pinsmith.base.place import Place
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Build, Install, Line, LineKind
from pinsmith.checks import declared, windows
from pinsmith.checks.finding import Finding
from pinsmith.commands.preflight import replay
from pinsmith.commands.preflight.assessment import Assessment
from pinsmith.commands.preflight.findings import OLD_LIBRARY, ImageJudge
from pinsmith.commands.preflight.resolution import Chosen
from pinsmith.image.snapshot import Snapshot
from pinsmith.index.catalog import Release
from pinsmith.knowledge.job import Use
from pinsmith.knowledge.requirement import Origin
from pinsmith.knowledge.torch import TORCH
from pinsmith.repair.release_choice import ReleaseFinder
from pinsmith.repair.releases import series
from pinsmith.requirements import editor, kinds

_MOST_SUSPECTS = 4
_MOST_PYTHONS = 4
_ABOUT_PYTHON = (
    faults.NO_SOLUTION,
    faults.SOURCE_BUILD,
    faults.WRONG_WHEEL,
    replay.PROJECT_PYTHON,
    windows.WRONG_PYTHON,
)
_NOT_ABOUT_VERSIONS = (
    faults.MISSING_FILE,
    faults.MISSING_TOOL,
    faults.INVALID_LINE,
    faults.REFUSED_INSTALL,
    faults.SPACE_SETTING,
)
_SERIES = re.compile(r"==(0\.\d+|\d+)\.[\w.]+")


@dataclass(frozen=True)
class LineChange:
    """One line that is replaced or added."""

    install: Install
    old: Line | None
    new: Line
    limit: str = ""  # what it adds to the user's line, if it takes nothing away
    is_pin: bool = False  # the user is told the version that the replay gets

    @property
    def file(self) -> str:
        """The file that has the line, or is to get it. It is empty for a line of a command."""
        return self.old.place.file if self.old else self.install.file

    def edit(self, image: Snapshot) -> Edit:
        """Return what the user has to write."""
        if self.old is None:
            return Edit(self._place_to_add, "", self.new.text)
        package = image.packages.get(self.new.name)
        version = package.version if package else ""
        if self.old.kind is LineKind.SDK:
            before = str(self.old.parsed.specifier).removeprefix("==")
            place = str(self.old.place) if before else self.old.place.file
            return Edit(place, before and f"sdk_version: {before}", version and f"sdk_version: {version}")
        text = self.new.with_range(f"=={version}") if self.is_pin and version else self.new.text
        return Edit(str(self.old.place), self.old.text, text)

    @property
    def _place_to_add(self) -> str:
        if os.path.basename(self.install.file) == kinds.UV_LOCK:
            return "the project, with `uv add`"
        if not self.install.lines:
            return self.install.file or "what the project installs"
        return self.install.file or f"the install at {self.install.place}"


class Variant(NamedTuple):
    """A changed Build. A change that is no line of requirements is given in words."""

    build: Build
    changes: tuple[LineChange | str, ...] = ()
    removes: str = ""  # the package whose line it takes out

    def after(self, earlier: Variant) -> Variant:
        """Join two variants, of which this one builds on the other. A line that both change is named once."""
        changes = list(earlier.changes)
        for change in self.changes:
            for other in changes:
                if (
                    isinstance(change, LineChange)
                    and isinstance(other, LineChange)
                    and other.new == change.old
                ):
                    changes.remove(other)
                    limit = change.new.text if change.limit and other.limit else ""
                    change = replace(change, old=other.old, limit=limit, is_pin=change.is_pin or other.is_pin)
                    break
            changes.append(change)
        return Variant(self.build, tuple(changes))


def may_clear(finding: Finding) -> bool:
    """Return whether some change of versions might clear a finding."""
    return finding.id not in _NOT_ABOUT_VERSIONS


def for_finding(assessment: Assessment, finding: Finding, may_change_python: bool) -> Iterator[Variant]:
    """Yield what might clear a finding, the least harmful first."""
    build, judge = assessment.build, assessment.judge
    if finding.id == faults.NO_SOLUTION:
        yield from _loosening(build, assessment.prediction.blamed)
        yield from _removing(build, assessment.prediction.blamed)
    elif finding.id in (faults.SOURCE_BUILD, faults.BUILD_IMPORT):
        yield from _for_source_build(assessment, finding.subjects[0])
    elif judge and may_clear(finding):
        later = []
        for requirements in _wanted_by(judge, finding):  # one by one, since the next may take long to find
            variant = _requiring(build, requirements)
            if _only_adds(variant):
                yield variant
            else:
                later.append(variant)
        yield from later
    rule = judge.rule_of(finding) if judge else None
    if may_change_python and (finding.id in _ABOUT_PYTHON or (rule and rule.python)):
        yield from _other_pythons(assessment)


def _only_adds(variant: Variant) -> bool:
    """Return whether every line of the user's still holds."""
    return all(isinstance(change, LineChange) and change.limit for change in variant.changes)


def _loosening(build: Build, blamed: list[Line]) -> Iterator[Variant]:
    """First within the same series of releases, which is the least likely to break the code."""
    for line in _suspects(blamed):
        pinned = _SERIES.fullmatch(str(line.parsed.specifier))
        if pinned:
            yield _replacing(build, line, line.with_range(f"=={pinned[1]}.*"), is_pin=True)
        yield _replacing(build, line, line.with_range(""), is_pin=True)


def _removing(build: Build, blamed: list[Line]) -> Iterator[Variant]:
    """A line that fails by itself is often what a freeze on another system left behind."""
    if len(blamed) != 1 or blamed[0].kind is not LineKind.WRITTEN:
        return
    line, installs = blamed[0], []
    for install in build.installs:
        installs.append(replace(install, lines=tuple(each for each in install.lines if each != line)))
    removal = Edit(str(line.place), line.text, "")
    yield Variant(replace(build, installs=installs), (f"{removal} if the job does not need it",), line.name)


def is_harmful(variant: Variant, after: Assessment) -> bool:
    """Return whether a variant takes away what the job needs, or gets a release that only holds a name."""
    if any(variant.removes in finding.subjects for finding in after.troubles.values()):
        return True
    for change in variant.changes:
        if isinstance(change, LineChange) and change.old and change.is_pin:
            package = after.prediction.snapshot.packages.get(change.new.name)
            if package and package.version.startswith("0.0.") and "==0." not in change.old.text:
                return True
    return False


def _suspects(blamed: list[Line]) -> list[Line]:
    """A new SDK may break the app, so it comes last. That is unless a line asks for that very package."""
    written = [line for line in blamed if line.kind is LineKind.WRITTEN and line.parsed.specifier]
    sdks = [line for line in blamed if line.kind is LineKind.SDK and line.parsed.specifier]
    if any(sdk.name == line.name for sdk in sdks for line in written):
        return [*sdks, *written][:_MOST_SUSPECTS]
    return [*written, *sdks][:_MOST_SUSPECTS]


def _replacing(build: Build, line: Line, text: str, limit: str = "", is_pin: bool = False) -> Variant:
    new = replace(line, text=text)

    def replaced(lines: tuple[Line, ...]) -> tuple[Line, ...]:
        return tuple(new if each == line else each for each in lines)

    installs = []
    for install in build.installs:
        installs.append(
            replace(install, lines=replaced(install.lines), constraints=replaced(install.constraints))
        )
    own = next(install for install in build.installs if line in (*install.lines, *install.constraints))
    return Variant(replace(build, installs=installs), (LineChange(own, line, new, limit, is_pin),))


def _for_source_build(assessment: Assessment, name: str) -> Iterator[Variant]:
    build, prediction = assessment.build, assessment.prediction
    install = prediction.stopped_at
    if install is None:
        return
    own = [line for line in install.lines if line.name == name]
    if own and _can_be_built_afterwards(assessment, install, name):
        yield _built_afterwards(build, install, own[0])
    requirers = set()
    for package in prediction.snapshot.packages.values():
        if name in map(versions.name_in, package.requires or ()):
            requirers.add(package.name)
    yield from _loosening(build, own or [line for line in install.lines if line.name in requirers])


def _can_be_built_afterwards(assessment: Assessment, install: Install, name: str) -> bool:
    """Whether its setup.py imports something that the image will have. A platform runs no second command."""
    sdist = assessment.prediction.chosen[name].sdist
    if sdist is None or assessment.build.base.platform or install.unisolated:
        return False
    return not assessment.prediction.snapshot.packages.keys().isdisjoint(sdist.setup_imports)


def _built_afterwards(build: Build, install: Install, line: Line) -> Variant:
    first = replace(install, lines=tuple(each for each in install.lines if each != line))
    second = replace(install, lines=(line,), unisolated=frozenset([EVERYTHING]))
    position = build.installs.index(install)
    installs = [*build.installs[:position], first, second, *build.installs[position + 1 :]]
    tool = "uv pip" if install.is_uv else "pip"
    command = f"{tool} install --no-build-isolation '{line.text}'"
    removal = Edit(str(line.place), line.text, "")
    return Variant(
        replace(build, installs=installs), (f"{removal}, and then run `{command}` or use a prebuilt wheel",)
    )


def _wanted_by(judge: ImageJudge, finding: Finding) -> Iterator[tuple[str, ...]]:
    """Yield each set of requirements that may clear the finding."""
    case, name = judge.case, finding.subjects[0]
    if finding.id in (declared.CONFLICT, declared.MISSING) and finding.subjects[1:]:
        limits = [str(each.versions) for each in case.job_dependencies if each.name == name and each.versions]
        yield (name + versions.spelled(versions.specifier(",".join(limits))),)
        yield finding.subjects[1:2]
    elif finding.id == OLD_LIBRARY:
        yield from _for_old_library(judge, finding)
    elif judge.broken_at(finding):
        yield from _for_uses(judge, finding)
    elif finding.fixes:
        yield from (fix.install for fix in finding.fixes if fix.install and not (fix.remove or fix.env))
    elif name == TORCH and case.platform and case.platform.torch:
        yield (TORCH + case.platform.torch,)
    else:
        yield from ((each.text,) for each in case.asked if each.name == name)
        if name in case.goal.windows:
            yield (name + case.goal.windows[name].versions,)


def _for_uses(judge: ImageJudge, finding: Finding) -> Iterator[tuple[str, ...]]:
    """One release for all the broken uses of the package, or else for those of this line."""
    here, name = judge.broken_at(finding), finding.subjects[0]
    if here[0].lookup.needs:
        # A module's name is no proof of a package's, so only one that the table lists is added.
        listed = judge.start.knowledge.modules.distribution_of(here[0].lookup.needs)
        if listed:
            yield (listed,)
        return
    together = [each for each in judge.uses.broken if each.package.name == name and each.is_reached]
    wanted = [each.site.use for each in (*here, *together) if not each.lookup.needs]
    known = [judge.start.knowledge.libraries.change_for(use, judge.uses.versions) for use in wanted]
    if all(known):  # that spares reading the releases
        yield tuple(dict.fromkeys(change.pin for change in known if change))
    yield from _fitting(judge, name, wanted)


def _for_old_library(judge: ImageJudge, finding: Finding) -> Iterator[tuple[str, ...]]:
    """Take the dependency back to where it has the name. Or else let the library go on."""
    requirer, provider = finding.subjects
    uses = [each.use for each in judge.load_failures if (each.requirer, each.provider) == finding.subjects]
    dropped = tables.dropped_modules().get(uses[0].top)
    if dropped:
        yield (dropped,)
    else:
        yield from _fitting(judge, provider, uses)
        yield from _of_its_day(judge.prediction.chosen[requirer], provider)
    yield (requirer,)


def _of_its_day(library: Chosen, name: str) -> Iterator[tuple[str, ...]]:
    """Yield a dependency's series, and its release, as the library came out. Strides can miss them."""
    day, releases = library.pin.wheels[0].uploaded, library.session.catalog.installable(name)
    earlier = [each for each in releases if day and each.uploaded and each.uploaded <= day]
    if earlier:
        same_series = [each for each in releases if series(each.version) == series(earlier[-1].version)]
        yield from dict.fromkeys((_cap(last, releases),) for last in (same_series[-1], earlier[-1]))


def _fitting(judge: ImageJudge, name: str, wanted: list[Use]) -> Iterator[tuple[str, ...]]:
    """Yield the ranges in which these uses of a package work, if there are any."""
    chosen, uses = judge.prediction.chosen.get(name), judge.uses
    if chosen is None:
        return

    def package_of(dotted: str) -> str | None:
        package = uses.package_of(dotted)
        return package.name if package else None

    finder = ReleaseFinder(uses.reader.tree, uses.versions, package_of, chosen.session, may_add=True)
    limits = []
    for release in finder.choose(list(dict.fromkeys(wanted))).releases.values():
        if finder.goes_back(release):
            limits.append(_cap(release, chosen.session.catalog.installable(release.name)))
        else:
            limits.append(finder.requirement(release))
    if limits:
        yield tuple(limits)


def _cap(last: Release, releases: Iterable[Release]) -> str:
    """Write the range that ends with this release as a person would: `<1` rather than `<=0.3.30`."""
    later = [each.version for each in releases if each.version > last.version]
    if later and later[0].major > last.version.major:
        return f"{last.name}<{later[0].major}"
    if later and later[0].minor > last.version.minor:
        return f"{last.name}<{later[0].major}.{later[0].minor}"
    return f"{last.name}<={last.version}"


def _requiring(build: Build, requirements: tuple[str, ...]) -> Variant:
    variant = Variant(build)
    for text in requirements:
        variant = _with_requirement(variant.build, text).after(variant)
    return variant


def _with_requirement(build: Build, text: str) -> Variant:
    """Change the package's line in the last install, or add a line to that install."""
    usable = [
        each for each in build.installs if (each.lines or each.file) and not (each.no_deps or each.is_conda)
    ]
    if not usable:
        empty = Install(Place(build.title, 1))
        build = replace(build, installs=[*build.installs, empty])
        usable = [empty]
    last = usable[-1]
    for line in reversed(last.lines):
        if line.name == versions.name_in(text) and line.kind is not LineKind.PLATFORM:
            return _with_range(build, line, Line(text, Origin.at(line.place)))
    new = Line(text, Origin.at(last.place))
    longer = replace(last, lines=(*last.lines, new))
    installs = [longer if each is last else each for each in build.installs]
    return Variant(replace(build, installs=installs), (LineChange(last, None, new, limit=text),))


def _with_range(build: Build, line: Line, wanted: Line) -> Variant:
    """Narrow the line if it leaves room. Otherwise replace its range; a line that was a pin stays one."""
    old, new = line.parsed.specifier, wanted.parsed.specifier
    is_pin = line.kind is LineKind.SDK or any(clause.operator in ("==", "===") for clause in old)
    if new and not (is_pin or line.parsed.url or wanted.parsed.extras) and versions.overlap(old, new):
        with suppress(editor.CannotEdit):
            narrowed = editor.with_line(line.text, wanted.parsed, lambda _: True)
            return _replacing(build, line, narrowed, limit=wanted.text)
    return _replacing(build, line, line.with_range(versions.spelled(new)), is_pin=is_pin or not new)


def _other_pythons(assessment: Assessment) -> Iterator[Variant]:
    build, own = assessment.build, versions.numbers(assessment.python)[1]
    if build.base.packages and not build.base.is_complete:
        return  # such an image comes with one Python only
    others = [python for python in tables.likely_pythons() if versions.numbers(python)[1] != own]
    others.sort(key=lambda python: abs(versions.numbers(python)[1] - own))
    for python in others[:_MOST_PYTHONS]:
        yield Variant(build.on_python(python), (build.python_edit.format(python=python),))
