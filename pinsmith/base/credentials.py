"""What a secret is, and how it is taken out of text. Standard library only. See docs/images.md.

- `strip_credentials` removes them from URLs only. Use it for files, and for comparing.
- `redact` also hides tokens in prose. It is for text that comes from another program, and for the terminal.
- `shortened` redacts and then cuts. A URL that is cut first can no longer be recognised.

The patterns are strings, so that the gate does not pay for compiling those that it never uses.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from urllib.parse import quote, unquote

from pinsmith.base import confinement

HIDDEN = "***"
SET = "(set)"
REFERENCE = r"\$\{([A-Z0-9_]+)\}"  # a variable, as pip reads it in a requirements file
SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|APIKEY|CREDENTIALS?|AUTH|AUTHORIZATION|PAT|PASS)|_PWD|TOKEN)(?:_?\d+)?$"
    r"|(?:^|_)(?:TOKEN|API_KEY)_(?!PATH|FILE|DIR|ID|LIMIT)|SECRET|PASSW(?:OR)?D|PASSPHRASE",
    re.IGNORECASE,
)

_SWITCHES = ("0", "1", "true", "false", "yes", "no", "on", "off")
_LONGEST_URL = 8192  # servers refuse longer ones
_SHORTEST_SECRET = 8  # a shorter value would match ordinary words
_LONGEST_NAME = 40  # a longer value is not taken for the name of a package
_MOST_REFERENCES = 3  # in one URL: more wildcards would make a match slow
_KNOWN_TOKEN = (
    r"(?<![A-Za-z0-9])(?:(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|github_pat_\w{30,}|(?:glpat|pypi-AgE)[\w-]{20,})"
)
# Services that take a token in the path: what comes before the token, and the variable that stands for it.
# The table is here and not in profiles/, since text must be redacted even if nothing else can be loaded.
_TOKEN_PLACES = (
    (r"dl\.cloudsmith\.io/(?!(?:public|basic|signed)/)", "CLOUDSMITH_TOKEN"),
    (r"(?:pypi|repo)\.fury\.io/(?=[\w-]{16,}/[\w.][\w.-]*)(?![a-z-]+/)", "GEMFURY_TOKEN"),
    (r"(?:\w+\.)?anaconda\.(?:org|com)/t/", "ANACONDA_TOKEN"),
    (r"packagecloud\.io/priv/", "PACKAGECLOUD_TOKEN"),
    (r"(?:[\w-]+\.)?myget\.org/F/[^/]+/auth/", "MYGET_TOKEN"),
)
_ARGUMENT_NAME = r"(?<![\w.-])(?:[\w.-]+(?==)|--[\w.-]+(?= ))"  # of `NAME=VALUE` or `--name VALUE`
_ARGUMENT_VALUE = r"""'[^']*'|"[^"]*"|[^\s'";&|]+"""
_NO_SECRET = r"$|[-/$<\[]|\d{1,6}$"  # a flag, a path, a variable, a tokenizer's `<eos>`, or a count
_PLAIN_KEY = r"^(?!.*(?:api|access|secret|private)).*_key$"
_ANY_INDEX_TOKEN = "${INDEX_TOKEN}"
_WORD = r"(?:[a-z]+\d{0,3}|\d{1,4})"
_NAME_OR_VERSION = rf"{_WORD}(?:[-_.+]{_WORD})*"

_URL = r"://((?:(?!://)\S)+)"  # all that follows the scheme
_AFTER_HOST = r"(?::\d*)?(?=[/?#'\"`),;>\]]|\.?$)"
_FULL_HOST = rf"(?:[\w.-]+\.[A-Za-z]{{2,}}|\d+\.\d+\.\d+\.\d+|localhost|\[[\da-fA-F:.]+\]){_AFTER_HOST}"
_ANY_HOST = rf"[\w.${{}}-]+{_AFTER_HOST}"
_SECRET_QUERY = (
    r"(?i)(?<=[?&])([\w-]{0,40}(?:token|signature|sig|credential|pass|passw(?:or)?d|pwd|secret|key|auth|jwt)=)"
    r"((?:[^&#'\"`)]|['\"`)](?=\w))+)"
)

# What `expand` and `remember` have seen in this process.
_places: dict[str, dict[str, str]] = {}  # "abc123" -> {"host/": "${TOKEN}"}: what came before the token
_written_logins: dict[str, str] = {}  # "me:abc123@host" -> "me:${TOKEN}"
_path_tokens: dict[str, str] = {}  # "abc123" -> "${TOKEN}"
_passwords: set[str] = set()


