"""From options to a Case: probe the image, load what is known, and settle what the user wants."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.image.target import Collection, find_python
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.checks.case import Case
    from pinsmith.checks.finding import Report
    from pinsmith.image.snapshot import Snapshot
    from pinsmith.knowledge.goal import Knowledge
    from pinsmith.requirements.model import RequirementSet


@dataclass(frozen=True)
class Context:
    options: Options
    case: Case
    requested: RequirementSet  # from the command line and its files
    notes: tuple[str, ...]  # what was assumed, chosen or remembered, for the user to see

    @property
    def snapshot(self) -> Snapshot:
        return self.case.snapshot

    def has_gpu_now(self) -> bool:
        """Whether a GPU is here now. `--gpu` may state one that comes later, as in `docker build`."""
        gpus = self.snapshot.hardware.gpus
        if self.options.gpu and gpus:
            from pinsmith.image.gpus import GpuQuery

            gpus = GpuQuery().result().gpus
        return gpus != ()

    def check(self) -> Report:
        from pinsmith.checks.gate import check

        return replace(check(self.case), strict=self.options.strict)


def load_context(options: Options) -> Context:
    if options.source and options.python:
        raise BadInput("--from and --python name two different images", "Pass one of them.")
    # The children start before anything heavy is imported, and work while the rules load.
    collection = None if options.source else Collection(find_python(options.python))
    from pinsmith.image.gpus import GpuQuery, compat_driver
    from pinsmith.image.snapshot import Hardware

    is_stated = options.gpu and (options.driver or options.gpu.lower() == "none")
    gpu_query = None if options.source or is_stated else GpuQuery()

    from pinsmith.checks.case import Case
    from pinsmith.image import live
    from pinsmith.knowledge import rules
    from pinsmith.knowledge.goal import load_knowledge
    from pinsmith.session import goals, tool_settings

    project = tool_settings.find(".")
    paths = (*(project.rules if project else ()), *options.rules)
    knowledge = load_knowledge(not options.no_rules, [rule for path in paths for rule in rules.load(path)])
    if collection:
        hardware = gpu_query.result() if gpu_query else Hardware()
        if hardware.driver and knowledge.torch.is_old_driver(hardware.driver):
            hardware = replace(hardware, compat_driver=compat_driver(hardware.driver))
        snapshot = live.snapshot_of(collection.result(), hardware, knowledge.torch.build_files)
        snapshot = _with_torch_facts(snapshot, knowledge)
        platform = knowledge.machines.platform_of(os.environ)  # before the goal: `auto` needs it
        snapshot = replace(snapshot, platform=platform.name if platform else None)
    else:
        from pinsmith.image import saved

        snapshot = _in_cuda_order(saved.load(options.source or ""))
    snapshot = _as_stated(snapshot, options, knowledge)
    goal, requested, notes = goals.build_goal(options, project, snapshot)
    if goal.profile and goal.profile.rules:
        by_id = {rule.id: rule for rule in (*knowledge.rules, *goal.profile.rules)}
        knowledge = replace(knowledge, rules=tuple(by_id.values()))
    if collection:
        env = live.variables(knowledge.variables(goal), snapshot.choices.persisted_env)
        snapshot = replace(snapshot, env=env)
    return Context(options, Case(snapshot, goal, knowledge), requested, tuple(notes))


def probe_again(context: Context) -> Snapshot:
    """The live image's packages as they are now, on the same hardware and with the same variables."""
    from pinsmith.image import live

    before = context.snapshot
    collected = Collection(before.python.executable or "").result()
    now = live.snapshot_of(collected, before.hardware, context.case.knowledge.torch.build_files)
    now = _with_torch_facts(now, context.case.knowledge)
    return replace(now, env=before.env, platform=before.platform)


def _with_torch_facts(snapshot: Snapshot, knowledge: Knowledge) -> Snapshot:
    """Add what is worth a look only for some packages: torch's rebuild, and the system's CUDA runtimes."""
    from pinsmith.image import builds, host, loader

    table, packages = knowledge.torch, dict(snapshot.packages)
    torch = packages.get("torch")
    if torch and (tag := table.rebuilds.get(torch.version.partition("+")[0])):
        packages["torch"] = replace(torch, rebuilt=builds.wheel_build_tag(torch) == tag)
    machine = snapshot.host
    if machine and any(name in packages for name in table.several_cuda_builds):
        runtimes = {*machine.cuda_runtimes, *host.cuda_runtimes(loader.cached_libraries())}
        machine = replace(machine, cuda_runtimes=tuple(sorted(runtimes)))
    return replace(snapshot, packages=packages, host=machine)


def _in_cuda_order(snapshot: Snapshot) -> Snapshot:
    """An older snapshot lists its GPUs in nvidia-smi's order."""
    from pinsmith.image.snapshot import estimated_speed

    hardware, env = snapshot.hardware, snapshot.env
    if not hardware.gpus or env.get("CUDA_VISIBLE_DEVICES") or env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return snapshot
    gpus = tuple(sorted(hardware.gpus, key=estimated_speed, reverse=True))
    return replace(snapshot, hardware=replace(hardware, gpus=gpus))


def _as_stated(snapshot: Snapshot, options: Options, knowledge: Knowledge) -> Snapshot:
    """Apply the flags that override or deepen the probe."""
    hardware, machines = snapshot.hardware, knowledge.machines
    if options.gpu:
        hardware = replace(hardware, gpus=machines.gpus_named(options.gpu), detail=None)
    elif hardware.gpus:  # old drivers do not report the capability
        gpus = (
            replace(gpu, capability=gpu.capability or machines.capability_of(gpu.name))
            for gpu in hardware.gpus
        )
        hardware = replace(hardware, gpus=tuple(gpus))
    if options.driver:
        if not re.fullmatch(r"\d{3}(\.\d+){0,2}", options.driver):
            hint = "Give nvidia-smi's Driver Version, such as 555.42.06, not its CUDA Version."
            raise BadInput(f"{options.driver!r} is not a driver version", hint)
        hardware = replace(hardware, driver=options.driver)
    snapshot = replace(snapshot, hardware=hardware)
    if options.python_version:
        from pinsmith.image.saved import with_python_version

        snapshot = with_python_version(snapshot, options.python_version)
    if options.files:
        from pinsmith.image.records import with_damage

        if options.source:
            raise BadInput("--files reads the packages' files, which a saved image lacks", "Drop --from.")
        snapshot = with_damage(snapshot)
    return snapshot
