"""Causes, and those that are known without blame: by a symptom, the gate, a variable or a lost file."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.checks import rules
from pinsmith.checks.finding import ERROR, NOTE, Finding, FindingKind, Report
from pinsmith.diagnosis import sentences
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.knowledge.symptoms import Trouble, shows
from pinsmith.knowledge.torch import TORCH, Companion
from pinsmith.source.module_index import ModuleIndex

_VERSION_PRONE = (
    "ImportError",
    "AttributeError",
    "TypeError",
    "NameError",
    "RuntimeError",
    "NotImplementedError",
)


class Support(IntEnum):
    """What speaks for a cause, the strongest first. Causes are shown in this order."""

    INSTALLER = auto()  # pip or uv reports it, so the image has no say
    CONFIRMED_SYMPTOM = auto()  # the text is its known symptom, and the image has the fault
    GATE_AGREES = auto()  # the gate objects to the very packages that are blamed
    SAVED_FILE = auto()  # the file that was being loaded is of another release
    SYMPTOM = auto()  # the text is its known symptom, but the image cannot say
    TRACEBACK = auto()  # blame alone, which is a guess
    NEARBY = auto()  # a hint: a package that is only mentioned, or another finding of the gate
    RULED_OUT = auto()  # the text is its known symptom, but the image does not have the fault


@dataclass(frozen=True)
class Cause:
    """One answer to why a program failed."""

    finding: Finding
    confirmed: bool  # the image shows it too
    support: Support
    blame: Blame | None = None  # if the finding is a blame put into words

    @property
    def is_certain(self) -> bool:
        """Whether both the log and the gate's knowledge of this image point at it."""
        return self.support <= Support.GATE_AGREES

    @property
    def is_installers(self) -> bool:
        """Whether it is read from the report of pip or uv."""
        return self.support is Support.INSTALLER

    @property
    def is_guess(self) -> bool:
        """Whether neither a fitting symptom nor the gate stands behind it."""
        return self.support >= Support.TRACEBACK


def by_symptom(text: str, blame: Blame | None, module_index: ModuleIndex, report: Report) -> list[Cause]:
    """Return a cause for each symptom in the text. `blame` is None if the text is a whole log."""
    knowledge = module_index.case.knowledge
    matches = []
    for rule in knowledge.rules:
        if shows(text, rule.symptom) and _rule_fits_traceback(rule, blame):
            matches.append(_of_rule(rule, blame, module_index))
    for companion in knowledge.torch.companions.values():
        if shows(text, companion.symptom):
            matches.append(_of_companion(companion, module_index, report))
    for trouble in knowledge.symptoms.troubles:
        if shows(text, trouble.symptom) and _trouble_fits_traceback(trouble, blame, module_index):
            matches.append(_of_trouble(trouble, module_index, report))
    return matches


def _rule_fits_traceback(rule: Rule, blame: Blame | None) -> bool:
    """Anybody's code can raise "name 'logger' is not defined", so the rule's packages must take part."""
    if blame is None or not blame.raised.frames or rule.quiet or not rule.when:
        return True
    taken_down = [versions.name_in(requirement) for requirement in rule.takes_down]
    return not blame.touched.isdisjoint([*rule.subjects, *taken_down])


def _of_rule(rule: Rule, blame: Blame | None, module_index: ModuleIndex) -> Cause:
    packages = module_index.packages
    finding = rules.finding(module_index.case, rule)
    fires = rules.fires(module_index.case, rule)
    if fires is True:
        return Cause(finding, True, Support.CONFIRMED_SYMPTOM)
    if fires:  # it may fire: a fact that it needs is not known
        return Cause(finding, False, Support.SYMPTOM)

    names = [versions.name_in(requirement) for requirement in rule.when]
    installed = [str(packages[name]) for name in names if name in packages]
    if installed and not _is_of_another_image(blame, module_index):
        what = f"{finding.what}. This image, with {', '.join(installed)}, does not meet its conditions"
        return Cause(replace(finding, severity=NOTE, what=what), False, Support.RULED_OUT)
    # A bare "No module named 'vllm'" far more often means only that vllm is not installed.
    if blame and blame.kind is BlameKind.MISSING_MODULE and not blame.requirer and not rule.absent:
        return Cause(finding, False, Support.RULED_OUT)
    return Cause(finding, False, Support.SYMPTOM)


def _is_of_another_image(blame: Blame | None, module_index: ModuleIndex) -> bool:
    if blame is None or not blame.requirer:
        return False
    return blame.requirer not in module_index.packages


def _of_companion(companion: Companion, module_index: ModuleIndex, report: Report) -> Cause:
    subjects = (companion.name, TORCH)
    for finding in report.findings:
        if finding.subjects == subjects:
            return Cause(finding, True, Support.CONFIRMED_SYMPTOM)

    packages = module_index.packages
    package = packages.get(companion.name, companion.name)
    torch = packages.get(TORCH, "the one beside it")
    finding = Finding(
        f"{companion.name}-torch-pair",
        ERROR,
        subjects,
        what=f"{package} was probably built for another torch than {torch}",
        why=companion.breaks,
        fix=f"install the {companion.name} that was built for this torch",
        source=companion.source,
        kind=FindingKind.COMPANION,
    )
    if TORCH in packages and companion.name not in packages:
        return Cause(finding, False, Support.RULED_OUT)
    return Cause(finding, False, Support.SYMPTOM)


