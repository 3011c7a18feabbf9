"""Take a Dockerfile apart into its instructions."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from pinsmith.base.errors import BadInput
from pinsmith.requirements import shell_words
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell import Word
from pinsmith.requirements.shell_words import HEREDOC, LONGEST_VALUE, UNKNOWN, WORD

_GAP = r"(?:\s|\\(?=[^\S\n]*\n))+"  # blanks, and the backslash that continues a line
_INSTRUCTION = re.compile(
    rf"\s*(?P<later>(?i:ONBUILD){_GAP})?(?P<keyword>[A-Za-z]+){_GAP}(?P<flags>(?:--[^\s\\]+{_GAP})*)"
)
_WITH_HEREDOCS = ("RUN", "COPY", "ADD")
_BACKTICK_ESCAPE = re.compile(r"(?:#.*=.*\n)*#\s*escape\s*=\s*`", re.IGNORECASE)
_OLD_ENV_FORM = re.compile(r"^(\w+)[ \t]+(?![ \t\\\"'])(.*)")  # `ENV NAME some value`
_OLD_QUOTED_ENV_FORM = re.compile(r"""^(\w+)[ \t]+(?=["'])""")


class Instruction(NamedTuple):
    """One instruction of a Dockerfile."""

    keyword: str  # in capitals
    flags: tuple[str, ...]  # such as `--from=builder`
    body: str
    place: Place  # of the body's first line
    is_on_build: bool = False  # it runs in a stage that starts from this one

    def flag(self, name: str) -> str:
        """Return the value of a flag, or an empty text."""
        values = [flag.partition("=")[2] for flag in self.flags if flag.startswith(f"--{name}=")]
        return "".join(values[:1])

    def exec_form(self) -> list[str] | None:
        """Return the words of a body such as `["python", "app.py"]`, or None for any other."""
        if self.body.startswith("["):
            with suppress(ValueError, RecursionError):
                words = json.loads(re.sub(r"\\[^\S\n]*\n", "", self.body))
                if all(isinstance(word, str) for word in words):
                    return list(words)
        return None

    def script(self) -> Word:
        """Return the shell code of a RUN or a CMD, with the place of its first line."""
        words = self.exec_form()
        if words is not None:
            return Word(shlex.join(words), self.place)
        first_line = self.body.partition("\n")[0]
        if [token.kind for token in shell_words.tokens(first_line)] != [HEREDOC]:
            return Word(self.body, self.place)
        script = self.heredocs()[0]  # `RUN <<EOF`: the lines below are the script
        if re.match(r"#!.*python", script.text):
            return Word(f"python3 {self.body}", self.place)
        return script

    def heredocs(self, variables: Mapping[str, str] | None = None) -> list[Word]:
        """Return the text of each here-document, with the place of its first line."""
        texts = []
        for token in shell_words.tokens(self.body + "\n"):
            if token.kind == HEREDOC:
                is_kept = token.is_literal or variables is None
                text = token.text if is_kept else shell_words.filled_in(token.text, variables or {})
                texts.append(Word(text, Place(self.place.file, self.place.line + token.row)))
        return texts

    def words(self, variables: Mapping[str, str]) -> list[str]:
        """Return the arguments of an instruction such as COPY, with the variables filled in."""
        written = self.exec_form()
        if written is not None:
            return [shell_words.filled_in(word, variables) for word in written]
        words = []
        for token in shell_words.tokens(self.body):
            if token.kind == WORD:
                words += shell_words.expand(token.text, variables)
        return words

    def assignments(self, variables: Mapping[str, str]) -> dict[str, str | None]:
        """Return what an ARG or an ENV sets. An ARG with no default gives None."""
        body = self.body
        if self.keyword == "ENV":
            body = _OLD_ENV_FORM.sub(r'\1="\2"', _OLD_QUOTED_ENV_FORM.sub(r"\1=", body))
        body = re.sub(
            r"""(\w+=)([^\s"'\\]*[<>;|&][^\s"'\\]*)(?=\s|$)""", r'\1"\2"', body
        )  # no shell reads it
        assigned: dict[str, str | None] = {}
        for word in self._replace(body=body).words(variables):
            name, equals, value = word.partition("=")
            if len(value) > LONGEST_VALUE:
                value = UNKNOWN
            assigned[name] = value if equals else None
        return assigned


def instructions(text: str, path: str) -> Iterator[Instruction]:
    """Yield the instructions in order."""
    if _BACKTICK_ESCAPE.match(text):
        first_line, _, rest = text.partition("\n")
        text = f"{first_line}\n" + re.sub(r"`[^\S\n]*$", r"\\", rest, flags=re.MULTILINE)
    rows = enumerate(text.split("\n"), 1)
    for number, row in rows:
        if _is_empty(row):
            continue
        source = _with_continuations(row, rows)
        match = _INSTRUCTION.match(source)
        if match is None:
            continue
        keyword, body = match["keyword"].upper(), source[match.end() :]
        place = Place(path, number + match[0].count("\n"))
        if keyword in _WITH_HEREDOCS and "<<" in body:
            body += _heredoc_lines(body, rows, place)
        flags = tuple(match["flags"].replace("\\", " ").split())
        yield Instruction(keyword, flags, body, place, is_on_build=bool(match["later"]))


def _is_empty(row: str) -> bool:
    return not row.strip() or row.lstrip().startswith("#")


def _with_continuations(first: str, rows: Iterator[tuple[int, str]]) -> str:
    """Comments and blank lines inside an instruction do not end it."""
    lines = [first.rstrip()]
    while lines[-1].endswith("\\"):
        _, row = next(rows, (0, None))
        if row is None:
            return "\n".join(lines).rstrip("\\\n")
        lines.append("\\" if _is_empty(row) else row.rstrip())  # this keeps the line numbers right
    return "\n".join(lines)


def _heredoc_lines(body: str, rows: Iterator[tuple[int, str]], place: Place) -> str:
    lines = []
    for heredoc in shell_words.heredocs_opened_in(body):
        for _, row in rows:
            lines.append(row)
            if row.strip() == heredoc.delimiter:
                break
        else:
            message = f"{place}: this here-document is not closed"
            raise BadInput(message, f"End it with a line that holds only {heredoc.delimiter}.")
    return "".join(f"\n{line}" for line in lines)
