"""`check --deep` and `--smoke`, and the verification of an install: what really loads and runs."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.base.text import read
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report, Skipped
from pinsmith.deep import own_code, selection, steps
from pinsmith.deep.faults import Fault, Verification
from pinsmith.deep.outcomes import OutcomeReader
from pinsmith.deep.selection import Scope, all_steps, choose_steps
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.step_table import DEVICE, IMPORT, SMOKE, AskedBy, DeepStep, jobs_for
from pinsmith.source.reader import Answer, Lookup

TIMEOUT = "PINSMITH_IMPORT_TIMEOUT"
_DEFAULT_TIMEOUT = 120
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_INSPECTOR = os.path.join(os.path.dirname(__file__), "inspector.py")
_OF_OBJECTS = (UseKind.MODULE, UseKind.NAME, UseKind.KEYWORD, UseKind.POSITIONAL)


class Questions:
    """Some uses, written to a file below `scratch` for a step to read."""

    def __init__(self, uses: Iterable[Use], scratch: str) -> None:
        self._uses = [use for use in uses if use.kind in _OF_OBJECTS]
        folder = tempfile.mkdtemp(prefix="uses-", dir=scratch)
        self._questions, self._answers = os.path.join(folder, "questions"), os.path.join(folder, "answers")
        rows = [[use.kind.value, use.name, use.word, use.positional] for use in self._uses]
        Path(self._questions).write_text(json.dumps(rows), encoding="utf-8")

    def asking(self) -> DeepStep:
        """Return a step that answers them all."""
        return self._step(f"['answer']({self._questions!a}, {self._answers!a})")

    def requiring(self) -> DeepStep:
        """Return a step that fails as the job would, at the first use that does not work."""
        return self._step(f"['require']({self._questions!a})")

    def answers(self) -> dict[Use, Lookup]:
        """Return what the asking step wrote. What it did not get to is unsure."""
        answers = dict.fromkeys(self._uses, Lookup(Answer.UNSURE))
        lines = (read(self._answers) or "").split("\n")[:-1]
        for use, line in zip(self._uses, lines, strict=False):
            answer, missing, needs = json.loads(line)
            answers[use] = Lookup(Answer(answer), missing, needs)
        return answers

    def _step(self, call: str) -> DeepStep:
        return DeepStep("the project's uses", IMPORT, f"import runpy; runpy.run_path({_INSPECTOR!a}){call}")


def examine(
    case: Case,
    has_gpu: bool,
    report: Report,
    smoke: bool,
    progress: Progress,
    project_root: str | None = None,
    asking: DeepStep | None = None,
) -> Report:
    """Run the steps. Return `report` with what failed, what was skipped, and notes of what passed.

    The `asking` step of some Questions runs last, and is no part of the report.
    """
    if case.snapshot.origin:
        hint = "Drop --from, and run it in the image itself."
        raise BadInput("--deep and --smoke run code, which a saved image cannot", hint)
    title = "Running the imports and a training step" if smoke else "Running the imports"
    scope = Scope(case, project_root)
    wanted = [step for step in all_steps(case, smoke) if scope.touches(step) or _starts_smoke(step, smoke)]
    with progress.working(title):
        return _run(wanted, scope, has_gpu, report, _setting(scope, has_gpu, {}, smoke), asking).report


def verification(
    case: Case, has_gpu: bool, env: Mapping[str, str | None], project_root: str | None = None
) -> Verification:
    """Run the imports and operators with a plan's variables set, and say how each step went."""
    scope = Scope(case, project_root)
    wanted = all_steps(case, smoke=False)
    setting = _setting(scope, has_gpu, env)
    seen = _run(wanted, scope, has_gpu, None, setting)
    to_keep = tuple(step for step in wanted if _is_to_keep(step, seen, scope))
    return replace(seen, to_keep=to_keep, setting=setting)


def ask(case: Case, has_gpu: bool, project_root: str | None, asking: DeepStep) -> None:
    """Run a step that asks questions. The project's imports come first, since one may patch another."""
    imports, _ = choose_steps(selection.project_imports(case), case, has_gpu)
    todo = [*{step.name: replace(step, is_certain=False) for step in imports}.values(), asking]
    steps.run(todo, _setting(Scope(case, project_root), has_gpu, {}))


def script_for_uses(
    case: Case, has_gpu: bool, project_root: str | None, uses: Collection[Use], scratch: str
) -> str:
    """Return code that passes once all these uses work. An import that asks for more may fail."""
    names = {use.name for use in uses}
    todo = []
    for statement, step in zip(case.job.imports, selection.project_imports(case), strict=True):
        taken = [f"{statement.module}.{name}" for name in statement.names]
        todo.append(replace(step, is_certain=names.issuperset(taken or [statement.module])))
    todo, _ = choose_steps(todo, case, has_gpu)
    setting = _setting(Scope(case, project_root), has_gpu, {})
    return steps.as_script([*dict.fromkeys(todo), Questions(uses, scratch).requiring()], setting, scratch)


def run_steps(case: Case, has_gpu: bool, wanted: Sequence[DeepStep]) -> Report:
    """Run these steps as `--smoke` would, and report on them alone."""
    scope = Scope(case, None)
    return _run(wanted, scope, has_gpu, Report(), _setting(scope, has_gpu, {}, smoke=True)).report


