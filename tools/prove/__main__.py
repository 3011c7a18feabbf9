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
    parser = argparse.ArgumentParser(prog="python -m tools.prove", description=__doc__)
    parser.add_argument("ids", nargs="*", metavar="RULE", help="an id, or a pattern with *; default: all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the venvs here for the next run")
    parser.add_argument("--rules", metavar="PATH", help="default: the shipped rules")
    parser.add_argument("--proofs", type=Path, default=proofs.FILE, metavar="FILE")
    args = parser.parse_args(argv)

    known = {rule.id: rule for rule in (rules.load(args.rules) if args.rules else rules.shipped())}
    every = proofs.load(args.proofs)
    for pattern in args.ids:
        if not any(fnmatch(name, pattern) for name in every):
            raise BadInput(f"no proof matches {pattern}", suggest(pattern, every))
    chosen = [every[name] for name in every if any(fnmatch(name, pattern) for pattern in args.ids or "*")]
    for proof in chosen:
        if proof.rule not in known:
            raise BadInput(f"{args.proofs}: there is no rule {proof.rule}", suggest(proof.rule, known))

    proven = 0
    with tempfile.TemporaryDirectory() as temporary:
        for proof in chosen:
            started = time.monotonic()
            try:
                problems = list(judge.objections(known[proof.rule], proof, args.keep or Path(temporary)))
            except PinsmithError as error:
                problems = [f"could not be set up: {error}"]
            proven += not problems
            verdict = "FAILED" if problems else "proven"
            print(f"{verdict}  {proof.rule}  ({time.monotonic() - started:.0f} s)", flush=True)
            for problem in problems:
                print(textwrap.indent(problem, "        "), flush=True)
    print(f"{proven} of {len(chosen)} proven")
    return 0 if proven == len(chosen) else 1


if __name__ == "__main__":
    entry.run(main)
