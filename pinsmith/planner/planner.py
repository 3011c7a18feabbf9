"""The planner's loop. uv knows declared requirements, and only `check` knows the other breaks.

1. Make a draft: resolve with uv, predict the image, and check that prediction.
2. If it has an error, add that error's first fix, and go back to step 1.
3. If that leads to no plan, take the fix back and try the next one. Do the same if it takes a package
   that was asked for by name back to an old release, but keep it as a last resort.
4. When no error is left, try the fixes of each warning. Keep one only if it leaves fewer warnings,
   and takes no such package back.
5. Put the changes in order, each with its reason. Say what holds back each package that is not the newest.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from pinsmith.base import versions
from pinsmith.base.advice import advice
from pinsmith.base.errors import BadInput, NoPlan, OperationFailed, Unfit
from pinsmith.base.text import listed
from pinsmith.checks import hardware
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, FindingKind, Report, Skipped
from pinsmith.checks.gate import check
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.requirement import OriginKind
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import collision, held_back, proven, reasons, resolution
from pinsmith.planner.collision import Unfixable
from pinsmith.planner.draft import Draft, DraftMaker, may_need_rebuild
from pinsmith.planner.newest import Newest, is_by_user
from pinsmith.planner.plan import Plan, changes_in, ordered_steps
from pinsmith.planner.requests import ChosenFix

MAX_DRAFTS = 60
FindingKeys = frozenset[tuple[str, ...]]


def plan(given: Case, index_session: IndexSession, chosen_fixes: tuple[ChosenFix, ...] = ()) -> Plan:
    """Plan the changes that make the image meet its goal, or raise NoPlan.

    The plan includes `chosen_fixes`, even if no finding calls for them.
    """
    case, hardware_notes = on_planned_hardware(given)
    case = _with_index_settings(case, index_session)
    before = check(case)
    _refuse_unplannable(case, before)
    if before.errors or chosen_fixes:
        known = resolution.with_known_bystanders(case, index_session)
        if known is not case:
            case, before = known, check(known)
    old_findings = frozenset(finding.key for finding in before.findings)

    search = _Search(case, index_session, old_findings)
    try:
        best = search.without_errors(chosen_fixes)
    except NoPlan as failure:
        has_plan = partial(_has_plan, given, index_session, chosen_fixes)
        raise collision.explain(case, failure, index_session.resolver, has_plan) from None
    best = search.with_fewer_warnings(best)

    pins = best.pins.values()
    ordered = ordered_steps(case, pins, best.removed, index_session.no_build_isolation)
    reason_for = reasons.for_changes(case, best, index_session)
    proven_notes = proven.notes(case, best.job.request, best.job.resolution, best.pins, index_session)
    held, not_compared = held_back.find(case, best, index_session)
    return Plan(
        before=given.snapshot,
        predicted=best.predicted.snapshot,
        goal=case.goal,
        changes=changes_in(case, ordered, lambda name: reason_for[name]),
        steps=ordered,
        env=best.env,
        side_effects=_side_effects(best.report, old_findings),
        report=best.report,
        skipped=(
            *best.report.skipped,
            *index_session.settings.skipped,
            *search.skipped,
            *_unread(best, index_session),
            *not_compared,
        ),
        notes=(
            *hardware_notes,
            *_build_notes(case, best),
            *best.notes,
            *proven_notes,
            *index_session.notes(pins),
        ),
        held_back=tuple(held),
    )


def _has_plan(given: Case, index_session: IndexSession, fixes: tuple[ChosenFix, ...], goal: Goal) -> bool:
    """Whether the image has a plan for another goal. A repair's trial fails often, and needs no way out."""
    if fixes:
        return False
    case, _ = on_planned_hardware(replace(given, goal=goal))
    try:
        _refuse_unplannable(case, check(case))
        _Search(case, index_session, frozenset()).without_errors(())
    except (NoPlan, Unfit, OperationFailed):
        return False
    return True