def online_setting(case: Case) -> steps.StepSetting:
    """Return the setting for a step that downloads. It has the variables of the user and of the profile."""
    return replace(_setting(Scope(case, None), True, {}), env=case.goal.env)


def script_for_repair(seen: Verification, to_repair: Sequence[Fault], scratch: str) -> str:
    """Return code that passes once these faults are repaired, and the steps that passed still pass."""
    assert seen.setting is not None
    tolerated = seen.faults.keys() - {fault.step for fault in to_repair}
    return steps.as_script(
        [step for step in seen.to_keep if step.name not in tolerated], seen.setting, scratch
    )


def _is_to_keep(step: DeepStep, seen: Verification, scope: Scope) -> bool:
    if step.gpu or step.kind == DEVICE:  # Triton reads a kernel from its file, and `python -c` has none
        return False
    if step.name in seen.blocked:
        return scope.demands(step)
    if step.name in seen.passed:
        # An uncertain import of the project counts too, since it may patch what comes after it.
        return scope.protects(step) or step.asked_by is AskedBy.PROJECT
    return step.name in seen.faults


def _starts_smoke(step: DeepStep, smoke: bool) -> bool:
    """The training steps say whether they ran on the GPU, which the device's step tells."""
    return smoke and step.kind == DEVICE


def _run(
    wanted: Sequence[DeepStep],
    scope: Scope,
    has_gpu: bool,
    gate_report: Report | None,
    setting: steps.StepSetting,
    asking: DeepStep | None = None,
) -> Verification:
    """Run the steps that can run. An install's verification has no `gate_report` to add to."""
    todo, skipped = choose_steps(wanted, scope.case, has_gpu)
    report = (gate_report or Report()).extended(skipped)
    if not todo:
        nothing = Skipped("imports", "there is nothing to import; name your script, a package or a --profile")
        return Verification(report.extended([nothing]))
    outcomes = steps.run([*todo, asking] if asking else todo, setting)
    return OutcomeReader(scope, report, outcomes[: len(todo)], verifying=gate_report is None).read()


def _setting(
    scope: Scope, has_gpu: bool, env: Mapping[str, str | None], smoke: bool = False
) -> steps.StepSetting:
    snapshot = scope.case.snapshot
    return steps.StepSetting(
        snapshot.python.executable or "",
        _variables(scope.case, env, has_gpu, smoke),
        own_code.find(snapshot, scope.project_root),
        _timeout(),
    )


def _variables(
    case: Case, of_plan: Mapping[str, str | None], has_gpu: bool, smoke: bool
) -> dict[str, str | None]:
    """Return what to change in the environment of the steps. None unsets a variable."""
    table = case.knowledge.step_table
    variables: dict[str, str | None] = {}
    if not has_gpu:
        variables.update(table.env_without_gpu)
    variables.update(case.goal.env)
    variables.update(of_plan)
    variables.update(table.env)
    variables.update(dict.fromkeys(table.unset))
    if smoke:
        # With two GPUs the Trainer takes DataParallel, which trl refuses. CUDA's first one trains.
        visible = variables.get(_VISIBLE_GPUS, os.environ.get(_VISIBLE_GPUS))
        variables[_VISIBLE_GPUS] = "0" if visible is None else visible.partition(",")[0]
    return variables


def _timeout() -> float:
    text = os.environ.get(TIMEOUT) or str(_DEFAULT_TIMEOUT)
    if not text.isdecimal() or int(text) == 0:
        raise BadInput(f"{TIMEOUT} is {text[:40]!r}", "Set it to a whole number of seconds.")
    return int(text)


def examine_pretrained(case: Case, has_gpu: bool) -> Report:
    """Run the smoke jobs on small real models, for `profiles certify`.

    1. Download each job's model, with the image's own Hub client and the user's own settings and cache.
    2. Run the imports and the job offline, as `--smoke` does. A job whose model cannot be had is skipped.
    """
    wanted = [step for step in all_steps(case, smoke=False) if step.kind in (IMPORT, DEVICE)]
    skipped = []
    with tempfile.TemporaryDirectory(prefix="pinsmith-") as scratch:
        for number, job in enumerate(jobs_for(case.stacks)):
            link = os.path.join(scratch, str(number))
            problem = _download(case, job.model, link)
            if problem:
                reason = f"{job.model} could not be downloaded ({problem})"
                skipped += [Skipped(step.name, reason) for step in job.on_real_model(link)]
            else:
                wanted += job.on_real_model(link)
        return run_steps(case, has_gpu, wanted).extended(skipped)


def _download(case: Case, model: str, link: str) -> str | None:
    """Make `link` lead to the model's files. Return why that failed, if it did."""
    code = f"model, link = {model!r}, {link!r}\n{case.knowledge.step_table.download}"
    step = DeepStep("download", SMOKE, code, slow=True)
    (outcome,) = steps.run([step], online_setting(case))
    if outcome.state is steps.StepState.PASSED:
        return None
    return shortened(outcome.detail or outcome.log.strip().splitlines()[-1], 160)
