"""The errors that reach a user. Each has an exit code, and a hint that says what to do next."""

from __future__ import annotations

from collections.abc import Iterable

from pinsmith.base.advice import Prose


class PinsmithError(Exception):
    """An error that is shown to the user as a message and a hint, without a traceback."""

    exit_code = 3

    def __init__(self, message: str, hint: Prose = "") -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.message = message
        self.advice = hint

    @property
    def hint(self) -> str:
        """What to do next."""
        return str(self.advice)

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows in place of pinsmith's own frames."""
        return [f"PinsmithError: {self}"]


class Unfit(PinsmithError):
    """The image has errors, or is not the one that was expected."""

    exit_code = 1


class NoPlan(PinsmithError):
    """No set of versions meets every requirement."""

    exit_code = 1


class BadInput(PinsmithError):
    """Bad usage, or a file that cannot be understood."""

    exit_code = 2


class OperationFailed(PinsmithError):
    """The network, the disk or an installer failed. The image is as it was."""

    exit_code = 3


class NotRestored(PinsmithError):
    """A change failed, and the image could not be put back yet."""

    exit_code = 4


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a hint for a mistyped word: the closest choice, or else all of them."""
    from difflib import get_close_matches  # here, since only an error needs it

    options = sorted(choices)
    by_lower_case = {option.lower(): option for option in options}
    closest = get_close_matches(word.lower(), by_lower_case, n=1)
    if closest:
        return f"Did you mean {by_lower_case[closest[0]]}?"
    return f"Use one of: {', '.join(options)}."
