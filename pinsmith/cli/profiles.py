"""`pinsmith profiles`: list, show, validate, write, audit and certify profiles."""

from __future__ import annotations

import os
from argparse import Namespace

from pinsmith.base import atomic_write
from pinsmith.base.errors import BadInput
from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.commands.profiles import new_profile, view
from pinsmith.knowledge import profiles
from pinsmith.output import console
from pinsmith.session.context import load_context


def run(args: Namespace) -> int:
    """Run the action that was named."""
    if args.program and args.action != "certify":
        args.names += args.program  # only `certify` takes a command, so here `--` just ends the options
    return _ACTIONS[args.action](args)


def _list(args: Namespace) -> int:
    if args.json:
        console.emit({"profiles": [view.profile_json(profile) for profile in profiles.shipped()]})
    else:
        view.show_list(profiles.shipped())
    return 0


def _show(args: Namespace) -> int:
    names = args.names
    if not names and args.profile:
        names = [args.profile]
    if len(names) != 1:
        raise BadInput("`profiles show` takes one profile", "Such as: pinsmith profiles show unsloth-l4")
    profile = profiles.load(names[0])
    if args.json:
        console.emit({"profile": view.profile_json(profile)})
    else:
        console.write(view.as_toml(profile))
    return 0


def _validate(args: Namespace) -> int:
    from pinsmith.commands.profiles import audit

    names = args.names or audit.all_shipped()
    for name in names:
        contents = audit.validate(name)
        if not args.json:
            console.conclude(True, f"{name}: {contents}")
    if args.json:
        console.emit({"ok": True, "valid": names})
    return 0


def _new(args: Namespace) -> int:
    if args.output and os.path.lexists(args.output):
        raise BadInput(f"{args.output} exists", "Remove it, or choose another name.")
    profile = new_profile.from_image(load_context(flags.options_of(args)), args.names)
    if args.output:
        atomic_write.save(args.output, view.as_toml(profile))
        view.show_saved(args.output)
    if args.json:
        console.emit({"profile": view.profile_json(profile)})
    elif not args.output:
        console.write(view.as_toml(profile))
    return 0


def _audit(args: Namespace) -> int:
    from pinsmith.commands.profiles.audit import audit

    names = args.names or profiles.shipped_names()
    options = flags.options_of(args)
    audits = [audit(name, options, console) for name in names]
    if args.json:
        console.emit(view.audits_json(audits))
    else:
        view.show_audits(audits)
    return 1 if any(result.failure for result in audits) else 0


def _certify(args: Namespace) -> int:
    from pinsmith.commands.profiles import scratch_image
    from pinsmith.commands.profiles.certify import certify

    names = args.names or ([args.profile] if args.profile else [])
    if not names:
        hint = "Such as: pinsmith profiles certify my-profile.toml -- python train.py"
        raise BadInput("`profiles certify` needs a profile", hint)
    for name in names:
        profiles.load(name)  # a mistake in the last name must not wait for the first one's job
    options = flags.options_of(args)
    start = scratch_image.read_start(options.source)
    certificates = []
    for name in names:
        certificates.append(certify(name, start, options, console))
        if not args.json:
            view.show_certificate(certificates[-1])
    if args.json:
        console.emit(view.certificates_json(certificates))
    return 0 if all(certificate.proven for certificate in certificates) else 1


_ACTIONS = {
    "list": _list,
    "show": _show,
    "validate": _validate,
    "new": _new,
    "audit": _audit,
    "certify": _certify,
}
_SHARED_FLAGS = (*flags.ANY_IMAGE, *flags.JOB, *flags.RESOLVING)

SYNTAX = Syntax(
    usage="[ACTION] [NAME...] [options] [-- COMMAND]",
    examples=(
        "pinsmith profiles",
        "pinsmith profiles show unsloth-l4",
        "pinsmith profiles validate my-profile.toml my-rules.toml",
        "pinsmith profiles new --output my-profile.toml",
        "pinsmith profiles audit unsloth-l4 --python-version 3.12",
        "pinsmith profiles certify my-profile.toml -- python train.py --max-steps 2",
    ),
    flags=(
        Flag("action", ", ".join(_ACTIONS), "ACTION", nargs="?", choices=tuple(_ACTIONS), default="list"),
        Flag("names", "profiles or files; for `new`, more packages to cover", "NAME", nargs="*"),
        Flag("--output", "where `new` writes, instead of standard output", "FILE"),
        flags.JSON,
        *_SHARED_FLAGS,
    ),
    suggested_without=_SHARED_FLAGS,  # it is suggested for its list, which is the same for every image
)
