"""One repair for all the project's broken uses, before the job starts.

1. Judge the uses. The caller has asked the real objects (session/real_objects.py).
2. Choose releases for all the uses together, from their source (release_choice.py).
3. Plan them, with wheels only. The releases of the project's own time come first, then the nearest ones.
4. Prove the plan in a copy of the image. If other packages must follow, the usual search finds them.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, cached_property
from glob import glob
from typing import NamedTuple

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.advice import advice
from pinsmith.base.errors import BadInput, PinsmithError
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed, normalise
from pinsmith.builds import reader
from pinsmith.checks.finding import ERROR, Finding, FindingKind
from pinsmith.deep import deep_check
from pinsmith.index.catalog import Release
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import planner
from pinsmith.planner.plan import Plan
from pinsmith.project.facts import Project
from pinsmith.project.lints import calls
from pinsmith.project.lints.review import Review
from pinsmith.project.lints.uses import Broken, Uses
from pinsmith.repair.model import Budget, Evidence, NoRepair, Repair
from pinsmith.repair.release_choice import Choice, ReleaseFinder
from pinsmith.repair.releases import nearest
from pinsmith.repair.repair import find_repair
from pinsmith.repair.trials import objection_to, with_wheels_only
from pinsmith.requirements import kinds
from pinsmith.requirements.model import RequirementSet
from pinsmith.session.context import Context
from pinsmith.source.reader import Answer

_BUDGET = Budget(timeout=300, trials=30, seconds=900)
_LISTS = ("*freeze*.txt", "*requirements*.txt", "*lock*.txt", "environment*.y*ml")
_INSTALLED = re.compile(r"Successfully installed ([\w .+!-]+)")
_SATISFIED = re.compile(r"Requirement already satisfied: ([\w.-]+)[^\n\"]*\((\d[\w.+!]*)\)")
_PIP_INSTALL = re.compile(r"pip3? install (.{1,2000})")
_PIN = re.compile(r"(?<![\w.-])([\w.-]+)(?:\[[\w,-]+\])?==(\d[\w.]*)")
_GIT_SECONDS = 10


class _Pin(NamedTuple):
    """What to ask of one package, and what to tell the user if it is taken."""

    requirement: Requirement
    note: str = ""


_Pins = dict[str, _Pin]  # by package


class OldCode:
    """The broken uses of one project. Those of a package that `base_plan` changes are not judged yet."""

    def __init__(self, context: Context, base_plan: Plan, session: IndexSession, progress: Progress) -> None:
        assert context.project
        self._context, self._project = context, context.project
        self._base_plan, self._session, self._progress = base_plan, session, progress
        review = self._review = Review(context.case, context.project)
        self._uses = Uses(review)
        self._plan = cache(self._make_plan)
        self._providers = review.providers
        self._changing = {change.name for change in base_plan.changes}
        self._errors: list[tuple[Broken, Finding]] = []
        for broken, finding in calls.findings(review, self._uses):
            is_error = finding.severity == ERROR and not finding.is_waived(context.case.goal.ignores)
            if is_error and broken.package.name not in self._changing:
                self._errors.append((broken, finding))
        # Torch stays, and so do the packages that are built for it.
        kept = context.case.knowledge.torch.family
        tree, installed = self._uses.reader.tree, self._uses.versions
        self._finder = ReleaseFinder(tree, installed, self._providers.installed_for, session, kept)

    @property
    def findings(self) -> list[Finding]:
        """The errors that need a repair."""
        return [finding for _, finding in self._errors]

    def repair(self) -> Repair | NoRepair:
        """Take steps 2 to 4. The image stays as it is."""
        broken = [each.site.use for each, _ in self._errors if not each.lookup.needs]
        with self._progress.working("Reading other releases"):
            choice = self._finder.choose(list(dict.fromkeys(broken)), self._working)
        for use, reason in choice.unfit.items():
            return self._no_repair(reason, use)

        refusals: dict[tuple[Requirement, ...], NoRepair] = {}
        with self._progress.working("Choosing releases"):
            attempts = list(self._attempts(choice))
        for pins in attempts:
            requirements = self._requirements(pins)
            if requirements in refusals:
                continue
            found = self._prove(requirements, [pin.note for pin in pins.values() if pin.note])
            if isinstance(found, Repair):
                return found
            refusals[requirements] = found
        last = list(refusals.values())[-1]
        return self._no_repair(last.reason, other=last)

    @property
    def _wanted(self) -> list[Use]:
        return list(dict.fromkeys([*(broken.site.use for broken, _ in self._errors), *self._working]))

    @cached_property
    def _working(self) -> list[Use]:
        """The other uses that the job reaches, and that must work afterwards."""
        missing = {broken.lookup.missing for broken, _ in self._errors} - {""}
        uses = [
            each.site.use for each in self._uses.broken if each.is_reached and each.lookup.missing in missing
        ]
        for use, lookup in self._project.answers.items():
            sites = self._uses.all_sites(use)
            is_reached = any(not self._uses.reach_of(script, site).branch for script, site in sites)
            if lookup.answer is Answer.YES and is_reached:
                uses.append(use)
        return list(dict.fromkeys(uses))

    def _attempts(self, choice: Choice) -> Iterator[_Pins]:
        """Step 3. The last attempt has ranges, which let uv go on to releases that fit other packages."""
        origins = {name: self._origin(use) for name, use in choice.reasons.items()}
        releases = dict(choice.releases)
        closest = {name: _exactly(release, origins[name]) for name, release in releases.items()}
        dated = dict(closest)
        for name, release in choice.releases.items():
            older, source = self._of_its_time(release, choice)
            found = self._first_with_wheels(older, release, dated) if older else None
            if older and found and self._fits({**releases, name: found}):
                note = f"{name} {older.version} is {source}."
                if found != older:
                    note += f" The first after it that suits this image is {found.version}."
                dated[name], releases[name] = _exactly(found, origins[name], note), found
        yield dated | self._ties(releases)
        yield closest | self._ties(choice.releases)
        yield closest
        yield {
            name: _Pin(Requirement(self._finder.requirement(release), origins[name]))
            for name, release in choice.releases.items()
        }

    def _of_its_time(self, fitting: Release, choice: Choice) -> tuple[Release | None, str]:
        """Return an older release that the project was written for, and how that is known."""
        name = fitting.name
        releases = self._session.catalog.releases(name) or self._session.catalog.installable(name)
        stated = _stated_versions(self._project).get(name)
        if stated:
            version, path = stated
            found = next((each for each in releases if each.version == versions.version(version)), None)
            source = f"the release that {path} names"
        else:
            path = self._uses.sites[choice.reasons[name]][0][0].path
            day = _day_of(path)
            found = next((each for each in reversed(releases) if _is_out_by(each, day)), None)
            source = f"the release of {day}, when {path} was last committed"
        if found and self._finder.goes_back(fitting) and found.version < fitting.version:
            return found, source
        return None, ""

    def _first_with_wheels(self, older: Release, newer: Release, pins: _Pins) -> Release | None:
        """An old release often needs a compiled package that has no wheel for this Python."""
        name, origin = older.name, pins[older.name].requirement.origin
        releases = self._session.catalog.installable(name)
        between = {each.version: each for each in releases if older.version <= each.version < newer.version}

        def has_plan(version: Version) -> bool:
            requirements = self._requirements(pins | {name: _exactly(between[version], origin)})
            plan = self._plan(requirements)
            if isinstance(plan, NoRepair):
                return False
            # The project was not written for a stand-in, so that must not bring a known break.
            has_break = any(
                each.kind is FindingKind.RULE and name in each.subjects for each in plan.report.warnings
            )
            return version == older.version or not has_break

        ordered = list(between)
        first = nearest(ordered, has_plan, ordered[:1] + ordered[1:][-1:])
        return between[first] if first else None

    def _ties(self, releases: dict[str, Release]) -> _Pins:
        """Keep a library that an old release builds on in the major version of that release's day.

        The old release uses that library as the project does, and may fail only in the middle of the job.
        """
        case = self._context.case
        pins = {}
        tied = case.knowledge.libraries.libraries.keys() & self._uses.versions.keys()
        for old in releases.values():
            if old.name not in tied or not self._finder.goes_back(old):
                continue
            for name in sorted(tied & {each.name for each in case.graph.dependencies(old.name)}):
                version = releases[name].version if name in releases else self._finder.version_of(name)
                last = self._last_of_major(name, old.day)
                if last and last.version.major < version.major and self._fits({**releases, name: last}):
                    pins[name] = _exactly(last, Origin(OriginKind.PROJECT, f"the age of {old.pin}"))
        return pins

    def _last_of_major(self, name: str, day: date | None) -> Release | None:
        then = self._newest(name, lambda release: _is_out_by(release, day))
        if then is None:
            return None
        return self._newest(name, lambda release: release.version.major == then.version.major)

    def _newest(self, name: str, is_wanted: Callable[[Release], bool]) -> Release | None:
        return next(filter(is_wanted, reversed(self._session.catalog.installable(name))), None)

    def _fits(self, releases: dict[str, Release]) -> bool:
        return all(self._finder.answer(use, releases) is not Answer.NO for use in self._wanted)

    def _requirements(self, pins: _Pins) -> tuple[Requirement, ...]:
        """The pins, and the packages from which a library takes a name."""
        requirements = [pin.requirement for pin in pins.values()]
        for broken, finding in self._errors:
            needed = broken.lookup.needs and self._providers.requirement_for(
                broken.lookup.needs, _place(finding)
            )
            if needed and all(needed.name != each.name for each in requirements):
                requirements.append(needed)
        return tuple(requirements)

    def _context_with(self, requirements: tuple[Requirement, ...]) -> Context:
        case = self._context.case
        goal = replace(case.goal, implied=(*case.goal.implied, *requirements))
        return replace(self._context, case=replace(case, goal=goal))

    def _make_plan(self, requirements: tuple[Requirement, ...]) -> Plan | NoRepair:
        if not requirements:
            return self._base_plan
        fix = Fix(install=tuple(requirement.text for requirement in requirements))
        needs = f"that needs {listed(fix.install)}"
        session = with_wheels_only(self._session, self._base_plan)
        try:
            plan = planner.plan(self._context_with(requirements).case, session)
        except PinsmithError as error:
            return NoRepair(f"{needs}, and {error.message.rstrip('.')}", error.advice)
        objection = objection_to(plan, fix, self._base_plan)
        return NoRepair(f"{needs}, but {objection}") if objection else plan

    def _prove(self, requirements: tuple[Requirement, ...], notes: list[str]) -> Repair | NoRepair:
        """Step 4. With no requirements, the source could not tell, and the usual search does it all."""
        plan = self._plan(requirements)
        if isinstance(plan, NoRepair):
            return plan
        context = self._context_with(requirements)
        case, scratch = context.case, self._session.resolver.scratch
        code = deep_check.script_for_uses(
            case, context.has_gpu_now(), context.project_root, self._wanted, scratch
        )
        found = find_repair(
            context, self._session, Evidence(code=code, base_plan=plan), _BUDGET, self._progress
        )

        fix = Fix(install=tuple(requirement.text for requirement in requirements))
        if isinstance(found, Repair):
            plan, case = found.plan, found.case
            fix = replace(found.fix, install=(*fix.install, *found.fix.install))
        elif not found.passes or not requirements:
            return found
        moved = [plan.predicted.packages.get(versions.name_in(text)) for text in fix.install]
        description = listed(dict.fromkeys(str(package) for package in moved if package)) or str(fix)
        checked = f"With {description}, {counted(len(self._wanted), 'use')} of libraries passed in a copy."
        note = " ".join([*notes, checked, "Names and arguments were checked, not behaviour."])
        cause = self._cause(self._errors[0][0].site.use)
        return Repair(plan, fix, case, cause, description, is_proven=True, note=note)

    def _origin(self, use: Use) -> Origin:
        name = ".".join(use.name.split(".")[-2:])  # the last part alone may be a common word, such as `float`
        word = f"{use.word}=" if use.kind is UseKind.KEYWORD else use.word or name
        return Origin(OriginKind.PROJECT, f"{word} at {self._uses.sites[use][0][1].place}")

    def _cause(self, use: Use) -> str:
        for broken, finding in self._errors:
            if broken.site.use == use:
                return f"{_place(finding)}: {finding.what}"
        return f"{self._uses.sites[use][0][1].place} uses {use.name}"

    def _no_repair(self, reason: str, use: Use | None = None, other: NoRepair | None = None) -> NoRepair:
        """Say why, and give the rewrite as the way out."""
        broken, finding = next((each for each in self._errors if each[0].site.use == use), self._errors[0])
        rewrite = calls.described(self._review, self._uses, broken)[2]
        rewrite = f"In the code: {rewrite}" + ("" if rewrite.endswith("?") else ".")
        waiver = f" To go on anyway, pass --ignore {finding.id}."
        hint = advice(rewrite, " ", other.hint, waiver) if other and other.hint else rewrite + waiver
        return NoRepair(
            f"{self._cause(use or broken.site.use)}; {reason}", hint, other.edits if other else ()
        )


def _exactly(release: Release, origin: Origin, note: str = "") -> _Pin:
    return _Pin(Requirement(f"{release.name}=={release.version}", origin), note)


def _is_out_by(release: Release, day: date | None) -> bool:
    return day is not None and release.day is not None and release.day <= day


def _place(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}"


# What a project was written for: the releases in a freeze, a lock or a notebook's output, and its day.


def _stated_versions(project: Project) -> dict[str, tuple[str, str]]:
    """Return the exact version that the project's files give for each package, with the file that does."""
    found: dict[str, tuple[str, str]] = {}
    for pattern in (*_LISTS, *kinds.LOCKS):
        for name in sorted(glob(pattern, root_dir=project.root)):
            path = os.path.normpath(os.path.join(project.root, name))
            found |= {package: (version, path) for package, version in _pins_in(path).items()}
    for script in project.entries:
        # A notebook that was saved as a script often still lies beside it.
        for path in (script, f"{os.path.splitext(script)[0]}.ipynb"):
            found |= {package: (version, path) for package, version in _said_of_pip(path).items()}
    return found


def _day_of(path: str) -> date | None:
    """Return the day of the last commit that changed a file. None if git does not know the file."""
    folder, name = os.path.split(os.path.abspath(path))
    command = ["git", "--literal-pathspecs", "log", "-1", "--no-show-signature", "--format=%as", "--", name]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        )
        return date.fromisoformat(done.stdout.decode().strip())
    return None


def _pins_in(path: str) -> dict[str, str]:
    asked = RequirementSet()
    if os.path.isfile(path):
        with suppress(BadInput):
            reader.read_file(path, asked)
    pins = [(each.name, versions.exact(each.parsed.specifier)) for each in asked.required]
    return {name: version for name, version in pins if version}


def _said_of_pip(path: str) -> dict[str, str]:
    """The pins of a `pip install`, even in a comment, and what pip printed into a notebook."""
    text = ""
    if os.path.isfile(path):
        with suppress(BadInput):
            text = kinds.read(path)
    commands = " ".join(_PIP_INSTALL.findall(text))
    pins = {
        normalise(name): version for name, version in (*_PIN.findall(commands), *_SATISFIED.findall(text))
    }
    for word in " ".join(_INSTALLED.findall(text)).split():
        name, _, version = word.rpartition("-")
        pins[normalise(name)] = version
    return pins
