"""Find the causes whose known symptom is in the text: rules, torch's companions, and troubles."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.checks import rules
from pinsmith.checks.finding import ERROR, NOTE, Finding, FindingKind, Report
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.cause import Cause, Support
from pinsmith.knowledge.rules import Rule
from pinsmith.knowledge.symptoms import Trouble, shows
from pinsmith.knowledge.torch import TORCH, Companion
from pinsmith.source.module_index import ModuleIndex


def causes(text: str, blame: Blame | None, module_index: ModuleIndex, report: Report) -> list[Cause]:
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
