from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from pinsmith.authoring import new_profile, view
from pinsmith.base.errors import BadInput
from pinsmith.base.text import counted
from pinsmith.cli import arguments
from pinsmith.knowledge import machines, profiles, rules, toml
from pinsmith.output import console, files
from pinsmith.session.context import load_context

USAGE = "[ACTION] [NAME...] [options]"
EXAMPLES = (
    "pinsmith profiles",
    "pinsmith profiles show unsloth-l4",
    "pinsmith profiles validate my-profile.toml my-rules.toml",
    "pinsmith profiles new --output my-profile.toml",
    "pinsmith profiles audit unsloth-l4 --python-version 3.12",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=_ACTIONS, default="list", metavar="ACTION", help=", ".join(_ACTIONS)
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="profiles or files; for `new`, more packages to cover"
    )
    parser.add_argument("--output", metavar="FILE", help="where `new` writes, instead of standard output")
    arguments.add_json(parser)
    arguments.add_image(parser)
    arguments.add_goal(parser)
    arguments.add_resolving(parser)


def run(args: Namespace) -> int:
    return _ACTIONS[args.action](args) or 0


def _list(args: Namespace) -> None:
    if args.json:
        console.emit({"profiles": [view.profile_json(profile) for profile in profiles.shipped()]})
    else:
        view.show_list(profiles.shipped())


def _show(args: Namespace) -> None:
    names = args.names or [args.profile] * bool(args.profile)
    if len(names) != 1:
        raise BadInput("`profiles show` takes one profile", "Such as: pinsmith profiles show unsloth-l4")
    profile = profiles.load(names[0])
    if args.json:
        console.emit({"profile": view.profile_json(profile)})
    else:
        console.write(view.as_toml(profile))


def _validate(args: Namespace) -> None:
    names = args.names or [*profiles.shipped_names(), os.path.join(toml.SHIPPED, "rules")]
    for name in names:
        if os.path.isdir(name) or (
            profiles.is_path(name) and toml.load(name).data.keys() == {"format", "rule"}
        ):
            what = counted(len(rules.load(name)), "rule")
        else:
            profile = profiles.load(name)
            machines.load().gpus_named(profile.gpu or "none")
            what = f"a profile of {counted(len(profile.windows), 'window')}"
        if not args.json:
            console.conclude(True, f"{name}: {what}")
    if args.json:
        console.emit({"ok": True, "valid": names})


def _new(args: Namespace) -> None:
    if args.output and os.path.lexists(args.output):
        raise BadInput(f"{args.output} exists", "Remove it, or choose another name.")
    profile = new_profile.from_image(load_context(arguments.options(args)), args.names)
    if args.output:
        files.save(args.output, view.as_toml(profile))
        console.tell(f"Wrote {args.output}. Use it with: pinsmith install --profile {args.output}")
    if args.json:
        console.emit({"profile": view.profile_json(profile)})
    elif not args.output:
        console.write(view.as_toml(profile))


def _audit(args: Namespace) -> int:
    from pinsmith.authoring.audit import audit

    names = args.names or profiles.shipped_names()
    results = [audit(name, arguments.options(args), console) for name in names]
    if args.json:
        console.emit(view.audits_json(results))
    else:
        view.show_audits(results)
    return 1 if any(result.failure for result in results) else 0


_ACTIONS = {"list": _list, "show": _show, "validate": _validate, "new": _new, "audit": _audit}
