"""Commands that install nothing, and what they do to the files."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from itertools import pairwise

from pinsmith.base.place import Place
from pinsmith.builds import tables
from pinsmith.builds.files import Content, Files, FileState
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import Unknown
from pinsmith.requirements.shell import ShellCommand, Word
from pinsmith.requirements.shell_words import UNKNOWN

_NOT_A_PLAIN_PATH = re.compile(rf"[*?[{{{UNKNOWN}]")
_IN_PACKAGES = re.compile(r"(site|dist)-packages")
_INSTALLER_INPUTS = {
    "requirements": "*requirements*",
    "pyproject": "*/pyproject.toml",
    "pip.conf": "*/pip.conf",
}
_ONLY_LINE_ENDS = re.compile(r"s/\\r\$?//g?")
_LINKED_PROGRAM = re.compile(r"(python|pip)3?")
_PYTHON_PROGRAM = re.compile(r"(python|pip)[\d.]*")


def run(command: ShellCommand, machine: Machine) -> bool:
    """Record what the command does. Return False if it may do more than read and write files."""
    table, files = tables.commands(), machine.files
    name = posixpath.basename(command.program)
    paths = [text for text in command.texts[1:] if not text.startswith("-")]
    if name not in (*table.harmless, *table.change_files, *table.add_files):
        return False
    if "activate" in command.text:
        _note_activation(command, machine)
    if name in table.harmless or (name == "sed" and _ONLY_LINE_ENDS.fullmatch("".join(paths[:1]))):
        return True

    _note_other_effects(command, machine)
    is_exact = not command.conditional and not _NOT_A_PLAIN_PATH.search("".join(paths))
    if name in ("cp", "mv") and is_exact and len(paths) > 1 and "-t" not in command.texts:
        _copy(paths[:-1], paths[-1], files, moves=name == "mv")
    elif name == "rm" and is_exact:
        for path in paths:
            files.remove(path)
    elif name == "tee" and is_exact:
        for path in paths:
            _write(path, _input_of(command), files, appends="-a" in command.texts)
    elif name == "cp":
        change_named(paths[-1:], files)
    elif name == "find":
        _find(command.texts, files)
    else:
        change_named(command.texts[1:], files)
    if name in table.add_files:
        files.may_add(files.folder)
    return True


def redirect(command: ShellCommand, texts: list[str], files: Files) -> None:
    """Record the file that a command's output goes to. `texts` is the command behind its launchers."""
    if command.output is None or command.output.path.startswith("/dev/"):
        return
    printed = _input_of(command) if texts == ["cat"] else _printed(texts, command.place)
    _write(command.output.path, None if command.conditional else printed, files, command.output.appends)


def change_named(arguments: Iterable[str], files: Files) -> None:
    """Take each argument for a path that a command may write. In a folder, it may add files."""
    for argument in arguments:
        path = argument.partition("=")[2] if argument.startswith("-") else argument
        if not path or "://" in path or "\n" in path:
            continue
        if not path.strip(f"{UNKNOWN}/*"):
            files.may_add("/")
        elif path.endswith("/") or _is_folder(path, files):
            files.may_add(path)
        elif (
            _NOT_A_PLAIN_PATH.search(path) or "." in posixpath.basename(path) or files.look(path).is_readable
        ):
            files.change(path)
        else:
            files.may_add(path)


def change_mentioned(text: str, files: Files) -> None:
    """Take a program to change the installers' files that its text speaks of."""
    for word, pattern in _INSTALLER_INPUTS.items():
        if word in text:
            files.change(UNKNOWN + pattern)


def _is_folder(path: str, files: Files) -> bool:
    here = files.find(path)
    return files.absolute(path) == files.folder or (here is not None and os.path.isdir(here))


def _copy(sources: list[str], target: str, files: Files, moves: bool) -> None:
    for source in sources:
        file, name = files.look(source), posixpath.basename(source.rstrip("/"))
        if file.is_readable:
            files.put(file, name, target)
        elif "." in name[1:]:
            files.put(Content(FileState.CHANGED), name, target)
        else:  # a folder goes into the target if that is there already, and otherwise becomes it
            files.add_tree(files, source, posixpath.join(target, name))
            if not _is_folder(target, files):
                files.add_tree(files, source, target)
        if moves:
            files.remove(source)


