"""Read the outcomes of all steps into one report. One cause gives one finding.

For each step that went wrong:

1. If the image is not at fault, as with an absent GPU, the step is skipped.
2. Otherwise it gets a finding, and is kept as a fault for `faults` to judge.
3. If an earlier step had the same cause, this one is only listed as skipped.
4. If the gate already has that finding, the step's error is added to it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks import gate
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Report, Skipped
from pinsmith.deep import findings
from pinsmith.deep.faults import Fault, Verification
from pinsmith.deep.findings import FailedStep, title_of
from pinsmith.deep.selection import Scope
from pinsmith.deep.steps import StepOutcome, StepState
from pinsmith.diagnosis.blame import BlameKind
from pinsmith.diagnosis.clues import unique
from pinsmith.knowledge.step_table import DEVICE, IMPORT, OPERATOR, SMOKE

_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's
_MOST_TITLES = 20  # of the steps that passed


class OutcomeReader:
    """Adds the outcomes to a report. With `verifying`, they are those of an install's verification."""

    def __init__(
        self, scope: Scope, report: Report, outcomes: Sequence[StepOutcome], verifying: bool
    ) -> None:
        self._scope = scope
        self._case = scope.case
        self._report = report
        self._outcomes = outcomes
        self._verifying = verifying
        self._module_index = scope.module_index
        self._passed = [outcome.step for outcome in outcomes if outcome.state is StepState.PASSED]
        self._has_gpu = any(step.kind == DEVICE for step in self._passed)

        self._earlier_findings = list(report.findings)
        self._results: list[Finding | Skipped] = []
        self._faults: dict[str, Fault] = {}  # by step, also those that the report folds into another
        self._first_with_cause: dict[tuple[str, ...], str] = {}  # a cause -> the first step that met it
        self._half_loaded: dict[str, str] = {}  # a package that failed to load -> that step

    def read(self) -> Verification:
        """Read every outcome. Call it once."""
        blocked = set()
        # The needed steps go first. A cause that they share with another step is then an error.
        for outcome in sorted(self._outcomes, key=lambda outcome: not self._scope.needs(outcome.step)):
            if outcome.state is StepState.NOT_RUN:
                blocked.add(outcome.step.name)
                self._results.append(Skipped(outcome.step.name, self._why_not_run(outcome)))
            elif outcome.state is not StepState.PASSED:
                self._add_failed_step(findings.read_failed_step(outcome, self._module_index))
        if not self._verifying:
            self._note_passed(IMPORT, "imports-passed")
            self._note_passed(OPERATOR, "operators-passed")
            self._note_training()

        report = replace(self._report, findings=tuple(self._earlier_findings))
        report = report.extended(self._results, self._case.goal.ignores)
        passed = frozenset(step.name for step in self._passed)
        return Verification(report, passed, self._faults, frozenset(blocked))

    @cached_property
    def _gate_report(self) -> Report:
        """A verification starts from an empty report, and runs the gate only if a step fails."""
        return gate.check(self._case) if self._verifying else self._report

    def _why_not_run(self, outcome: StepOutcome) -> str:
        for other in self._outcomes:
            if other.step.name == outcome.detail and other.step.kind == DEVICE:
                return "torch can use no GPU"
        return f"`{outcome.detail}` stopped the run"

    def _note_passed(self, kind: str, finding_id: str) -> None:
        steps = [step for step in self._passed if step.kind == kind]
        if steps:
            subjects = unique(self._scope.subject_of(step) for step in steps)
            titles = listed(map(title_of, steps), _MOST_TITLES)
            self._results.append(Finding(finding_id, NOTE, subjects, f"passed: {titles}"))

    def _note_training(self) -> None:
        how = "on the GPU" if self._has_gpu else "on the CPU"
        for step in self._passed:
            # Such a module patches the trainers as it loads.
            if step.module in self._case.knowledge.step_table.gpu_modules:
                how += f", through {step.module}"
                break
        for step in self._passed:
            if step.kind == SMOKE:
                what = f"passed: {step.name} {step.shows.format(how=how)}"
                self._results.append(
                    Finding(f"{step.name}-passed", NOTE, (self._scope.subject_of(step),), what)
                )

    def _add_failed_step(self, failed: FailedStep) -> None:
        """Take the steps in the module's docstring."""
        name = failed.step.name
        excuse = findings.excuse(failed, self._case, self._has_gpu)
        if excuse:
            self._results.append(Skipped(name, excuse))
            return

        finding = self._finding(failed)
        first_step = self._earlier_step_with_same_cause(failed, finding)
        self._record_fault(failed, finding, first_step)
        if first_step:
            self._results.append(Skipped(name, f"it fails as `{first_step}` does"))
            return

        if finding.severity == ERROR or failed.step.kind == IMPORT:
            for key in _cause_keys(failed, finding):
                self._first_with_cause[key] = name
            if failed.blame.requirer and failed.blame.is_loading:
                self._half_loaded[failed.blame.requirer] = name
        self._add_finding(finding)

    def _finding(self, failed: FailedStep) -> Finding:
        """Return the step's finding. It is an error only if the job will meet it."""
        if failed.has_exception:
            finding = findings.of_exception(failed, self._module_index, self._gate_report)
        else:
            finding = findings.of_crash_or_hang(failed, self._module_index)
        if failed.step.place:
            finding = replace(finding, file=failed.step.place.file, line=failed.step.place.line)
        if failed.step.kind == DEVICE and failed.has_exception and not any(map(os.path.exists, _GPU_DEVICES)):
            # nvidia-smi can name a GPU that this process has no device for, and that the job will get.
            return replace(finding, severity=WARNING)
        if not self._scope.needs(failed.step):
            return replace(finding, severity=WARNING, bystander=True)
        return replace(finding, severity=ERROR, bystander=False)

    def _earlier_step_with_same_cause(self, failed: FailedStep, finding: Finding) -> str | None:
        for key in _cause_keys(failed, finding):
            if key in self._first_with_cause:
                return self._first_with_cause[key]
        if failed.has_exception:
            # A package that failed to load stays half loaded, and fails again in other words.
            for name in (*failed.blame.callers[:1], *failed.blame.names):
                if name in self._half_loaded:
                    return self._half_loaded[name]
        return None

    def _record_fault(self, failed: FailedStep, finding: Finding, same_as: str | None) -> None:
        """Keep the failure as a fault, unless an install may leave the step broken."""
        if not self._scope.protects(failed.step) or finding.is_waived(self._case.goal.ignores):
            return
        step, blame = failed.step, failed.blame
        required = [versions.name_in(requirement) for requirement in step.when]
        packages = frozenset([failed.subject, *required, *blame.callers, *blame.names])
        of_host = self._is_of_host(failed)
        if same_as in self._faults and self._faults[same_as].of_host:
            of_host = True
        is_unknown = blame.kind is BlameKind.MISSING_MODULE and not blame.provider
        self._faults[step.name] = Fault(
            step.name,
            step.kind,
            failed.subject,
            finding,
            failed.failure.signature,
            packages,
            of_host,
            is_demanded=self._scope.demands(step) and not of_host,
            needs_gpu=step.gpu,
            summary=failed.summary,
            unknown_module=blame.missing_module if is_unknown else None,
        )

    def _is_of_host(self, failed: FailedStep) -> bool:
        if failed.step.kind == DEVICE or failed.blame.kind in (BlameKind.UNRELATED, BlameKind.SYSTEM_LIBRARY):
            return True
        host_troubles = self._case.knowledge.step_table.host_troubles
        return any(trouble.id in host_troubles for trouble in findings.troubles_in(failed, self._case))

    def _add_finding(self, finding: Finding) -> None:
        """Add the finding. If the gate foresaw it, give the evidence to the gate's finding instead."""
        for number, earlier in enumerate(self._earlier_findings):
            is_decided = earlier.severity == ERROR or earlier.is_waived(self._case.goal.ignores)
            if earlier.key == finding.key or (is_decided and _is_of_same_import(earlier, finding)):
                severity = earlier.severity if is_decided else finding.severity
                self._earlier_findings[number] = replace(earlier, severity=severity, why=finding.why)
                return
        self._results.append(finding)


def _is_of_same_import(one: Finding, other: Finding) -> bool:
    is_same_line = one.file is not None and (one.file, one.line) == (other.file, other.line)
    return is_same_line and not set(one.subjects).isdisjoint(other.subjects)


def _cause_keys(failed: FailedStep, finding: Finding) -> list[tuple[str, ...]]:
    """Two steps have one cause if they give the same finding, or have the same root error."""
    return [finding.key, failed.failure.signature[:1]]
