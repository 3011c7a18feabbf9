"""Rules: known breaks that no package metadata declares. docs/rules.md describes the format."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache

from pinsmith.base.credentials import HIDDEN, is_secret
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise
from pinsmith.base.versions import name_in
from pinsmith.knowledge import toml

SEVERITIES = ("error", "warning", "note")
PROOFS = ("run", "source")  # the values of `known` that tools/prove has checked
_ENV_STATES = ("true", "false", "set", "unset")
_KEYS = (
    *("id", "when", "absent", "env", "gpu", "python", "cuda", "os", "takes_down", "severity", "quiet"),
    *("names", "spares", "breaks", "symptom", "fixes", "advice", "source", "known"),
)


@dataclass(frozen=True)
class Fix:
    """One way to clear a finding, in a form that the planner can try."""

    install: tuple[str, ...] = ()  # requirements
    remove: tuple[str, ...] = ()
    reinstall: tuple[str, ...] = ()
    env: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def parse(cls, actions: Iterable[str]) -> Fix:
        """Read actions: a requirement, `remove NAME`, `reinstall NAME`, `set VAR=VALUE` or `unset VAR`."""
        install, remove, reinstall = [], [], []
        env: list[tuple[str, str | None]] = []
        for action in actions:
            verb, _, rest = action.partition(" ")
            if verb == "remove":
                remove.append(normalise(rest.strip()))
            elif verb == "reinstall":
                reinstall.append(normalise(rest.strip()))
            elif verb == "set":
                name, _, value = rest.strip().partition("=")
                env.append((name, value))
            elif verb == "unset":
                env.append((rest.strip().partition("=")[0], None))
            else:
                install.append(action)
        return cls(tuple(install), tuple(remove), tuple(reinstall), tuple(env))

    @property
    def only_sets(self) -> bool:
        """Whether variables are all that it changes."""
        return bool(self.env) and not (self.install or self.remove or self.reinstall)

    def __str__(self) -> str:
        """Ranges are in quotes, since a shell takes `trl>=0.18` for a redirect."""
        verbs = {"install": self.install, "remove": self.remove, "reinstall": self.reinstall}
        parts = [f"{verb} {shlex.join(names)}" for verb, names in verbs.items() if names]
        for name, value in self.env:
            if value is None:
                parts.append(f"unset {name}")
            elif is_secret(name, value):
                parts.append(f"set {name}={HIDDEN}")
            else:
                parts.append(f"set {name}={value}")
        return " and ".join(parts)


@dataclass(frozen=True)
class Rule:
    """One known break. It fires when all of its conditions hold."""

    id: str
    breaks: str
    when: tuple[str, ...] = ()  # requirements that installed packages match; the first is the one that breaks
    absent: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)  # variable -> "true", "false", "set" or "unset"
    gpu: str = ""  # a range of compute capabilities
    python: str = ""
    cuda: str = ""  # a range for the CUDA version of torch's build
    os: str = ""  # sys.platform
    takes_down: tuple[str, ...] = ()  # packages that fail too, since they import the broken one
    names: tuple[str, ...] = ()  # patterns of dotted names. It binds only a job that uses one of them
    spares: tuple[str, ...] = ()  # dotted names in the broken package that still work
    severity: str = "error"
    quiet: bool = False  # only `explain` uses it
    symptom: tuple[str, ...] = ()  # text of the error, in which `...` stands for anything
    fixes: tuple[Fix, ...] = ()  # in order of preference
    advice: str = ""
    source: str = ""
    known: str = "reported"  # how it is known: one of PROOFS, "wheels" or "reported"
    is_unproven: bool = field(default=False, compare=False)  # never so for a user's own rule

    @property
    def subjects(self) -> tuple[str, ...]:
        """The packages, variables and parts of the machine that the conditions name."""
        names = [*map(name_in, self.when), *self.absent]
        for number, (variable, state) in enumerate(self.env.items()):
            if number == 0 or state in ("true", "set"):  # the others are only more ways to turn it off
                names.append(variable)
        if self.gpu:
            names.append("gpu")
        if self.python:
            names.append("python")
        if self.cuda:
            names.append("torch")
        return tuple(dict.fromkeys(names))


@cache
def shipped() -> tuple[Rule, ...]:
    """Read the shipped rules. To keep the gate fast, only the tests validate their requirements."""
    rules: list[Rule] = []
    for path in toml.files_in(os.path.join(toml.SHIPPED, "rules")):
        for rule in map(_rule, toml.load(path).rows("rule")):
            rules.append(rule if rule.known in PROOFS else replace(rule, is_unproven=True))
    return tuple(rules)


def load(path: str) -> tuple[Rule, ...]:
    """Read and validate the rules in a file, or in every .toml file of a folder."""
    rules: list[Rule] = []
    files = toml.files_in(path) if os.path.isdir(path) else [path]
    for file in files:
        table = toml.load(file)
        table.allow("format", "rule")
        rules += read(table)
    if not rules:
        raise BadInput(f"{path} holds no rules", "Start each rule with: [[rule]]")
    return tuple(rules)


def read(table: toml.Table) -> tuple[Rule, ...]:
    """Read and validate the `[[rule]]` tables of one file."""
    rules: dict[str, Rule] = {}
    for row in table.rows("rule"):
        rule = _rule(row)
        _validate(rule, row)
        if rule.id in rules:
            row.fail("id", "is used twice", "Give each rule an id of its own.")
        rules[rule.id] = rule
    return tuple(rules.values())


def _rule(row: toml.Table) -> Rule:
    row.allow(*_KEYS)
    env = row.table("env")
    return Rule(
        id=row.required("id"),
        breaks=row.required("breaks"),
        when=row.texts("when"),
        absent=tuple(map(normalise, row.texts("absent"))),
        env={name: env.choice(name, _ENV_STATES, "") for name in env.data},
        gpu=row.range("gpu"),
        python=row.range("python"),
        cuda=row.range("cuda"),
        os=row.choice("os", ("", "linux", "win32", "darwin"), ""),
        takes_down=row.texts("takes_down"),
        names=row.texts("names"),
        spares=row.texts("spares"),
        severity=row.choice("severity", SEVERITIES, "error"),
        quiet=row.flag("quiet"),
        symptom=row.texts("symptom"),
        fixes=_fixes(row),
        advice=row.text("advice"),
        source=row.text("source"),
        known=row.choice("known", (*PROOFS, "wheels", "reported"), "reported"),
    )


def _fixes(row: toml.Table) -> tuple[Fix, ...]:
    """Each alternative is a list of actions, or one action by itself."""
    alternatives: list[object] = row.get("fixes", list, [])
    return tuple(Fix.parse(row.as_texts("fixes", actions)) for actions in alternatives)


def _validate(rule: Rule, row: toml.Table) -> None:
    if not rule.subjects:
        row.fail("when", "is missing, so the rule would always fire", 'Add: when = ["package<1.0"]')
    for key in ("when", "absent", "takes_down"):
        row.requirements(key)
    for name in rule.env:
        row.check_variable("env", name)
    for fix in rule.fixes:
        for text in (*fix.install, *fix.remove, *fix.reinstall):
            row.check_requirement("fixes", text)
        for name, _ in fix.env:
            row.check_variable("fixes", name)
