"""From options to a Case. Every command that looks at an image starts here.

1. Start the probe. It runs in child processes, which work during step 2.
2. Load the knowledge: the rules and the tables.
3. Take the Snapshot from the probe, or from the file that `--from` names. Apply `--gpu` and the like.
4. Read the project. Build the Goal from the flags, `[tool.pinsmith]` and the recorded choices.
5. Add what the project implies. Then let `--profile auto` choose.
6. Add what depends on the Goal: the profile's own rules, and the variables that matter.

`planning.py` goes on from the Case to a Plan.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pinsmith.base.progress import may_be_slow
from pinsmith.session import probing
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.checks.case import Case
    from pinsmith.checks.finding import Report
    from pinsmith.image.snapshot import Snapshot
    from pinsmith.knowledge.goal import Knowledge
    from pinsmith.project.facts import Project
    from pinsmith.requirements.model import RequirementSet
    from pinsmith.session.tool_settings import Settings


@dataclass(frozen=True)
class Context:
    """A Case, and the options that it was made from."""

    options: Options
    case: Case
    requested: RequirementSet  # from the command line and its files
    notes: tuple[str, ...]  # what was assumed, chosen or remembered, for the user to see
    project: Project | None = field(default=None, kw_only=True)

    @property
    def project_root(self) -> str | None:
        """The folder that holds the project's requirements. None if there is no project."""
        return os.path.abspath(self.project.root) if self.project else None

    @property
    def snapshot(self) -> Snapshot:
        """The image."""
        return self.case.snapshot

    def has_gpu_now(self) -> bool:
        """Whether a GPU is here now. `--gpu` may state one that comes later, as in `docker build`."""
        gpus = self.snapshot.hardware.gpus
        if self.options.gpu and gpus:
            from pinsmith.image.gpus import GpuQuery

            gpus = GpuQuery().result().gpus
        return gpus != ()

    @may_be_slow("Checking")
    def check(self) -> Report:
        """Check the image and the project against the Goal, without running any of their code."""
        from pinsmith.checks.gate import check

        report = check(self.case)
        if self.project:
            from pinsmith.project import project_check

            report = project_check.extend(self.case, report, self.project)
        if "torch" in self.snapshot.packages or self.snapshot.choices.repairs:
            report = self._with_install_lines(report)
        return replace(report, strict=self.options.strict)

    def _with_install_lines(self, report: Report) -> Report:
        """Most jobs have no shell script, and then nothing of this is imported."""
        scripts, command = [], self.options.program
        if self.project:
            from pinsmith.requirements.kinds import NOTEBOOK, SHELL

            scripts = [file for file in self.project.requirements_files if file.kind in (SHELL, NOTEBOOK)]
        if command:
            from pinsmith.builds.program import is_shell

            command = command if is_shell(command) else ()
        if not scripts and not command:
            return report
        from pinsmith.session import script_installs

        return script_installs.extend(self.case, report, command, scripts)


@may_be_slow("Reading the image and the project")
def load_context(options: Options) -> Context:
    """Probe the image, load the knowledge, and work out what the user wants."""
    probe = probing.start(options)

    # These imports are slow, so they come after the probe has started.
    from pinsmith.checks.case import Case
    from pinsmith.image import live
    from pinsmith.session import goals, job, tool_settings

    settings = tool_settings.find(".")
    knowledge = _load_knowledge(options, settings)
    snapshot = probing.finish(probe, options, knowledge)
    project = job.read_project(options, snapshot, knowledge)
    model_notes: list[str] = []
    if project and not options.model:
        options = replace(options, model=job.model_of(project, options.offline, model_notes))
    goal, requested, notes = goals.build_goal(options, settings, snapshot)
    notes += model_notes
    job.refuse_unknown_extras(options, project, requested)
    goal = job.complete_goal(Case(snapshot, goal, knowledge), project, requested, notes)

    if goal.profile and goal.profile.rules:
        by_id = {rule.id: rule for rule in (*knowledge.rules, *goal.profile.rules)}
        knowledge = replace(knowledge, rules=tuple(by_id.values()))
    if probe:
        env = live.variables(knowledge.variables(goal), snapshot.choices.persisted_env)
        snapshot = replace(snapshot, env=env)
    return Context(options, Case(snapshot, goal, knowledge), requested, tuple(notes), project=project)


def probe_again(context: Context) -> Snapshot:
    """Read the live image's packages again. The hardware and the variables stay as they were."""
    return probing.refresh(context.snapshot, context.case.knowledge)


def _load_knowledge(options: Options, settings: Settings | None) -> Knowledge:
    from pinsmith.knowledge import rules
    from pinsmith.knowledge.goal import load_knowledge

    paths = options.rules
    if settings:
        paths = (*settings.rules, *paths)
    own_rules: list[rules.Rule] = []
    for path in paths:
        own_rules += rules.load(path)
    return load_knowledge(not options.no_rules, own_rules)
