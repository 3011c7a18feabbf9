"""python -m tools.rule_list: write docs/rule-list.md from the shipped rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pinsmith.checks.finding import ERROR, WARNING
from pinsmith.knowledge import rules, toml
from pinsmith.knowledge.rules import Rule

PAGE = Path(__file__).parents[1] / "docs" / "rule-list.md"


def render() -> str:
    files = toml.files_in(str(Path(toml.SHIPPED, "rules")))
    families = {Path(file).stem: rules.load(file) for file in files}
    every = [rule for family in families.values() for rule in family]
    known, quiet = Counter(rule.known for rule in every), sum(rule.quiet for rule in every)
    lines = [
        "# The shipped rules",
        "",
        "`python -m tools.rule_list` writes this page. [Rules](rules.md) describes the format."
        " The fixes and the sources are in `profiles/rules/`.",
        "",
        f"There are {len(every)} rules. `check` applies {len(every) - quiet}; the {quiet} quiet ones"
        f" serve only `explain`. {known['run']} were proven by a run, and {known['source']} more by source."
        " A rule with no proof is at most a warning.",
    ]
    for name, family in families.items():
        lines += ["", f"## {name}", "", "| Rule | When | What breaks | Known |", "|-|-|-|-|"]
        lines += map(_row, family)
    return "\n".join(lines) + "\n"


def _row(rule: Rule) -> str:
    cells = [
        f"`{rule.id}` ({_effect(rule)})",
        ", ".join(_conditions(rule)),
        rule.breaks,
        f"[{rule.known}]({rule.source})" if "://" in rule.source else rule.known,
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _effect(rule: Rule) -> str:
    if rule.quiet:
        return "quiet"
    if rule.severity == ERROR and rule.known not in rules.PROOFS:
        return WARNING
    return rule.severity


def _conditions(rule: Rule) -> Iterator[str]:
    yield from (f"`{requirement}`" for requirement in rule.when)
    yield from (f"no `{name}`" for name in rule.absent)
    yield from (f"`{name}` {state}" for name, state in rule.env.items())
    others = {"GPU": rule.gpu, "Python": rule.python, "torch for CUDA": rule.cuda, "system": rule.os}
    yield from (f"{label} `{value}`" for label, value in others.items() if value)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
