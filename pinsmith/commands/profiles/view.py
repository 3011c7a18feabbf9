"""Profiles as a list, as TOML, and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from pinsmith.base.advice import advice
from pinsmith.base.credentials import without_secrets
from pinsmith.base.text import listed
from pinsmith.knowledge import proven
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.proven import EMPTY, ProvenSet
from pinsmith.knowledge.toml import FORMAT
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import console, quotes
from pinsmith.output.quotes import comment
from pinsmith.output.settings import ExactCommand

if TYPE_CHECKING:
    from pinsmith.commands.profiles.audit import Audit
    from pinsmith.commands.profiles.certify import Certificate

_NAME_WIDTH = 23  # room for the longest name of a shipped profile


def show_list(profiles: Iterable[Profile]) -> None:
    """Print each profile's name, its description, and when and on what it was proven."""
    for profile in profiles:
        lines = [f"Proven {_set_summary(each)}." for each in proven.own_sets(profile)]
        text = "\n".join([profile.description, *(lines or ["Not proven."])])
        console.say(text, "bold", label=profile.name, indent=_NAME_WIDTH)


def show_certificate(certificate: Certificate) -> None:
    """Print the set that was written, or the failure and the release that caused it."""
    if certificate.proven:
        console.conclude(True, f"{certificate.profile}: proven {_set_summary(certificate.proven)}")
        console.tell(f"Wrote {certificate.path}.")
        return
    cause = f" is broken by {listed(certificate.broken_by)}" if certificate.broken_by else ""
    console.conclude(False, f"{certificate.profile} from {certificate.start}{cause}: {certificate.failure}")
    console.say(f"No set was written. To go on: {certificate.hint}", indent=console.INDENT)


def certificates_json(certificates: Sequence[Certificate]) -> dict[str, Any]:
    """Return the certificates as `--json` prints them."""
    rows = []
    for each in certificates:
        rows.append({**asdict(each), "proven": _set_as_json(each.proven) if each.proven else None})
    return {"ok": all(each.proven for each in certificates), "certified": rows}


def show_saved(path: str) -> None:
    """Say how to use a new profile. It is meant for other images, so the command names none."""
    install = ExactCommand("install", ("--profile", path))
    console.tell(advice(f"Wrote {path}. Use it with: ", install))


def audits_json(audits: Sequence[Audit]) -> dict[str, Any]:
    """Return the audits as `--json` prints them."""
    rows = [{**asdict(audit), "profile": audit.profile.name} for audit in audits]
    return {"ok": not any(audit.failure for audit in audits), "audits": rows}


def show_audits(audits: Iterable[Audit]) -> None:
    """Print whether each profile resolves, and which packages have releases beyond it."""
    for audit in audits:
        if audit.failure:
            console.conclude(False, f"{audit.profile.name}: {audit.failure}")
        else:
            console.conclude(True, f"{audit.profile.name} resolves for Python {audit.python}")
        for moved in audit.moved:
            text = f"{moved.name} {moved.newest} is out, beyond {moved.window}"
            console.say(text, "note", label="moved", indent=console.INDENT)


def profile_json(profile: Profile) -> dict[str, Any]:
    """Return a profile as `--json` prints it."""
    resolved = str(profile.resolved) if profile.resolved else None
    sets = [_set_as_json(each) for each in proven.own_sets(profile)] if profile.files else []
    return {"name": profile.name, **_table(profile), "resolved": resolved, "proven": sets}


def as_toml(profile: Profile) -> str:
    """Return the profile as a file. A secret variable is named in a comment, without its value."""
    public_env = without_secrets(profile.env)
    table = _table(replace(profile, env=public_env))
    torch = table.pop("torch", None)
    packages = table.pop("packages", {})
    env = table.pop("env", None)

    lines = [comment(f"It also brings the rule {rule.id}.") for rule in profile.rules]
    lines += quotes.toml_pairs(table)
    if torch:
        lines += quotes.toml_section("[torch]", torch)
    for name, window in packages.items():
        lines += quotes.toml_section(f"[packages.{name}]", window)
    if env:
        lines += quotes.toml_section("[env]", env)
    for name in sorted(profile.env.keys() - public_env.keys()):
        lines.append(comment(f"It also sets {name}, which is a secret and is not shown."))
    return "\n".join(lines) + "\n"


def _table(profile: Profile) -> dict[str, Any]:
    """Return the keys of a profile's file, with all that it gets from `extends` written out."""
    torch = {}
    if profile.torch:
        torch = {
            "accept": profile.torch.versions,
            "install": profile.torch_install,
            "reason": profile.torch.reason,
        }
    packages = {}
    for name, window in profile.windows.items():
        row = asdict(window)
        del row["name"]  # it is the row's key
        packages[name] = _without_empty(row)
    table = {
        "format": FORMAT,
        "description": profile.description,
        "resolved": profile.resolved,
        "trained": profile.trained,
        "gpu": profile.gpu,
        "gpu_optional": profile.gpu_optional,
        "python": profile.python,
        "imports": profile.imports,
        "torch": _without_empty(torch),
        "packages": packages,
        "env": quotes.toml_variables(profile.env),
    }
    return _without_empty(table)


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


def _set_summary(passed: ProvenSet) -> str:
    """Say when and on what the set was proven, and by which jobs."""
    setting = [f"Python {passed.python}"]
    if TORCH in passed.torch:
        stand_in = f" in place of {passed.torch_stands_in_for}" if passed.torch_stands_in_for else ""
        setting.append(f"torch {passed.torch[TORCH]}{stand_in}")
    start = "an empty image" if passed.start == EMPTY else passed.start
    jobs = listed(passed.jobs, len(passed.jobs)) or "imports only"
    return f"{passed.day} from {start} ({', '.join([*setting, passed.device])}): {jobs}"


def _set_as_json(passed: ProvenSet) -> dict[str, Any]:
    """Return all but the versions of the packages, which are in the file."""
    return {
        "start": passed.start,
        "day": str(passed.day),
        "python": passed.python,
        "device": passed.device,
        "torch": passed.torch.get(TORCH),
        "torch_stands_in_for": passed.torch_stands_in_for or None,
        "imports_only": not passed.jobs,
        "loaded": list(passed.loaded),
        "jobs": list(passed.jobs),
        "skipped": [{"check": name, "reason": reason} for name, reason in passed.skipped],
    }
