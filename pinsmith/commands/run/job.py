"""The user's command under `run --fix`, and whether it may be started again."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinsmith.commands.run import checkpoints, marks, processes, start
from pinsmith.commands.run.start import Ended

_LINGER = 2.0  # seconds that the processes of a failed start get to end by themselves


@dataclass(frozen=True)
class Limits:
    """When `run --fix` gives up."""

    restart_within: int  # a start that ran longer is not repeated
    restarts: int
    seconds: int  # for the whole search


class Job:
    """A command that can be started more than once. `env` holds its mark, and `site` names its image."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], site: str, limits: Limits) -> None:
        self.command, self.site, self.limits = command, site, limits
        self.env = env
        self.restarts = 0
        self.ended: Ended  # the latest start

    def start(self) -> None:
        """Run the command to its end, for the first time. Raises OSError if it cannot be started."""
        self.ended = start.run_once(self.command, self.env)

    def restart(self, variables: Mapping[str, str | None]) -> None:
        """Run the command again, with these variables changed. None unsets."""
        env = {name: value for name, value in {**self.env, **variables}.items() if value is not None}
        self.restarts += 1
        self.ended.stdin.rewind()
        self.ended = start.run_once(self.command, env)

    @property
    def may_be_repairable(self) -> bool:
        """Whether the latest start failed by itself: no signal ended it, and nobody told it to stop."""
        return self.ended.code > 0 and not self.ended.was_told_to_stop

    def end_leftovers(self) -> None:
        """A worker of the failed start could hold the GPU or a port, and uses the old packages."""
        mark = self.env[processes.MARK]
        deadline = time.monotonic() + _LINGER
        while processes.attached(mark) and time.monotonic() < deadline:
            time.sleep(0.05)
        processes.stop(mark)

    def why_not_again(self) -> str | None:
        """Return why the command must not be started again, or None if it may be."""
        ended, limits = self.ended, self.limits
        if ended.seconds > limits.restart_within:
            return f"it ran for {ended.seconds:.0f} s, and --restart-within is {limits.restart_within}"
        if ended.took_input:
            return "it may have read piped input, which a second start would not get"
        checkpoint = checkpoints.saved_since(ended.began, self.command)
        if checkpoint:
            return f"it saved a checkpoint, {checkpoint}"
        return marks.why_image_is_busy(self.site)