def is_secret(name: str, value: str | None) -> bool:
    """Return whether a variable must stay out of every output and file."""
    if not value or value.lower() in _SWITCHES:  # HF_HUB_DISABLE_IMPLICIT_TOKEN=1 is no secret
        return False
    return bool(SECRET_NAME.search(name)) or _hide_known_tokens(strip_credentials(value)) != value


def as_recorded(name: str, value: str | None) -> str | None:
    """Return a variable's value as a snapshot holds it. Of a secret, that is only that it is set."""
    if value is None or not is_secret(name, value):
        return value
    if SECRET_NAME.search(name):
        return SET
    return _hide_known_tokens(strip_credentials(value))


def without_secrets(variables: dict[str, str | None]) -> dict[str, str | None]:
    """Return only the variables that may be written to a file."""
    return {name: value for name, value in variables.items() if not is_secret(name, value)}


def strip_credentials(text: str) -> str:
    """Remove each login, signature and token from URLs. A token from a variable becomes `${NAME}`."""
    if "://" not in text:
        return text
    return re.sub(_URL, lambda url: "://" + _public(url[1], keep_references=False), text)


def with_references(text: str) -> str:
    """As `strip_credentials`, but a login that was written with `${NAME}` stays so, for an export."""
    return re.sub(_URL, lambda url: "://" + _public(url[1], keep_references=True), text)


def redact(text: str) -> str:
    """Hide the credentials and tokens in prose. A secret that reads like a package's name stays."""
    values = [value for value in _secret_values() if not _reads_like_a_name(value)]
    return _hide(text, values)


def redact_all(text: str, keep: Collection[str] = ()) -> str:
    """Hide every secret value in quoted text, except the words in `keep`."""
    return _hide(text, [value for value in _secret_values() if value not in keep])


def shortened(text: str, most: int) -> str:
    """Prepare text to quote in a message: redact it, and then cut it to `most` characters."""
    return redact_all(text)[:most]


def remember(url: str) -> str:
    """Note the password of one whole URL, so that `redact` finds it in any form. Returns the URL."""
    login, _ = _split_login(url.partition("://")[2])
    user, _, password = login.partition(":")
    secret = password or user
    if len(secret) >= _SHORTEST_SECRET and not re.fullmatch(REFERENCE, secret):
        _passwords.update((secret, unquote(secret), quote(secret, safe="")))
    return url


def remember_variable(name: str, value: str) -> None:
    """Note a variable that pinsmith will set, so that `redact` finds it in a command's log."""
    if SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and not value.startswith("/"):
        _passwords.add(value)


def remember_arguments(words: Sequence[str]) -> None:
    """Note the secrets in a command line, so that `redact` finds them in any output."""
    for number, word in enumerate(words):
        if "://" in word:
            remember(word)
        for name, value in _secret_arguments(word, words[number - 1] if number else ""):
            if len(value) >= _SHORTEST_SECRET:
                _passwords.add(value)
                if re.fullmatch("[A-Z0-9_]+", name):
                    _path_tokens[value] = "${" + name + "}"
        name, _, value = word.removeprefix("--build-arg=").partition("=")
        if re.fullmatch("[A-Z0-9_]+", name) and _looks_random(value):  # whatever the variable is called
            _passwords.add(value)
            _path_tokens[value] = "${" + name + "}"


def hide_arguments(words: Sequence[str]) -> list[str]:
    """Return a command line without the values of `--password X`, `hub.token=X` and their like."""
    shown = []
    for number, word in enumerate(words):
        for _, value in _secret_arguments(word, words[number - 1] if number else ""):
            word = re.sub(rf"(?<![^=\s'\"]){re.escape(value)}(?![^\s'\";&|])", HIDDEN, word)
        shown.append(word)
    return shown


def _secret_arguments(word: str, previous: str) -> Iterator[tuple[str, str]]:
    """Yield each name and secret value. The word may follow its flag, or be a whole line for a shell."""
    pairs = []
    for match in re.finditer(_ARGUMENT_NAME, word):
        if SECRET_NAME.search(_as_variable(match[0])):
            given = re.match(_ARGUMENT_VALUE, word[match.end() + 1 : match.end() + _LONGEST_URL])
            pairs.append((match[0], given[0].strip("'\"") if given else ""))
    if re.fullmatch(r"--[\w.-]+", previous):
        pairs.append((previous, word))
    flag, equals, value = word.partition("=")
    if equals and re.fullmatch(r"--[\w.-]+", flag):  # its value may have a space
        pairs.insert(0, (flag, value))
    for written, value in pairs:
        name = _as_variable(written)
        if not SECRET_NAME.search(name) or value.lower() in _SWITCHES or re.match(_NO_SECRET, value):
            continue
        is_column = re.search(_PLAIN_KEY, name) and _reads_like_a_name(value)  # as in `--text_key caption`
        if not is_column:
            yield name, value


