"""Find the commands of a shell script, as far as that is possible without running it.

1. Group the tokens into statements, and those into blocks: `if`, loops, functions and brackets.
2. Walk the blocks in order. A loop over known words is unrolled, and a function is read where it is called.
3. No test is decided. What a branch runs is conditional, and a variable that it sets is unknown afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pinsmith.base.place import Place
from pinsmith.requirements import shell_words
from pinsmith.requirements.shell_words import HEREDOC, NEXT_WORD, OPERATOR, REDIRECT, UNKNOWN, WORD, Token

MOST_COMMANDS = 20_000  # in one text, with its loops unrolled
MOST_ROUNDS = 20  # of a loop that is unrolled
MOST_LEVELS = 30  # of blocks, and of functions that call one another

Variables = dict[str, str]

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_DECLARERS = ("export", "local", "readonly", "declare", "typeset")
_CLOSERS = {"if": "fi", "case": "esac", "for": "done", "while": "done", "until": "done", "{": "}", "(": ")"}
_NEW_BRANCH = ("else", "elif", ";;")
_FILLERS = ("then", "do", "!")
_TESTS = ("[", "[[", "test", "command", "which", "type")  # what follows their `&&` may not run
_RANGE_AFTER = {">": re.compile(r"=?\d+\.|=\d"), "<": re.compile(r"=?\d")}


class Word(NamedTuple):
    """One argument of a command."""

    text: str
    place: Place
    redirect: str = ""  # `>=1.2` straight after it, without quotes


class Output(NamedTuple):
    """The file that a command's output goes to."""

    path: str
    appends: bool


@dataclass(frozen=True)
class ShellCommand:
    """One simple command, with its variables filled in."""

    words: tuple[Word, ...]
    conditional: bool = False  # it does not run every time
    may_fail: bool = False  # `||` follows it
    output: Output | None = None
    input: Word | None = None  # a here-document, with the place of its first line; or UNKNOWN, from a pipe
    piped_from: tuple[Word, ...] = ()  # the command before the `|`

    @property
    def program(self) -> str:
        """Its first word."""
        return self.words[0].text

    @property
    def place(self) -> Place:
        """Where it starts."""
        return self.words[0].place

    @property
    def texts(self) -> list[str]:
        """Its words, without quotes."""
        return [word.text for word in self.words]

    @property
    def text(self) -> str:
        """Its words on one line."""
        return " ".join(self.texts)

    @property
    def piped_text(self) -> str:
        """The command that feeds it, on one line."""
        return " ".join(word.text for word in self.piped_from)


def commands(
    text: str, place_of: Callable[[int], Place], variables: Variables, conditional: bool = False
) -> Iterator[ShellCommand]:
    """Yield the commands in some shell code, and record its assignments in `variables`.

    `place_of` takes a row of the text, counted from 0. `conditional` applies to all the code.
    The caller may change `variables` between two commands, as `cd` does.
    """
    script = _BlockParser().parse(shell_words.tokens(text))
    return _Walker(place_of, variables).script(script, _Mode(conditional))


def split(text: str) -> list[tuple[list[str], str]]:
    """Return the words of each command as written, with its keywords, and the operator that ends it."""
    found: list[tuple[list[str], str]] = []
    words: list[str] = []
    before = ""
    for token in [*shell_words.tokens(text), Token(OPERATOR, "\n", 0)]:
        if token.kind == OPERATOR:
            found.append((words, token.text))
            words = []
        elif token.kind == WORD and before != REDIRECT:
            words += shell_words.expand(token.text, {})
        before = token.kind
    return found


def rows_from(place: Place) -> Callable[[int], Place]:
    """Return the `place_of` for a text whose first line is at this place."""
    return lambda row: Place(place.file, place.line + row)


def rows_at(place: Place) -> Callable[[int], Place]:
    """Return the `place_of` for a text that is all written at one place."""
    return lambda row: place


def set_arguments(variables: Variables, arguments: list[str]) -> None:
    """Set `$@`, `$1` and so on."""
    variables["@"] = NEXT_WORD.join(arguments)
    for number in range(1, 10):
        variables[str(number)] = ""
    for number, argument in enumerate(arguments[:9], 1):
        variables[str(number)] = argument


@dataclass
class _Statement:
    """A simple command, or a block of statements."""

    tokens: list[Token] = field(default_factory=list)  # of a block: its redirects
    keyword: str = ""  # the one that opens the block, or starts another branch of it
    body: list[_Statement] = field(default_factory=list)
    function: str = ""  # the name that it defines
    operator: str = "\n"  # the one that ends it

    @property
    def words(self) -> list[str]:
        return [token.text for token in self.tokens if token.kind == WORD]


