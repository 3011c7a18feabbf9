"""Parse a list of installed packages, as pip freeze, pip list, uv or conda prints it."""

from __future__ import annotations

import json
import re
import unicodedata
from urllib.parse import unquote

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import shortened, strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise
from pinsmith.image.snapshot import BuildFacts, Package

_NAME = r"([A-Za-z0-9_][A-Za-z0-9_.-]*)(?:\[[^\]]*\])?"
_PINNED = re.compile(rf"{_NAME}\s*===?\s*([^\s;,=]{{1,200}})\s*(?:;.*|\\|--hash.*)?")
_DIRECT = re.compile(rf"{_NAME}\s*@\s*([\w+]+://\S+|file:\S+|[./]\S*)(?:\s.*)?")
_EDITABLE = re.compile(r"(?:-e|--editable)\s+(.+)")
_EDITABLE_COMMENT = re.compile(r"# Editable [^(]*\(([\w.-]+)==(\S+)\).*")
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


def parse(text: str, path: str) -> dict[str, Package]:
    """Return the packages of a list, by name. `path` is for messages.

    People paste lists with prose above or below them, so such lines are skipped. Inside the list, a line
    that cannot be read is an error: it may be a mangled package, and without it a broken image could pass.
    """
    packages: dict[str, Package] = {}
    unreadable = None  # the first line after a package that names none; an error if another package follows
    for number, raw_line in enumerate(_lines(text, path), 1):
        line, place = _cleaned(raw_line), f"{path}:{number}"
        package = _package(line)
        if package:
            if unreadable:
                raise unreadable
            _add(packages, package, place)
        elif not _is_chatter(line):
            _refuse_if_meant_as_package(line, place)
            if packages and unreadable is None:
                unreadable = _unreadable(line, place)
    if not packages:
        raise BadInput(f"{path} lists no packages", advice(_HINT, " For an empty image, use --from empty."))
    return dict(sorted(packages.items()))


def package_in(line: str) -> Package | None:
    """Read one line of a list. None if it names no package."""
    return _package(_cleaned(line))


def _lines(text: str, path: str) -> list[str]:
    """Return the lines of a list. The rows of a JSON list are written as `conda list` would."""
    if not re.match(r"\[\s*[{\]]", text):
        return text.splitlines()
    try:
        return [f"{row['name']} {row['version']} {row.get('build_string', '')}" for row in json.loads(text)]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadInput(f"{path} is not a JSON list of names and versions", _HINT) from None


def _add(packages: dict[str, Package], package: Package, place: str) -> None:
    earlier = packages.setdefault(package.name, package)
    if package.version and earlier.version != package.version:
        raise BadInput(
            f"{place}: {package.name} is listed as both {earlier.version} and {package.version}",
            "Keep the line of the version that is installed.",
        )


def _cleaned(line: str) -> str:
    """Remove a line's comment, its credentials, and the invisible characters that a web page adds."""
    if not line.isascii():
        visible = "".join(character for character in line if unicodedata.category(character) != "Cf")
        line = visible.replace("\xa0", " ")
    line = strip_credentials(line.strip())
    if _EDITABLE_COMMENT.match(line):
        return line
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()


def _is_chatter(line: str) -> bool:
    """Return whether pip, uv or conda prints such a line in a list, though it names no package."""
    return not line or bool(_CHATTER.match(line) or _EDITABLE.match(line))


def _refuse_if_meant_as_package(line: str, place: str) -> None:
    """Raise BadInput for a line that looks like a package, even at the top or the bottom of a list."""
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
    """Read a line in any of the known forms. None if it names no package."""
    for pattern, reader in _LINE_FORMS:
        match = pattern.fullmatch(line)
        if match:
            return reader(match)
    return None


def _from_editable_comment(match: re.Match[str]) -> Package:
    return Package(normalise(match[1]), match[2], editable=True)


def _from_pin(match: re.Match[str]) -> Package | None:
    name, version = match.groups()
    if "*" in version:
        return None  # a range
    return Package(normalise(name), version.lower())


def _from_url(match: re.Match[str]) -> Package:
    name, url = match.groups()
    address = re.split("[#?]", url)[0]
    file_name = unquote(address.rpartition("/")[2])
    archive = _ARCHIVE.fullmatch(file_name[:_LONGEST_FILE_NAME])
    version = archive[1] if archive else ""
    return Package(normalise(name), version, url=url)


def _from_editable(match: re.Match[str]) -> Package | None:
    url = match[1]
    egg = re.search(r"[#&]egg=([\w.-]+)", url)
    if egg is None:
        return None
    return Package(normalise(egg[1]), "", url=url, editable=True)


def _from_columns(match: re.Match[str]) -> Package | None:
    name, version = normalise(match[1]), match[2].lower()
    rest = match[3] or ""  # pip's editable location, or conda's build string and channel
    is_editable = rest.startswith("/")
    if len(rest.split()) > 2 and not is_editable:
        return None  # a sentence
    if not rest and versions.version(version) is None:  # only conda has versions such as 2024a
        return None
    return Package(_CONDA_NAMES.get(name, name), version, editable=is_editable, build=_conda_build(rest))


def _conda_build(build_string: str) -> BuildFacts | None:
    cuda = re.search(r"cu(?:da)?(\d\d)\.?(\d)", build_string)
    if cuda:
        major, minor = cuda.groups()
        return BuildFacts(f"cu{major}{minor}", f"{major}.{minor}")
    if re.search(r"(?:^|_)cpu(?:_|\b)", build_string):
        return BuildFacts("cpu")
    return None


# The first pattern that matches a line decides.
_LINE_FORMS = (
    (_EDITABLE_COMMENT, _from_editable_comment),  # pip freeze, above the -e line of a local folder
    (_PINNED, _from_pin),  # trl==0.24.0
    (_DIRECT, _from_url),  # trl @ https://host/trl-0.24.0.tar.gz
    (_EDITABLE, _from_editable),  # -e git+https://host/trl#egg=trl
    (_COLUMNS, _from_columns),  # trl  0.24.0
    (_CONDA_EXPORT, _from_columns),  # trl=0.24.0=pypi_0
)