def _find(texts: list[str], files: Files) -> None:
    """`find` changes files only through `-delete` and `-exec`."""
    if {"-delete", "-exec", "-execdir"}.isdisjoint(texts):
        return
    for option, pattern in pairwise(texts):
        if option in ("-name", "-iname") and not pattern.endswith(".sh"):  # scripts only get their mode set
            files.change(f"{UNKNOWN}/{pattern}")


def _write(path: str, printed: list[tuple[str, Place]] | None, files: Files, appends: bool) -> None:
    if not path.strip(f"{UNKNOWN}/"):
        files.may_add("/")
    elif printed is None:
        files.change(path)
    else:
        files.write(path, printed, appends)


def _input_of(command: ShellCommand) -> list[tuple[str, Place]] | None:
    """Return the lines that a command reads from a here-document, or from `echo` before a pipe."""
    if command.piped_from:
        return _printed([word.text for word in command.piped_from], command.place)
    if command.input is None or command.input.text == UNKNOWN:
        return None
    return rows_of(command.input)


def rows_of(heredoc: Word) -> list[tuple[str, Place]]:
    """Return the lines of a here-document, each with its place."""
    file, first_line, _ = heredoc.place
    return [(text, Place(file, number)) for number, text in enumerate(heredoc.text.splitlines(), first_line)]


def _printed(texts: list[str], place: Place) -> list[tuple[str, Place]] | None:
    """Return the lines that a command prints, or None if they are not known."""
    match texts:
        case [":" | "true"]:
            text = ""
        case ["echo", *words] if not any(word.startswith("-") and len(word) < 4 for word in words[:1]):
            text = " ".join(words)
            if "\\" in text:  # sh obeys the escapes, and bash does not
                return None
        case ["echo", "-e", *words]:
            text = " ".join(words).replace("\\n", "\n")
        case ["printf", "%s\\n", *words]:
            text = "\n".join(words)
        case ["printf", pattern] if "%" not in pattern:
            text = pattern.replace("\\n", "\n")
        case _:
            return None
    return [(line, place) for line in text.splitlines()]


def _note_activation(command: ShellCommand, machine: Machine) -> None:
    """`echo "conda activate e" >> ~/.bashrc` says which environment is meant."""
    for prefix in machine.environments:
        if "/envs/" in prefix and re.search(
            rf"activate {re.escape(posixpath.basename(prefix))}\b", command.text
        ):
            machine.links |= dict.fromkeys(["python", "python3"], prefix)
            machine.assumed = SYSTEM


def _note_other_effects(command: ShellCommand, machine: Machine) -> None:
    """Some files decide how packages are installed, and some are the packages."""
    if "EXTERNALLY" in command.text:
        machine.lift_pep_668()
    if _IN_PACKAGES.search(command.text) and not re.search(r"pyc|__pycache__", command.text):
        unknown = Unknown(command.place, f"what {command.program} does to installed packages")
        machine.add_unknown(unknown, list(machine.environments))
    if command.program in ("ln", "update-alternatives", "alternatives", "cp", "mv"):
        _link_programs(command, machine)


def _link_programs(command: ShellCommand, machine: Machine) -> None:
    """Follow `ln -s /usr/bin/python3.11 /usr/bin/python`, and the same by update-alternatives."""
    texts = [text for text in command.texts[1:] if not text.isdigit() and not text.startswith("-")]
    if len(texts) < 2:
        return
    target, link = texts[-2:]
    if command.program.endswith("alternatives"):
        target, link = texts[-1], texts[0]
    name = posixpath.basename(link)
    if not _LINKED_PROGRAM.fullmatch(name):
        return
    machine.lacks -= {name.replace("pip3", "pip")}
    if machine.base_of(SYSTEM).packages and link.startswith("/usr/bin/"):
        return  # the image's own Python comes before it on PATH
    if target in ("python3", "/usr/bin/python3", "/usr/bin/pip3"):
        machine.links.pop(name, None)  # it goes where `python3` goes, also later
    elif _PYTHON_PROGRAM.fullmatch(posixpath.basename(target)):
        machine.links[name] = machine.environment_of(target, {})
    elif not machine.base_of(SYSTEM).has_python:
        machine.links[name] = machine.environment_at(f"the Python behind {name}")
