"""From the text of a failure to its causes, likeliest first. The image confirms each, or does not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.checks import rules
from pinsmith.checks.finding import ERROR, NOTE, Finding, Report
from pinsmith.explain import tracebacks, wording
from pinsmith.explain.blame import MENTIONED, OWN, UNRELATED, Blame, blame
from pinsmith.explain.messages import MODULE
from pinsmith.explain.tracebacks import Failure, Raised
from pinsmith.knowledge import symptoms
from pinsmith.knowledge.rules import Rule
from pinsmith.knowledge.symptoms import Trouble, shows
from pinsmith.knowledge.torch import TORCH, Companion
from pinsmith.modules.module_index import ModuleIndex

# How much a cause is worth, best first.
(
    KNOWN,  # the text is its symptom, and the image has it
    IMPLICATED,  # the gate objects to the packages that are blamed
    RECOGNISED,  # the text is its symptom, and the image cannot say
    BLAMED,  # the traceback alone
    NEARBY,  # the gate objects to something that the failure touches
    RULED_OUT,  # the text is its symptom, and the image does not have it
) = range(6)
_MOST_FAILURES, _MOST_CAUSES = 12, 5
_VERSION_PRONE = (
    "ImportError",
    "AttributeError",
    "TypeError",
    "NameError",
    "RuntimeError",
    "NotImplementedError",
)


@dataclass(frozen=True)
class Cause:
    finding: Finding
    confirmed: bool
    worth: int


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...]
    blame: Blame | None  # for the failure that most likely ended the run


def explain(log: str, module_index: ModuleIndex, report: Report) -> Explanation:
    """`report` is the gate's, for the catalogue's image."""
    text = tracebacks.plain(log)
    failures = ranked(tracebacks.failures(text))[:_MOST_FAILURES] or _as_one_message(text)
    blames = [blame(failure, module_index) for failure in failures]
    groups = [causes_of(*pair, module_index, report) for pair in zip(failures, blames, strict=True)]
    # A log is full of warnings, which do not explain a failure that is plainly something else.
    if not (blames and blames[0].kind in (OWN, UNRELATED)):
        loose = _best_first(_by_symptom(text, None, module_index, report))
        groups.insert(1 if failures and failures[0].chain[-1].frames else len(groups), loose)
    causes = [cause for group in groups for cause in group]
    # The last failure may be a mere consequence of one that the image confirms.
    causes.sort(key=lambda cause: (cause.worth >= NEARBY, cause.worth == RULED_OUT))
    distinct: dict[tuple[str, ...], Cause] = {}
    for cause in causes:
        distinct.setdefault(cause.finding.key, cause)
    is_real = bool(failures and failures[0].chain[-1].kind)
    return Explanation(tuple(distinct.values())[:_MOST_CAUSES], blames[0] if is_real else None)


def ranked(failures: list[Failure]) -> list[Failure]:
    """The latest first, but tracebacks before stray lines, and a launcher's report last."""
    relayed, latest_first = symptoms.load().relayed, failures[::-1]
    return sorted(
        latest_first, key=lambda each: (shows(str(each.chain[0]), relayed), not each.chain[-1].frames)
    )


def _as_one_message(text: str) -> list[Failure]:
    """People paste the message without the exception's name."""
    return [Failure((Raised("", text.strip()),))] if 0 < len(text.strip().splitlines()) <= 3 else []


def causes_of(failure: Failure, found: Blame, module_index: ModuleIndex, report: Report) -> list[Cause]:
    if found.kind == UNRELATED:
        return []
    causes = list(_by_symptom(failure.text, found, module_index, report))
    if found.kind != OWN:
        causes += _by_gate(found, module_index, report)
    if (finding := wording.finding(found, module_index)) and not any(c.worth <= IMPLICATED for c in causes):
        worth = NEARBY if found.kind == MENTIONED else BLAMED
        causes.append(Cause(finding, wording.is_borne_out(found, module_index), worth))
    return _best_first(iter(causes))


def _best_first(causes: Iterator[Cause]) -> list[Cause]:
    """Once one is confirmed or recognised, the guesses are noise."""
    ordered = sorted(causes, key=lambda cause: cause.worth)
    best = ordered[0].worth if ordered else KNOWN
    return [cause for cause in ordered if cause.worth == best] if best <= RECOGNISED else ordered


def _by_symptom(text: str, found: Blame | None, module_index: ModuleIndex, report: Report) -> Iterator[Cause]:
    knowledge = module_index.case.knowledge
    for rule in knowledge.rules:
        if shows(text, rule.symptom) and (cause := _of_rule(rule, found, module_index)):
            yield cause
    for companion in knowledge.torch.companions.values():
        if shows(text, companion.symptom):
            yield _of_companion(companion, module_index, report)
    for trouble in symptoms.load().troubles:
        if shows(text, trouble.symptom) and _goes_through(trouble, found, module_index):
            yield _of_trouble(trouble, module_index, report)


