"""python -m tools.prove [RULE...]: run each rule's code in its failing and fixed sets, or read its wheels."""

from __future__ import annotations

import argparse
import tempfile
import textwrap
import time
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from pinsmith.base.credentials import redact
from pinsmith.base.errors import BadInput, PinsmithError, suggest
from pinsmith.checks.finding import ERROR
from pinsmith.knowledge import rules
from tools import entry
from tools.prove import by_source, judge, proofs, results


def main(argv: Sequence[str] | None = None) -> int:
    """Run the chosen proofs. Returns 0 if all of them pass."""
    parser = argparse.ArgumentParser(prog="python -m tools.prove", description=__doc__)
    parser.add_argument("ids", nargs="*", metavar="RULE", help="an id, or a pattern with *; default: all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the venvs here for the next run")
    parser.add_argument("--rules", metavar="PATH", help="default: the shipped rules")
    parser.add_argument("--proofs", type=Path, metavar="FILE")
    parser.add_argument("--source", action="store_true", help="run the proofs that only read the wheels")
    args = parser.parse_args(argv)

    known = {rule.id: rule for rule in (rules.load(args.rules) if args.rules else rules.shipped())}
    path = args.proofs or (by_source.FILE if args.source else proofs.FILE)
    by_id = by_source.load(path) if args.source else proofs.load(path)
    chosen = _matching(by_id, args.ids)
    for id in chosen:
        if id not in known:
            raise BadInput(f"{path}: there is no rule {id}", suggest(id, known))

    read = by_source.load()
    record = path.with_name(results.FILE.name)

    def objections(rule: rules.Rule, folder: Path) -> Iterator[str]:
        """A rule that stops a job needs its ends shown, in one way or the other."""
        proof = by_id[rule.id]
        if isinstance(proof, proofs.Proof):
            with_ends = rule.severity == ERROR and not rule.quiet and rule.id not in read
            found, releases = judge.examine(rule, proof, folder, with_ends)
            if with_ends:
                results.record(rule, "ran", None if found else releases, record)
        else:
            found, releases = by_source.examine(rule, proof)
            results.record(rule, "read", None if found else releases, record)
        yield from found

    with tempfile.TemporaryDirectory() as temporary:
        proven = sum(_passes(id, objections(known[id], args.keep or Path(temporary))) for id in chosen)
    print(f"{proven} of {len(chosen)} proven")
    return 0 if proven == len(chosen) else 1


def _matching(ids: Collection[str], patterns: Sequence[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatch(id, pattern) for id in ids):
            raise BadInput(f"no proof matches {pattern}", suggest(pattern, ids))
    return [id for id in ids if any(fnmatch(id, pattern) for pattern in patterns or ["*"])]


def _passes(id: str, objections: Iterator[str]) -> bool:
    """Run one proof, print its verdict, and return whether it passed."""
    started = time.monotonic()
    try:
        problems = list(objections)
    except (PinsmithError, OSError) as error:
        problems = [f"could not be set up: {redact(str(error))}"]
    verdict = "FAILED" if problems else "proven"
    print(f"{verdict}  {id}  ({time.monotonic() - started:.0f} s)", flush=True)
    for problem in problems:
        print(textwrap.indent(problem, "        "), flush=True)
    return not problems


if __name__ == "__main__":
    entry.run(main)