def _as_variable(name: str) -> str:
    return name.lstrip("-").replace("-", "_").replace(".", "_")


def remember_index(url: str) -> str:
    """As `remember`. In an index's path, a part that looks random is a token too, whatever the host."""
    address = _split_login(url.partition("://")[2])[1]
    for segment, shown in zip(address.split("/"), _public(address, False).split("/"), strict=False):
        if _looks_random(segment) and not url.startswith("file:"):
            _path_tokens[segment] = shown if shown.startswith("${") else _ANY_INDEX_TOKEN
            _passwords.add(segment)
    return remember(url)


def expand(text: str) -> str:
    """Fill in each `${NAME}` as pip does, and note those in URLs, so that they can be put back."""
    if "${" not in text or confinement.is_confined():
        return text
    text = re.sub(REFERENCE, _filled_if_url, text)  # for `${SERVER}/${TOKEN}/simple`
    for url in re.findall(_URL, text):
        _note_references(url)
    return _filled(text)


def references(text: str) -> list[str]:
    """Return the names of the variables that the URLs in the text refer to."""
    return re.findall(REFERENCE, " ".join(re.findall(_URL, text)))


def like(written: str, url: str) -> str:
    """Put the `${NAME}` references of `written` back into `url`, if the two start in the same way.

    This needs no variable to be set, so it also finds a token that has been replaced since.
    """
    matches = list(re.finditer(REFERENCE, written))
    if not matches or len(matches) > _MOST_REFERENCES:
        return url
    # Take `written` up to its last reference, and make a pattern of it with a wildcard for each reference.
    start = written[: matches[-1].end()]
    literals = re.split(REFERENCE, start)[::2]  # the odd items are the names
    pattern = "[^/&]+".join(map(re.escape, literals))
    next_character = written[len(start) : len(start) + 1]
    boundary = re.escape(next_character) if next_character else "$"
    match = re.match(f"{pattern}(?={boundary})", url)
    if match is None:
        return url
    return start + url[match.end() :]


def _filled(text: str) -> str:
    return re.sub(REFERENCE, lambda reference: os.environ.get(reference[1]) or reference[0], text)


def _filled_if_url(reference: re.Match[str]) -> str:
    value = os.environ.get(reference[1], "")
    return remember(value) if "://" in value else reference[0]


def _note_references(url: str) -> None:
    """Note the values of the variables in what follows `://`, and where they stand."""
    if "${" not in url or url.startswith("/") or len(url) > _LONGEST_URL:
        return
    login, address = _split_login(url)
    if "${" in login:
        _note_login(login, address)
    for reference in re.finditer(REFERENCE, address):
        _note_token(reference, before=address[: reference.start()])


def _note_login(login: str, address: str) -> None:
    remember(f"://{_filled(login)}@localhost/")
    user, _, password = login.partition(":")
    if re.fullmatch(REFERENCE, password or user):  # or else part of the secret is written out
        _written_logins[f"{_filled(login)}@{_host(_filled(address))}"] = login


def _note_token(reference: re.Match[str], before: str) -> None:
    written, name = reference[0], reference[1]
    value = os.environ.get(name, "")
    if not value or not _may_be_token(name, value, before):
        return
    for spelling in (value, quote(value)):
        _places.setdefault(spelling, {})[_filled(before)] = written
    # Only a value that is surely a token is hidden everywhere. Any other is hidden only in this place.
    is_certain = SECRET_NAME.search(name) or not _reads_like_a_name(value)
    if is_certain and len(value) >= _SHORTEST_SECRET:
        _path_tokens[value] = written
        _passwords.add(value)


def _may_be_token(name: str, value: str, before: str) -> bool:
    """`${CUDA}` or `${VERSION}` only says which file is meant, so a lock should hold its value."""
    if SECRET_NAME.search(name) or "?" in before:
        return True
    is_host_or_revision = "/" not in before or "@" in before
    if is_host_or_revision or len(value) < _SHORTEST_SECRET:
        return False
    return re.match(r"v?\d+\.\d", value) is None


def _split_login(url: str) -> tuple[str, str]:
    """What follows `://`, as its login and the rest.

    A password may hold `/` or `@`, and so may a path (`repo@main`), so `urlsplit` cannot tell them apart.
    The login ends at the first `@` that is followed by something that looks like a host.
    """
    if "@" not in url or url.startswith("/"):
        return "", url
    pieces = url.split("@")
    index = _host_index(pieces)
    return "@".join(pieces[:index]), "@".join(pieces[index:])


