"""Turn parsed flags into the options that the rest of pinsmith reads."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import fields
from typing import Any

from pinsmith.base.errors import BadInput
from pinsmith.session.options import InstallOptions, Options


def options(args: Namespace) -> Options:
    """Return which image and which job the user named."""
    return Options(**_values_for(Options, args))


def install_options(args: Namespace, ask: bool = True) -> InstallOptions:
    """Return how to apply a plan. With `ask=False` it never asks, even at a terminal."""
    values = _values_for(InstallOptions, args)
    if values.get("wheelhouse") and not values.get("lock"):
        raise BadInput("--wheelhouse goes with --lock", "Add --lock pylock.toml.")
    return InstallOptions(ask=ask and not args.yes, **values)


def _values_for(options_class: type[Options | InstallOptions], args: Namespace) -> dict[str, Any]:
    """Pick the parsed values that have a field of the same name in the class."""
    values = {}
    for field in fields(options_class):
        value = getattr(args, field.name, None)
        if isinstance(value, list):
            value = tuple(value)
        if value is not None:
            values[field.name] = value
    return values
