"""The findings of a predicted image.

1. Run the ordinary checks on it. The libraries' source is that of its wheels.
2. Drop what is not the project's, and make a note of what is optional.
3. Lower to a warning each error that rests on something unknown.
4. Give each finding a line, and show a cause that many lines share only once.

The findings of an install that fails are made in replay.py.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pinsmith.base import versions
from pinsmith.base.advice import Command
from pinsmith.base.place import Place
from pinsmith.base.text import counted, listed
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Build, LineKind
from pinsmith.checks import declared, gate, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, FindingKind, Report, Skipped, installing
from pinsmith.commands.preflight import replay
from pinsmith.commands.preflight.job import Code
from pinsmith.commands.preflight.old_libraries import LoadFailure, OldLibraries
from pinsmith.commands.preflight.replay import PredictedImage
from pinsmith.commands.preflight.resolution import Resolvers
from pinsmith.commands.preflight.wheels import Provider, Wheels
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.modules import with_parents
from pinsmith.knowledge.rules import Rule
from pinsmith.project import project_check, run_order
from pinsmith.project.facts import Project
from pinsmith.project.lints import calls, imports, options
from pinsmith.project.lints.review import Review
from pinsmith.project.lints.uses import Broken, Uses
from pinsmith.project.script import CERTAIN, Import
from pinsmith.requirements.model import RequirementSet
from pinsmith.session import job
from pinsmith.source.reader import Answer

OLD_LIBRARY = "old-library"
OUTSIDE_THE_JOB = "outside-the-job"
_ABOUT_ABSENCE = (imports.MISSING_IMPORT, declared.MISSING, windows.UNMET, options.UNMET_OPTION)
_ABOUT_THE_FILE = ("syntax-error", "unreadable-file")
_SAYS_NOTHING = ("host", "project", "declared-requirements", "windows")  # skipped for every predicted image
_NEWER_STANDARD = ("tomllib", "annotationlib", "compression")  # pinsmith's own Python may lack these
_NOT_STARTED = "Nothing says that this file is started."


@dataclass
class ImageJudge:
    """One project in one predicted image. `start` has the user's goal and the knowledge."""

    build: Build
    prediction: PredictedImage
    code: Code
    start: Case
    resolvers: Resolvers

    def outcomes(self) -> list[Finding | Skipped]:
        """Return the findings, each with a file and a line, and what could not be checked."""
        findings = [self.placed(self.weighed(finding)) for finding in self._relevant]
        skipped = [each for each in self._report.skipped if each.check not in _SAYS_NOTHING]
        for_the_base = [each.subjects[0] for each in self._report.findings if self._is_for_the_base(each)]
        if for_the_base:
            reason = f"the profile needs {listed(for_the_base)}, which no line installs"
            skipped.append(Skipped(declared.MISSING, reason))
        return [*_each_cause_once(findings), *skipped]

    @cached_property
    def doubts(self) -> list[Finding]:
        """The warnings that one more line would settle: of an absent package, or of an unsure rule."""
        found = []
        for finding in self._relevant:
            is_lowered = finding.severity == ERROR and self.weighed(finding).severity == WARNING
            is_unproven = finding.kind is FindingKind.RULE and finding.may_still_run
            if is_unproven or (is_lowered and self.absent_in(finding)):
                found.append(finding)
        return found

    def unchecked(self) -> Iterator[str]:
        """Yield what stands between "no error" and "ok"."""
        if not self.project.scripts:
            yield "any import, since no code of the job was found"
        absent = []
        for statement in self._certain_imports:
            is_optional = statement.place.file in self.code.optional_files
            if statement.module in (self.project.absent or ()) and not is_optional:
                absent.append(statement.top)
        for finding in self.doubts:
            if finding.id != imports.MISSING_IMPORT:
                absent += self.absent_in(finding)
        if absent:
            yield f"{listed(dict.fromkeys(absent))}, which no line is seen to install"
        unread = [name for name in sorted(self.case.job.packages) if self._is_unread(name)]
        if unread:
            yield f"{listed(unread)}, whose files could not be read"
        for each in (*self.doubts, *self.prediction.outcomes):
            if isinstance(each, Finding) and self._may_stop_the_job(each):
                yield f"whether {each.id} comes true for {each.subjects[0]}"
        lines = [f"{each.file}:{each.line}" for each in self._relevant if self._fails_if_reached(each)]
        if lines:
            yield f"whether the job reaches {listed(lines, 3)}"
        for path in self._scripts_that_install:
            yield f"the calls in {path}, which installs packages as it runs"
        unknowns = {self.build.unknown_behind(name) for name in self.case.closure}
        yield from sorted(str(unknown) for unknown in unknowns if unknown)
        yield from (each.file for each in self._relevant if each.id in _ABOUT_THE_FILE and each.file)

    @property
    def _scripts_that_install(self) -> list[str]:
        return [path for path, script in self.project.scripts.items() if script.installs]

    def _fails_if_reached(self, finding: Finding) -> bool:
        if finding.severity != WARNING or finding.file in self.code.optional_files:
            return False
        is_broken = any(not each.dropped_by for each in self.broken_at(finding))
        return is_broken or finding.id == imports.MISSING_IMPORT

    def _may_stop_the_job(self, warning: Finding) -> bool:
        is_unproven = warning.kind is FindingKind.RULE and warning.may_still_run
        if warning.id == faults.BUILD_IMPORT:
            return warning.subjects[0] in self.case.closure
        return is_unproven or warning.id == faults.SOURCE_BUILD

    def notes_on_side_code(self) -> Iterator[Finding]:
        """Yield a note for each folder of examples or tests that needs more than the project installs."""
        for part, modules in self.code.aside.items():
            lacked = [each for each in modules if self._wheels.provider_of(each).answer is Answer.NO]
            absent = {module.partition(".")[0] for module in lacked}
            if absent:
                what = f"it imports {listed(sorted(absent))}, which the project does not install"
                yield Finding(OUTSIDE_THE_JOB, NOTE, tuple(sorted(absent)), what, file=part)

    # Step 1

    @cached_property
    def _report(self) -> Report:
        report = project_check.extend(self.case, gate.check(self.case), self.project)
        report = report.extended(self._missing_tools())
        return report.extended(self._of_old_libraries(report), self.start.goal.ignores)

    @cached_property
    def load_failures(self) -> list[LoadFailure]:
        """What the job's old libraries ask for in vain, as they load."""
        modules = []
        for statement in self._certain_imports:
            if statement.place.file not in self.code.optional_files:
                modules += [statement.module, *(f"{statement.module}.{name}" for name in statement.names)]
        failures = OldLibraries(self.prediction, self._wheels, self.resolvers.store).failures(modules)
        patched = self.case.job.patched
        return [each for each in failures if patched.isdisjoint([*with_parents(each.missing), each.use.name])]

    def _of_old_libraries(self, report: Report) -> Iterator[Finding]:
        """A rule that knows of the break says it better."""
        packages = self.prediction.snapshot.packages
        explained = [set(error.subjects) for error in report.errors]
        for failure in self.load_failures:
            subjects = (failure.requirer, failure.provider)
            if any(set(subjects) <= each for each in explained):
                continue
            explained.append(set(subjects))
            provider = packages.get(failure.provider, "the image")
            what = f"{packages[failure.requirer]} needs {failure.missing}, which {provider} lacks"
            why = f"The job loads {failure.module}, and that fails."
            fix = f"pin an older {failure.provider}, or a newer {failure.requirer}"
            dropped = tables.dropped_modules().get(failure.use.top)
            if dropped:
                fix = installing(dropped)
            yield Finding(OLD_LIBRARY, ERROR, subjects, what, why, fix)

    @cached_property
    def case(self) -> Case:
        """The predicted image, with the job that the project implies. With no code, that is every line."""
        case = replace(self.start, snapshot=self.prediction.snapshot)
        case = replace(case, goal=job.complete_goal(case, self.project, RequirementSet(), []))
        used = set(case.job.packages)
        if not any(self.project.providers.get(each.module) for each in self._certain_imports):
            used |= self._named & case.snapshot.packages.keys()
        return replace(case, goal=replace(case.goal, job=replace(case.job, packages=frozenset(used))))

    @cached_property
    def project(self) -> Project:
        """The job's code, with what the wheels tell of its imports."""
        providers, absent = {}, set()
        for module, provider in self._providers.items():
            if provider.answer is Answer.YES:
                providers[module] = provider.package
            else:
                absent.add(module)
        reader = self._wheels.reader
        return replace(self.code.project, reader=reader, providers=providers, absent=frozenset(absent))

    @cached_property
    def uses(self) -> Uses:
        """The verdicts on what the code asks of its libraries."""
        return Uses(Review(self.case, self.project))

    def broken_at(self, finding: Finding) -> list[Broken]:
        """Return the uses that a finding is about."""
        if finding.kind is not FindingKind.USE:
            return []
        here = [each for each in self.uses.broken if each.site.place[:2] == (finding.file, finding.line)]
        return [each for each in here if (each.id, each.package.name) == finding.key]

    def rewrite_for(self, finding: Finding) -> str:
        """Return how to change the code instead of a version, if that is known."""
        for broken in self.broken_at(finding):
            missing = broken.lookup.missing
            use = Use(UseKind.NAME, missing) if missing else broken.site.use
            has_moved = missing and self.uses.reader.home_of(missing)
            if has_moved or self.start.knowledge.libraries.change_for(use, self.uses.versions):
                return calls.described(Review(self.case, self.project), self.uses, broken)[2]
        return ""

    def is_absent(self, module: str) -> bool:
        """Return whether no predicted package has a module. The platform or the base image still may."""
        return module in (self.project.absent or ()) or module.partition(".")[0] in self.build.start.modules

    @cached_property
    def _wheels(self) -> Wheels:
        return Wheels(self.prediction, self.start.knowledge.modules, self.resolvers)

    @cached_property
    def _providers(self) -> dict[str, Provider]:
        """For each module that the job may need. Only a plain import is worth a search of all the wheels."""
        project = self.code.project
        plain: set[str] = set()
        possible = {option.imports for option in self.start.knowledge.options.options if option.imports}
        for script in project.scripts.values():
            for each in script.imports:
                if (script.path, each) not in project.local:
                    (possible if each.reach.guarded or each.reach.branch else plain).add(each.module)

        providers = {}
        for module in filter(self._needs_a_package, possible):
            named = self._wheels.named_for(module)
            providers[module] = Provider(Answer.YES, named[0]) if named else Provider(Answer.UNSURE)
        self._wheels.open_for(plain)
        for module in filter(self._needs_a_package, sorted(plain)):
            providers[module] = self._wheels.provider_of(module)
        return providers

    def _needs_a_package(self, module: str) -> bool:
        if module.partition(".")[0] in (*self.build.start.modules, *_NEWER_STANDARD):
            return False
        retired = self.start.knowledge.modules.retired(module)
        if retired:
            return versions.holds_python(f">={retired.python}", self.prediction.snapshot.python.version or "")
        return not imports.is_standard(module)

    @cached_property
    def _certain_imports(self) -> list[Import]:
        steps = run_order.follow(self.code.project).steps
        own = self.code.project.modules - self.start.knowledge.modules.well_known.keys()
        return [statement for statement, reach in steps if reach == CERTAIN and statement.top not in own]

    @cached_property
    def _named(self) -> set[str]:
        return {line.name for line in self.build.lines if line.kind is not LineKind.PLATFORM}

    def _is_unread(self, name: str) -> bool:
        chosen = self.prediction.chosen.get(name)
        return chosen is not None and chosen.package.requires is None

    def _missing_tools(self) -> Iterator[Finding]:
        packages = self.prediction.snapshot.packages
        for need in tables.import_needs():
            if need.tool not in self.build.lacks or not packages.keys().isdisjoint(need.unless):
                continue
            for name in sorted(self.case.closure.intersection(need.packages)):
                what = f"{packages[name]} needs {tables.tool_title(need.tool)}, and the image has none"
                instead = need.instead.format(name=name)
                fix = f"{tables.tool_fix(need.tool)}; or install {instead} in its place"
                finding = Finding(faults.MISSING_TOOL, ERROR, (name,), what, "Importing it fails.", fix)
                if name not in self.case.job.packages or not self.project.scripts:
                    finding = faults.unsure(finding, "The job may not import it.")
                yield finding

    # Step 2

    @cached_property
    def _relevant(self) -> list[Finding]:
        found = []
        for finding in self._report.findings:
            if self._matters(finding) and not self._is_for_the_base(finding):
                if finding.severity != NOTE and self._is_optional(finding):
                    finding = replace(finding, id=OUTSIDE_THE_JOB, severity=NOTE, fix="")
                found.append(self._with_needed_package(finding))
        return found

    def _with_needed_package(self, finding: Finding) -> Finding:
        """A library may hand a name on from a package that is not installed. That is a subject too."""
        for broken in self.broken_at(finding):
            module = broken.lookup.needs
            if module:
                needed = self.start.knowledge.modules.distribution_of(module) or module
                return replace(finding, subjects=(*finding.subjects, needed))
        return finding

    def _matters(self, finding: Finding) -> bool:
        """A fault between packages that only the base image or the platform wants is not the project's."""
        if finding.id == imports.MISSING_IMPORT and finding.subjects[0] in self.code.optional_packages:
            return finding.severity == ERROR and not self._is_optional(finding)
        if finding.id == declared.CONFLICT and finding.subjects[0] in self._overridden:
            return False
        if not finding.bystander:
            return True
        concerned = finding.subjects[:1]
        if finding.id in (declared.CONFLICT, declared.MISSING):
            concerned = finding.subjects[1:]
        return not self._asked_for.isdisjoint(concerned)

    @cached_property
    def _overridden(self) -> set[str]:
        return {line.name for install in self.build.installs for line in install.overrides}

    @cached_property
    def _asked_for(self) -> set[str]:
        """The packages that the project's own lines bring."""
        walked = self.case.graph.walk([(name, "") for name in self._named])
        return self._named | {dependency.name for dependency in walked}

    def _is_for_the_base(self, finding: Finding) -> bool:
        """Whether only the profile wants a package, which the base image may well have."""
        is_profiles = finding.id == declared.MISSING and len(finding.subjects) == 1
        return is_profiles and not self.build.base.is_complete

    def _is_optional(self, finding: Finding) -> bool:
        """A library may leave it to its users to install what only one of its functions or modules needs."""
        if finding.id not in _ABOUT_ABSENCE or not finding.file:
            return False
        is_in_function = finding.severity == WARNING and finding.file.startswith(self.code.library_folders)
        return is_in_function or finding.file in self.code.optional_files

    # Step 3

    def weighed(self, finding: Finding) -> Finding:
        """Return the finding, as a warning if it rests on a guess."""
        if isinstance(finding.fix, Command):  # it is for a live image
            finding = replace(finding, fix=f"choose releases of {listed(finding.subjects)} that go together")
        if finding.severity != ERROR:
            return finding
        for why_unsure in (self._why_maybe_unused, self._why_maybe_there, self._why_maybe_other):
            reason = why_unsure(finding)
            if reason:
                return faults.unsure(finding, reason)
        return finding

    def rule_of(self, finding: Finding) -> Rule | None:
        """Return the rule that gave a finding."""
        return next((rule for rule in self.start.knowledge.rules if rule.id == finding.id), None)

    def absent_in(self, finding: Finding) -> list[str]:
        """Name the packages whose absence is the fault."""
        if finding.id in _ABOUT_ABSENCE and finding.subjects[0] not in self.prediction.snapshot.packages:
            return [finding.subjects[0]]
        if finding.id == OLD_LIBRARY:
            return [name for name in finding.subjects if name not in self.prediction.snapshot.packages]
        if any(broken.lookup.needs for broken in self.broken_at(finding)):
            return [finding.subjects[-1]]
        rule = self.rule_of(finding)
        return list(rule.absent) if rule and not rule.python else []

    def _why_maybe_unused(self, finding: Finding) -> str:
        if finding.id in _ABOUT_THE_FILE and not self.code.is_started:
            return _NOT_STARTED
        rule = self.rule_of(finding)
        is_about_a_part = rule is not None and bool(rule.names or rule.spares)
        if is_about_a_part and not (self.project.scripts or self.start.goal.named_profile):
            return "No code of the project is seen to use that part."
        return ""

    def _why_maybe_there(self, finding: Finding) -> str:
        names, base = self.absent_in(finding), self.build.base
        if not names:
            return ""
        if not base.is_complete or base.may_hold.intersection(names):
            return f"It may come with {base.title}; --from a probe of that makes this exact."
        modules = self._modules_at(finding)
        if self.prediction.is_open or any(self._providers[each].answer is Answer.UNSURE for each in modules):
            return "It may come with something that could not be followed."
        if any(each.partition(".")[0] in self.build.start.possible_modules for each in modules):
            return "The platform has it on some hardware; --gpu says which you have."
        if finding.file and not self.code.is_started:
            return _NOT_STARTED
        return ""

    def _modules_at(self, finding: Finding) -> list[str]:
        """The absent modules that the finding's line imports."""
        script = self.project.scripts.get(finding.file or "")
        if script is None or finding.id != imports.MISSING_IMPORT:
            return []
        here = [each.module for each in script.imports if each.place.line == finding.line]
        return [module for module in here if module in (self.project.absent or ())]

    def _why_maybe_other(self, finding: Finding) -> str:
        """Why the image may get another release of one of the finding's packages."""
        names = [name for name in finding.subjects if name in self.prediction.snapshot.packages]
        for name in names:
            unknown = self.build.unknown_behind(name)
            if unknown:
                return f"That is so unless {name} is changed at {unknown}."
        held = [name for name in names if self._may_be_older(name)]
        if held:
            return f"That is so unless {self.build.base.title} already has another {listed(held)}."
        if finding.id not in (declared.CONFLICT, declared.MISSING):
            return ""
        requirers = [self.prediction.installs.get(name) for name in finding.subjects[1:]]
        if any(each and (each.is_conda or each.allows_conflicts) for each in requirers):
            return "Its installer lets that pass."
        if finding.id == declared.CONFLICT and all(each and each.no_deps for each in requirers):
            return "--no-deps may be there to override that."
        return ""

    def _may_be_older(self, name: str) -> bool:
        """pip keeps what the base image has, unless a line forces another release."""
        may_hold = self.build.base.may_hold
        if name not in self.prediction.installs or may_hold.isdisjoint([name, EVERYTHING]):
            return False
        if any(install.decides(name) for install in self.build.installs):
            return False
        return name in may_hold or all(line.name != name for line in self.build.lines)

    # Step 4

    def placed(self, finding: Finding) -> Finding:
        """Give a finding about packages the line that asks for one of them, or else the install's."""
        if finding.file or finding.severity == NOTE:
            return finding
        return faults.at(next(self._places_of(finding.subjects)), finding)

    def _places_of(self, names: tuple[str, ...]) -> Iterator[Place]:
        """The most telling comes first."""
        for name in names:
            for line in reversed(self.build.lines):
                if line.name == name and line.kind is not LineKind.PLATFORM:
                    yield line.place
        for name in names:
            if name in self.prediction.installs:
                yield replay.places_in(self.prediction.installs[name], self.case.graph)[name]
        yield self.build.python_place or Place(self.build.title, 1)


def _each_cause_once(findings: Iterable[Finding]) -> Iterator[Finding]:
    """One line in the requirements cures a missing package in all the files that import it."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        cause: object = finding
        if finding.id in _ABOUT_ABSENCE and finding.severity != NOTE:
            cause = finding.key
        groups.setdefault(cause, []).append(finding)
    for group in groups.values():
        first = min(group, key=lambda finding: finding.severity != ERROR)
        others = {finding.file for finding in group} - {first.file}
        if others:
            more = f"So it is in {counted(len(others), 'more file')}."
            first = replace(first, why=f"{first.why} {more}".strip())
        yield first
