"""`run --fix`, from the start of the command to its exit code. What a repair needs is imported late."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from pinsmith.commands.run.policy import Policy
from pinsmith.commands.run.supervisor import Supervisor, exit_like
from pinsmith.commands.run.survived import Reporter
from pinsmith.observer.observation import loading_without_path, new_observation
from pinsmith.session.context import Context

_SHUTDOWN_SECONDS = 120  # what a process does as it shuts down for a restart must be noted too


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    context: Context,
    policy: Policy,
    cannot_start: Callable[[OSError], int],
) -> int:
    """Run the command under the observer, and return its exit code. `context` is the image before it."""
    with ExitStack() as stack:
        observation = stack.enter_context(new_observation())
        if not _is_plain_python(command):
            stack.enter_context(loading_without_path(context.snapshot.python.target or ""))
        observed = observation.environment(env, policy.restart_within + _SHUTDOWN_SECONDS)
        try:
            supervisor = stack.enter_context(Supervisor(command, observed, observation))
        except OSError as error:
            return cannot_start(error)

        reporter = Reporter(supervisor, context, policy)
        supervisor.on_notes = reporter.look
        has_failed = supervisor.wait(supervisor.failed_stage) or (supervisor.code or 0) > 0
        if has_failed:
            from pinsmith.commands.run.repairer import Repairer

            Repairer(supervisor, context, policy, reporter).run()
        reporter.finish()
    return exit_like(supervisor.code or 0)


def _is_plain_python(command: Sequence[str]) -> bool:
    """Whether the command is a Python that will read PYTHONPATH as pinsmith sets it."""
    first = "".join(command[1:2])
    return os.path.basename(command[0]).startswith("python") and (first in ("-m", "-c") or first[:1] != "-")