class _Search:
    """Steps 1 to 4, within a limit on the number of drafts."""

    def __init__(self, case: Case, index_session: IndexSession, old_findings: FindingKeys) -> None:
        self._maker = DraftMaker(case, index_session)
        self._newest = Newest(case, index_session)
        self._old_findings = old_findings
        self._drafts_left = MAX_DRAFTS
        self.skipped: list[Skipped] = []

    def without_errors(self, chosen_fixes: tuple[ChosenFix, ...]) -> Draft:
        """Search depth first, since the first fix of one error may rule out every fix of another."""
        self._drafts_left -= 1
        draft = self._maker.make(chosen_fixes)
        if not draft.report.errors:
            return draft

        error = draft.report.errors[0]
        applied = [chosen_fix.fix for chosen_fix in chosen_fixes]
        failures: list[tuple[Fix, NoPlan]] = []
        last_resort = None
        for fix in sorted(error.fixes, key=lambda fix: self._rules_out_named(draft, fix)):
            if fix in applied or self._drafts_left <= 0:
                continue
            try:
                fixed = self.without_errors(draft.fixes_with(error, fix))
            except NoPlan as failure:
                failures.append((fix, failure))
                continue
            if not self._goes_back(draft, fixed):
                return fixed
            last_resort = last_resort or fixed
        if last_resort is None:
            raise Unfixable(error, failures)
        return last_resort

    def _rules_out_named(self, draft: Draft, fix: Fix) -> bool:
        """Whether the fix contradicts what one of the user's new packages declares. This needs no uv."""
        wanted = self._newest.wanted(draft.job.request)
        limits = {each.name: each.parsed.specifier for each in ChosenFix("", fix).requirements}
        for name, requirement in wanted.items():
            if not is_by_user(requirement) or name in limits:
                continue
            for dependency in draft.predicted.graph.dependencies(name):
                limit = limits.get(dependency.name)
                is_binding = dependency.name not in self._maker.case.goal.overridden
                if limit and is_binding and not versions.overlap(limit, dependency.versions):
                    return True
        return False

    def _goes_back(self, before: Draft, after: Draft) -> bool:
        """Whether the new fixes take a named package to an old release, though none is about it."""
        new_fixes = after.chosen_fixes[len(before.chosen_fixes) :]
        about = {versions.name_in(text) for chosen_fix in new_fixes for text in chosen_fix.fix.install}
        for name in self._newest.wanted(before.job.request).keys() - about:
            old, new = before.pins.get(name), after.pins.get(name)
            if old and new and self._newest.is_behind(name, new.version, old.version):
                return True
        return False

    def with_fewer_warnings(self, best: Draft, skip: FindingKeys = frozenset()) -> Draft:
        """Take a fix only if it clears its warning, and each warning that it adds can be cleared too."""
        tried = set(skip)
        while True:
            warning = self._next_warning(best, tried)
            if warning is None or self._drafts_left <= 0:
                return best
            tried.add(warning.key)
            for fix in warning.fixes:
                if self._rules_out_named(best, fix):
                    continue
                try:
                    fixed = self.without_errors(best.fixes_with(warning, fix))
                except NoPlan:
                    continue
                except OperationFailed as failure:  # a warning must not fail a plan, even offline
                    self.skipped.append(Skipped("warnings", f"their fixes were not tried: {failure.message}"))
                    return best
                if self._goes_back(best, fixed):
                    continue
                fixed = self.with_fewer_warnings(fixed, skip=_warning_keys(best) | tried)
                if _warning_keys(fixed) <= _warning_keys(best) - {warning.key}:
                    best = fixed
                    break

    def _next_warning(self, draft: Draft, tried: set[tuple[str, ...]]) -> Finding | None:
        for warning in draft.report.warnings:
            if warning.key not in tried and self._should_fix(warning):
                return warning
        return None

    def _should_fix(self, warning: Finding) -> bool:
        case = self._maker.case
        if not warning.bystander:
            return True
        may_be_used = (case.job.possible_packages - case.closure).intersection(warning.subjects)
        if _names_no_package(case) and (may_be_used or not case.goal.has_project):
            return True
        if warning.subjects[0] in case.knowledge.torch.companions:
            return True
        # Of a bystander's breaks, fix those that the plan causes. `bystanders` has tried the declared ones.
        is_undeclared = warning.kind in (FindingKind.RULE, FindingKind.COMPANION)
        return is_undeclared and warning.key not in self._old_findings


