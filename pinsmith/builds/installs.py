"""Turn the arguments of pip or uv into an Install."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.builds import faults
from pinsmith.builds.lines import Collector
from pinsmith.builds.model import EVERYTHING, Install
from pinsmith.checks.finding import WARNING
from pinsmith.knowledge import torch
from pinsmith.requirements import kinds
from pinsmith.requirements.pip_arguments import POSITIONAL, Argument
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell_words import UNKNOWN, Word

_INDEX_OPTIONS = {
    **{name: name for name in ("index-url", "extra-index-url", "find-links", "no-index", "pre")},
    **{name: name for name in ("only-binary", "no-binary", "prefer-binary")},
    "default-index": "index-url",
    "index": "extra-index-url",
}
_UV_CHOICES = {
    "index-strategy": r"first-index|unsafe-(first|best)-match",
    "prerelease": r"allow|disallow|explicit|if-necessary(-or-explicit)?",
    "resolution": r"highest|lowest(-direct)?",
    "exclude-newer": r"\d{4}-\d\d-\d\d(T[\d:]+Z)?",
}
_FROM_VARIABLES = (
    *("index-url", "default-index", "extra-index-url", "index", "find-links", "constraint", "override"),
    "index-strategy",
)
_INDEX_NAME = re.compile(r"^[\w-]+=")  # uv takes `--index NAME=URL`


def from_variables(variables: Mapping[str, str], is_uv: bool, place: Place) -> list[Argument]:
    """Return the options that variables such as PIP_INDEX_URL set. Each tool reads only its own."""
    arguments = []
    for option in _FROM_VARIABLES:
        name = ("UV_" if is_uv else "PIP_") + option.upper().replace("-", "_")
        arguments += [Argument(option, Word(value, place)) for value in variables.get(name, "").split()]
    return arguments


def read(arguments: Sequence[Argument], is_uv: bool, place: Place, collector: Collector) -> Install:
    """Return the Install of one command. What cannot be followed, or stops it, is left in `collector`."""
    for option, word in arguments:
        _collect(option, word, collector)
    install = of(collector, place, is_uv)
    options = {option: word.text for option, word in arguments}
    unisolated = _names(arguments, "no-build-isolation-package")
    if options.keys() & {"no-build-isolation", "no-use-pep517"}:
        unisolated = {EVERYTHING}
    flags = [
        f"--{option}={options[option]}"
        for option, choices in _UV_CHOICES.items()
        if re.fullmatch(choices, options.get(option, ""))
    ]
    if re.fullmatch(r"cu\d+|cpu|rocm[\d.]+", options.get("torch-backend", "")):
        index = ("extra-index-url", torch.load().index.format(build=options["torch-backend"]))
        install = replace(install, index_options=(*install.index_options, index))
        flags = [*(flag for flag in flags if "strategy" not in flag), "--index-strategy=unsafe-best-match"]
    return replace(
        install,
        uv_flags=tuple(flags),
        upgraded=frozenset(_upgraded(install, options) | _names(arguments, "upgrade-package")),
        unisolated=frozenset(unisolated),
        is_elsewhere=bool(options.keys() & {"target", "prefix", "root"}),
        no_deps="no-deps" in options,
    )


def of(collector: Collector, place: Place, is_uv: bool = False) -> Install:
    """Return a plain install of what was collected."""
    files = [path for path in collector.paths if kinds.kind_of(path) != kinds.SCRIPT]
    return Install(
        place,
        tuple(collector.lines),
        tuple(collector.constraints),
        tuple(collector.overrides),
        tuple(collector.preferred),
        is_uv=is_uv,
        index_options=tuple(dict.fromkeys(collector.index_options)),
        has_unknown_index=collector.has_unknown_index,
        file=next((path for path in files if any(line.place.file == path for line in collector.lines)), ""),
    )


def removal(arguments: Sequence[Argument], place: Place) -> Install:
    """Return the step of a `pip uninstall`."""
    return Install(place, removes=frozenset(_names(arguments, POSITIONAL)))


def _names(arguments: Sequence[Argument], wanted: str) -> set[str]:
    return {versions.name_in(word.text) for option, word in arguments if option == wanted}


def _upgraded(install: Install, options: Mapping[str, str]) -> set[str]:
    """pip upgrades what is named. uv upgrades their dependencies too, as does a reinstall."""
    if options.keys() & {"force-reinstall", "reinstall", "ignore-installed"}:
        return {EVERYTHING}
    if "upgrade" not in options:
        return set()
    if install.is_uv or options.get("upgrade-strategy") == "eager":
        return {EVERYTHING}
    return {line.name for line in install.lines}


def _collect(option: str, word: Word, collector: Collector) -> None:
    lists = {
        "requirement": collector.lines,
        "constraint": collector.constraints,
        "override": collector.overrides,
        "overrides": collector.overrides,
    }
    if option in lists:
        collector.add_file(word.text, word.place, lists[option])
    elif option in _INDEX_OPTIONS:
        collector.add_index(_INDEX_OPTIONS[option], _INDEX_NAME.sub("", word.text), word.place)
    elif option in (POSITIONAL, "editable"):
        _collect_requirement(word, collector, editable=option == "editable")
    elif option in ("group", "extra", "all-extras") or UNKNOWN in option:
        collector.skip(word.place, f"--{option.replace(UNKNOWN, '...')}, which is not followed")


def _collect_requirement(word: Word, collector: Collector, editable: bool) -> None:
    if word.redirect:
        text = word.text + word.redirect
        what = f"{text} has no quotes, so the shell takes the range for a redirect"
        why = "pip installs the newest release instead."
        name, fix = versions.name_in(text), f"write {shlex.quote(text)}"
        finding = faults.error("unquoted-range", name, word.place, what, fix, why)
        collector.outcomes.append(replace(finding, severity=WARNING))
    if re.search(r"[{}`$]", word.text):
        collector.skip(word.place, "an argument that is only known when the build runs")
    else:
        collector.add(word.text, word.place, collector.lines, editable)
