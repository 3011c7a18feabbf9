"""Work out whether a stage acted beyond files: through the network, a signal or another program."""

from __future__ import annotations

import os
import re
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from pinsmith.base.place import Place
from pinsmith.knowledge.effects import effects_table
from pinsmith.observer.notes import Stage
from pinsmith.requirements import shell

SHELLS = ("sh", "bash", "dash", "zsh", "ash")
_HARMLESS_REDIRECT = re.compile(r"[\d&]?>+ *(/dev/null|&\d)")
_WRITES_OR_HIDES = re.compile(r">|`|\$\(")


def first_contact(stage: Stage) -> str | None:
    """Return a sentence about something that a second start would do again, or None."""
    for (pid,) in stage.facts("signal"):
        return f"it sent a signal to process {pid}"
    return _service(stage) or _request(stage) or _native_contact(stage) or _program(stage)


def _service(stage: Stage) -> str | None:
    for (host, port), listeners, callers in stage.facts("reach"):
        if _is_own(stage, host, port, listeners) or _acting_module(callers) in effects_table().trackers:
            continue
        if port is None:
            if host != "/dev/log":
                return f"it reached the service at {host}"
        elif _is_local(host):
            if listeners != []:  # with nobody listening, it was refused
                return f"it reached a service on port {port}"
        else:
            # A connection has only an address. The names that were looked up for its port say whose it is.
            names = [name for name, its_port in stage.facts("look up") if its_port == port] or [host]
            for name in names:
                if not _is_download_host(name):
                    return f"it reached {name}"
    return None


def _is_own(stage: Stage, host: str, port: int | None, listeners: list[int] | None) -> bool:
    bound = stage.facts("bind")
    if port is None:
        return (host, None) in [address for _, address in bound]
    return _is_local(host) and any(inode in (listeners or ()) for inode, _ in bound)


def _request(stage: Stage) -> str | None:
    """Its own processes may call each other, as a web app that tests its own port."""
    own = [port for (host, port), inodes, _ in stage.facts("reach") if _is_own(stage, host, port, inodes)]
    return "it served a request" if len(stage.facts("accept")) > len(own) else None


def _native_contact(stage: Stage) -> str | None:
    table = effects_table()
    unseen = set(table.native_clients)
    if any(port is not None and host != "::1" for _, (host, port) in stage.facts("bind")):
        unseen.update(table.native_servers)
    for process in stage.processes:
        for module in sorted(unseen & process.ending.modules if process.ending else ()):
            return f"it loaded {module}, whose use of the network cannot be observed"
    return None


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host in ("", "localhost", socket.gethostname())


def _is_download_host(host: str) -> bool:
    table = effects_table()
    mirrors = [urlsplit(os.environ.get(name, "")).hostname for name in table.host_variables]
    if host in table.services:
        return False
    return host in mirrors or any(f".{host}".endswith(f".{known}") for known in table.hosts)


def _acting_module(callers: Sequence[str]) -> str:
    """The innermost module on the stack that does not merely carry out another's wish."""
    for module in callers:
        if module not in sys.stdlib_module_names and module not in effects_table().carriers:
            return module
    return ""


def _program(stage: Stage) -> str | None:
    table = effects_table()
    observed = [process.argv for process in stage.processes[1:] if not process.is_fork]
    for words, callers in stage.facts("run"):
        nearest = next((module for module in callers if module not in ("subprocess", "os")), "")
        if nearest in table.harmless_callers or _acting_module(callers) in table.trackers:
            continue
        for command in _commands_of(words):
            if not _is_harmless(command) and not _take_observed(command, observed):
                return f"it ran {os.path.basename(command[0])}, whose effects are not known"
    return None


def _commands_of(words: list[str]) -> list[list[str]]:
    """The commands in a shell's line. A line that writes a file, or hides a command, stays a shell's."""
    if len(words) != 3 or os.path.basename(words[0]) not in SHELLS or words[1] != "-c":
        return [words] if words else []
    if _WRITES_OR_HIDES.search(_HARMLESS_REDIRECT.sub("", words[2])):
        return [words]
    return [command.texts for command in shell.commands(words[2], shell.rows_at(Place("", 1)), {})]


def _is_harmless(command: list[str]) -> bool:
    table = effects_table()
    if len(command) == 2 and command[1] in table.harmless_arguments:
        return True
    line = " ".join([os.path.basename(command[0]), *command[1:], ""])
    return any(line.startswith(f"{start} ") for start in table.harmless_programs)


def _take_observed(command: list[str], observed: list[list[str]]) -> bool:
    """Whether the command was a Python that was observed. Its effects are then in the notes."""
    for argv in observed:
        program = len(argv) - len(command)  # before a console script stands its interpreter
        if program < 0 or argv[program + 1 :] != command[1:]:
            continue
        if os.path.basename(argv[program]) == os.path.basename(command[0]):
            observed.remove(argv)
            return True
    return False
