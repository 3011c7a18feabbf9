"""Build the looks for one failure.

1. Find each frame of the traceback in the installed source.
2. The innermost frame that uses the missing name is the asker's. Look for a release that stops asking.
3. For the other suspects, look for a release that offers the name.
4. For each package in the traceback, look for a release whose code there is different.
5. Drop each look that the installed release passes. That release failed, so such a look is blind.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pinsmith.diagnosis.blame import Blame
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.index import contents
from pinsmith.index.contents import Contents
from pinsmith.repair.looks import offers, syntax, uses
from pinsmith.repair.looks.look import Look
from pinsmith.repair.looks.uses import Site
from pinsmith.source.module_index import ModuleIndex

_MOST_FRAMES = 12  # the innermost ones
_MOST_OTHER_SUSPECTS = 2
_NAMED_KINDS = (RequestKind.MODULE, RequestKind.NAME, RequestKind.SIGNATURE)
_DOTTED = re.compile(r"(?<![\w.])(\w+)\.(\w+)")


def looks_for(blame: Blame, module_index: ModuleIndex) -> tuple[Look, ...]:
    """Follow the steps at the top of this file. The image's files are read now, and not later."""
    sites = _sites(blame, module_index)
    looks = [*_about_request(blame, sites, module_index), *_about_traceback(blame, sites, module_index)]
    return tuple(look for look in looks if not look.test(_installed(look.package, module_index)))


def wanted_name(request: Request | None) -> str:
    """Return the one word that the asker's source must have. It is empty if there is none."""
    if request is None or request.kind not in _NAMED_KINDS:
        return ""
    if request.name:
        return request.name
    return (request.module or request.holder).removesuffix(".__init__").rpartition(".")[2]


def _installed(name: str, module_index: ModuleIndex) -> Contents:
    return contents.of_installed(module_index.packages[name])


def _sites(blame: Blame, module_index: ModuleIndex) -> list[Site]:
    """Step 1. The innermost comes first."""
    sites = []
    for frame in reversed(blame.raised.frames[-_MOST_FRAMES:]):
        package, path = module_index.owner_of(frame.file), module_index.relative(frame.file)
        if package and path and package in module_index.packages:
            statements = syntax.statements_at(module_index.source_of(frame.file), frame.source)
            if statements:
                sites.append(Site(package, path, statements))
    return sites


def _about_request(blame: Blame, sites: Sequence[Site], module_index: ModuleIndex) -> Iterator[Look]:
    """Steps 2 and 3."""
    request, name = blame.request, wanted_name(blame.request)
    if request is None or not name:
        return
    asker = next((site for site in sites if site.asks_for(name)), None)
    if asker:
        yield uses.stops_asking(asker, name)

    if request.module:
        if blame.provider and blame.provider in module_index.packages:
            yield from offers.of_module(blame.provider, request)
        return
    for package in _possible_holders(blame, sites, module_index):
        if asker and package == asker.package:
            continue
        called = [site.path for site in sites if site.package == package]
        for look in offers.of_holder(package, request, _installed(package, module_index), called):
            if package in blame.names or not look.reads_all:
                yield look


def _possible_holders(blame: Blame, sites: Sequence[Site], module_index: ModuleIndex) -> list[str]:
    innermost = [site.package for site in sites[:1]]
    names = unique([blame.provider, blame.requirer, *innermost, *blame.others[:_MOST_OTHER_SUSPECTS]])
    return [name for name in names if name in module_index.packages]


def _about_traceback(blame: Blame, sites: Sequence[Site], module_index: ModuleIndex) -> Iterator[Look]:
    """Step 4."""
    if not sites:
        return
    yield uses.lacks_statement(sites[0])
    for package in unique(site.package for site in sites):
        yield uses.other_path([site for site in sites if site.package == package])
    for module, name in _DOTTED.findall(blame.raised.frames[-1].source):
        owner = module_index.provider_of(module)
        if owner and owner != sites[0].package and owner in module_index.packages:
            yield uses.other_definition(owner, module, name, _installed(owner, module_index))
