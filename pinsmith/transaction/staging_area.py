"""Download, build, compile and verify everything in a folder of its own, before the image is touched."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pinsmith.base.errors import OperationFailed
from pinsmith.base.text import listed
from pinsmith.checks.copies import DAMAGED
from pinsmith.checks.finding import is_waived
from pinsmith.image import records
from pinsmith.image.records import Entry
from pinsmith.image.snapshot import Snapshot
from pinsmith.index.uv import Uv
from pinsmith.planner.plan import Plan, Step
from pinsmith.transaction.journal import name_of


def _site_in(prefix: str, snapshot: Snapshot) -> str:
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
        pins_file.write_text("".join(pin.line for pin in step.pins), encoding="utf-8")
        runner = uv if step.build_isolation else seeing(uv, _site_in(prefix, snapshot))
        try:
            runner.pip("install", arguments, step.index)
        finally:
            pins_file.unlink()  # it may hold a password
    return _site_in(prefix, snapshot)


def stage_verified(plan: Plan, uv: Uv, prefix: str, bytecode: bool) -> str:
    """Returns the staged site-packages. A rename cannot change a file, so the image gets what was verified.

    uv's cache shares its files with every environment made from it, so an edit in one of those, such as
    a certificate appended to certifi's bundle, damages the cache. Such packages are fetched again.
    """
    site = stage(plan.steps, plan.before, uv, prefix, bytecode)
    damaged = _damaged(site, _names_to_verify(plan))
    if not damaged:
        return site
    uv.tell(f"The cached files of {listed(damaged)} differ from their RECORD; fetching them again.")
    steps = [replace(step, pins=tuple(p for p in step.pins if p.name in damaged)) for step in plan.steps]
    without_cache = replace(uv, flags=(*uv.flags, "--no-cache", "--reinstall"))
    stage(steps, plan.before, without_cache, prefix, bytecode)
    for name, path in _damaged(site, damaged).items():
        raise OperationFailed(
            f"the wheel of {name} does not match its own RECORD, in {os.path.relpath(path, site)}",
            f"Choose another release, or accept it with --ignore {DAMAGED}:{name}.",
        )
    return site


def verified_digests(plan: Plan, site: str) -> dict[str, str]:
    """Staged file -> its hash, where the verification has proved it."""
    digests: dict[str, set[str]] = {}
    verified = _names_to_verify(plan)
    for name, info in infos_in(site).items():
        for entry in records.entries(site, info) or ():
            digests.setdefault(entry.path, set()).add(entry.digest if name in verified else "")
    return {path: claimed.pop() for path, claimed in digests.items() if len(claimed) == 1}


def infos_in(site: str) -> dict[str, str]:
    """Each staged package -> the name of its .dist-info."""
    names = os.listdir(site) if os.path.isdir(site) else []
    return {name_of(name): name for name in names if name.endswith(".dist-info")}


def _names_to_verify(plan: Plan) -> list[str]:
    names = [pin.name for pin in plan.pins]
    return [name for name in names if not is_waived(DAMAGED, [name], plan.goal.ignores)]


def _damaged(site: str, names: Iterable[str]) -> dict[str, str]:
    """Package -> one of its files that is missing or changed."""
    infos = infos_in(site)
    claims: list[tuple[str, Entry]] = []
    for name in names:
        claims += [(name, entry) for entry in records.entries(site, infos.get(name, "")) or ()]
    broken = records.broken_paths(entry for _, entry in claims)
    return {name: entry.path for name, entry in claims if entry.path in broken}