class _BlockParser:
    def __init__(self) -> None:
        self._blocks = [_Statement()]  # those that are open
        self._current = _Statement()
        self._function = ""  # the name that the next block gets

    def parse(self, tokens: list[Token]) -> list[_Statement]:
        for token in tokens:
            is_at_start = not self._current.tokens
            if token.kind == OPERATOR:
                self._operator(token.text)
            elif token.text == "{" and self._current.words[:1] == ["function"]:
                self._define()
                self._open("{")
            elif not (token.kind == WORD and is_at_start and self._keyword(token.text)):
                self._current.tokens.append(token)
        self._end("\n")
        while len(self._blocks) > 1:
            self._close()
            self._end("\n")
        return self._blocks[0].body

    def _keyword(self, text: str) -> bool:
        if text in _CLOSERS:
            self._open(text)
        elif text in _NEW_BRANCH:
            self._blocks[-1].body.append(_Statement(keyword=text))
        elif text == _CLOSERS.get(self._blocks[-1].keyword):
            self._close()
        else:
            return text in (*_FILLERS, *_CLOSERS.values())
        return True

    def _operator(self, text: str) -> None:
        block, words = self._blocks[-1], self._current.words
        if text == "(" and (len(words) == 1 or words[:1] == ["function"]):
            self._define()
        elif text == "(":
            self._end(";")
            self._open(text)
        elif text == ")" and block.keyword == "(" and not self._function:
            self._close()
        elif text == ")":  # it ends the name of a function, or a pattern of `case`
            self._current = _Statement()
            while block.keyword == "case" and block.body and block.body[-1].operator == "|":
                block.body.pop()
        else:
            self._end(text)
            self._keyword(text)

    def _define(self) -> None:
        self._function = self._current.words[-1]
        self._current = _Statement()

    def _open(self, keyword: str) -> None:
        self._end(";")
        self._blocks.append(_Statement(keyword=keyword, function=self._function))
        self._function = ""

    def _close(self) -> None:
        self._end(";")
        self._current = self._blocks.pop()  # redirects and an operator may follow it

    def _end(self, operator: str) -> None:
        if self._current.tokens or self._current.keyword:  # a line may end after `&&`
            self._current.operator = operator
            self._blocks[-1].body.append(self._current)
        self._current = _Statement()


class _Mode(NamedTuple):
    conditional: bool
    may_fail: bool = False
    level: int = 0


