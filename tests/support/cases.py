"""Snapshots made in memory, for the checks, which are pure."""

from functools import cache

from pinsmith.checks.case import Case
from pinsmith.checks.gate import check
from pinsmith.image import saved
from pinsmith.image.snapshot import Hardware, Package, Snapshot
from pinsmith.knowledge import profiles
from pinsmith.knowledge.goal import Goal, Knowledge, load_knowledge
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement

known = cache(load_knowledge)


def case(packages, *, profile=None, gpu=None, driver=None, python="3.11", rules=(), env=None, **more):
    """`packages` maps `name==version` to its requirements. Only the given rules apply.

    `asks` and `overrides` are the user's requirements; other keywords go to the Goal or the Snapshot.
    """
    base = known(False)
    installed = [Package(*pin.split("=="), requires=tuple(lines)) for pin, lines in packages.items()]
    goal = Goal(
        profiles.load(str(profile)) if profile else None,
        tuple(Requirement(text, Origin(OriginKind.COMMAND_LINE, "a test")) for text in more.pop("asks", ())),
        tuple(
            Requirement(text, Origin(OriginKind.COMMAND_LINE, "a test")) for text in more.pop("overrides", ())
        ),
        omits=tuple(more.pop("omits", ())),
        ignores=tuple(more.pop("ignores", ())),
    )
    snapshot = Snapshot(
        saved.with_python_version(saved.load("empty"), python).python,
        {package.name: package for package in installed},
        hardware=Hardware(base.machines.gpus_named(gpu) if gpu else None, driver),
        env=env or {},
        **more,
    )
    return Case(snapshot, goal, Knowledge(tuple(rules), base.torch, base.machines))


def findings(packages, **more):
    """As {(id, first subject): severity}."""
    return {finding.key: finding.severity for finding in check(case(packages, **more)).findings}
