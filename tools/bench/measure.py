"""Time whole processes, and weigh them."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

Command = Sequence[str | Path]
# Without bytecode every program would be measured compiling itself.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the largest resident set of the process or any child


def once(command: Command, allowed: Sequence[int] = (0,)) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(
        command, env=ENV, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in allowed:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Cost(seconds, usage.ru_maxrss / 1024)


def typical(costs: Sequence[Cost]) -> Cost:
    return Cost(median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def side_by_side(commands: Mapping[str, Command], runs: int, may_fail: Sequence[str] = ()) -> dict[str, Cost]:
    """In turns, so that a busy moment falls on all alike, and after one turn that warms the caches."""
    turns = [
        {name: once(command, (0, 1) if name in may_fail else (0,)) for name, command in commands.items()}
        for _ in range(runs + 1)
    ]
    return {name: typical([turn[name] for turn in turns[1:]]) for name in commands}


def output(*command: str | Path) -> str:
    return subprocess.run(
        command, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ).stdout


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
