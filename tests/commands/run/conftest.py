import subprocess
import time
from pathlib import Path

import pytest

from tests.support.images import PINSMITH


class Starter:
    """Starts `pinsmith run --fix -- python job.py`. Each start of the job adds a line to `starts.log`."""

    def __init__(self, image):
        self.image, self.children = image, []

    def command(self, code, *flags, script="job.py"):
        Path(script).write_text(f"with open('starts.log', 'a') as file: file.write('x\\n')\n{code}\n")
        return [*PINSMITH, "run", "--fix", "--python", str(self.image.python), *flags, "--", "python", script]

    def run(self, code, *flags, **more):
        more.setdefault("stdin", None if "input" in more else subprocess.DEVNULL)
        return subprocess.run(self.command(code, *flags), capture_output=True, text=True, timeout=120, **more)

    def start(self, code, *flags, script="job.py", **more):
        more.setdefault("stdin", subprocess.DEVNULL)
        child = subprocess.Popen(self.command(code, *flags, script=script), start_new_session=True, **more)
        self.children.append(child)
        return child

    @property
    def starts(self):
        return len(Path("starts.log").read_text().splitlines())

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def wait_for_text(self, path):
        self.wait_until(lambda: Path(path).exists() and Path(path).read_text())
        return Path(path).read_text()


@pytest.fixture
def job(image):
    starter = Starter(image)
    yield starter
    for child in starter.children:
        child.kill()
        child.wait()


@pytest.fixture
def fight(image, index):
    """base 2.0 dropped a keyword that `asker.work()` passes, and a name that `asker.early` imports."""
    old, new = "def helper(old=None): pass\ndef gone(): pass\n", "def helper(): pass\n"
    for month, (version, source) in enumerate({"1.0": old, "1.2": old, "2.0": new, "2.1": new}.items(), 1):
        index.add("base", version, date=f"2025-{2 * month:02}-01", files={"base/__init__.py": source})
    image.add("base", "2.1", files={"base/__init__.py": new})
    files = {
        "asker/__init__.py": "import base\ndef work():\n    base.helper(old=1)\n",
        "asker/early.py": "from base import gone\n",
    }
    index.add("asker", "1.0", ["base"], date="2025-05-01", files=files)
    image.add("asker", "1.0", ["base"], files=files)
    return image.tree()
