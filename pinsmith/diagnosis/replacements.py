"""Say what the user's code should use in place of a name or a keyword that a library has changed."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base import versions
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.knowledge.libraries import ApiChange
from pinsmith.source.module_index import ModuleIndex


def with_replacement(blame: Blame, module_index: ModuleIndex) -> Blame:
    """Add the replacement that libraries.toml has. The table also names a provider that is not installed."""
    request = blame.request
    if not blame.by_user or blame.is_override or request is None or not request.name:
        return blame
    changes = _changes_of(request, blame.provider, module_index)
    if not changes:
        return blame
    change = next((each for each in changes if _is_in_effect(each, module_index)), changes[0])
    if change.package in module_index.packages and not blame.provider:
        return blame  # the installed source does not define that class, so it is the user's own
    instead = change.instead.replace("{name}", request.name)
    kind = BlameKind.CHANGED_SIGNATURE if request.kind is RequestKind.SIGNATURE else BlameKind.MISSING_NAME
    return replace(blame, kind=kind, provider=blame.provider or change.package, instead=instead)


def _changes_of(request: Request, provider: str | None, module_index: ModuleIndex) -> list[ApiChange]:
    table = module_index.case.knowledge.libraries
    if request.kind is RequestKind.NAME and request.module:
        return [change for change in table.changes if change.covers(f"{request.module}.{request.name}")]
    if request.kind is not RequestKind.SIGNATURE:
        return []
    # The error names only the class, as in `SFTTrainer.__init__()`.
    called = request.holder.removesuffix(".__init__")
    names = [f"{library}.{called}" for library in table.libraries if provider in (None, library)]
    return [change for change in table.changes if any(change.covers(name, request.name) for name in names)]


def _is_in_effect(change: ApiChange, module_index: ModuleIndex) -> bool:
    package = module_index.packages.get(change.package)
    return package is not None and versions.within(package.version, change.lacking)
