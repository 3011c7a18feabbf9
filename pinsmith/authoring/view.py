"""Profiles as a list, as TOML, and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from pinsmith.base.advice import advice
from pinsmith.base.credentials import without_secrets
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import console, toml
from pinsmith.output.quoting import comment
from pinsmith.output.suggestions import ExactCommand

if TYPE_CHECKING:
    from pinsmith.authoring.audit import Audit

_TRAINED = {"no": "never trained", "cpu": "trained on a CPU", "gpu": "trained on a GPU"}
_NAME_WIDTH = 23  # room for the longest name of a shipped profile


def show_list(profiles: Iterable[Profile]) -> None:
    """Print each profile's name, its description, and how well it was tested."""
    for profile in profiles:
        status = f"Resolved {profile.resolved}; {_TRAINED[profile.trained]}."
        console.say(f"{profile.description} {status}", "bold", label=profile.name, indent=_NAME_WIDTH)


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
    return {"name": profile.name, **_table(profile), "resolved": resolved}


def as_toml(profile: Profile) -> str:
    """Return the profile as a file. A secret variable is named in a comment, without its value."""
    public_env = without_secrets(profile.env)
    table = _table(replace(profile, env=public_env))
    torch = table.pop("torch", None)
    packages = table.pop("packages", {})
    env = table.pop("env", None)

    lines = [comment(f"It also brings the rule {rule.id}.") for rule in profile.rules]
    lines += toml.pairs(table)
    if torch:
        lines += toml.section("[torch]", torch)
    for name, window in packages.items():
        lines += toml.section(f"[packages.{name}]", window)
    if env:
        lines += toml.section("[env]", env)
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
        "python": profile.python,
        "imports": profile.imports,
        "torch": _without_empty(torch),
        "packages": packages,
        "env": toml.variables(profile.env),
    }
    return _without_empty(table)


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}