class _Walker:
    def __init__(self, place_of: Callable[[int], Place], variables: Variables) -> None:
        self._place_of = place_of
        self._variables = variables
        self._functions: dict[str, _Statement] = {}
        self._called: set[str] = set()
        self._steps = 0
        self._last: tuple[Word, ...] = ()

    def script(self, statements: list[_Statement], mode: _Mode) -> Iterator[ShellCommand]:
        yield from self._statements(statements, mode)
        for name, function in list(self._functions.items()):
            if name not in self._called:  # a trap may call it, or a script that reads this one
                yield from self._branch(function.body, mode)
        if self._steps > MOST_COMMANDS:
            yield ShellCommand((Word(UNKNOWN, self._place_of(0)),))

    def _statements(self, statements: list[_Statement], mode: _Mode) -> Iterator[ShellCommand]:
        if mode.level > MOST_LEVELS:
            self._steps = MOST_COMMANDS + 1
        before = "\n"  # the operator before the statement
        is_branch = follows_test = False
        for statement, may_fail in zip(statements, _may_fail(statements), strict=True):
            self._steps += 1
            if self._steps > MOST_COMMANDS:
                return
            if before not in ("&&", "||", "|"):
                follows_test = False
            if before != "|":
                is_branch = before == "||" or follows_test
            inner = _Mode(mode.conditional, mode.may_fail or may_fail, mode.level + 1)
            if is_branch:
                yield from self._branch([statement], inner)
            else:
                yield from self._statement(statement, inner, is_piped=before == "|")
            follows_test |= _is_test(statement.words)
            before = statement.operator

    def _branch(self, statements: list[_Statement], mode: _Mode) -> Iterator[ShellCommand]:
        """Walk code that may not run. Each branch starts with the variables as they were before it."""
        variables, before = self._variables, dict(self._variables)
        changed: set[str] = set()
        for branch in _branches(statements):
            yield from self._statements(branch, mode._replace(conditional=True))
            changed.update(name for name, value in variables.items() if value != before.get(name))
            variables.clear()
            variables.update(before)
        variables.update(dict.fromkeys(changed, UNKNOWN))

    def _statement(self, statement: _Statement, mode: _Mode, is_piped: bool) -> Iterator[ShellCommand]:
        if statement.function:
            self._functions[statement.function] = statement
            return
        command = self._command(statement, mode, is_piped)
        self._last = command.words
        if statement.keyword:
            yield from self._block(statement, mode)
            self._last = ()
        if not command.words and command.output:
            # A bare redirect empties its file. That of a block writes what is not known.
            name = "cat" if statement.keyword else ":"
            yield ShellCommand((Word(name, self._place_of(statement.tokens[0].row)),), output=command.output)
        elif command.words and command.program in self._functions:
            yield from self._call(command, mode)
        elif command.words and not self._assign(command.texts):
            yield command

    def _block(self, block: _Statement, mode: _Mode) -> Iterator[ShellCommand]:
        if block.keyword == "{":
            yield from self._statements(block.body, mode)
        elif block.keyword == "(":
            before = dict(self._variables)
            yield from self._statements(block.body, mode)
            self._variables.clear()
            self._variables.update(before)
        elif block.keyword == "for" and block.body:
            yield from self._loop(block.body[0].words, block.body[1:], mode)
        elif block.keyword == "case":
            has_own_line = bool(block.body) and block.body[0].words[-1:] == ["in"]
            yield from self._branch(block.body[1:] if has_own_line else block.body, mode)
        else:
            yield from self._branch(block.body, mode)

    def _loop(self, header: list[str], body: list[_Statement], mode: _Mode) -> Iterator[ShellCommand]:
        values = []
        for word in header[2:]:
            values += shell_words.expand(word, self._variables)
        if not 0 < len(values) <= MOST_ROUNDS or re.search(rf"[*?{{{UNKNOWN}]", "".join(values)):
            self._variables.update(dict.fromkeys(header[:1], UNKNOWN))
            yield from self._branch(body, mode)
            return
        for value in values:
            self._variables[header[0]] = value
            yield from self._statements(body, mode)

    def _call(self, command: ShellCommand, mode: _Mode) -> Iterator[ShellCommand]:
        self._called.add(command.program)
        function = self._functions.pop(command.program)  # within it, the name is not followed again
        outer = {name: self._variables.get(name, UNKNOWN) for name in "@123456789"}
        set_arguments(self._variables, command.texts[1:])
        yield from self._block(function, mode)
        self._variables.update(outer)
        self._functions[command.program] = function

    def _command(self, statement: _Statement, mode: _Mode, is_piped: bool) -> ShellCommand:
        words: list[Word] = []
        output = given = redirect = None
        for token in statement.tokens:
            place = self._place_of(token.row)
            if token.kind == REDIRECT:
                redirect = token
            elif token.kind == HEREDOC and token.is_literal:
                given = Word(token.text, place)
            elif token.kind == HEREDOC:
                given = Word(shell_words.filled_in(token.text, self._variables), place)
            elif redirect is None:
                words += [Word(text, place) for text in shell_words.expand(token.text, self._variables)]
            elif words and _is_range(redirect, token):
                words[-1] = words[-1]._replace(redirect=words[-1].redirect + redirect.text + token.text)
            elif redirect.text.lstrip("1&") in (">", ">>"):
                path = "".join(shell_words.expand(token.text, self._variables))
                output = Output(path, appends=redirect.text.endswith(">>"))
            elif redirect.text.startswith("<"):
                given = Word(UNKNOWN, place)
            if token.kind == WORD:
                redirect = None
        if is_piped and words:
            given = Word(UNKNOWN, words[0].place)
        piped_from = self._last if is_piped else ()
        return ShellCommand(tuple(words), mode.conditional, mode.may_fail, output, given, piped_from)

    def _assign(self, texts: list[str]) -> bool:
        """If the command does nothing but set variables, record them and return True."""
        if texts[0] in ("unset", "read"):
            self._variables.update(dict.fromkeys(texts[1:], "" if texts[0] == "unset" else UNKNOWN))
            return True
        if texts[0] == "shift":
            self._variables.update(dict.fromkeys("@123456789", UNKNOWN))
            return True
        matches = [_ASSIGNMENT.fullmatch(text) for text in texts]
        if texts[0] not in _DECLARERS and not all(matches):
            return False
        for match in filter(None, matches):
            name, appends, value = match.groups()
            is_known = not appends and len(value) <= shell_words.LONGEST_VALUE
            self._variables[name] = value if is_known else UNKNOWN
        return UNKNOWN not in texts  # as in `export $(cat .env)`


def _is_test(words: list[str]) -> bool:
    if words[:1] == ["grep"]:  # without `-q`, it is there for its output
        return any(re.fullmatch(r"-\w*q\w*|/dev/null", word) for word in words)
    return bool(words) and words[0] in _TESTS


def _is_range(redirect: Token, word: Token) -> bool:
    """Return whether these are the end of `trl>=0.18`, written without quotes."""
    pattern = _RANGE_AFTER.get(redirect.text)
    return redirect.touches_word and pattern is not None and bool(pattern.match(word.text))


def _branches(statements: list[_Statement]) -> list[list[_Statement]]:
    branches: list[list[_Statement]] = [[]]
    for statement in statements:
        if statement.keyword in _NEW_BRANCH:
            branches.append([])
        else:
            branches[-1].append(statement)
    return branches


def _may_fail(statements: list[_Statement]) -> list[bool]:
    """For each statement, whether a `||` catches its failure, as in `a && b || true`."""
    answers = []
    is_caught = is_exit_next = False
    for statement in reversed(statements):
        if statement.operator == "||":
            is_caught = not is_exit_next
        elif statement.operator != "&&":
            is_caught = False
        answers.append(is_caught)
        last = statement.body[-1] if statement.body else statement
        is_exit_next = last.words[:1] in (["exit"], ["false"]) and last.words[1:] != ["0"]
    return answers[::-1]
