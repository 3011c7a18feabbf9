"""What a series of `pip install` commands leaves installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.text import listed
from pinsmith.knowledge.requirement import Requirement
from pinsmith.requirements import argument, locations, pip_format
from pinsmith.requirements.model import Include, RequirementSet
from pinsmith.requirements.shell import UNKNOWN, Command, Word

_PIP = re.compile(r"(?:.*/)?pip[\d.]*(?:\.exe)?")
_SHORT = {
    **pip_format.SHORT_OPTIONS,
    "t": "target",
    "p": "python",
    "C": "config-settings",
    "P": "upgrade-package",
}
_ELSEWHERE = {"target", "prefix", "root", "dry-run", "help"}  # nothing reaches the image
_INDEXES = ("index-url", "extra-index-url", "index", "default-index", "find-links")
_ALIASES = {"requirements": "requirement", "constraints": "constraint", "no-dependencies": "no-deps"}
# Of pip and of uv. Every other option is a flag.
_WITH_VALUE = {
    *_SHORT.values(),
    *_INDEXES,
    *("prefix", "root", "src", "platform", "python-version", "python-platform", "implementation", "abi"),
    *("upgrade-strategy", "no-binary", "only-binary", "progress-bar", "root-user-action", "report", "group"),
    *("log", "proxy", "retries", "resume-retries", "timeout", "default-timeout", "exists-action", "cert"),
    *("client-cert", "trusted-host", "cache-dir", "use-feature", "use-deprecated", "keyring-provider"),
    *("global-option", "install-option", "config-setting", "build-constraint", "build-constraints"),
    *("index-strategy", "torch-backend", "prerelease", "resolution", "exclude-newer", "link-mode", "extra"),
    *("override", "overrides", "excludes", "reinstall-package", "refresh-package", "allow-insecure-host"),
    *("no-build-isolation-package", "color", "directory", "project", "config-file", "uploaded-prior-to"),
}


def read(commands: Iterable[Command], into: RequirementSet, include: Include) -> None:
    """The commands run one after another, so a later pin replaces an earlier one and collides with none."""
    requirements: list[Requirement] = []
    replaced_at: dict[str, int] = {}  # name -> the demands before this position no longer count
    index_options = dict.fromkeys(into.index_options)
    has_moved = False
    for command in commands:
        has_moved |= command.words[0].text in ("cd", "pushd")
        verb, words = _pip(command)
        arguments = list(_arguments(words))
        if not verb or _ELSEWHERE.intersection(option for option, _ in arguments):
            continue
        if verb == "uninstall":
            gone = {versions.name_in(word.text) for option, word in arguments if not option}
            if not command.conditional:
                replaced_at.update(dict.fromkeys(gone, len(requirements)))
            continue
        found = RequirementSet(places=into.places, skipped=into.skipped, unquoted=into.unquoted)
        skipped = len(into.skipped)
        for option, word in arguments:
            _take(option, word, found, include, has_moved)
        into.upgraded -= {each.name for each in found.required if "==" in str(each.parsed.specifier)}
        into.is_open |= bool(found.unnamed) or len(into.skipped) > skipped
        if any(option == "no-deps" for option, _ in arguments):
            limited = {requirement.name for requirement in found.constraints}
            into.no_deps += [requirement for requirement in found.required if requirement.name not in limited]
        if any(option == "upgrade" for option, _ in arguments):
            into.upgraded |= {each.name for each in found.required if "==" not in str(each.parsed.specifier)}
        if command.conditional:
            into.conditional += found.required
            if names := [
                *(requirement.name for requirement in found.required),
                *["a URL"] * bool(found.unnamed),
            ]:
                reason = f"{listed(names)}, installed only under a condition"
                into.skipped.append((str(command.words[0].place), reason))
            continue
        pinned = {each.name for each in found.required if each.parsed.specifier or each.parsed.url}
        replaced_at.update(dict.fromkeys(pinned, len(requirements)))
        requirements += found.required
        into.constraints += found.constraints
        into.files |= found.files
        into.unnamed += found.unnamed
        into.editable |= found.editable
        index_options.update(dict.fromkeys(found.index_options))
        into.torch_builds += found.torch_builds
    into.index_options[:] = index_options
    into.required += [
        each for number, each in enumerate(requirements) if number >= replaced_at.get(each.name, 0)
    ]


def _pip(command: Command) -> tuple[str, tuple[Word, ...]]:
    """`install` or `uninstall` and what follows it, however pip or uv is started."""
    words = command.words
    if words[0].text in ("echo", "printf", "print", "log", ":"):
        return "", ()
    start = next((n for n, word in enumerate(words) if _PIP.fullmatch(word.text)), len(words))
    for number, word in enumerate(words[start + 1 :], start + 1):
        if word.text in ("install", "uninstall"):
            return word.text, words[number + 1 :]
        if not word.text.startswith("-") and not words[number - 1].text.startswith("-"):
            break
    return "", ()


def _arguments(words: Iterable[Word]) -> Iterator[tuple[str, Word]]:
    """Each option's long name with its value; "" with a requirement."""
    remaining = iter(words)
    for word in remaining:
        if word.text.startswith("--"):
            name, _, value = word.text[2:].partition("=")
            name = _ALIASES.get(name, name) or "--"
        elif word.text.startswith("-"):
            short = re.search(f"[{''.join(_SHORT)}]", word.text)  # flags may come first, as in -qr
            if "U" in word.text[: short.start() if short else None]:
                yield "upgrade", word
            name, value = (_SHORT[short[0]], word.text[short.end() :]) if short else ("-", "")
        else:
            yield "", word
            continue
        takes_next = name in _WITH_VALUE and not value
        yield name, next(remaining, word._replace(text=UNKNOWN)) if takes_next else word._replace(text=value)


