"""`profiles new`: make a profile from an image that works."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import date

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import without_secrets
from pinsmith.base.errors import BadInput, Unfit
from pinsmith.base.text import normalise
from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import profiles, stacks
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.session.context import Context


def from_image(context: Context, extra_names: Sequence[str]) -> Profile:
    """Make a profile that covers the image's training stack, and the packages in `extra_names`."""
    case, snapshot = context.case, context.snapshot
    errors = context.check().errors
    if errors:
        hint = advice("Repair it first: ", Command("install"))
        raise Unfit(f"this image is not a working one: {errors[0].message}", hint)

    names = _covered_names(case, extra_names)
    windows = {name: _window(snapshot.packages[name]) for name in sorted(names)}
    for name in sorted(case.omitted - snapshot.packages.keys()):
        windows[name] = Window(name, omit=True, reason="The working image did without it.")
    torch_window = windows.pop(TORCH, None)
    gpus = snapshot.hardware.gpus
    return Profile(
        name="new",
        reference="",
        description="Made from a working image.",
        resolved=date.today(),
        gpu=gpus[0].capability if gpus else None,
        imports=_imports(names),
        torch=torch_window,
        torch_install=_torch_to_install(case),
        windows=windows,
        env=without_secrets(_variables(case)),
    )


def _covered_names(case: Case, extra_names: Sequence[str]) -> set[str]:
    snapshot = case.snapshot
    names = {name for name, _ in case.roots if name in snapshot.packages}
    for name in extra_names:
        if normalise(name) not in snapshot.packages:
            raise BadInput(f"{name} is not installed in {snapshot.title}", "Name only installed packages.")
        names.add(normalise(name))
    if not names:
        hint = "Name the packages: pinsmith profiles new NAME..."
        raise BadInput(f"{snapshot.title} has no training stack", hint)
    return names


def _window(package: Package) -> Window:
    """Allow the installed release and later ones of its minor. Only the installed one counts as tested."""
    version = package.parsed_version
    reason = f"The working image had {package.version or 'it'}."
    if version is None:
        return Window(package.name, reason=reason)
    allowed = f">={version.base_version},<{version.major}.{version.minor + 1}"
    tested = "" if version.is_prerelease else f"<={version.public}"
    return Window(package.name, allowed, tested, reason)


def _imports(names: Collection[str]) -> tuple[str, ...]:
    """Pick the imports that the shipped profiles try for these packages."""
    imports = []
    # A stack comes before those that it builds on, as it must: unsloth patches trl while that loads.
    for profile in stacks.profiles_of(stacks.marked_by(names) or stacks.usual()):
        for entry in profile.imports:
            module = entry.partition(":")[0]
            top_level = module.partition(".")[0]
            if versions.name_in(top_level) in names and entry not in imports:
                imports.append(entry)
    return tuple(imports)


def _torch_to_install(case: Case) -> str | None:
    """Return the image's torch with its build label, if an index has that build."""
    torch = case.snapshot.packages.get(TORCH)
    if torch is None or not is_official(torch):
        return None
    build = case.build_of(torch)
    if build and build.label:
        return f"{torch.public_version}+{build.label}"
    return torch.public_version


def _variables(case: Case) -> dict[str, str | None]:
    """Return the job's variables, and those of the image that some shipped profile sets too."""
    known: set[str] = set()
    for profile in profiles.shipped():
        known.update(profile.env)
    variables: dict[str, str | None] = {}
    for name, value in case.snapshot.env.items():
        if name in known and value:
            variables[name] = value
    variables.update(case.goal.env)
    return variables
