"""Run the ordinary checks on a predicted image. An error that rests on a guess becomes a warning."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from pinsmith.base import ranges
from pinsmith.base.advice import Command
from pinsmith.base.text import listed
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Build, LineKind
from pinsmith.checks import declared, gate, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, Finding, Skipped
from pinsmith.commands.preflight import replay
from pinsmith.commands.preflight.modules import Answer, ModuleFinder, Presence
from pinsmith.commands.preflight.replay import Prediction
from pinsmith.commands.preflight.store import Store
from pinsmith.knowledge.rules import Rule
from pinsmith.project import project_check, running
from pinsmith.project.facts import Project
from pinsmith.project.lints import imports, options
from pinsmith.project.lints.review import at
from pinsmith.project.script import CERTAIN
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.place import Place
from pinsmith.session import job

_ABOUT_ABSENCE = (imports.MISSING_IMPORT, declared.MISSING, windows.UNMET, options.UNMET_OPTION)
_SAYS_NOTHING = ("host", "project", "declared-requirements", "windows")  # skipped for every predicted image
_NEWER_STANDARD = ("tomllib", "annotationlib", "compression")  # pinsmith's own Python may lack these


@dataclass
class Judge:
    """One project in one predicted image. `start` has the user's goal and the knowledge."""

    build: Build
    prediction: Prediction
    project: Project
    start: Case
    store: Store

    def outcomes(self) -> list[Finding | Skipped]:
        """Return the findings, each with a file and a line, and what could not be checked."""
        report = project_check.extend(self.case, gate.check(self.case), self._project)
        findings = [*report.findings, *self._missing_tools()]
        skipped = [each for each in report.skipped if each.check not in _SAYS_NOTHING]
        unseen = [finding for finding in findings if self._is_for_the_base(finding)]
        if unseen:
            names = listed(finding.subjects[0] for finding in unseen)
            skipped.append(Skipped(declared.MISSING, f"the profile needs {names}, which no line installs"))
        kept = [finding for finding in findings if self._matters(finding) and finding not in unseen]
        return [*(self.placed(self.weighed(finding)) for finding in kept), *skipped]

    def _is_for_the_base(self, finding: Finding) -> bool:
        """Whether only the profile wants a package, which the base image may well have."""
        is_profiles = finding.id == declared.MISSING and len(finding.subjects) == 1
        return is_profiles and not self.build.base.is_complete

    @cached_property
    def case(self) -> Case:
        """The predicted image, with the job that the project implies. With no code, that is every line."""
        case = replace(self.start, snapshot=self.prediction.snapshot)
        goal = job.complete_goal(case, self._project, RequirementSet(), [])
        steps = running.follow(self._project).steps
        used = {
            self._answers[step.module].package
            for step, reach in steps
            if reach == CERTAIN and step.module in self._answers
        }
        if not any(used):
            used = self._named
        case = replace(case, goal=goal)
        used = (used | case.job.packages) & case.snapshot.packages.keys()
        return replace(case, goal=replace(goal, job=replace(case.job, packages=frozenset(used))))

    @cached_property
    def _named(self) -> set[str]:
        return {line.name for line in self.build.lines if line.kind is not LineKind.PLATFORM}

    @cached_property
    def _answers(self) -> dict[str, Answer]:
        """Whether each module is there that the job may need."""
        knowledge, project = self.start.knowledge, self.project
        wanted = {option.imports for option in knowledge.options.options if option.imports and project.calls}
        table_only = set(wanted)
        for script in project.scripts.values():
            for each in script.imports:
                if not (each.reach.guarded or each.reach.branch or (script.path, each) in project.local):
                    wanted.add(each.module)
                    table_only.discard(each.module)
        provided = {*self.build.start.modules, *_NEWER_STANDARD}
        modules = [module for module in wanted if module.partition(".")[0] not in provided]
        modules = [each for each in modules if not imports.is_standard(each) or self._is_retired(each)]
        finder = ModuleFinder(self.prediction, knowledge.modules, self.store)
        return finder.by_name(table_only) | finder.find(each for each in modules if each not in table_only)

    def _is_retired(self, module: str) -> bool:
        retired = self.start.knowledge.modules.retired(module)
        return retired is not None and tables.allows(
            f">={retired.python}", self.prediction.snapshot.python.version or ""
        )

    @cached_property
    def _project(self) -> Project:
        absent = [module for module, answer in self._answers.items() if answer.presence is not Presence.THERE]
        return replace(self.project, absent=frozenset(absent))

    def is_absent(self, module: str) -> bool:
        """Return whether no predicted package has a module. The platform or the base image still may."""
        return module in (self._project.absent or ()) or module.partition(".")[0] in self.build.start.modules

    def _missing_tools(self) -> Iterator[Finding]:
        packages = self.prediction.snapshot.packages
        for need in tables.import_needs():
            tool = need.tool
            if tool not in self.build.lacks or packages.keys() & set(need.unless):
                continue
            for name in sorted(set(need.packages) & self.case.closure):
                what = f"{packages[name]} needs {tables.tool_title(tool)}, and the image has none"
                instead = need.instead.format(name=name)
                fix = f"{tables.tool_fix(tool)}; or install {instead} in its place"
                finding = Finding(faults.MISSING_TOOL, ERROR, (name,), what, "Importing it fails.", fix)
                is_imported = name in self.case.job.packages and self.project.scripts
                yield finding if is_imported else faults.unsure(finding, "The job may not import it.")

    @cached_property
    def _asked_for(self) -> set[str]:
        """The packages that the project's own lines bring."""
        walked = self.case.graph.walk([(name, "") for name in self._named])
        return self._named | {dependency.name for dependency in walked}

    def _matters(self, finding: Finding) -> bool:
        """A fault between packages that only the base image or the platform wants is not the project's."""
        if not finding.bystander:
            return True
        concerned = (
            finding.subjects[1:]
            if finding.id in (declared.CONFLICT, declared.MISSING)
            else finding.subjects[:1]
        )
        return not self._asked_for.isdisjoint(concerned)

    def weighed(self, finding: Finding) -> Finding:
        """Return the finding, as a warning if it rests on a guess."""
        finding = self._with_release(finding)
        if isinstance(finding.fix, Command):  # it is for a live image
            finding = replace(finding, fix=f"choose releases of {listed(finding.subjects)} that go together")
        reason = self._why_unsure(finding) if finding.severity == ERROR else ""
        return faults.unsure(finding, reason) if reason else finding

    def _answer_at(self, finding: Finding) -> tuple[str, Answer] | None:
        script = self.project.scripts.get(finding.file or "")
        for statement in script.imports if script and finding.id == imports.MISSING_IMPORT else ():
            answer = self._answers.get(statement.module)
            is_same = statement.place.line == finding.line and statement.top in finding.what
            if is_same and answer and answer.presence is not Presence.THERE:
                return statement.module, answer
        return None

    def _with_release(self, finding: Finding) -> Finding:
        """Say so if the package is there, and only this module of it is gone."""
        module, answer = self._answer_at(finding) or ("", Answer(Presence.THERE))
        if answer.presence is not Presence.REMOVED:
            return finding
        package = self.prediction.snapshot.packages[answer.package]
        fix = f"correct the import, or pin a release of {package.name} that has it"
        return replace(finding, subjects=(package.name,), what=f"{package} has no module {module}", fix=fix)

    def _why_unsure(self, finding: Finding) -> str:
        """Return the guess that an error rests on, or an empty text."""
        rule = next((rule for rule in self.start.knowledge.rules if rule.id == finding.id), None)
        if finding.id in ("syntax-error", "unreadable-file") and not self.build.start.scripts:
            return "Nothing says that this file is started."
        if rule and rule.spares and not (self.project.scripts or self.start.goal.named_profile):
            return "No code of the project is seen to use that part."
        absent = self._absent_in(finding, rule)
        reason = self._why_maybe_there(finding, absent) if absent else ""
        return reason or self._why_maybe_other_release(finding)

    def _absent_in(self, finding: Finding, rule: Rule | None) -> list[str]:
        """Name the packages whose absence is the fault."""
        if finding.id in _ABOUT_ABSENCE and finding.subjects[0] not in self.prediction.snapshot.packages:
            return [finding.subjects[0]]
        return list(rule.absent) if rule and not rule.python else []

    def _why_maybe_other_release(self, finding: Finding) -> str:
        packages = self.prediction.snapshot.packages
        held = [name for name in finding.subjects if name in packages and self._may_be_older(name)]
        if held:
            return f"That is so unless {self.build.base.title} already has another {listed(held)}."
        requirers = [self.prediction.installs.get(name) for name in finding.subjects[1:]]
        if finding.id == declared.CONFLICT and all(each and each.no_deps for each in requirers):
            return "--no-deps may be there to override that."
        return ""

    def _why_maybe_there(self, finding: Finding, names: list[str]) -> str:
        base, job = self.build.base, self.build.start
        module, answer = self._answer_at(finding) or ("", Answer(Presence.ABSENT))
        if not base.is_complete or base.may_hold.intersection(names):
            return f"It may come with {base.title}; --from a probe of that makes this exact."
        if self.prediction.is_open or answer.presence is Presence.UNSURE:
            return "It may come with something that could not be followed."
        if module.partition(".")[0] in job.possible_modules:
            return "The platform has it on some hardware; --gpu says which you have."
        if finding.file and not job.scripts:
            return "Nothing says that this file is started."
        return ""

    def _may_be_older(self, name: str) -> bool:
        """pip keeps what the base image has, unless a line forces another release."""
        may_hold, install = self.build.base.may_hold, self.prediction.installs.get(name)
        if install is None or not may_hold & {name, EVERYTHING} or install.upgraded & {name, EVERYTHING}:
            return False
        lines = [line for line in self.build.lines if line.name == name]
        if any(line.parsed.url or ranges.has_cap(line.parsed.specifier) for line in lines):
            return False
        return name in may_hold or not lines

    def placed(self, finding: Finding) -> Finding:
        """Give a finding about packages the line that asks for one of them, or else the install's."""
        if finding.file or finding.severity == NOTE:
            return finding
        lines = [
            line for name in finding.subjects for line in reversed(self.build.lines) if line.name == name
        ]
        lines.sort(key=lambda line: line.kind is LineKind.PLATFORM)
        installs = [
            self.prediction.installs[name] for name in finding.subjects if name in self.prediction.installs
        ]
        places = [line.place for line in lines if line.kind is not LineKind.PLATFORM]
        places += map(replay.place_in, installs)
        return at(places[0] if places else self.build.python_place or Place(self.build.title, 1), finding)
