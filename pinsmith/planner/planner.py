"""The planner's loop: resolve, check the predicted image, add a fix, and resolve again."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from pinsmith.base.advice import advice
from pinsmith.base.errors import BadInput, NoPlan, OperationFailed, Unfit
from pinsmith.base.text import listed
from pinsmith.checks import hardware
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, FindingKind, Skipped
from pinsmith.checks.gate import check
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.requirement import RECORDED
from pinsmith.knowledge.rules import Fix
from pinsmith.planner import collision, prediction, steps
from pinsmith.planner.attempt import Attempt, Attempts
from pinsmith.planner.collision import Unfixable
from pinsmith.planner.plan import Plan
from pinsmith.planner.requests import ChosenFix

MOST_ATTEMPTS = 60
Keys = frozenset[tuple[str, ...]]  # of findings


def plan(given: Case, index_session: IndexSession, chosen_fixes: tuple[ChosenFix, ...] = ()) -> Plan:
    """`remedies` are fixes that the plan must include, whatever the check says."""
    case, notes = on_planned_hardware(given)
    case = _under_settings(case, index_session)
    before = check(case)
    _refuse_hopeless(case, before.errors)
    search = _Search(Attempts(case, index_session))
    try:
        best = search.without_errors(chosen_fixes)
    except NoPlan as failure:
        raise collision.explain(case, failure, index_session.resolver) from None
    known = frozenset(finding.key for finding in before.findings)
    best = search.with_fewer_warnings(best, known)
    ordered = steps.ordered(case, best.pins.values(), best.removed, index_session.no_build_isolation)
    if building := [pin.name for pin in best.pins.values() if pin.needs_build]:
        notes.append(f"{listed(building)} will be built from source.")
    if compiled := prediction.left_behind(case, best.predicted):
        notes.append(f"torch changes, so the compiled code of {listed(compiled)} may need a rebuild.")
    return Plan(
        before=given.snapshot,
        predicted=best.predicted.snapshot,
        goal=case.goal,
        changes=steps.changes(case, ordered, partial(steps.reason, case, best)),
        steps=ordered,
        env=best.env,
        side_effects=tuple(each for each in best.report.warnings if each.bystander and each.key not in known),
        report=best.report,
        skipped=(*best.report.skipped, *index_session.settings.skipped, *search.skipped),
        notes=(*notes, *best.notes, *index_session.notes(best.pins.values())),
    )


def on_planned_hardware(case: Case) -> tuple[Case, list[str]]:
    """The case with the machine that the job will have, and remarks on what was assumed.

    Where no GPU is visible, as in `docker build`, the platform's stands in, or else the profile's.
    """
    profile, machine, notes = case.goal.profile, case.snapshot.hardware, []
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


def _under_settings(case: Case, index_session: IndexSession) -> Case:
    goal, settings = case.goal, index_session.settings
    overrides = (
        *goal.overrides,
        *(d for d in settings.overrides if d.name in case.closure - goal.overridden),
    )
    return replace(
        case, goal=replace(goal, constraints=(*goal.constraints, *settings.constraints), overrides=overrides)
    )


def _refuse_hopeless(case: Case, errors: list[Finding]) -> None:
    if case.snapshot.python.version is None:
        raise BadInput(
            f"{case.snapshot.title} does not say which Python it is for", "Pass --python-version X.Y."
        )
    for finding in errors:
        if finding.subjects == ("python",):
            kind = Unfit if case.snapshot.open_journal else NoPlan
            raise kind(finding.message, advice("Run: ", finding.fix))


class _Search:
    def __init__(self, attempts: Attempts) -> None:
        self._attempts = attempts
        self._left = MOST_ATTEMPTS
        self.skipped: list[Skipped] = []

    def without_errors(self, chosen_fixes: tuple[ChosenFix, ...]) -> Attempt:
        """Depth first through the fixes, since the first for one error may rule out all for another."""
        self._left -= 1
        attempt = self._attempts.make(chosen_fixes)
        if not attempt.report.errors:
            return attempt
        error = attempt.report.errors[0]
        failures: list[tuple[Fix, NoPlan]] = []
        for fix in error.fixes:
            if self._left > 0 and not any(chosen_fix.fix == fix for chosen_fix in chosen_fixes):
                try:
                    return self.without_errors((*chosen_fixes, ChosenFix(error, fix)))
                except NoPlan as failure:
                    failures.append((fix, failure))
        raise Unfixable(error, failures)

    def with_fewer_warnings(self, best: Attempt, known: Keys, leave: Keys = frozenset()) -> Attempt:
        """A fix is taken only if it clears its warning, and any that it brings can be cleared in turn."""
        tried = set(leave)
        while warning := next(
            (w for w in best.report.warnings if w.key not in tried and self._cares(w, known)), None
        ):
            tried.add(warning.key)
            for fix in warning.fixes if self._left > 0 else ():
                try:
                    other = self.without_errors((*best.chosen_fixes, ChosenFix(warning, fix)))
                except NoPlan:
                    continue
                except OperationFailed as failure:  # a warning is no reason to fail, offline least of all
                    self.skipped.append(Skipped("warnings", f"their fixes were not tried: {failure.message}"))
                    return best
                other = self.with_fewer_warnings(other, known, _warnings(best) | tried)
                if _warnings(other) <= _warnings(best) - {warning.key}:
                    best = other
                    break
        return best

    def _cares(self, warning: Finding, known: Keys) -> bool:
        case = self._attempts.case
        repairs_everything = case.goal.profile is None and all(d.origin == RECORDED for d in case.goal.asked)
        follows_torch = warning.subjects[0] in case.knowledge.torch.companions
        is_new = warning.key not in known and warning.kind in (
            FindingKind.RULE,
            FindingKind.COMPANION,
        )  # a declared conflict was weighed already
        return not warning.bystander or repairs_everything or follows_torch or is_new


def _warnings(attempt: Attempt) -> Keys:
    return frozenset(finding.key for finding in attempt.report.warnings)
