"""Profiles as a list, as TOML, and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from pinsmith.base.credentials import without_secrets
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import console, toml
from pinsmith.output.quoting import comment

if TYPE_CHECKING:
    from pinsmith.authoring.audit import Audit

_TRAINED = {"no": "never trained", "cpu": "trained on a CPU", "gpu": "trained on a GPU"}


def show_list(profiles: Iterable[Profile]) -> None:
    for profile in profiles:
        status = f"Resolved {profile.resolved}; {_TRAINED[profile.trained]}."
        console.say(f"{profile.description} {status}", "bold", label=profile.name, indent=23)


def audits_json(audits: Sequence[Audit]) -> dict[str, Any]:
    rows = [{**asdict(each), "profile": each.profile.name} for each in audits]
    return {"ok": not any(each.failure for each in audits), "audits": rows}


def show_audits(audits: Iterable[Audit]) -> None:
    for each in audits:
        verdict = f": {each.failure}" if each.failure else f" resolves for Python {each.python}"
        console.conclude(not each.failure, each.profile.name + verdict)
        for moved in each.moved:
            text = f"{moved.name} {moved.newest} is out, beyond {moved.window}"
            console.say(text, "note", label="moved", indent=console.INDENT)


def _table(profile: Profile) -> dict[str, Any]:
    """What a file would hold that said all this without `extends`."""

    def stated(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if value and key != "name"}

    torch = profile.torch
    return stated(
        {
            "format": FORMAT,
            **{
                key: getattr(profile, key)
                for key in ("description", "resolved", "trained", "gpu", "python", "imports")
            },
            "torch": torch
            and stated({"accept": torch.versions, "install": profile.torch_install, "reason": torch.reason}),
            "packages": {name: stated(asdict(window)) for name, window in profile.windows.items()},
            "env": toml.variables(profile.env),
        }
    )


def profile_json(profile: Profile) -> dict[str, Any]:
    return {"name": profile.name, **_table(profile), "resolved": profile.resolved and str(profile.resolved)}


def as_toml(profile: Profile) -> str:
    """The profile as a file. It names each secret variable in a comment, and leaves its value out."""
    public = without_secrets(profile.env)
    table = _table(replace(profile, env=public))
    sections = {
        "torch": table.pop("torch", None),
        **{f"packages.{name}": row for name, row in table.pop("packages", {}).items()},
        "env": table.pop("env", None),
    }
    lines = [*(comment(f"It also brings the rule {rule.id}.") for rule in profile.rules), *toml.pairs(table)]
    for title, row in sections.items():
        lines += toml.section(f"[{title}]", row) if row is not None else []
    for name in sorted(profile.env.keys() - public.keys()):
        lines.append(comment(f"It also sets {name}, which is a secret and is not shown."))
    return "\n".join(lines) + "\n"
