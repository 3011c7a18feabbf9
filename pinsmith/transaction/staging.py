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
    """Return the site-packages folder that uv fills below a prefix."""
    minor = snapshot.python.markers["python_version"]
    for folder in sorted(Path(prefix).glob(f"lib/*{minor}*/*-packages")):
        return str(folder)
    return os.path.join(prefix, "lib", f"python{minor}", "site-packages")


def seeing(uv: Uv, site: str) -> Uv:
    """Return a uv whose builds without isolation import the staged packages ahead of the image's."""
    path = site
    if uv.env.get("PYTHONPATH"):
        path += os.pathsep + uv.env["PYTHONPATH"]
    return replace(uv, env={**uv.env, "PYTHONPATH": path})


def stage(steps: Iterable[Step], snapshot: Snapshot, uv: Uv, prefix: str, bytecode: bool = True) -> str:
    """Install the steps' pins below `prefix`, and return its site-packages.

    uv's `--prefix`, unlike its `--target`, writes scripts that still work once they are moved.
    """
    os.makedirs(prefix, exist_ok=True)
    pins_file = Path(f"{prefix}.txt")
    arguments = [f"--python={snapshot.python.executable}", f"--prefix={prefix}", "--no-deps"]
    arguments += ["-r", str(pins_file)]
    if bytecode:
        arguments.append("--compile-bytecode")
    for step in steps:
        if not step.pins:
            continue
        pins_file.write_text("".join(map(requirement_line, step.pins)), encoding="utf-8")
        runner = uv if step.build_isolation else seeing(uv, site_in(prefix, snapshot))
        try:
            runner.pip("install", arguments, step.index)
        finally:
            pins_file.unlink()  # it may hold a password
    return site_in(prefix, snapshot)


def requirement_line(pin: Pin) -> str:
    """Write a pin for uv, with the hashes that planning saw, so that what arrives is what was checked."""
    if pin.editable and pin.url and pin.url.startswith("file:"):
        return f"--editable {pin.url}\n"
    words = [str(pin)]
    if all(file.sha256 for file in pin.files):
        words += [f"--hash=sha256:{file.sha256}" for file in pin.files]
    return " ".join(words) + "\n"
