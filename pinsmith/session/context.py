"""From options to a Case. Every command that looks at an image starts here.

1. Start the probe. It runs in child processes, which work during step 2.
2. Load the knowledge: the rules and the tables.
3. Take the Snapshot from the probe, or from the file that `--from` names. Apply `--gpu` and the like.
4. Read the project. Build the Goal from the flags, `[tool.pinsmith]` and the recorded choices.
5. Add what the project implies. Then let `--profile auto` choose.
6. Add what depends on the Goal: the profile's own rules, and the variables that matter.

`plans.py` goes on from the Case to a Plan. Most imports are inside the functions, so that the probe's
children start before anything slow loads.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.base.progress import may_be_slow
from pinsmith.image.target import Collection, find_python
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.checks.case import Case
    from pinsmith.checks.finding import Report
    from pinsmith.image.gpus import GpuQuery
    from pinsmith.image.snapshot import Hardware, Snapshot
    from pinsmith.knowledge.goal import Knowledge
    from pinsmith.project.facts import Project
    from pinsmith.requirements.model import RequirementSet
    from pinsmith.session.tool_settings import ToolSettings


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
    probe = start_probe(options)

    # These imports are slow, so they come after the probe has started.
    from pinsmith.checks.case import Case
    from pinsmith.image import live
    from pinsmith.session import goals, job, tool_settings

    settings = tool_settings.find(".")
    knowledge = _load_knowledge(options, settings)
    snapshot = finish_probe(probe, options, knowledge)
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
    before = context.snapshot
    now = _collected(Collection(before.python.executable or ""), before.hardware, context.case.knowledge)
    return replace(now, env=before.env, platform=before.platform)


def _load_knowledge(options: Options, settings: ToolSettings | None) -> Knowledge:
    from pinsmith.knowledge import rules
    from pinsmith.knowledge.goal import load_knowledge

    paths = options.rules
    if settings:
        paths = (*settings.rules, *paths)
    own_rules: list[rules.Rule] = []
    for path in paths:
        own_rules += rules.load(path)
    return load_knowledge(not options.no_rules, own_rules)


@dataclass(frozen=True)
class Probe:
    """The child processes that are looking at a live image."""

    collection: Collection
    gpu_query: GpuQuery | None  # None if the flags say all that nvidia-smi would


def start_probe(options: Options) -> Probe | None:
    """Start probing the live image. Returns None if the options name a saved one."""
    if options.source and options.python:
        raise BadInput("--from and --python name two different images", "Pass one of them.")
    if options.source:
        return None
    collection = Collection(find_python(options.python))
    if options.gpu and (options.driver or options.gpu.lower() == "none"):
        return Probe(collection, None)

    from pinsmith.image.gpus import GpuQuery

    return Probe(collection, GpuQuery())


def finish_probe(probe: Probe | None, options: Options, knowledge: Knowledge) -> Snapshot:
    """Wait for the probe, or read the saved image. Then apply the flags that override or add facts."""
    snapshot = _live_snapshot(probe, knowledge) if probe else _saved_snapshot(options)
    snapshot = replace(snapshot, hardware=_stated_hardware(snapshot.hardware, options, knowledge))
    if options.python_version:
        from pinsmith.image.saved import with_python_version

        snapshot = with_python_version(snapshot, options.python_version)
    if options.files:
        from pinsmith.image.records import with_damage

        if options.source:
            raise BadInput("--files reads the packages' files, which a saved image lacks", "Drop --from.")
        snapshot = with_damage(snapshot)
    return snapshot


def _live_snapshot(probe: Probe, knowledge: Knowledge) -> Snapshot:
    from pinsmith.image.gpus import compat_driver
    from pinsmith.image.snapshot import Hardware

    hardware = probe.gpu_query.result() if probe.gpu_query else Hardware()
    if hardware.driver and knowledge.torch.is_old_driver(hardware.driver):
        hardware = replace(hardware, compat_driver=compat_driver(hardware.driver))
    snapshot = _collected(probe.collection, hardware, knowledge)
    platform = knowledge.machines.platform_of(os.environ)
    return replace(snapshot, platform=platform.name if platform else None)


def _collected(collection: Collection, hardware: Hardware, knowledge: Knowledge) -> Snapshot:
    """The collector's Snapshot, with two slow facts that only some packages need."""
    from pinsmith.image import builds, live

    table = knowledge.torch
    snapshot = live.snapshot_of(collection.result(), hardware, table.build_files)
    packages = dict(snapshot.packages)

    # Whether this torch is the later wheel of a version that was published twice.
    torch = packages.get("torch")
    if torch and torch.public_version in table.rebuilds:
        is_rebuilt = builds.wheel_build_tag(torch) == table.rebuilds[torch.public_version]
        packages["torch"] = replace(torch, rebuilt=is_rebuilt)

    # Which CUDA runtimes the system has, for a package that chooses its build by them.
    machine = snapshot.host
    if machine and any(name in packages for name in table.several_cuda_builds):
        runtimes = {*machine.cuda_runtimes, *live.cuda_runtimes(live.cached_libraries())}
        machine = replace(machine, cuda_runtimes=tuple(sorted(runtimes)))
    return replace(snapshot, packages=packages, host=machine)


def read_saved(path: str, options: Options) -> Snapshot:
    """Read any file that `--from` takes. For a lock, the options choose Python, extras and groups."""
    from pinsmith.image import saved
    from pinsmith.requirements import kinds

    if kinds.kind_of(path) in kinds.LOCKS:
        from pinsmith.requirements import locks

        return locks.image_of(path, options.python_version, options.extras, options.groups)
    if kinds.kind_of(path) == kinds.CONDA:
        hint = "Pass it with -r, or give the output of `conda list` to --from."
        raise BadInput(f"{path} says what to install, not what is installed", hint)
    return saved.load(path)


def _saved_snapshot(options: Options) -> Snapshot:
    """Read a saved image, with its GPUs in CUDA's order. An older snapshot has nvidia-smi's order."""
    from pinsmith.image.snapshot import estimated_speed

    snapshot = read_saved(options.source or "", options)
    hardware, env = snapshot.hardware, snapshot.env
    has_fixed_order = env.get("CUDA_VISIBLE_DEVICES") or env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if not hardware.gpus or has_fixed_order:
        return snapshot
    gpus = tuple(sorted(hardware.gpus, key=estimated_speed, reverse=True))
    return replace(snapshot, hardware=replace(hardware, gpus=gpus))


def _stated_hardware(hardware: Hardware, options: Options, knowledge: Knowledge) -> Hardware:
    """Apply `--gpu` and `--driver`."""
    machines = knowledge.machines
    if options.gpu:
        hardware = replace(hardware, gpus=machines.gpus_named(options.gpu), detail=None)
    elif hardware.gpus:
        gpus = []
        for gpu in hardware.gpus:
            capability = gpu.capability or machines.capability_of(gpu.name)  # old drivers do not report it
            gpus.append(replace(gpu, capability=capability))
        hardware = replace(hardware, gpus=tuple(gpus))
    if options.driver:
        if not re.fullmatch(r"\d{3}(\.\d+){0,2}", options.driver):
            hint = "Give nvidia-smi's Driver Version, such as 555.42.06, not its CUDA Version."
            raise BadInput(f"{options.driver!r} is not a driver version", hint)
        hardware = replace(hardware, driver=options.driver)
    return hardware
