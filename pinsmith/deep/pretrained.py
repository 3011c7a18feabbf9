"""Run the smoke jobs on small real models, for `profiles certify`.

1. Download each job's model, with the image's own Hub client and the user's own settings and cache.
2. Run the imports and the job offline, as `--smoke` does. A job whose model cannot be had is skipped.
"""

from __future__ import annotations

import os
import tempfile

from pinsmith.base.credentials import shortened
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Report, Skipped
from pinsmith.deep import deep_check, steps
from pinsmith.deep.choosing import all_steps
from pinsmith.knowledge.step_table import DEVICE, IMPORT, SMOKE, Step, jobs_for


def examine(case: Case, has_gpu: bool) -> Report:
    """Return what failed, what was skipped, and a note `STEP-pretrained-passed` for each step that passed."""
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
        return deep_check.run_steps(case, has_gpu, wanted).extended(skipped)


def _download(case: Case, model: str, link: str) -> str | None:
    """Make `link` lead to the model's files. Return why that failed, if it did."""
    code = f"model, link = {model!r}, {link!r}\n{case.knowledge.step_table.download}"
    step = Step("download", SMOKE, code, slow=True)
    (outcome,) = steps.run([step], deep_check.online_setting(case))
    if outcome.state is steps.State.PASSED:
        return None
    return shortened(outcome.detail or outcome.log.strip().splitlines()[-1], 160)
