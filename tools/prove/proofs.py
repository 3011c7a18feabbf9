"""The proofs, as data. They stay out of the shipped rules, which every `check` has to parse."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from pinsmith.base.versions import name_in
from pinsmith.knowledge import toml
from pinsmith.knowledge.rules import Fix

FILE = Path(__file__).with_name("proofs.toml")
_KEYS = ("install", "no_deps", "env", "python", "as_of", "setup", "code", "fixed")


@dataclass(frozen=True)
class Set:
    """What one environment is made of."""

    install: tuple[str, ...]
    no_deps: tuple[str, ...] = ()  # added afterwards, whatever they or the others declare
    env: dict[str, str] = field(default_factory=dict)

    @property
    def pins(self) -> tuple[str, ...]:
        return (*self.install, *self.no_deps)

    def after(self, fix: Fix) -> Set:
        loose = set(map(name_in, self.no_deps))
        going = {*fix.remove, *map(name_in, fix.install)}
        kept = [pin for pin in self.pins if name_in(pin) not in going]
        pins = [*kept, *fix.install]
        return replace(
            self,
            install=tuple(pin for pin in pins if name_in(pin) not in loose),
            no_deps=tuple(pin for pin in pins if name_in(pin) in loose),
            env={name: value for name, value in (self.env | dict(fix.env)).items() if value is not None},
        )


@dataclass(frozen=True)
class Proof:
    rule: str
    failing: Set
    fixes: tuple[Fix, ...]
    code: str
    python: str
    as_of: str  # resolve as of this day; empty for the day after the newest pinned release


def load(path: Path = FILE) -> dict[str, Proof]:
    table = toml.load(str(path))
    table.allow("format", "python", "setup", "proof")
    proofs = {}
    for rule, row in table.table("proof").tables():
        row.allow(*_KEYS)
        setup = [table.table("setup").required(name) for name in row.texts("setup")]
        fixed: list[list[str]] = row.get("fixed", list, [])
        if not fixed:
            row.fail("fixed", "is missing", 'Add: fixed = [["package==1.0"]]')
        env = row.table("env")
        proofs[rule] = Proof(
            rule=rule,
            failing=Set(row.texts("install"), row.texts("no_deps"), {key: env.text(key) for key in env.data}),
            fixes=tuple(map(Fix.parse, fixed)),
            code="\n".join([*setup, row.required("code")]),
            python=row.text("python") or table.required("python"),
            as_of=row.text("as_of"),
        )
    return proofs
