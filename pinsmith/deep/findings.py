"""What the outcomes of the steps mean. One cause gives one finding, be it the gate's."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.text import listed, normalise
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Report, Skipped
from pinsmith.deep.faults import Fault, Verification
from pinsmith.deep.steps import CRASHED, FAILED, HUNG, NOT_RUN, PASSED, StepOutcome
from pinsmith.explain import causes, tracebacks, wording
from pinsmith.explain.blame import PYTHON, UNRELATED, Blame, blame
from pinsmith.explain.clues import unique
from pinsmith.explain.messages import MODULE, NAME
from pinsmith.explain.tracebacks import CRASH, Failure, Raised
from pinsmith.knowledge import symptoms, trials
from pinsmith.knowledge.trials import DEVICE, IMPORT, OPERATOR, SMOKE, TrialStep
from pinsmith.modules.file_index import FileModuleIndex

NO_GPU = "it needs a GPU, and none is visible"
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's


class Reading:
    def __init__(self, case: Case, report: Report, outcomes: Sequence[StepOutcome], verifying: bool) -> None:
        self.case, self.outcomes, self.verifying = case, outcomes, verifying
        self.findings = list(report.findings)
        self.before = report
        self.module_index = FileModuleIndex(case)
        self.devices = {each.step.name: each for each in outcomes if each.step.kind == DEVICE}
        self.has_gpu = any(each.state == PASSED for each in self.devices.values())
        self.seen: dict[tuple[str, ...], str] = {}  # a cause -> the first step that met it
        self.broken: dict[str, str] = {}  # a package that failed to load -> that step
        self.faults: dict[str, Fault] = {}  # by step, also those that the report folds into another

    def verification(self) -> Verification:
        """Read every outcome. Call it once."""
        results = [result for outcome in self.outcomes if (result := self._read(outcome))]
        notes = () if self.verifying else self._passed()
        report = replace(self.before, findings=tuple(self.findings))
        report = report.extended([*results, *notes], self.case.goal.ignores)
        passed = frozenset(each.step.name for each in self.outcomes if each.state == PASSED)
        blocked = frozenset(each.step.name for each in self.outcomes if each.state == NOT_RUN)
        return Verification(report, passed, self.faults, blocked)

    @cached_property
    def gate(self) -> Report:
        return gate.check(self.case) if self.verifying else self.before

    def _passed(self) -> Iterator[Finding]:
        passed = [each.step for each in self.outcomes if each.state == PASSED]
        for kind, id in ((IMPORT, "imports-passed"), (OPERATOR, "operators-passed")):
            if steps := [step for step in passed if step.kind == kind]:
                names = listed(map(_title, steps), len(steps))
                yield Finding(id, NOTE, unique(map(self._subject, steps)), f"passed: {names}")
        patchers = [step.module for step in passed if step.module in trials.load().gpu_modules]
        how = f"on the {'GPU' if self.has_gpu else 'CPU'}" + (f", through {patchers[0]}" if patchers else "")
        for step in passed:
            if step.kind == SMOKE:
                what = f"passed: {step.name} trained {how}, and the LoRA weights moved"
                yield Finding(f"{step.name}-passed", NOTE, (self._subject(step),), what)

    def _subject(self, step: TrialStep) -> str:
        if step.when:
            return versions.name_in(step.when[0])
        return self.module_index.provider_of(step.module) or normalise(step.module.partition(".")[0])

    def _read(self, outcome: StepOutcome) -> Finding | Skipped | None:
        step = outcome.step
        if outcome.state == PASSED:
            return None
        if outcome.state == NOT_RUN:
            is_device = outcome.detail in self.devices
            return Skipped(
                step.name, "torch can use no GPU" if is_device else f"`{outcome.detail}` stopped the run"
            )
        failure = _failure(outcome)
        found = blame(failure, self.module_index)
        if excuse := self._excuse(outcome, failure, found):
            return Skipped(step.name, excuse)
        finding = self._finding(outcome, failure, found)
        self._record(step, failure, found, finding)
        keys = (finding.key, failure.signature[:1])
        earlier = [self.seen.get(key) for key in keys]
        if outcome.state == FAILED:  # what failed to load stays half loaded, and fails anew in other words
            earlier += [self.broken.get(name) for name in (*found.callers[:1], *found.names)]
        if first := next(filter(None, earlier), None):
            if first in self.faults and step.name in self.faults and self.faults[first].of_host:
                self.faults[step.name] = replace(self.faults[step.name], of_host=True)
            return Skipped(step.name, f"it fails as `{first}` does")
        if finding.severity == ERROR:
            self.seen.update(dict.fromkeys(keys, step.name))
            if found.requirer and found.is_loading:
                self.broken[found.requirer] = step.name
        return self._merged(finding)

    def _record(self, step: TrialStep, failure: Failure, found: Blame, finding: Finding) -> None:
        """Keep the failure as a fault, unless the job can do without the step."""
        if finding.bystander or finding.is_waived(self.case.goal.ignores):
            return
        subject = self._subject(step)
        packages = frozenset([subject, *map(versions.name_in, step.when), *found.callers, *found.names])
        of_host = step.kind == DEVICE or found.kind == UNRELATED or _shows_host_trouble(failure)
        self.faults[step.name] = Fault(
            step.name, step.kind, subject, finding, failure.signature, packages, of_host
        )

    def _excuse(self, outcome: StepOutcome, failure: Failure, found: Blame) -> str | None:
        """Why a failure is no fault of the image's."""
        step = outcome.step
        if outcome.state != FAILED:
            return None
        is_bare = not found.callers and found.ask and found.ask.kind in (MODULE, NAME)
        if step.kind == DEVICE:
            if self.case.snapshot.hardware.gpus and not is_bare:
                return None
            return f"torch can use no GPU ({failure.chain[0]})"
        if not self.has_gpu:
            troubles = (trouble for trouble in symptoms.load().troubles if trouble.without_gpu)
            if any(symptoms.shows(failure.text, trouble.symptom) for trouble in troubles):
                return NO_GPU
        if is_bare and not step.binding and (self.verifying or step.kind != SMOKE):
            return f"this {self._subject(step)} does not offer what the step uses"
        return None

    def _finding(self, outcome: StepOutcome, failure: Failure, found: Blame) -> Finding:
        step, subject = outcome.step, self._subject(outcome.step)
        if outcome.state in (CRASHED, HUNG):
            culprit = found.callers[0] if found.callers else subject
            title = self.module_index.packages.get(culprit, culprit)
            place = f" It was in {found.raised.frames[-1].file}." if found.raised.frames else ""
            verb, id = ("hangs", "hang") if outcome.state == HUNG else ("crashes the interpreter", "crash")
            finding = Finding(
                id,
                ERROR,
                unique([culprit, subject]),
                f"{title} {verb}",
                f"Running {_title(step)}, Python {outcome.detail}.{place}",
                f"install another version of {culprit}",
            )
        else:
            finding = self._cause(step, failure, found)
        if step.kind == DEVICE and outcome.state == FAILED and not any(map(os.path.exists, _GPU_DEVICES)):
            # nvidia-smi can name a GPU that this process has no device for, and that the job will get.
            return replace(finding, severity=WARNING)
        companion = self.case.knowledge.torch.companions.get(subject)
        in_job = step.kind != OPERATOR or self.case.job_uses(
            subject, companion.takes_down if companion else ()
        )
        return replace(finding, severity=ERROR if in_job else WARNING, bystander=not in_job)

    def _cause(self, step: TrialStep, failure: Failure, found: Blame) -> Finding:
        subject = self._subject(step)
        seen = f"{_title(step)} fails with {found.raised}"
        if found.by_user:  # the step's own code stands where the user's would
            found = replace(found, by_user=False)
        candidates = causes.causes_of(failure, found, self.module_index, self.gate)
        if candidates and candidates[0].worth <= causes.RECOGNISED:
            known = candidates[0].finding
            return replace(known, why=f"{known.why} Seen here: {seen}".strip())
        if step.kind == DEVICE:
            fix = "check the driver with nvidia-smi, and that the container was started with --gpus all"
            return Finding("device-fails", ERROR, (subject, "gpu"), "CUDA does not start", seen, fix)
        search: Prose = ""
        if step.kind == IMPORT:
            command = Command("fix", program=("python", "-c", step.code))
            search = advice("; `", command, "` searches for a repair")
        blamed = wording.finding(found, self.module_index)
        if blamed and found.requirer:
            return replace(blamed, why=seen, fix=advice(blamed.fix, search))
        names = unique([*found.names, subject])
        title = listed(str(self.module_index.packages.get(name, name)) for name in names)
        others = " or of ".join(name for name in names if name != PYTHON)
        fix = str(blamed.fix) if blamed and blamed.fixes else f"install another version of {others}"
        return Finding(
            f"{step.kind}-fails",
            ERROR,
            names,
            f"{_title(step)} fails, in {title}",
            str(found.raised),
            advice(fix, search),
        )

    def _merged(self, finding: Finding) -> Finding | None:
        """Where the gate foresaw it, its finding gains the evidence."""
        for number, earlier in enumerate(self.findings):
            if earlier.key == finding.key:
                is_settled = earlier.severity == ERROR or earlier.is_waived(self.case.goal.ignores)
                severity = earlier.severity if is_settled else finding.severity
                self.findings[number] = replace(earlier, severity=severity, why=finding.why)
                return None
        return finding


def _shows_host_trouble(failure: Failure) -> bool:
    of_host = trials.load().host_troubles
    troubles = (trouble for trouble in symptoms.load().troubles if trouble.id in of_host)
    return any(symptoms.shows(failure.text, trouble.symptom) for trouble in troubles)


def _title(step: TrialStep) -> str:
    return f"`{step.name}`" if step.kind == IMPORT else step.name


def _failure(outcome: StepOutcome) -> Failure:
    found = causes.ranked(tracebacks.failures(outcome.log))
    if outcome.state != FAILED:
        found = [each for each in found if each.chain[-1].kind == CRASH]
    last_line = outcome.log.strip().rpartition("\n")[2]
    return found[0] if found else Failure((Raised("", last_line),))
