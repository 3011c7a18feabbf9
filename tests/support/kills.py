"""Stop an install at a seeded moment, and hold the image to all or nothing."""

import os
import random
import signal
import subprocess
import sys
import time

from tests.support.images import PINSMITH, run

WAYS = {
    "kill": lambda child: child.kill(),
    "kill-group": lambda child: os.killpg(child.pid, signal.SIGKILL),
    "term": lambda child: child.terminate(),
    "interrupt": lambda child: os.killpg(child.pid, signal.SIGINT),
}
INSTALL = ("install", "--no-verify", "--no-compile", "trl==2", "fresh")
_KILL_AT_A_MOVE = """
import os, signal, sys
from pinsmith.cli.main import main

left, site = int(sys.argv[1]), sys.argv[2]

def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and os.path.exists(site + "/.pinsmith/open/journal.json"):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
sys.exit(main(sys.argv[3:]))
"""


def killed_at(moves, image, command, *arguments):
    """Send SIGKILL after this many files have moved. Returns False if the command ended before that."""
    words = (moves, image.site, command, "--python", image.python, *arguments)
    result = run(sys.executable, "-c", _KILL_AT_A_MOVE, *words)
    assert result.code in (0, 1, -signal.SIGKILL), result.err
    return result.code == -signal.SIGKILL


def many_files(name, version, count):
    files = {
        f"{name}/part{n % 20}/v{version if n % 2 else 0}_{n}.py": f"V = {version}\n" for n in range(count)
    }
    return files | {f"{name}/__init__.py": f"def main(): print({version})\n"}


def prepare(image, index, count=1200):
    """The old tree and the new one. Files come, go and change, and a script changes with them."""
    for version in ("1", "2"):
        files = many_files("trl", version, count)
        wheel = index.add(
            "trl", version, [f"lib=={version}"], files=files, scripts={f"trl{version}": "trl:main"}
        )
        library = index.add("lib", version, files=many_files("lib", version, count // 4))
        if version == "1":
            image.uv_install(wheel, library)
    index.add("fresh", "1")
    old = image.tree()
    assert image.pinsmith(*INSTALL).code == 0
    new = image.tree()
    assert image.pinsmith("undo").code == 0
    assert image.tree() == old != new
    return old, new


def start(image, command):
    return subprocess.Popen(
        [*PINSMITH, command[0], "--python", str(image.python), *command[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )


def wait_for(path, child):
    while not path.exists() and child.poll() is None:
        time.sleep(0.0005)


def stop_once(image, old, new, way, seed):
    """Returns what the signal left: "old", "new" or "mixture". The image is the old one again afterwards."""
    chance, state = random.Random(f"{way}{seed}"), image.site / ".pinsmith"
    child = start(image, INSTALL)
    if seed % 4 == 3:  # anywhere from planning on; the others aim at the change itself
        wait_for(state / "lock", child)
        time.sleep(chance.uniform(0, 1.5))
    else:
        wait_for(state / "open" / "files" / str(chance.randrange(1200)), child)
        time.sleep(chance.uniform(0, 0.25) * (seed % 2))
    if child.poll() is None:
        WAYS[way](child)
    child.wait()

    tree = image.tree()
    left = "old" if tree == old else "new" if tree == new else "mixture"
    if left == "mixture":
        assert way.startswith("kill"), "a signal that can be caught leaves the image whole at once"
        assert image.pinsmith("check", "--json").findings.get(("open-journal", "python")) == "error"
        if chance.random() < 0.5:  # and a second kill, in the middle of the restore
            child = start(image, ["undo"])
            kept = sorted((state / "open" / "files").iterdir(), key=lambda path: int(path.name))
            while kept and kept[len(kept) // 2].exists() and child.poll() is None:
                time.sleep(0.0005)
            child.kill()
            child.wait()
            assert image.tree() == old or image.pinsmith("check").code == 1
    if chance.random() < 0.5:
        assert image.pinsmith(*INSTALL).code == 0
        assert image.tree() == new
    assert image.pinsmith("undo").code == 0
    assert image.tree() == old
    return left
