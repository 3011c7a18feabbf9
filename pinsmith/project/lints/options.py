"""Find options that need a package, or a newer release, which the image lacks."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from pinsmith.base.place import Place
from pinsmith.builds.faults import at
from pinsmith.checks.finding import Finding, error_or_warning, installing
from pinsmith.knowledge.libraries import Option, matches
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.project.lints import imports
from pinsmith.project.lints.review import Review
from pinsmith.project.script import CERTAIN, Call, Dotted, Script, UnknownValue, Value

UNMET_OPTION = "unmet-option"


class Need(NamedTuple):
    """One option that a script switches on."""

    option: Option
    text: str  # such as `report_to="wandb"`
    place: Place
    is_certain: bool

    @property
    def origin(self) -> Origin:
        """The origin of the requirements that it implies."""
        return Origin(OriginKind.PROJECT, f"{self.text} at {self.place}")


def check(review: Review) -> Iterator[Finding]:
    """Report the first option that needs each package. An option under a condition needs nothing."""
    seen = set()
    for need in sorted(needs(review), key=lambda need: not need.is_certain):
        if need.option.instead and imports.is_absent(review, need.option.imports):
            yield _not_on_the_index(review, need)
        for requirement in unmet(review, need):
            if requirement.name not in seen:
                seen.add(requirement.name)
                yield _finding(review, need, requirement)


def needs(review: Review) -> Iterator[Need]:
    """Yield each option in the table that the project switches on."""
    for script in review.project.scripts.values():
        for call in script.calls:
            reach = call.reach.within(review.running.files[script.path])
            if reach.guarded or reach.branch:
                continue
            for option, place, text in _options_of(review, script, call):
                yield Need(option, text, place, is_certain=reach == CERTAIN and not option.falls_back)


def unmet(review: Review, need: Need) -> list[Requirement]:
    """Return what the image lacks for an option. The user's overrides and omissions win."""
    if imports.may_install(review, review.project.scripts[need.place.file]):
        return []
    requirements = [floor for floor in floors(need) if review.is_unmet(floor)]
    module = module_of(review, need)
    if module and imports.is_absent(review, module) and not need.option.instead:
        requirement = review.providers.requirement_for(module, str(need.origin))
        if requirement:
            requirements.append(requirement)
    return review.applying(requirements)


def floors(need: Need) -> list[Requirement]:
    """Return the oldest releases that have the option's feature."""
    return [Requirement(text, need.origin) for text in need.option.floors]


def module_of(review: Review, need: Need) -> str:
    """Return the module that the option loads. It is empty if an installed package does as well."""
    if review.case.snapshot.packages.keys() & need.option.unless:
        return ""
    return need.option.imports


def _options_of(review: Review, script: Script, call: Call) -> Iterator[tuple[Option, Place, str]]:
    """Each option that a call switches on, with its place and its text."""
    for option in review.case.knowledge.options.options:
        if option.calls and not matches(call.name, option.calls):
            continue
        if not all(map(review.case.matches, option.when)) or _is_switched_off(option, call):
            continue
        if not option.keywords and not call.spreads:
            yield option, call.place, f"{call.name}()"
        for keyword in option.keywords:
            if keyword not in call.keywords or keyword in script.assigned:  # it may be switched off later
                continue
            text = _text_if_on(option, keyword, call.keywords[keyword])
            if text:
                yield option, call.places[keyword], _as_yaml(text) if script.is_config else text


def _is_switched_off(option: Option, call: Call) -> bool:
    for keyword, values in option.unless_passed.items():
        if keyword in call.keywords and (not values or call.keywords[keyword] in values):
            return True
    return False


def _as_yaml(text: str) -> str:
    keyword, _, value = text.partition("=")
    value = "true" if value == "True" else value.strip('"')
    return f"`{keyword}: {value}`" if value else f"`{keyword}`"


def _text_if_on(option: Option, keyword: str, value: Value) -> str:
    if option.values:
        texts = value if isinstance(value, frozenset) else [value]
        for text in texts:
            if isinstance(text, str) and any(fnmatchcase(text, pattern) for pattern in option.values):
                return f'{keyword}="{text}"'
        return ""
    if isinstance(value, UnknownValue | Dotted):
        return f"{keyword}=" if option.if_given else ""
    if value is True:
        return f"{keyword}=True"
    return f"{keyword}=" if value else ""


def _finding(review: Review, need: Need, requirement: Requirement) -> Finding:
    package = review.case.snapshot.packages.get(requirement.name)
    what = f"{need.text} needs {requirement.name}, which is not installed"
    if package:
        what = f"{need.text} needs {requirement.text}, but {package.name} is {package.version}"
    why = "" if need.is_certain else _why_unsure(review, need)
    severity = error_or_warning(need.is_certain)
    finding = Finding(UNMET_OPTION, severity, (requirement.name,), what, why, installing(requirement.text))
    return at(need.place, finding)


def _not_on_the_index(review: Review, need: Need) -> Finding:
    module = need.option.imports
    what = f"{need.text} needs the module {module}, which is not installed"
    is_certain = need.is_certain and not imports.may_install(review, review.project.scripts[need.place.file])
    subject = review.providers.listed_for(module) or module
    return at(
        need.place,
        Finding(UNMET_OPTION, error_or_warning(is_certain), (subject,), what, fix=need.option.instead),
    )


def _why_unsure(review: Review, need: Need) -> str:
    if need.option.falls_back:
        return "The job runs without it, but the option has no effect."
    if review.project.scripts[need.place.file].is_config:
        return "A run with this config will fail."
    return "The function that passes it will fail when it is called."
