"""Whether what a script trains is still there afterwards."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge import libraries
from pinsmith.knowledge.libraries import matches
from pinsmith.knowledge.machines import Platform
from pinsmith.project.checks.review import Review, at
from pinsmith.project.script import Call, Script, Value

_OF_A_README = "spaces"  # the platform that reads a README's front matter


def check(review: Review) -> Iterator[Finding]:
    table, project = libraries.load().results, review.project
    scripts = project.scripts.values()
    calls = [call for script in scripts for call in script.calls]
    saves = [call for call in calls if matches(call.name, table.saves)]
    uploads = any(matches(call.name, table.uploads) for call in calls)
    name = review.case.snapshot.platform or (_OF_A_README if project.space else None)
    platform = review.case.knowledge.machines.platform(name)
    is_safe = (
        platform is None
        or not platform.ephemeral
        or uploads
        or project.copies_out
        or any(script.copies_out for script in scripts)
        or any(_may_survive(review, platform, _target(call)) for call in saves if _target(call) is not None)
    )
    for script in scripts:
        if _edits_config(script):
            continue
        trains = any(call.last_name == table.train for call in script.calls)
        for call in script.calls:
            if not _is_settled(call):
                continue
            if platform and not is_safe:
                yield from _ephemeral(review, platform, call)
            if trains and not saves and not uploads:
                yield from _unsaved(review, call)


def _edits_config(script: Script) -> bool:
    settings = ("save_", "output_dir", "push_to_hub", "max_steps")
    return any(name.startswith(settings) for name in script.assigned)


def _is_settled(call: Call) -> bool:
    """Whether this is a trainer's config whose arguments are all to be seen."""
    is_config = matches(call.name, libraries.load().results.configs)
    return is_config and not (call.spreads or call.keywords.get("push_to_hub"))


def _target(call: Call) -> Value:
    """The folder that it writes to; None for the trainer's own."""
    folders = (value for key, value in call.keywords.items() if fnmatchcase(key, "*_dir*"))
    return next(folders, None) if call.first is None else call.first


def _may_survive(review: Review, platform: Platform, folder: Value) -> bool:
    if not isinstance(folder, str):
        return True
    snapshot = review.case.snapshot
    is_here = snapshot.platform == platform.name
    path = review.project.real_paths.get(folder, folder) if is_here else folder
    if not path.startswith("/"):
        return bool(platform.keeps) or "://" in folder
    mounts = snapshot.host.mounts if is_here and snapshot.host else ()
    kept = platform.keeps or mounts  # where nothing is kept by default, any mount is a volume
    paths = (posixpath.normpath(path), posixpath.normpath(folder))
    return "://" in folder or any(f"{each}/".startswith(f"{top}/") for top in kept for each in paths)


def _ephemeral(review: Review, platform: Platform, call: Call) -> Iterator[Finding]:
    folder = call.keywords.get("output_dir", call.first)
    if not isinstance(folder, str) or _may_survive(review, platform, folder):
        return
    ways = ["pass push_to_hub=True and hub_model_id=..."]
    ways += [f"write under {top}" for top in platform.keeps[:1]]
    ways += [f"mount a bucket at {top} and write there" for top in platform.keeps_if_mounted[:1]]
    is_seen = review.case.snapshot.platform == platform.name
    finding = Finding(
        "ephemeral-output",
        WARNING,
        (call.name.partition(".")[0],),
        f"output_dir {folder} is on a disk that gets wiped ({platform.title}), and nothing uploads it",
        "A restart loses the results" + ("." if is_seen else ", unless a bucket is mounted there."),
        ", or ".join(ways),
    )
    yield at(call.places.get("output_dir", call.place), finding)


def _unsaved(review: Review, call: Call) -> Iterator[Finding]:
    table, given = libraries.load().results, call.keywords
    strategy = given.get("save_strategy", "steps")
    steps, every = given.get("max_steps"), given.get("save_steps", table.default_save_steps)
    if strategy == "no":
        keyword, what = "save_strategy", 'save_strategy is "no"'
    elif strategy == "steps" and isinstance(steps, int) and isinstance(every, int) and 0 < steps < every:
        rows = (when for configs, when in table.unsaved_ends if matches(call.name, configs))
        if not any(all(map(review.case.matches, when)) for when in rows):
            return
        keyword, what = "max_steps", f"max_steps={steps} ends before save_steps={every}"
    else:
        return
    finding = Finding(
        "nothing-saved",
        WARNING,
        (call.name.partition(".")[0],),
        f"{what}, and nothing saves the model afterwards",
        "The run leaves no checkpoint.",
        "call trainer.save_model() after trainer.train()",
    )
    yield at(call.places[keyword], finding)