def _goes_through(trouble: Trouble, found: Blame | None, module_index: ModuleIndex) -> bool:
    if not trouble.through:
        return True
    return bool(
        found and set(trouble.through) & set(found.callers if found.raised.frames else module_index.packages)
    )


def _of_rule(rule: Rule, found: Blame | None, module_index: ModuleIndex) -> Cause | None:
    case = module_index.case
    fires, finding = rules.fires(case, rule), rules.finding(case, rule)
    if found and found.raised.frames and not rule.quiet and rule.when:
        # "name 'logger' is not defined" is a rule's symptom, and also anybody's slip.
        touched = {*found.callers, *found.names, *found.others}
        if not touched & {*rule.subjects, *map(versions.name_in, rule.takes_down)}:
            return None
    if fires is True:
        return Cause(finding, True, KNOWN)
    names = [versions.name_in(requirement) for requirement in rule.when]
    installed = [name for name in names if name in module_index.packages]
    if fires or not installed or (found and found.requirer and found.requirer not in module_index.packages):
        # A bare "No module named 'vllm'" is far more often just that.
        is_plain = found and found.kind == MODULE and not found.requirer and not fires and not rule.absent
        return Cause(finding, False, RULED_OUT if is_plain else RECOGNISED)
    has = ", ".join(str(module_index.packages[name]) for name in installed)
    return Cause(
        _ruled_out(finding, f"This image, with {has}, does not meet its conditions."), False, RULED_OUT
    )


def _ruled_out(finding: Finding, reason: str) -> Finding:
    return replace(finding, severity=NOTE, what=f"{finding.what}. {reason}".removesuffix("."))


def _of_companion(companion: Companion, module_index: ModuleIndex, report: Report) -> Cause:
    subjects = (companion.name, TORCH)
    for finding in report.findings:
        if finding.subjects == subjects:
            return Cause(finding, True, KNOWN)
    package, torch = (module_index.packages.get(name, name) for name in subjects)
    beside = torch if TORCH in module_index.packages else "the one beside it"
    what = f"{package} was probably built for another torch than {beside}"
    fix = f"install the {companion.name} that was built for this torch"
    finding = Finding(
        f"{companion.name}-torch-pair", ERROR, subjects, what, companion.breaks, fix, companion.source
    )
    is_elsewhere = companion.name in module_index.packages or TORCH not in module_index.packages
    return Cause(finding, False, RECOGNISED if is_elsewhere else RULED_OUT)


def _of_trouble(trouble: Trouble, module_index: ModuleIndex, report: Report) -> Cause:
    for id in trouble.findings:
        for finding in report.findings:
            if finding.id == id:
                return Cause(finding, True, KNOWN)
    finding = Finding(trouble.id, ERROR, trouble.subjects, trouble.what, fix=trouble.fix)
    confirmed = (
        trouble.subjects[0] == "gpu"
        and trouble.without_gpu
        and module_index.case.snapshot.hardware.gpus == ()
    )
    return Cause(finding, confirmed, KNOWN if confirmed else RECOGNISED)


def _by_gate(found: Blame, module_index: ModuleIndex, report: Report) -> Iterator[Cause]:
    """What the gate objects to anyway, as far as the failure points at it."""
    is_pointed = bool(found.ask) or wording.finding(found, module_index) is not None
    touched = {*found.names, *found.others, *found.callers} if is_pointed else set()
    rule_ids = {rule.id for rule in module_index.case.knowledge.rules}
    for finding in report.findings:
        subjects = set(finding.subjects)
        if finding.severity == NOTE or not (finding.fixes or TORCH in subjects):
            continue
        # A rule has symptoms of its own, and this is none of them.
        if is_pointed and finding.id not in rule_ids and _is_about(finding, found):
            yield Cause(finding, True, IMPLICATED)
        elif len(subjects & touched) >= (1 if finding.severity == ERROR or not found.callers else 2):
            yield Cause(finding, False, NEARBY)
        elif _could_be_anything(found):
            why = "Nothing in the error points at this, but `pinsmith check` reports it."
            yield Cause(replace(finding, why=f"{finding.why} {why}".strip()), False, NEARBY)


def _is_about(finding: Finding, found: Blame) -> bool:
    if len(found.names) == 2 and set(found.names) <= set(finding.subjects):
        return True
    is_only_clue = found.kind == MODULE or not (found.requirer or found.kind == MENTIONED)
    return finding.subjects[0] == found.provider and is_only_clue


def _could_be_anything(found: Blame) -> bool:
    """A lone line that names no package, of a kind that a clash of versions raises."""
    kind = found.raised.kind
    is_likely = (
        kind in _VERSION_PRONE or "." in kind or (not kind and "error" in found.raised.message.lower())
    )
    return is_likely and not (found.raised.frames or found.names or found.kind == MODULE)
