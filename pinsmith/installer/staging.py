"""Download, build, unpack and compile everything in a folder of its own, before the image is touched."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pinsmith.image.snapshot import Snapshot
from pinsmith.index.pins import Pin
from pinsmith.index.uv import Uv
from pinsmith.planner.plan import Step


def site_in(prefix: str, snapshot: Snapshot) -> str:
    minor = snapshot.python.markers["python_version"]
    found = sorted(Path(prefix).glob(f"lib/*{minor}*/*-packages"))
    return str(found[0]) if found else os.path.join(prefix, "lib", f"python{minor}", "site-packages")


def seeing(uv: Uv, site: str) -> Uv:
    """A uv whose unisolated builds import staged packages ahead of the image's."""
    path = os.pathsep.join(filter(None, [site, uv.env.get("PYTHONPATH")]))
    return replace(uv, env={**uv.env, "PYTHONPATH": path})


def stage(steps: Iterable[Step], snapshot: Snapshot, uv: Uv, prefix: str, bytecode: bool = True) -> str:
    """Returns the staged site-packages. A prefix, unlike a target, gets scripts that work once moved."""
    os.makedirs(prefix, exist_ok=True)
    for step in (step for step in steps if step.pins):
        Path(wanted := f"{prefix}.txt").write_text(
            "".join(map(requirement_line, step.pins)), encoding="utf-8"
        )
        arguments = [
            f"--python={snapshot.python.executable}",
            f"--prefix={prefix}",
            "--no-deps",
            "-r",
            wanted,
        ]
        arguments += ["--compile-bytecode"] * bytecode
        runner = uv if step.build_isolation else seeing(uv, site_in(prefix, snapshot))
        try:
            runner.pip("install", arguments, step.index)
        finally:
            os.unlink(wanted)  # it may hold a password
    return site_in(prefix, snapshot)


def requirement_line(pin: Pin) -> str:
    """With the hashes that planning saw, so that what arrives is what was checked."""
    if pin.editable and pin.url and pin.url.startswith("file:"):
        return f"--editable {pin.url}\n"
    files = pin.files
    hashes = [f" --hash=sha256:{file.sha256}" for file in files] if all(file.sha256 for file in files) else []
    return f"{pin}{''.join(hashes)}\n"
