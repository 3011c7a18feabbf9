"""One repair for all the project's broken uses, before the job starts.

1. Judge the uses. The caller has asked the real objects (session/real_objects.py).
2. Choose releases for all the uses together, from their source (release_choice.py).
3. Plan them. The releases of the project's own time come first, then the nearest ones that fit.
4. Prove the plan in a copy of the image. If other packages must follow, the usual search finds them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.advice import advice
from pinsmith.base.errors import PinsmithError
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.deep import deep_check
from pinsmith.index.catalog import Release
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.project import written_for
from pinsmith.project.lints import calls
from pinsmith.project.lints.review import Review
from pinsmith.project.lints.uses import Broken, Uses
from pinsmith.repair.model import Budget, Evidence, NoRepair, Repair
from pinsmith.repair.release_choice import Choice, ReleaseFinder
from pinsmith.repair.repair import find_repair
from pinsmith.repair.trials import objection_to
from pinsmith.session import planning
from pinsmith.session.context import Context
from pinsmith.source.reader import Answer

_BUDGET = Budget(timeout=300, trials=30, seconds=900)


class _Attempt(NamedTuple):
    """Requirements to plan, and what to tell the user if they are taken."""

    requirements: dict[str, str]
    notes: tuple[str, ...] = ()


class OldCode:
    """The broken uses of one project. Those of a package that `base_plan` changes are not judged yet."""

    def __init__(self, context: Context, base_plan: Plan, session: IndexSession, progress: Progress) -> None:
        assert context.project
        self._context, self._project = context, context.project
        self._base_plan, self._session, self._progress = base_plan, session, progress
        review = self._review = Review(context.case, context.project)
        self._uses = Uses(review)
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

        refusal = self._no_repair("no other versions cure that")
        for attempt in self._attempts(choice):
            found = self._try(attempt, choice)
            if isinstance(found, Repair):
                return found
            refusal = self._no_repair(found.reason, other=found)
        return refusal

    @cached_property
    def _working(self) -> list[Use]:
        """The other uses that the job reaches, and that must work afterwards."""
        missing = {broken.lookup.missing for broken, _ in self._errors} - {""}
        uses = [
            each.site.use for each in self._uses.broken if each.is_reached and each.lookup.missing in missing
        ]
        for use, lookup in self._project.answers.items():
            sites = self._uses.sites.get(use, ())
            is_reached = any(not self._uses.reach_of(script, site).branch for script, site in sites)
            if lookup.answer is Answer.YES and is_reached:
                uses.append(use)
        return list(dict.fromkeys(uses))

    def _attempts(self, choice: Choice) -> Iterator[_Attempt]:
        """Step 3. A range lets uv go on to a release that fits the other packages."""
        nearest = {name: f"{name}=={release.version}" for name, release in choice.releases.items()}
        dated, notes = {}, []
        for name, release in choice.releases.items():
            older, source = self._of_its_time(release, choice)
            if older:
                dated[name] = f"{name}=={older.version}"
                notes.append(f"{name} {older.version} is {source}.")
        if dated:
            yield _Attempt(nearest | dated, tuple(notes))
        yield _Attempt(nearest)
        if nearest:
            yield _Attempt({name: self._finder.requirement(each) for name, each in choice.releases.items()})

    def _of_its_time(self, nearest: Release, choice: Choice) -> tuple[Release | None, str]:
        """Return an older release that the project was written for, if it fits, and how that is known."""
        name = nearest.name
        releases = self._session.catalog.installable(name)
        stated = written_for.versions(self._project).get(name)
        if stated:
            version, path = stated
            found = [each for each in releases if each.version == versions.version(version)]
            source = f"the release that {path} names"
        else:
            path = self._uses.sites[choice.reasons[name]][0][0].path
            day = written_for.day(path)
            found = [each for each in releases if day and each.day and each.day <= day]
            source = f"the release of {day}, when {path} was last committed"
        if not found or not self._finder.goes_back(nearest) or found[-1].version >= nearest.version:
            return None, ""
        in_use = {**choice.releases, name: found[-1]}
        wanted = [*(broken.site.use for broken, _ in self._errors), *self._working]
        if any(self._finder.answer(use, in_use) is Answer.NO for use in wanted):
            return None, ""
        try:
            self._session.resolver.alone([f"{name}=={found[-1].version}"], wheels_only=True)
        except Unsatisfiable:
            return None, ""
        return found[-1], source

    def _try(self, attempt: _Attempt, choice: Choice) -> Repair | NoRepair:
        """Plan some requirements, and take step 4."""
        reasons = {name: self._cause(choice.reasons[name]) for name in attempt.requirements}
        added = [
            Requirement(text, self._origin(choice.reasons[name]))
            for name, text in attempt.requirements.items()
        ]
        for broken, finding in self._errors:
            needed = broken.lookup.needs and self._providers.requirement_for(
                broken.lookup.needs, _place(finding)
            )
            if needed:
                added.append(needed)
        fix = Fix(install=tuple(dict.fromkeys(requirement.text for requirement in added)))
        case, plan = self._context.case, self._base_plan
        case = replace(case, goal=replace(case.goal, implied=(*case.goal.implied, *added)))
        context = replace(self._context, case=case)
        if added:
            try:
                plan = planning.make(context, self._session, self._progress)
            except PinsmithError as error:
                return NoRepair(
                    f"that needs {listed(fix.install)}, and {error.message.rstrip('.')}", error.advice
                )
            objection = objection_to(plan, fix, self._base_plan)
            if objection:
                return NoRepair(f"that needs {listed(fix.install)}, but {objection}")

        wanted = [*(broken.site.use for broken, _ in self._errors), *self._working]
        code = deep_check.script_for_uses(
            context.case, context.has_gpu_now(), context.project_root, wanted, self._session.resolver.scratch
        )
        found = find_repair(
            context, self._session, Evidence(code=code, base_plan=plan), _BUDGET, self._progress
        )
        if isinstance(found, Repair):
            plan, case = found.plan, found.case
            fix = replace(found.fix, install=(*fix.install, *found.fix.install))
            reasons = found.reasons | reasons
        elif not found.passes or not added:
            return found
        moved = [plan.predicted.packages.get(versions.name_in(text)) for text in fix.install]
        description = listed(dict.fromkeys(str(package) for package in moved if package)) or str(fix)
        checked = f"With {description}, {counted(len(set(wanted)), 'use')} of libraries passed in a copy."
        note = " ".join([*attempt.notes, checked, "Names and arguments were checked, not behaviour."])
        cause = self._cause(self._errors[0][0].site.use)
        return Repair(plan, fix, case, cause, description, is_proven=True, reasons=reasons, note=note)

    def _origin(self, use: Use) -> Origin:
        word = f"{use.word}=" if use.kind is UseKind.KEYWORD else use.word or use.name.rpartition(".")[2]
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


def _place(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}"