def on_planned_hardware(case: Case) -> tuple[Case, list[str]]:
    """Return the case with the machine that the job will have, and notes on what was assumed.

    If no GPU is visible, as in `docker build`, the platform's GPU is assumed, or else the profile's.
    """
    profile = case.goal.profile
    machine = case.snapshot.hardware
    notes = []
    if machine.driver_mismatch:  # no package fixes it, so it must not stop a plan
        fault = hardware.driver_mismatch()
        notes.append(f"Warning: {fault.message} To fix it, {fault.fix}.")
        machine = replace(machine, driver_mismatch=False)

    if case.other_device:
        notes.append(f"torch is for {case.other_device}, so nothing is planned for an NVIDIA GPU.")
    elif case.platform and case.with_attached_gpu is not case.snapshot:
        machine = replace(machine, gpus=case.with_attached_gpu.hardware.gpus, detail=None)
        notes.append(f"This is planned for the {case.platform.gpu} that a {case.platform.title} attaches.")
    elif not machine.gpus and profile and profile.gpu:
        machine = replace(machine, gpus=case.knowledge.machines.gpus_named(profile.gpu), detail=None)
        notes.append(f"No GPU is visible, so this is planned for the profile's {profile.gpu}.")

    if machine is case.snapshot.hardware:
        return case, notes
    return replace(case, snapshot=replace(case.snapshot, hardware=machine)), notes


def _with_index_settings(case: Case, index_session: IndexSession) -> Case:
    """Add the constraints and overrides of pip's and uv's settings to the goal."""
    goal, settings = case.goal, index_session.settings
    overrides = list(goal.overrides)
    for override in settings.overrides:
        # An override in the goal is also a request to install, so take only those that the job needs.
        if override.name in case.closure and override.name not in goal.overridden:
            overrides.append(override)
    constraints = (*goal.constraints, *settings.constraints)
    return replace(case, goal=replace(goal, constraints=constraints, overrides=tuple(overrides)))


def _refuse_unplannable(case: Case, report: Report) -> None:
    """Stop at a fault that no change of packages can fix."""
    snapshot = case.snapshot
    if snapshot.python.version is None:
        raise BadInput(f"{snapshot.title} does not say which Python it is for", "Pass --python-version X.Y.")
    for error in report.errors:
        if error.subjects != ("python",):
            continue
        hint = advice("Run: ", error.fix)
        if snapshot.open_journal:
            raise Unfit(error.message, hint)
        raise NoPlan(error.message, hint)


def _names_no_package(case: Case) -> bool:
    """Whether this command names no profile and no requirement."""
    if case.goal.profile:
        return False
    return all(requirement.origin.kind is OriginKind.RECORDED for requirement in case.goal.asked)


def _warning_keys(draft: Draft) -> FindingKeys:
    return frozenset(warning.key for warning in draft.report.warnings)


def _side_effects(after: Report, old_findings: FindingKeys) -> tuple[Finding, ...]:
    new_warnings = [warning for warning in after.warnings if warning.key not in old_findings]
    return tuple(warning for warning in new_warnings if warning.bystander)


def _unread(draft: Draft, index_session: IndexSession) -> list[Skipped]:
    """List the source releases of the plan that gave no metadata."""
    skipped = []
    for pin in draft.pins.values():
        failure = index_session.resolver.unreadable.get(str(pin))
        if failure:
            reason = f"what {pin.name} {pin.version} needs is not known, so it is not in this plan"
            skipped.append(Skipped("source-dependencies", f"{reason}: {failure.message}"))
    return skipped


def _build_notes(case: Case, draft: Draft) -> list[str]:
    notes = []
    from_source = [pin.name for pin in draft.pins.values() if pin.needs_build]
    if from_source:
        notes.append(f"{listed(from_source)} will be built from source.")
    compiled = may_need_rebuild(case, draft.predicted)
    if compiled:
        notes.append(f"torch changes, so the compiled code of {listed(compiled)} may need a rebuild.")
    return notes
