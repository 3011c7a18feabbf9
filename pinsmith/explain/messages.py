"""What an exception's own words say was asked for, and not there."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pinsmith.explain.tracebacks import Raised

MODULE, NAME, SIGNATURE, BINARY, VERSION = "module", "name", "signature", "binary", "version"
_WORD, _DOTTED = r"\w{1,200}", r"[\w.]{1,200}"
_FILE = r"(?<![^\s'\"(])[^\s'\"(]{1,500}\.(?:so|pyd|dll)[.\d]{0,20}"
_SHAPES = tuple(
    (kind, re.compile(pattern))
    for kind, pattern in (
        (MODULE, rf"No module named '?(?P<module>{_DOTTED})"),
        (MODULE, r"No package metadata was found for (?P<module>[\w.-]{1,200})"),
        (NAME, rf"cannot import name '(?P<name>{_WORD})' from [a-z ]{{0,30}}'(?P<module>{_DOTTED})'"),
        (NAME, rf"module ['\"]?(?P<module>{_DOTTED})['\"]? .{{0,300}}?no attribute ['\"]?(?P<name>{_WORD})"),
        (BINARY, rf"operator (?P<library>{_WORD})::(?P<name>{_WORD}) does not exist"),
        (BINARY, rf"'_OpNamespace' '(?P<library>{_WORD})' object has no attribute '(?P<name>{_WORD})'"),
        (NAME, rf"'(?P<holder>{_DOTTED})' (?:object )?has no attribute '(?P<name>{_WORD})'"),
        (NAME, rf"\b(?P<holder>[A-Z]{_WORD}) has no attribute (?P<name>{_WORD})"),
        (NAME, rf"property '(?P<name>{_WORD})' of '(?P<holder>{_WORD})' object has no setter"),
        (NAME, rf"`(?P<holder>{_WORD})\.(?P<name>{_WORD})` was removed"),
        (NAME, rf"Could not import module '(?P<holder>(?P<name>{_WORD}))'"),
        (NAME, rf"name '(?P<holder>(?P<name>{_WORD}))' is not defined"),
        (
            SIGNATURE,
            r"(?<![\w.<>])(?P<holder>[\w.<>]{1,200})\(\) (?:got (?:an unexpected|multiple values for)"
            rf"[a-z ]{{0,20}} '(?P<name>{_WORD})'|missing \d+ required|takes )",
        ),
        (BINARY, rf"(?:(?P<library>{_FILE}): )?undefined symbol: (?P<symbol>\w{{1,500}})"),
        (BINARY, rf"(?P<symbol>{_FILE}): cannot open shared object"),
        (BINARY, rf"version [`'](?P<name>{_DOTTED})' not found(?: \(required by (?P<library>{_FILE}))?"),
        (BINARY, rf"(?P<symbol>{_DOTTED}) size changed, may indicate binary incompatibility"),
        (BINARY, rf"(?P<symbol>_ARRAY_API) not found|(?P<module>{_DOTTED}) failed to import"),
        (BINARY, rf"Could not load this library: (?P<library>{_FILE})"),
        (BINARY, rf"DLL load failed while importing (?P<library>{_WORD})"),
    )
)
_ABOUT_VERSIONS = re.compile(
    r"\bversions?\b|install|upgrad|downgrad|\brequire|compatib|not available|compiled|removed|deprecated"
    r"|no longer|has been moved|renamed|regenerated|out of date|too old|[<>=]= ?\d+\.\d",
    re.IGNORECASE,
)
_ADVISED = re.compile(
    r"\b(?:pip install|please install)(?: +(?:-[\w-]+|the))* +[`'\"]?(\w[\w.-]{0,99})", re.I
)


@dataclass(frozen=True)
class Ask:
    kind: str
    module: str = ""  # what was imported, or looked into
    name: str = ""  # the attribute, argument or operator that was wanted
    holder: str = ""  # the class or function that lacked it
    library: str = ""  # compiled code that asked
    symbol: str = ""  # what compiled code asked for

    def __str__(self) -> str:
        if self.kind == SIGNATURE:
            return f"{self.holder}({self.name}=...)" if self.name else f"{self.holder}() with other arguments"
        holder = self.module or (self.holder if self.holder != self.name else "")
        return ".".join(filter(None, [holder, self.name])) or self.symbol[:80] or self.library


def ask_in(raised: Raised) -> Ask | None:
    message = raised.message[:1500]
    for kind, pattern in _SHAPES:
        if match := pattern.search(message):
            return Ask(kind, **{key: value.rstrip(".") for key, value in match.groupdict().items() if value})
    is_import = raised.kind.endswith(("ImportError", "ModuleNotFoundError"))
    return Ask(VERSION) if is_import or _ABOUT_VERSIONS.search(message) else None


def advised(raised: Raised) -> list[str]:
    """What the message tells its reader to install."""
    named = [name.rstrip(".") for name in _ADVISED.findall(raised.message[:1500])]
    is_advice = raised.kind.endswith("ImportError") and "install" in raised.message[:1500].lower()
    return named + [word for word in words(raised) if is_advice and not word.isalnum()]


def words(raised: Raised) -> list[str]:
    """Those that could name a package or a class, outside URLs and paths."""
    text = re.sub(r"(?<!\S)\S*/\S*", " ", raised.message[:1500])
    return list(dict.fromkeys(re.findall(r"[A-Za-z_]\w*(?:-[A-Za-z]\w*)*", text)))


def paths(raised: Raised) -> list[str]:
    return [
        word.strip("'\"(),:") for word in raised.message[:1500].split() if "/" in word and "://" not in word
    ]
