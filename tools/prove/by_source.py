"""A proof by source: read the releases at both ends of each of a rule's ranges. Nothing is run.

1. In the oldest and the newest release of the package that breaks, the code is sure to ask for the name.
2. In the oldest and the newest release of the other package, the name is not there.
3. If an end fails, say where in the range the claim starts to hold.
"""

from __future__ import annotations

import ast
import io
import re
import tarfile
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path

from pinsmith.base import versions
from pinsmith.index import contents
from pinsmith.index.contents import Contents
from pinsmith.index.pins import File
from pinsmith.knowledge import toml
from pinsmith.knowledge.modules import with_parents
from pinsmith.knowledge.rules import Rule
from pinsmith.knowledge.torch import TORCH
from pinsmith.source.import_time import Premises, SureCode
from pinsmith.source.reader import Answer, SourceReader
from pinsmith.source.tree import ModuleTree
from tools.mine import index

FILE = Path(__file__).with_name("source_proofs.toml")
_KEYS = ("load", "needs", "module", "holds", "called", "given", "keyword", "absent_from", "no_file", "links")


@dataclass(frozen=True)
class SourceProof:
    """docs/rules.md describes the keys."""

    load: tuple[str, ...]
    needs: tuple[str, ...]
    is_module: bool
    holds: tuple[str, ...]
    called: tuple[str, ...]
    given: tuple[str, ...]
    keyword: str
    absent_from: str
    no_file: str
    links: str


@dataclass(frozen=True)
class Claim:
    """Something that holds for every release in one of the rule's ranges."""

    requirement: str
    text: str
    test: Callable[[Contents], bool]
    needs_contrast: bool = False  # a search of text shows nothing, unless it fails just outside the range


def load(path: Path = FILE) -> dict[str, SourceProof]:
    proofs = {}
    for rule, row in toml.load(str(path)).table("proof").tables():
        row.allow(*_KEYS)
        proofs[rule] = SourceProof(
            load=row.texts("load"),
            needs=row.texts("needs") or row.texts("module"),
            is_module="module" in row.data,
            holds=row.texts("holds"),
            called=row.texts("called"),
            given=row.texts("given"),
            keyword=row.text("keyword"),
            absent_from=row.text("absent_from"),
            no_file=row.text("no_file"),
            links=row.text("links"),
        )
    return proofs


def examine(rule: Rule, proof: SourceProof) -> tuple[list[str], list[str]]:
    """Return the objections, and the releases that were read."""
    objections, read = [], []
    for claim in _claims(rule, proof):
        name = versions.name_in(claim.requirement)
        wanted = versions.specifier(claim.requirement.removeprefix(name))
        every = _releases(name)
        inside = [release for release in every if release.version in wanted]
        if not inside:
            objections.append(f"the index has no release of {claim.requirement}")
            continue
        objections += _objections(name, claim, inside)
        read += [f"{name}=={release.version}" for release in (inside[0], inside[-1])]
        first, last = every.index(inside[0]), every.index(inside[-1])
        neighbours = [*every[:first][-1:], *every[last + 1 :][:1]]
        if claim.needs_contrast and all(claim.test(_contents(each)) for each in neighbours):
            objections.append(f"{name} {claim.text} outside the range too, so that shows nothing")
    return objections, list(dict.fromkeys(read))


def _objections(name: str, claim: Claim, inside: list[index.Wheel]) -> Iterator[str]:
    def holds(release: index.Wheel) -> bool:
        return claim.test(_contents(release))

    at_start, at_end = holds(inside[0]), holds(inside[-1])
    if at_start and at_end:
        return
    if not at_start and not at_end:
        yield f"neither {name} {inside[0].version} nor {inside[-1].version} {claim.text}"
        return
    change = bisect_left(inside, True, key=lambda release: holds(release) != at_start)
    if at_start:
        yield f"{name} {claim.text} only below {inside[change].version}"
    else:
        yield f"{name} {claim.text} only from {inside[change].version}"


def _claims(rule: Rule, proof: SourceProof) -> Iterator[Claim]:
    if proof.no_file:
        yield Claim(rule.when[0], f"lacks {proof.no_file}", partial(_lacks_file, proof.no_file), True)
        return
    if proof.links:
        yield Claim(rule.when[0], f"links {proof.links}", partial(_links, proof), True)
        return
    premises = Premises({TORCH, *map(versions.name_in, rule.when)}, proof.called, proof.given)
    asked = " and ".join(proof.holds) or " or ".join(proof.needs)
    yield Claim(rule.when[0], f"runs `{asked}`", partial(_asks, proof, premises))
    if proof.needs:
        lacked = proof.keyword or " or ".join(proof.needs)
        yield Claim(rule.when[1], f"lacks {lacked}", partial(_lacks, proof), True)


def _lacks_file(path: str, files: Contents) -> bool:
    return path not in files.paths


def _links(proof: SourceProof, files: Contents) -> bool:
    """A compiled module names the libraries that it needs near its start."""
    modules = [path for path in files.paths if fnmatch(path, f"{proof.load[0].replace('.', '/')}*.so")]
    return any(proof.links in files.read(path) for path in modules)


def _asks(proof: SourceProof, premises: Premises, files: Contents) -> bool:
    """Follow the imports of the modules that the proof loads, within the package."""
    tree = ModuleTree.of_contents(files)
    queue = list(dict.fromkeys(parent for start in proof.load for parent in with_parents(start)))
    for name in queue:
        module = tree.module(name)
        if module is None:
            continue
        code = SureCode(module, premises)
        imported = {f"{source}.{taken}".rstrip(".") for source, taken in code.imports()}
        if proof.holds:
            text = "\n".join(map(ast.unparse, code.nodes))
            if all(fragment in text for fragment in proof.holds):
                return True
        elif any(set(with_parents(each)) & set(proof.needs) for each in (*imported, *code.attributes())):
            return True
        queue += sorted({parent for each in imported for parent in with_parents(each)}.difference(queue))
    return False


def _lacks(proof: SourceProof, files: Contents) -> bool:
    if proof.absent_from:
        word = proof.keyword or proof.needs[0].rpartition(".")[2]
        return not re.search(rf"\b{word}\b", files.read(proof.absent_from))
    reader = SourceReader(ModuleTree.of_contents(files))
    if proof.keyword:
        return reader.takes(proof.needs[0], proof.keyword) is Answer.NO
    if proof.is_module:
        return not all(map(reader.tree.exists, proof.needs))
    return any(reader.has_name(name) is Answer.NO for name in proof.needs)


@cache
def _releases(name: str) -> list[index.Wheel]:
    return index.wheels(index.default_index(), name, or_sources=True)


@cache
def _contents(release: index.Wheel) -> Contents:
    if ".whl" in release.url:
        return contents.of_wheel(File(release.url), index.web())
    texts = {}
    with tarfile.open(fileobj=io.BytesIO(index.web().get(release.url).content)) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() and member.name.endswith(".py") else None
            if file:
                path = member.name.partition("/")[2].removeprefix("src/")
                texts[path] = file.read().decode(errors="replace")
    return Contents(list(texts), lambda path: texts.get(path, ""))
