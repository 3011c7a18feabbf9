"""Check that what a script trains is still there afterwards."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pinsmith.builds.faults import at
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge.libraries import matches
from pinsmith.knowledge.machines import Platform
from pinsmith.project.lints.review import Review
from pinsmith.project.script import Call, Script, Value

_SPACES = "spaces"  # the platform that reads a README's front matter
_SAVE_SETTINGS = ("save_", "output_dir", "push_to_hub", "max_steps")


def check(review: Review) -> Iterator[Finding]:
    """Report a run that saves nothing, or that saves only to a disk that gets wiped."""
    table, project = review.libraries.results, review.project
    if any(matches(call.name, table.uploads) for call in project.calls):
        return
    saves = [call for call in project.calls if matches(call.name, table.saves)]
    platform = _wiping_platform(review)
    if platform and _keeps_a_copy(review, platform, saves):
        platform = None
    for script in project.scripts.values():
        yield from _check_script(review, script, platform, is_saved=bool(saves))


def _check_script(
    review: Review, script: Script, wiping_platform: Platform | None, is_saved: bool
) -> Iterator[Finding]:
    table = review.libraries.results
    if any(name.startswith(_SAVE_SETTINGS) for name in script.assigned):
        return  # it changes its config after making it
    trains = any(call.last_name == table.train for call in script.calls)
    for call in script.calls:
        if not matches(call.name, table.configs) or call.spreads or call.keywords.get("push_to_hub"):
            continue
        if wiping_platform:
            yield from _ephemeral(review, wiping_platform, call)
        if trains and not is_saved:
            yield from _unsaved(review, call)


def _wiping_platform(review: Review) -> Platform | None:
    """The platform that the job runs on, if it wipes its disk."""
    name = review.case.snapshot.platform
    if not name and review.project.space:
        name = _SPACES
    platform = review.case.knowledge.machines.platform(name)
    if platform and platform.ephemeral:
        return platform
    return None


def _keeps_a_copy(review: Review, platform: Platform, saves: list[Call]) -> bool:
    project = review.project
    if project.copies_out or any(script.copies_out for script in project.scripts.values()):
        return True
    folders = [_target(call) for call in saves]
    return any(_may_survive(review, platform, folder) for folder in folders if folder is not None)


def _target(call: Call) -> Value:
    """The folder that it writes to. None stands for the trainer's own."""
    if call.first is not None:
        return call.first
    for keyword, value in call.keywords.items():
        if fnmatchcase(keyword, "*_dir*"):
            return value
    return None


def _may_survive(review: Review, platform: Platform, folder: Value) -> bool:
    if not isinstance(folder, str) or "://" in folder:
        return True
    snapshot = review.case.snapshot
    real_path, kept = folder, platform.keeps
    if snapshot.platform == platform.name:
        real_path = review.project.real_paths.get(folder, folder)
        if not kept and snapshot.host:  # where nothing is kept by default, any mount is a volume
            kept = tuple(snapshot.host.mounts)
    if not real_path.startswith("/"):
        return bool(platform.keeps)
    return _is_under(real_path, kept) or _is_under(folder, kept)


def _is_under(path: str, folders: tuple[str, ...]) -> bool:
    path = posixpath.normpath(path) + "/"
    return any(path.startswith(f"{folder}/") for folder in folders)


def _ephemeral(review: Review, platform: Platform, call: Call) -> Iterator[Finding]:
    folder = call.keywords.get("output_dir", call.first)
    if _may_survive(review, platform, folder):
        return
    what = f"output_dir {folder} is on a disk that gets wiped ({platform.title}), and nothing uploads it"
    why = "A restart loses the results, unless a bucket is mounted there."
    if review.case.snapshot.platform == platform.name:  # then its mounts were checked
        why = "A restart loses the results."
    fix = "pass push_to_hub=True and hub_model_id=..."
    if platform.keeps:
        fix += f", or write under {platform.keeps[0]}"
    if platform.keeps_if_mounted:
        fix += f", or mount a bucket at {platform.keeps_if_mounted[0]} and write there"
    finding = Finding("ephemeral-output", WARNING, (call.name.partition(".")[0],), what, why, fix)
    yield at(call.places.get("output_dir", call.place), finding)


def _unsaved(review: Review, call: Call) -> Iterator[Finding]:
    strategy = call.keywords.get("save_strategy", "steps")
    max_steps = call.keywords.get("max_steps")
    save_steps = call.keywords.get("save_steps", review.libraries.results.default_save_steps)
    ends_early = isinstance(max_steps, int) and isinstance(save_steps, int) and 0 < max_steps < save_steps
    if strategy == "no":
        keyword, cause = "save_strategy", 'save_strategy is "no"'
    elif strategy == "steps" and ends_early and not _saves_last_step(review, call):
        keyword, cause = "max_steps", f"max_steps={max_steps} ends before save_steps={save_steps}"
    else:
        return
    what = f"{cause}, and nothing saves the model afterwards"
    why = "The run leaves no checkpoint."
    fix = "call trainer.save_model() after trainer.train()"
    finding = Finding("nothing-saved", WARNING, (call.name.partition(".")[0],), what, why, fix)
    yield at(call.places[keyword], finding)


def _saves_last_step(review: Review, call: Call) -> bool:
    for configs, releases in review.libraries.results.unsaved_ends:
        if matches(call.name, configs) and all(map(review.case.matches, releases)):
            return False
    return True
