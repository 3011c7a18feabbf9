"""A wheel for another CUDA than torch's still loads, if the loader finds that CUDA's runtime library."""

from __future__ import annotations

import os
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import BuildFacts
from pinsmith.knowledge.rules import Fix, Rule

_PATH = "LD_LIBRARY_PATH"


class Runtime(NamedTuple):
    """What is known of the library that a rule's package lacks."""

    may_load: bool
    sentence: str
    fixes: tuple[Fix, ...] = ()


def examine(case: Case, rule: Rule) -> Runtime | None:
    """Look for the library. Return None if it is nowhere, or if the rule is about something else."""
    if not rule.cuda or rule.subjects[0] not in case.knowledge.torch.several_cuda_builds:
        return None
    host = case.snapshot.host
    if host and any(_is_the_missing_one(major, rule) for major in host.cuda_runtimes):
        return Runtime(True, "They may load after all, since the system has that runtime.")
    return _in_a_wheel(case, rule)


def _is_the_missing_one(major: str, rule: Rule) -> bool:
    is_torchs = versions.within(major, rule.cuda)
    return not is_torchs and any(f"libcudart.so.{major}" in symptom for symptom in rule.symptom)


def _in_a_wheel(case: Case, rule: Rule) -> Runtime | None:
    """The package's dependencies may bring the library, into a folder where the loader does not look."""
    snapshot, table = case.snapshot, case.knowledge.torch
    wheel = snapshot.packages.get(table.runtime_wheel)
    major = wheel.version.partition(".")[0] if wheel else ""
    if wheel is None or not _is_the_missing_one(major, rule):
        return None
    driver, floor = snapshot.hardware.driver, table.driver_floor(BuildFacts(cuda=major))
    if driver and floor and versions.numbers(driver) < versions.numbers(floor):
        return None

    inside = table.runtime_folder.format(major=major)
    if not wheel.location:  # a list says nothing of folders or variables, so a plan for it can only advise
        sentence = f"{wheel} has that runtime: add its folder, site-packages/{inside}, to {_PATH}."
        return Runtime(case.is_predicted, sentence)
    folder = os.path.join(wheel.location, inside)
    folders = [each for each in (snapshot.env.get(_PATH) or "").split(":") if each]
    if folder in folders:
        return Runtime(True, f"They may load after all, since {_PATH} leads to that runtime.")
    fix = Fix(env=((_PATH, ":".join([*folders, folder])),))
    return Runtime(False, f"{wheel} has that runtime, in a folder where the loader does not look.", (fix,))