def _take(option: str, word: Word, into: RequirementSet, include: Include, has_moved: bool) -> None:
    text, place = word.text, word.place
    if option not in ("", "editable", "requirement", "constraint", *_INDEXES):
        return
    folder = os.path.dirname(place.file)
    if UNKNOWN in text or "*" in os.path.basename(text).partition("=")[0]:
        into.skipped.append((str(place), "an argument that is only known at run time"))
    elif option in _INDEXES:
        if build := argument.torch_build(text):
            into.torch_builds.append((build, place))  # the planner chooses torch's index itself
        elif "://" in text:  # it served this command alone, so it must not replace the index of the others
            url = re.sub(r"^[\w-]+=", "", text)
            into.index_options.append((option if option == "find-links" else "extra-index-url", url))
    elif option in ("requirement", "constraint"):
        if path := _in_project(text, folder):
            include(path, into, option == "constraint")
        else:
            into.skipped.append((str(place), f"{text}, which is not among the project's files"))
    elif "://" not in text and (option or text.startswith(".") or "/" in text or text.endswith(".whl")):
        location, bracket, extras = text.partition("[")
        if not has_moved and (path := locations.find(location, [folder])):
            argument.add(path + bracket + extras, place, into, editable=bool(option))
        else:
            into.skipped.append((str(place), f"{text}, a path that is only known at run time"))
    else:
        if word.redirect:
            into.unquoted.append((text + word.redirect, place))
        try:
            argument.add(text, place, into, editable=bool(option))
        except BadInput:  # more likely a shell construct that is not followed here than the user's mistake
            reason = f"{shortened(text, 80)!r}, which is not a requirement"
            into.skipped.append((str(place), reason))


def _in_project(path: str, folder: str) -> str | None:
    """A container has its own folders, so `/app/train/requirements.txt` is sought by ever shorter tails."""
    parts = path.lstrip("/").split("/")
    tails = [os.path.join(*parts[start:]) for start in range(len(parts))] if path.startswith("/") else [path]
    candidates = (os.path.join(base, tail) for tail in tails for base in (folder, os.path.join(folder, "..")))
    return next((os.path.normpath(each) for each in candidates if os.path.isfile(each)), None)
