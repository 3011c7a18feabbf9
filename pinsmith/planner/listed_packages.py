"""Planning from a list, whose packages have no metadata to make stubs from.

uv is left to find the listed versions on the index. Where it passes one over, that may be only because
the index lacks it, or has it without a fitting wheel; yet it is installed. Those get a stub after all.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.index.resolver import Question
from pinsmith.index.session import Sources
from pinsmith.index.uv import Unsatisfiable
from pinsmith.planner.bystanders import forced_by, is_same


def vouch_for(case: Case, question: Question, sources: Sources) -> None:
    resolver, installed = sources.resolver, case.snapshot.packages
    settled = forced_by(case, question) | {each.package.name for each in question.held}
    while unseen := resolver.without_stubs - settled:
        try:
            answer = resolver.resolve(question)
            passed_over = {name for name, pin in answer.items() if not is_same(installed.get(name), pin)}
        except Unsatisfiable as error:
            passed_over = error.mentions
        if not (doubtful := sorted(unseen & passed_over)):
            return
        with ThreadPoolExecutor(4) as pool:
            resolver.add_stubs(list(pool.map(lambda name: _with_needs(installed[name], sources), doubtful)))


def _with_needs(package: Package, sources: Sources) -> Package:
    try:
        pin = sources.resolver.alone([f"{package.name}=={package.version}"])[package.name]
    except Unsatisfiable:
        return package
    return replace(package, requires=sources.metadata.of([pin])[0].requires) if pin.wheels else package
