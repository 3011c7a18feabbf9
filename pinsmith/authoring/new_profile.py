"""`profiles new`: the profile that a working image stands for."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from pinsmith.base import versions
from pinsmith.base.credentials import without_secrets
from pinsmith.base.errors import BadInput, Unfit
from pinsmith.base.text import normalise
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import profiles
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.session.context import Context


def from_image(context: Context, more: Sequence[str]) -> Profile:
    """`more` names packages to cover besides those of the stack."""
    case, snapshot = context.case, context.snapshot
    if errors := context.check().errors:
        raise Unfit(
            f"this image is not a working one: {errors[0].message}", "Repair it first: pinsmith install"
        )
    for name in more:
        if normalise(name) not in snapshot.packages:
            raise BadInput(f"{name} is not installed in {snapshot.title}", "Name only installed packages.")
    names = {*(name for name, _ in case.roots), *map(normalise, more)} & snapshot.packages.keys()
    windows = {name: _window(snapshot.packages[name]) for name in sorted(names)}
    if not windows:
        raise BadInput(
            f"{snapshot.title} has no training stack", "Name the packages: pinsmith profiles new NAME..."
        )
    for name in sorted(case.omitted - snapshot.packages.keys()):
        windows[name] = Window(name, omit=True, reason="The working image did without it.")
    torch = snapshot.packages.get(TORCH)
    build = case.build_of(torch) if torch else None
    label = f"+{build.label}" if build and build.label else ""
    shipped = profiles.shipped()
    imports = dict.fromkeys(
        entry for each in sorted(shipped, key=lambda p: p.name, reverse=True) for entry in each.imports
    )
    switches = {name for each in shipped for name in each.env}
    env = {name: value for name, value in snapshot.env.items() if name in switches and value} | case.goal.env
    gpus = snapshot.hardware.gpus
    return Profile(
        name="new",
        reference="",
        description="Made from a working image.",
        resolved=date.today(),
        gpu=gpus[0].capability if gpus else None,
        imports=tuple(
            entry for entry in imports if versions.name_in(entry.split(":")[0].split(".")[0]) in names
        ),
        torch=windows.pop(TORCH, None),
        torch_install=torch.version.partition("+")[0] + label if torch and is_official(torch) else None,
        windows=windows,
        env=without_secrets(env),
    )


def _window(package: Package) -> Window:
    """From the installed release to the end of its minor, and nothing newer is installed."""
    version = versions.version(package.version)
    reason = f"The working image had {package.version or 'it'}."
    if version is None:
        return Window(package.name, reason=reason)
    span = f">={version.base_version},<{version.major}.{version.minor + 1}"
    return Window(package.name, span, "" if version.is_prerelease else f"<={version.public}", reason)
