"""Text on its way in from users' files, and on its way out to a terminal or a log."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable

from pinsmith.errors import BadInput

MEGABYTE = 1024 * 1024
SECRET_NAME = re.compile(r"(?:^|_)(?:TOKEN|KEY|CREDENTIALS?)$|SECRET|PASSW(OR)?D", re.IGNORECASE)

_SEPARATORS = re.compile(r"[-_.]+")
# These three are compiled when first needed, which on a healthy image is never.
_USERINFO = r"(?<=://)(?!git@)[^/\s'\"]{1,2048}@"
_SIGNED_QUERY = (
    r"(?i)(?<=[?&])([\w-]{0,40}(?:token|signature|sig|credential|password|secret|key|auth)=)[^&\s#'\"]+"
)
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_KNOWN_TOKEN = re.compile(r"\b(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,})")


def read_text(path: str | os.PathLike[str], limit: int = 16 * MEGABYTE) -> str:
    """A user's file, in UTF-8 or UTF-16, with its line ends made `\\n`."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(data) > limit:
        raise BadInput(
            f"{path} is larger than the limit of {limit / MEGABYTE:g} MB", "Check that it is the right file."
        )
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text (byte {error.start})", "Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def normalise(name: str) -> str:
    """A package's name as PEP 503 spells it."""
    return _SEPARATORS.sub("-", name).lower()


def strip_credentials(text: str) -> str:
    """Take passwords and signatures out of every URL in the text."""
    if "://" not in text:
        return text
    return re.sub(_SIGNED_QUERY, r"\1***", re.sub(_USERINFO, "", text))


def redact(text: str) -> str:
    """The text without credentials, recognisable tokens, or the values of secret variables."""
    text = _KNOWN_TOKEN.sub("***", strip_credentials(text))
    for secret in _SECRETS:
        text = text.replace(secret, "***")
    return text


def printable(text: str) -> str:
    """Redacted text that cannot move the cursor or recolour a terminal."""
    text = redact(text)
    return text if text.isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def is_true(value: str | None) -> bool:
    """How Hugging Face's libraries read a variable."""
    return (value or "").upper() in ("1", "ON", "YES", "TRUE")


def listed(words: Iterable[str], most: int = 6) -> str:
    """`a`, `a and b`, `a, b and c`, or `a, b and 7 more`."""
    items = list(words)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def size(number: int) -> str:
    return f"{number / 1e9:.1f} GB" if number >= 1e9 else f"{max(number / 1e6, 0.1):.1f} MB"


# Short values and paths (`SSH_KEY_FILE=/a/b`) would blank out ordinary words.
_SECRETS = [
    value
    for name, value in os.environ.items()
    if len(value) >= 8 and not value.startswith("/") and SECRET_NAME.search(name)
]
