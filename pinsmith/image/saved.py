"""A Snapshot from a file: saved JSON, or a list from pip freeze, pip list, uv or conda."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from dataclasses import replace
from urllib.parse import unquote

from packaging.version import InvalidVersion, Version

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import shortened, strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise, read_text
from pinsmith.image import serial
from pinsmith.image.snapshot import Build, Interpreter, Package, Snapshot

_NAME = r"([A-Za-z0-9_][A-Za-z0-9_.-]*)(?:\[[^\]]*\])?"
_PINNED = re.compile(rf"{_NAME}\s*===?\s*([^\s;,=]{{1,200}})\s*(?:;.*|\\|--hash.*)?")
_DIRECT = re.compile(rf"{_NAME}\s*@\s*([\w+]+://\S+|file:\S+|[./]\S*)(?:\s.*)?")
_EDITABLE = re.compile(r"(?:-e|--editable)\s+(.+)")
_EDITABLE_COMMENT = re.compile(r"# Editable [^(]*\(([\w.-]+)==(\S+)\)")
_COLUMNS = re.compile(rf"{_NAME}\s+(v?\d\S{{0,200}})(?:\s+(.*))?")
_CONDA_EXPORT = re.compile(rf"{_NAME}=(\d[^=\s]{{0,200}})=(\S+)")
_RANGE = re.compile(rf"{_NAME}\s*(?:[<>]=?|[~!=]=)\s*\d.*")
_ARCHIVE = re.compile(r"[^/]*?-(\d[^-/]*?)(?:-[^/]*\.whl|\.tar\.gz|\.zip)")
_CHATTER = re.compile(r"(?i)\[notice\]|warning:|deprecation:|using python |--|-[ifrc] |[- ]+$")
_MANGLED = re.compile(
    r"""
      \w\s?===?\s?v?\d                                  # a pin, with something before or after it
    | ^\W*\w[^\s=@]*\s*(?:[=@\uff1d]\s*=*\s*(?:v?\d|$)|==|@\s)  # name=1, name==, name @ nothing
    | ^\W*\w[\w.-]*(?::?\s+|:|-)v?\d+\.\d\S*$           # name: 1.0, name-1.0, name 1.0x
    | ^==?\d                                            # a version that has lost its name
    | ^[a-z][a-z0-9_.-]*$                               # a name that has lost its version
    """,
    re.VERBOSE,
)
# A shell's prompt, or a command that was pasted with it.
_COMMAND = re.compile(r"(?:\S+ )?[\w.-]+@\S+[$#]$|(?:\S+ ){0,2}\S*[$#>!%] ?(?:pip|uv|conda|python)[\d.]* ")
_LONGEST_FILE_NAME = 255
_CONDA_NAMES = {"pytorch": "torch", "torchtriton": "triton"}
_HINT = advice(
    "Give the output of `", Command("probe", ("--json",)), "`, `pip freeze`, `pip list` or `conda list`."
)
_OTHER_TOOLS_LOCKS = {
    "uv.lock": "uv export --no-hashes",
    "poetry.lock": "poetry export --without-hashes",
    "pdm.lock": "pdm export --without-hashes",
    "Pipfile.lock": "pipenv requirements",
}

# A list does not say what it was made on, and GPU images are nearly all this.
_LINUX = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "platform_python_implementation": "CPython",
    "platform_release": "",
    "platform_system": "Linux",
    "platform_version": "",
    "sys_platform": "linux",
}


def load(path: str) -> Snapshot:
    """`empty` stands for an image with nothing installed."""
    if path == "empty":
        return Snapshot(Interpreter(markers=_LINUX), {}, origin="an empty image")
    if os.path.basename(path) in _OTHER_TOOLS_LOCKS or re.fullmatch(
        r"pylock.*\.toml", os.path.basename(path)
    ):
        raise BadInput(f"{path} is a lock, not a list of what is installed", _lock_hint(path))
    text = read_text(path).strip()
    if text.startswith("{"):
        snapshot = serial.from_json(Snapshot, text, path)
        packages = {package.name: package for package in snapshot.packages.values()}
        return replace(snapshot, packages=packages, origin=path)
    lines = _json_rows(text, path) if re.match(r"\[\s*[{\]]", text) else text.splitlines()
    packages = _packages(lines, path)
    snapshot = Snapshot(Interpreter(markers=_LINUX), dict(sorted(packages.items())), origin=path)
    if python := snapshot.packages.pop("python", None):  # conda lists it
        return with_python_version(snapshot, python.version)
    return snapshot


def _lock_hint(path: str) -> str:
    if command := _OTHER_TOOLS_LOCKS.get(os.path.basename(path)):
        return f"Make a list from it with `{command} > list.txt`, and give list.txt in its place."
    return "To compare an image with it, pass it to --lock in place of --from."


def with_python_version(snapshot: Snapshot, version: str) -> Snapshot:
    if not re.fullmatch(r"3\.\d+(\.\d+)?", version):
        raise BadInput(f"{version!r} is not a Python version", "Write it as 3.12 or 3.12.4.")
    if (snapshot.python.version or "").startswith(version + "."):
        return snapshot
    parts = version.split(".")
    full = ".".join([*parts, "0"][:3])
    versions = {
        "python_version": ".".join(parts[:2]),
        "python_full_version": full,
        "implementation_version": full,
    }
    python = replace(snapshot.python, version=version, markers=snapshot.python.markers | versions)
    return replace(snapshot, python=python)


def _json_rows(text: str, path: str) -> list[str]:
    try:
        return [f"{row['name']} {row['version']} {row.get('build_string', '')}" for row in json.loads(text)]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadInput(f"{path} is not a JSON list of names and versions", _HINT) from None


def _packages(lines: list[str], path: str) -> dict[str, Package]:
    packages: dict[str, Package] = {}
    stray = None  # prose above or below the list is fine; inside it, it may be a mangled package
    for number, raw in enumerate(lines, 1):
        line, place = _cleaned(raw), f"{path}:{number}"
        package = _package(line)
        if package is None:
            if _is_chatter(line):
                continue
            _refuse_if_meant_as_package(line, place)
            if packages and stray is None:
                stray = _unreadable(line, place)
            continue
        if stray:
            raise stray
        earlier = packages.setdefault(package.name, package)
        if package.version and earlier.version != package.version:
            raise BadInput(
                f"{place}: {package.name} is listed as both {earlier.version} and {package.version}",
                "Keep the line of the version that is installed.",
            )
    if not packages:
        raise BadInput(f"{path} lists no packages", advice(_HINT, " For an empty image, use --from empty."))
    return packages


def _cleaned(line: str) -> str:
    """Without its comment, its credentials, and what a copy from a web page adds unseen."""
    if not line.isascii():
        visible = "".join(each for each in line if unicodedata.category(each) != "Cf")
        line = visible.replace("\xa0", " ")
    line = strip_credentials(line.strip())
    if _EDITABLE_COMMENT.match(line):
        return line
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()


def _is_chatter(line: str) -> bool:
    """Whether pip, uv or conda prints such a line in a list, though it names no package."""
    return not line or bool(_CHATTER.match(line) or _EDITABLE.match(line))


def _refuse_if_meant_as_package(line: str, place: str) -> None:
    """Even at the top or the bottom of a list. Without that package, a broken image could pass."""
    if _RANGE.fullmatch(line):
        raise BadInput(
            f"{place}: {shortened(line, 80)!r} is a requirement, not an installed version",
            "--from takes what is installed (`pip freeze`); requirements go to -r.",
        )
    if _MANGLED.search(line) and not _COMMAND.match(line):
        raise _unreadable(line, place)


def _unreadable(line: str, place: str) -> BadInput:
    message = f"{place}: cannot read {shortened(line, 80)!r} as a package and its version"
    return BadInput(message, advice("Correct that line, or remove it. ", _HINT))


def _package(line: str) -> Package | None:
    if match := _EDITABLE_COMMENT.match(line):
        return Package(normalise(match[1]), match[2], editable=True)
    if match := _PINNED.fullmatch(line):
        return None if "*" in match[2] else Package(normalise(match[1]), match[2].lower())
    if match := _DIRECT.fullmatch(line):
        file_name = unquote(re.split("[#?]", match[2])[0].rpartition("/")[2])
        archive = _ARCHIVE.fullmatch(file_name[:_LONGEST_FILE_NAME])
        return Package(normalise(match[1]), archive[1] if archive else "", url=match[2])
    if match := _EDITABLE.fullmatch(line):
        egg = re.search(r"[#&]egg=([\w.-]+)", match[1])
        return Package(normalise(egg[1]), "", url=match[1], editable=True) if egg else None
    if match := _COLUMNS.fullmatch(line) or _CONDA_EXPORT.fullmatch(line):
        return _from_columns(normalise(match[1]), match[2].lower(), match[3] or "")
    return None


def _from_columns(name: str, version: str, rest: str) -> Package | None:
    """`rest` is pip's editable location, or conda's build string and channel."""
    if len(rest.split()) > 2 and not rest.startswith("/"):
        return None  # a sentence
    try:
        Version(version)
    except InvalidVersion:
        if not rest:  # conda's C libraries have versions such as 2024a
            return None
    build = None
    if cuda := re.search(r"cu(?:da)?(\d\d)\.?(\d)", rest):
        build = Build(f"cu{cuda[1]}{cuda[2]}", f"{cuda[1]}.{cuda[2]}")
    elif re.search(r"(?:^|_)cpu(?:_|\b)", rest):
        build = Build("cpu")
    return Package(_CONDA_NAMES.get(name, name), version, editable=rest.startswith("/"), build=build)
