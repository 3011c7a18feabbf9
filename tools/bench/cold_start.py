"""From the incident's image, with no bytecode, to a finished training step."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from tools.bench import images
from tools.bench.images import UV
from tools.bench.measure import Command, Cost, header, once, output, row, side_by_side, typical

_JOB = ("--profile=unsloth-l4", "--ignore=no-gpu")
_RUNS = 3
_BY_HAND = "`uv pip install --no-deps` of the same pins, then the step"
_EVENT_KINDS = ("Events that the observer passes over", "Files, sockets and programs, each timed as a read")
_COUNTING = """\
import atexit, sys, time
began, counts = time.perf_counter(), [0, 0]
def count(event, _):
    counts[event.startswith(("open", "os.", "socket.", "subprocess."))] += 1
sys.addaudithook(count)
atexit.register(lambda: print([time.perf_counter() - began, *counts]))
"""
_LOOPS = """\
import sys, timeit
def each(call, number):
    return min(timeit.repeat(call, number=number, repeat=7)) / number
print([each(lambda: id(sys), 500_000), each(lambda: open(sys.executable, "rb").close(), 20_000)])
"""


def run(pinsmith: Path, scratch: Path) -> None:
    """With uv's cache warm."""
    _compare(pinsmith, scratch, _RUNS, is_cached=True)


def run_without_cache(pinsmith: Path, scratch: Path) -> None:
    """With every cache empty, so that each run downloads its packages."""
    _compare(pinsmith, scratch, 1, is_cached=False)


def _compare(pinsmith: Path, scratch: Path, runs: int, is_cached: bool) -> None:
    image = images.broken(scratch / "image")
    script = scratch / "job" / "step.py"
    script.parent.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("step.py.txt"), script)
    step: Command = [image / "bin" / "python", script]
    ours: Command = [f"--python={image}", *_JOB]
    changes = json.loads(output(pinsmith, "plan", "--json", f"--project={script}", *ours))["changes"]
    pins = [f"{change['name']}=={change['to']}" for change in changes if change["to"]]
    ways: dict[str, Sequence[Command]] = {
        _BY_HAND: [[UV, "pip", "install", f"--python={image}", "--no-deps", *pins], step],
        "`run --fix`": [[pinsmith, "run", "--fix", *ours, "--", *step]],
        "`run --install`": [[pinsmith, "run", "--install", *ours, "--", *step]],
    }
    once(ways[_BY_HAND][0])  # fills the cache

    costs: dict[str, list[Cost]] = {title: [] for title in ways}
    for _ in range(runs):
        for title, commands in ways.items():
            images.broken(image)
            costs[title].append(_in_order(commands, None if is_cached else scratch / "cache"))
    header(f"To a finished step, with a {'warm' if is_cached else 'cold'} cache", "Time", "Against uv")
    for title, taken in costs.items():
        seconds = typical(taken).seconds
        row(title, f"{seconds:.1f} s", f"{seconds / typical(costs[_BY_HAND]).seconds:.2f}")


def _in_order(commands: Sequence[Command], empty_cache: Path | None) -> Cost:
    prefix: Command = []
    if empty_cache:
        shutil.rmtree(empty_cache, ignore_errors=True)
        prefix = ["env", f"UV_CACHE_DIR={empty_cache / 'uv'}", f"XDG_CACHE_HOME={empty_cache}"]
    parts = [once([*prefix, *command]) for command in commands]
    return Cost(sum(part.seconds for part in parts), max(part.megabytes for part in parts))


def run_when_healthy(pinsmith: Path, scratch: Path) -> None:
    """What `run` adds to a script that ends at once, on the repaired image."""
    image = images.broken(scratch / "image")
    once([pinsmith, "install", f"--python={image}", *_JOB, "--no-verify", "--no-compile"])
    start: Command = [pinsmith, "run", f"--python={image}", *_JOB]
    fixing: Command = [*start, "--fix", "--"]
    few, every = _project(scratch / "few", imported=20), _project(scratch / "every", imported=500)
    commands: dict[str, Command] = {
        "`run`, with no project": [*start, "--", "true"],
        "`run --fix`, with no project": [*fixing, "true"],
        "`run --fix` of a script that imports 20 of its project's 500 files": [*fixing, "python", few],
        "`run --fix` of a script that imports all 500": [*fixing, "python", every],
    }
    header("On the repaired image", "Time", "Memory")
    for title, cost in side_by_side(commands, 11).items():
        row(title, f"{cost.seconds * 1000:,.0f} ms", f"{cost.megabytes:.0f} MB")


def run_observed(pinsmith: Path, scratch: Path) -> None:
    """What the observer of `run --fix` costs. A tiny model is the worst case: Python is all of its time.

    Two runs differ by more than that. So count the audit events of one, and time each kind in a loop.
    """
    image = images.broken(scratch / "image")
    once([pinsmith, "install", f"--python={image}", *_JOB, "--no-verify"])
    script, loops = scratch / "job" / "steps.py", scratch / "job" / "loops.py"
    script.parent.mkdir(exist_ok=True)
    text = Path(__file__).with_name("step.py.txt").read_text(encoding="utf-8")
    script.write_text(_COUNTING + text.replace("max_steps=1,", "max_steps=200,"), encoding="utf-8")
    loops.write_text(_LOOPS, encoding="utf-8")
    start: Command = [pinsmith, "run", f"--python={image}", *_JOB]
    output(*start, "--", "python", script)  # it compiles the imports
    seconds, *counts = json.loads(output(*start, "--", "python", script).splitlines()[-1])
    plain = json.loads(output(*start, "--", "python", loops))
    observed = json.loads(output(*start, "--fix", "--", "python", loops))

    header(f"200 steps each of SFT and GRPO, {seconds:.1f} s", "Events", "Each costs", "Share of the run")
    for title, count, before, after in zip(_EVENT_KINDS, counts, plain, observed, strict=True):
        cost = after - before
        row(title, f"{count:,}", f"{cost * 1e6:.2f} \u00b5s", f"{count * cost / seconds:.2%}")


def _project(folder: Path, imported: int) -> Path:
    """500 files of 150 lines. The script that is returned exits before its imports, which cost no time so."""
    (folder / "parts").mkdir(parents=True)
    function = (
        "def step_{0}(rows, rate={0}):\n    total = torch.tensor(rows).sum()\n    return total * rate\n\n\n"
    )
    text = "import torch\nfrom transformers import AutoModel\n" + "".join(map(function.format, range(30)))
    for number in range(500):
        (folder / "parts" / f"part_{number}.py").write_text(f"{text}NUMBER = {number}\n", encoding="utf-8")
    imports = "".join(f"import parts.part_{number}\n" for number in range(imported))
    (folder / "train.py").write_text(f"import os\nos._exit(0)\n{imports}", encoding="utf-8")
    return folder / "train.py"
