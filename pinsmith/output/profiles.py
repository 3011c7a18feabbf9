"""Profiles as a list, as TOML, and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING, Any

from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.workflows.audit import Audit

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
            "env": {name: False if value is None else value for name, value in profile.env.items()},
        }
    )


def profile_json(profile: Profile) -> dict[str, Any]:
    return {"name": profile.name, **_table(profile), "resolved": profile.resolved and str(profile.resolved)}


def as_toml(profile: Profile) -> str:
    def lines(table: dict[str, Any]) -> str:
        plain = ((key, value) for key, value in table.items() if not isinstance(value, dict))
        # A JSON string, list or boolean is a TOML one.
        return "".join(
            f"{k} = {v if isinstance(v, date) else json.dumps(v, ensure_ascii=False)}\n" for k, v in plain
        )

    table = _table(profile)
    sections = {
        "torch": table.get("torch"),
        **{f"packages.{n}": row for n, row in table.get("packages", {}).items()},
        "env": table.get("env"),
    }
    own_rules = "".join(f"# It also brings the rule {json.dumps(rule.id)}.\n" for rule in profile.rules)
    return (
        own_rules
        + lines(table)
        + "".join(f"\n[{title}]\n{lines(row)}" for title, row in sections.items() if row is not None)
    )