def _host_index(pieces: list[str]) -> int:
    """Return which of the pieces between the `@` signs starts with the host."""
    last = len(pieces) - 1
    if re.match(rf"{_ANY_HOST}/", pieces[0]) and "/" not in pieces[last]:  # server/repo@release.candidate
        pieces, last = pieces[:last], last - 1
    for pattern in (_FULL_HOST, _ANY_HOST):
        for index, piece in enumerate(pieces):
            host = re.match(pattern, piece)
            # "me.name" in "me.name@host" is a user, since nothing follows it.
            if host and (index == last or host.end() < len(piece)):
                return index
    return last


def _host(address: str) -> str:
    return address.partition("/")[0]


def _public(url: str, keep_references: bool) -> str:
    """Return what follows `://` in a URL, without its secrets."""
    if url.startswith("/"):  # a path on this disk
        return url
    login, address = _split_login(url)
    if login == "git":  # ssh://git@github.com names no person
        kept = "git@"
    elif keep_references and f"{login}@{_host(address)}" in _written_logins:
        kept = _written_logins[f"{login}@{_host(address)}"] + "@"
    else:
        kept = ""
    address = _without_path_token(_restore_references(address))
    if "?" in address:
        address = re.sub(_SECRET_QUERY, _hide_query_value, address)
    return kept + _hide_known_tokens(address)


def _without_path_token(address: str) -> str:
    """Put a variable in the place of a token that was typed into the path."""
    for before, name in _TOKEN_PLACES:
        token = re.match(rf"{before}(?P<token>[^/$*]+)(?=/)", address)
        if token:
            return address[: token.start("token")] + "${" + name + "}" + address[token.end() :]
    host, _, path = address.partition("/")
    first, _, rest = path.partition("/")
    if re.search(r"(?:^|/)(?:python|simple)\b", rest) and _looks_random(first):  # such a service's own domain
        return f"{host}/{_ANY_INDEX_TOKEN}/{rest}"
    return address


def _looks_random(text: str) -> bool:
    """Whether it mixes upper and lower case, and is not made of words. A commit or a UUID has one case."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{12,}", text) or text in (text.lower(), text.upper()):
        return False
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{2,}(?![a-z])|\d{2,}|[_-]", text)))
    changes = len(re.findall(r"[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]", text))
    return changes >= 3 and (in_words < 0.8 * len(text) or changes >= len(text) / 3)


def _hide_query_value(pair: re.Match[str]) -> str:
    return pair[0] if re.fullmatch(REFERENCE, pair[2]) else pair[1] + HIDDEN


def _restore_references(address: str) -> str:
    by_start = {start: (end, reference) for start, end, reference in _noted_places(address)}
    for start, (end, reference) in sorted(by_start.items(), reverse=True):  # so that the others do not shift
        address = address[:start] + reference + address[end:]
    # An index may serve its files from another address, and a shell fills in a variable before we see it.
    tokens = _tokens_in_environment() | _path_tokens
    host, *segments = address.split("/")
    return "/".join([host, *(tokens.get(segment, segment) for segment in segments)])


def _noted_places(address: str) -> Iterator[tuple[int, int, str]]:
    """Where the address has a token in the place of a `${NAME}` that `expand` filled in."""
    for value, references_by_start in _places.items():
        for match in re.finditer(re.escape(value), address[:_LONGEST_URL]):
            reference = references_by_start.get(address[: match.start()])
            if reference and not address[match.end() : match.end() + 1].isalnum():
                yield match.start(), match.end(), reference


def _reads_like_a_name(value: str) -> bool:
    return len(value) <= _LONGEST_NAME and re.fullmatch(_NAME_OR_VERSION, value) is not None


@cache
def _secret_variables() -> dict[str, str]:
    """Value -> name. A path, as in `SECRET_FILE=/a/b`, only says where a secret is."""
    return {
        value: name
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET and not value.startswith("/") and SECRET_NAME.search(name)
    }


@cache
def _tokens_in_environment() -> dict[str, str]:
    return {
        value: "${" + name + "}"
        for value, name in _secret_variables().items()
        if not _reads_like_a_name(value) and re.fullmatch("[A-Z0-9_]+", name)
    }


def _secret_values() -> list[str]:
    """The longest first, since one secret may hold another."""
    return sorted({*_secret_variables(), *_passwords}, key=len, reverse=True)


def _hide(text: str, values: list[str]) -> str:
    for value in values:
        if len(value.split()) > 1:  # a URL seems to end at a space, which would leave half of the password
            text = text.replace(value, HIDDEN)
    text = _hide_known_tokens(strip_credentials(text))
    for value in values:
        text = text.replace(value, HIDDEN)
    return text


def _hide_known_tokens(text: str) -> str:
    if not any(prefix in text for prefix in ("hf_", "gh", "github_pat_", "glpat", "pypi-")):
        return text
    return re.sub(_KNOWN_TOKEN, HIDDEN, text)
