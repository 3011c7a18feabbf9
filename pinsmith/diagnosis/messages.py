"""Read from an exception's message what the code asked for and did not get."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from pinsmith.diagnosis.failure import Raised


class RequestKind(Enum):
    """What the code asked for."""

    MODULE = auto()
    NAME = auto()  # an attribute of a module, a class or an object
    SIGNATURE = auto()  # a call with certain arguments
    BINARY = auto()  # a compiled symbol, operator or library
    VERSION = auto()  # another version of something; the message says no more in a form that we know


_LONGEST_READ = 1500  # patterns see no more of a message, so that none can be slow
_WORD, _DOTTED = r"\w{1,200}", r"[\w.]{1,200}"
_FILE = r"(?<![^\s'\"(])[^\s'\"(]{1,500}\.(?:so|pyd|dll)[.\d]{0,20}"
# The first pattern that matches decides. Each group fills the field of `Request` that has its name.
_PATTERNS = tuple(
    (kind, re.compile(pattern))
    for kind, pattern in (
        (RequestKind.MODULE, rf"No module named '?(?P<module>{_DOTTED})"),
        (RequestKind.MODULE, r"No package metadata was found for (?P<module>[\w.-]{1,200})"),
        (
            RequestKind.NAME,
            rf"cannot import name '(?P<name>{_WORD})' from [a-z ]{{0,30}}'(?P<module>{_DOTTED})'",
        ),
        (
            RequestKind.NAME,
            rf"module ['\"]?(?P<module>{_DOTTED})['\"]? .{{0,300}}?no attribute ['\"]?(?P<name>{_WORD})",
        ),
        (RequestKind.BINARY, rf"operator (?P<library>{_WORD})::(?P<name>{_WORD}) does not exist"),
        (
            RequestKind.BINARY,
            rf"'_OpNamespace' '(?P<library>{_WORD})' object has no attribute '(?P<name>{_WORD})'",
        ),
        (RequestKind.NAME, rf"'(?P<holder>{_DOTTED})' (?:object )?has no attribute '(?P<name>{_WORD})'"),
        (RequestKind.NAME, rf"\b(?P<holder>[A-Z]{_WORD}) has no attribute (?P<name>{_WORD})"),
        (
            RequestKind.NAME,
            rf"abstract class (?P<holder>{_WORD}) with[a-z ]{{0,40}} methods? '?(?P<name>{_WORD})",
        ),
        (RequestKind.NAME, rf"property '(?P<name>{_WORD})' of '(?P<holder>{_WORD})' object has no setter"),
        (RequestKind.NAME, rf"`(?P<holder>{_WORD})\.(?P<name>{_WORD})` was removed"),
        (RequestKind.NAME, rf"Could not import module '(?P<holder>(?P<name>{_WORD}))'"),
        (RequestKind.NAME, rf"name '(?P<holder>(?P<name>{_WORD}))' is not defined"),
        (
            RequestKind.SIGNATURE,
            r"(?<![\w.<>])(?P<holder>[\w.<>]{1,200})\(\) (?:got (?:an unexpected|multiple values for)"
            rf"[a-z ]{{0,20}} '(?P<name>{_WORD})'|missing \d+ required|takes )",
        ),
        (RequestKind.SIGNATURE, rf"^got an unexpected keyword argument '(?P<name>{_WORD})'"),
        (
            RequestKind.NAME,
            rf"Can't get attribute '(?P<name>{_WORD})' on <module '(?P<module>(?!__main__){_DOTTED})'",
        ),
        (RequestKind.BINARY, rf"(?:(?P<library>{_FILE}): )?undefined symbol: (?P<symbol>\w{{1,500}})"),
        (RequestKind.BINARY, rf"(?P<symbol>{_FILE}): cannot open shared object"),
        (
            RequestKind.BINARY,
            rf"version [`'](?P<name>{_DOTTED})' not found(?: \(required by (?P<library>{_FILE}))?",
        ),
        (RequestKind.BINARY, rf"(?P<symbol>{_DOTTED}) size changed, may indicate binary incompatibility"),
        (RequestKind.BINARY, rf"(?P<symbol>_ARRAY_API) not found|(?P<module>{_DOTTED}) failed to import"),
        (RequestKind.BINARY, rf"Could not load this library: (?P<library>{_FILE})"),
        (RequestKind.BINARY, rf"DLL load failed while importing (?P<library>{_WORD})"),
    )
)
_ABOUT_VERSIONS = re.compile(
    r"\bversions?\b|install|upgrad|downgrad|\brequire|compatib|not available|compiled|removed|deprecated"
    r"|no longer|has been moved|renamed|regenerated|out of date|too old|[<>=]= ?\d+\.\d",
    re.IGNORECASE,
)
_ADVISED = re.compile(
    r"\b(?:pip install|please install)(?: +(?:-[\w-]+|the))* +[`'\"]?(\w[\w.-]{0,99})(?![\w.+:-])", re.I
)


@dataclass(frozen=True)
class Request:
    """Something that code asked for, and that was not there."""

    kind: RequestKind
    module: str = ""  # what was imported, or looked into
    name: str = ""  # the attribute, argument or operator that was wanted
    holder: str = ""  # the class or function that lacked it
    home: str = ""  # the holder's dotted name, if the live object or the user's own line gives it
    library: str = ""  # compiled code that asked
    symbol: str = ""  # what compiled code asked for

    def __str__(self) -> str:
        if self.kind is RequestKind.SIGNATURE:
            if self.name:
                return f"{self.holder}({self.name}=...)"
            return f"{self.holder}() with other arguments"
        parent = self.module
        if not parent and self.holder != self.name:
            parent = self.holder
        if parent and self.name:
            return f"{parent}.{self.name}"
        return parent or self.name or self.symbol[:80] or self.library


def readable(raised: Raised) -> str:
    """Return as much of the message as patterns may see."""
    return raised.message[:_LONGEST_READ]


def is_about_abstract_class(raised: Raised) -> bool:
    """Return whether a class could not be instantiated, because it lacks an abstract method."""
    return "instantiate abstract class" in raised.first_line


def lacks_arguments(raised: Raised) -> bool:
    """Return whether a call passed too few arguments."""
    return bool(re.search(r"\(\) missing \d+ required", raised.first_line))


def is_about_unpacking(raised: Raised) -> bool:
    """Return whether a call returned another number of values than its caller expects."""
    return "values to unpack (expected" in raised.first_line


def quotes_a_value(raised: Raised) -> bool:
    """Return whether the message shows a name, a number or a path, as one about bad input does."""
    return bool(re.search(r"[\d'\"`/<\[{:=]", readable(raised)))


def request_in(raised: Raised) -> Request | None:
    """Return what was missing, or None if the exception says nothing of that kind."""
    request = _in_words(raised)
    subject = raised.subject
    if subject is None or (request and (request.module or request.kind is RequestKind.BINARY)):
        return request
    if not subject.owner:
        return Request(RequestKind.NAME, subject.module, subject.name) if subject.name else request
    if request is None or request.kind is RequestKind.VERSION or not request.holder:
        kind = RequestKind.SIGNATURE if subject.is_call else RequestKind.NAME
        request = Request(kind, name=subject.name, holder=subject.owner)
    return replace(request, home=f"{subject.module}.{subject.owner}".removesuffix(".__init__"))


def _in_words(raised: Raised) -> Request | None:
    message = readable(raised)
    for kind, pattern in _PATTERNS:
        match = pattern.search(message)
        if match:
            fields = {field: value.rstrip(".") for field, value in match.groupdict("").items()}
            return Request(kind, **fields)
    if raised.kind.endswith(("ImportError", "ModuleNotFoundError")) or _ABOUT_VERSIONS.search(message):
        return Request(RequestKind.VERSION)
    return None


def advised(raised: Raised) -> list[str]:
    """Return the names that the message may be telling its reader to install."""
    message = readable(raised)
    names = [name.rstrip(".") for name in _ADVISED.findall(message)]
    if raised.kind.endswith("ImportError") and "install" in message.lower():
        # A word with `-` or `_` in it is not English, so it may be a package.
        names += [word for word in words(raised) if not word.isalnum()]
    return names


def words(raised: Raised) -> list[str]:
    """Return the words that could name a package or a class. URLs and paths are skipped."""
    text = re.sub(r"(?<!\S)\S*/\S*", " ", readable(raised))
    return list(dict.fromkeys(re.findall(r"[A-Za-z_]\w*(?:-[A-Za-z]\w*)*", text)))


def paths(raised: Raised) -> list[str]:
    """Return the file paths in the message."""
    file_paths = []
    for word in readable(raised).split():
        if "/" in word and "://" not in word:
            file_paths.append(word.strip("'\"(),:"))
    return file_paths


def named_variables(raised: Raised) -> list[str]:
    """Return the settings of variables that the message suggests, such as `ALLOW_PICKLE=1`."""
    return list(dict.fromkeys(re.findall(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+=\w{1,20}\b", readable(raised))))