def _trouble_fits_traceback(trouble: Trouble, blame: Blame | None, module_index: ModuleIndex) -> bool:
    if not trouble.through:
        return True
    if blame is None:
        return False
    if blame.raised.frames:
        return any(name in blame.callers for name in trouble.through)
    return any(name in module_index.packages for name in trouble.through)


def _of_trouble(trouble: Trouble, module_index: ModuleIndex, report: Report) -> Cause:
    for finding_id in trouble.findings:
        for finding in report.findings:
            if finding.id == finding_id:
                return Cause(finding, True, Support.CONFIRMED_SYMPTOM)
    finding = Finding(trouble.id, ERROR, trouble.subjects, trouble.what, fix=_fix_of(trouble))
    has_no_gpu = module_index.case.snapshot.hardware.gpus == ()  # None would mean "not known"
    if has_no_gpu and trouble.without_gpu and trouble.subjects[0] == "gpu":
        return Cause(finding, True, Support.CONFIRMED_SYMPTOM)
    return Cause(finding, False, Support.SYMPTOM)


def _fix_of(trouble: Trouble) -> Prose:
    """Return the trouble's fix, with its command in the place of `{command}`."""
    if not trouble.command:
        return trouble.fix
    before, _, after = trouble.fix.partition("{command}")
    return advice(before, Command(trouble.command[0], trouble.command[1:]), after)


def by_gate(blame: Blame, report: Report) -> list[Cause]:
    """Return a cause for each finding in the gate's report that may have to do with the blame."""
    has_clue = blame.request is not None or sentences.blames_a_package(blame)
    matches = []
    for finding in report.findings:
        if not _is_about_versions(finding):
            continue
        if has_clue and _is_pointed_at(finding, blame):
            matches.append(Cause(finding, True, Support.GATE_AGREES))
        elif has_clue and _is_near(finding, blame):
            matches.append(Cause(finding, False, Support.NEARBY))
        elif _could_be_anything(blame):
            why = f"{finding.why} Nothing in the error points at this, but `pinsmith check` reports it."
            matches.append(Cause(replace(finding, why=why.strip()), False, Support.NEARBY))
    return matches


def _is_about_versions(finding: Finding) -> bool:
    if finding.severity == NOTE:
        return False
    return bool(finding.fixes) or TORCH in finding.subjects


def _is_pointed_at(finding: Finding, blame: Blame) -> bool:
    if finding.kind is FindingKind.RULE:
        return False  # a rule is recognised by its own symptoms
    if any(blame.provider in fix.reinstall for fix in finding.fixes):
        return True  # the provider's files are damaged
    if len(blame.names) == 2 and set(blame.names) <= set(finding.subjects):
        return True
    if finding.subjects[0] != blame.provider:
        return False
    # The provider alone is enough if it is missing, or if nobody knows who asked.
    if blame.kind is BlameKind.MISSING_MODULE:
        return True
    return not blame.requirer and blame.kind is not BlameKind.MENTIONED


def _is_near(finding: Finding, blame: Blame) -> bool:
    shared = blame.touched.intersection(finding.subjects)
    if finding.severity != ERROR and blame.callers:
        return len(shared) >= 2  # a traceback touches many packages, so one is too little for a warning
    return bool(shared)


def _could_be_anything(blame: Blame) -> bool:
    """Return whether it is a lone line that names no package, of a kind that version conflicts raise."""
    raised = blame.raised
    if raised.frames or blame.names or blame.kind is BlameKind.MISSING_MODULE:
        return False
    if not raised.kind:
        return "error" in raised.message.lower()
    return raised.kind in _VERSION_PRONE or "." in raised.kind


def by_variable(blame: Blame, module_index: ModuleIndex) -> list[Cause]:
    """Return a cause for each variable that a host sets for itself, and whose value the error quotes."""
    causes = []
    for name in module_index.case.knowledge.symptoms.inherited:
        value = os.environ.get(name, "")
        if blame.callers and value and f"'{value}'" in blame.raised.message.replace('"', "'"):
            fix = Fix(env=((name, None),))
            what = f"{blame.callers[0]} cannot use the value of {name}, which was set for another environment"
            finding = Finding("inherited-variable", ERROR, (name,), what, fix=str(fix), fixes=(fix,))
            causes.append(Cause(finding, True, Support.CONFIRMED_SYMPTOM))
    return causes


def by_lost_file(blame: Blame, module_index: ModuleIndex) -> list[Cause]:
    """Return a cause if the provider should have the module, and its file has been deleted."""
    name = blame.provider or ""
    file = module_index.lost_file(blame.request.module, name) if blame.request else None
    if file is None:
        return []
    fix = Fix(reinstall=(name,))
    what = f"{module_index.packages[name]} has lost its file {file}"
    return [
        Cause(
            Finding("files-removed", ERROR, (name,), what, fix=str(fix), fixes=(fix,)),
            True,
            Support.GATE_AGREES,
        )
    ]
