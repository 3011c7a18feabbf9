import hashlib
import json
import os
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from tests.support import warm
from tests.support.wheels import build_wheel, wheel_files

PINSMITH = (sys.executable, "-m", "pinsmith")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def findings(self):
        """As {(id, first subject): severity}."""
        return {(f["id"], f["subjects"][0]): f["severity"] for f in self.json["findings"]}

    @property
    def changes(self):
        return {change["name"]: (change["from"], change["to"]) for change in self.json["changes"]}


def run(*command, env=None, **more):
    more.setdefault("stdin", None if "input" in more else subprocess.DEVNULL)
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **more)
    return Result(done.returncode, done.stdout, done.stderr)


def pinsmith(*arguments, **more):
    result = _forked(arguments, more) or run(*PINSMITH, *arguments, **more)
    assert "fault in pinsmith" not in result.err, result.err
    if result.out.startswith('{\n  "schema"'):
        _assert_says_what_to_do(result.json)
    elif result.err.startswith("error: ") or "\nerror: " in result.err:
        assert "\nhint: " in result.err, result.err
    return result


def _forked(arguments, more):
    if more.keys() - {"env"} or sys.platform != "linux":
        return None
    env = {name: str(value) for name, value in {**os.environ, **(more.get("env") or {})}.items()}
    done = warm.run(list(map(str, arguments)), env)
    return done and Result(*done)


def _assert_says_what_to_do(report):
    """Every test holds this, so that no finding or refusal is a dead end."""
    assert report.get("error", {"hint": True})["hint"], report
    for finding in (*report.get("findings", ()), *report.get("causes", ())):
        assert finding["fix"] or finding["severity"] == "note", finding


class Image:
    """A real virtual environment, without pip."""

    def __init__(self, root, create=True):
        self.root = Path(root)
        if create:
            venv.create(self.root, symlinks=True)
        self.python = self.root / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(self.root)}))

    def add(self, name, version, requires=(), site=None, **more):
        """Unpack a tiny wheel into it, as an installer would."""
        for path, data in wheel_files(name, version, requires, **more).items():
            target = (site or self.site) / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        return self

    def install(self, name, version, requires=(), **more):
        """The same through uv, which also writes console scripts."""
        return self.uv_install(build_wheel(self.root.parent / "wheels", name, version, requires, **more))

    def uv_install(self, *arguments):
        done = run(find_uv_bin(), "pip", "install", "--python", self.python, "--no-deps", *arguments)
        assert done.code == 0, done.err
        return self

    def pip(self, *arguments):
        done = run(
            sys.executable, "-m", "pip", "--python", self.python, *arguments, env={"PIP_NO_INDEX": "1"}
        )
        assert done.code == 0, done.err
        return self

    def pinsmith(self, command, *arguments, **more):
        return pinsmith(command, "--python", self.python, *arguments, **more)

    def run(self, code, **more):
        return run(self.python, "-c", code, **more)

    def versions(self):
        stems = (path.name.removesuffix(".dist-info").split("-") for path in self.site.glob("*.dist-info"))
        return {name.replace("_", "-").lower(): version for name, version in stems}

    def tree(self):
        """Every path and its content, bytecode and pinsmith's own state aside."""
        found = {}
        for folder, folders, files in os.walk(self.root):
            folders[:] = [name for name in folders if name not in ("__pycache__", ".pinsmith")]
            for path in (Path(folder, name) for name in folders + files):
                if path.is_symlink():
                    content = os.readlink(path)
                else:
                    content = "folder" if path.is_dir() else hashlib.sha256(path.read_bytes()).hexdigest()
                found[str(path.relative_to(self.root))] = (content, path.lstat().st_mode)
        return found
