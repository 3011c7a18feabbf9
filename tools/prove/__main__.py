"""python -m tools.prove [RULE...]: install each rule's failing and fixed sets, and run its code in them."""

from __future__ import annotations

import argparse
import tempfile
import textwrap
import time
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from pinsmith.base.errors import BadInput, PinsmithError, suggest
from pinsmith.knowledge import rules
from tools import entry
from tools.prove import judge, proofs


def main(argv: Sequence[str] | None = None) -> int:
    """Run the chosen proofs. Returns 0 if all of them pass."""
    parser = argparse.ArgumentParser(prog="python -m tools.prove", description=__doc__)
    parser.add_argument("ids", nargs="*", metavar="RULE", help="an id, or a pattern with *; default: all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the venvs here for the next run")
    parser.add_argument("--rules", metavar="PATH", help="default: the shipped rules")
    parser.add_argument("--proofs", type=Path, default=proofs.FILE, metavar="FILE")
    args = parser.parse_args(argv)

    known = {rule.id: rule for rule in (rules.load(args.rules) if args.rules else rules.shipped())}
    chosen = _matching(proofs.load(args.proofs), args.ids)
    for proof in chosen:
        if proof.rule not in known:
            raise BadInput(f"{args.proofs}: there is no rule {proof.rule}", suggest(proof.rule, known))

    proven = 0
    with tempfile.TemporaryDirectory() as temporary:
        for proof in chosen:
            if _prove(known[proof.rule], proof, args.keep or Path(temporary)):
                proven += 1
    print(f"{proven} of {len(chosen)} proven")
    return 0 if proven == len(chosen) else 1


def _matching(by_id: dict[str, proofs.Proof], patterns: Sequence[str]) -> list[proofs.Proof]:
    if not patterns:
        return list(by_id.values())
    ids = set()
    for pattern in patterns:
        matches = [id for id in by_id if fnmatch(id, pattern)]
        if not matches:
            raise BadInput(f"no proof matches {pattern}", suggest(pattern, by_id))
        ids.update(matches)
    return [proof for id, proof in by_id.items() if id in ids]


def _prove(rule: rules.Rule, proof: proofs.Proof, folder: Path) -> bool:
    """Run one proof, print its verdict, and return whether it passed."""
    started = time.monotonic()
    try:
        problems = list(judge.objections(rule, proof, folder))
    except PinsmithError as error:
        problems = [f"could not be set up: {error}"]
    verdict = "FAILED" if problems else "proven"
    print(f"{verdict}  {proof.rule}  ({time.monotonic() - started:.0f} s)", flush=True)
    for problem in problems:
        print(textwrap.indent(problem, "        "), flush=True)
    return not problems


if __name__ == "__main__":
    entry.run(main)
