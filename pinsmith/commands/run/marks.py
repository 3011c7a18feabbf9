"""Which jobs `run` has started in an image, so that no repair changes files under one of them.

`run` leaves no file behind. It puts a mark into its command's environment, which /proc shows.
"""

from __future__ import annotations

import os

from pinsmith.base.text import listed
from pinsmith.commands.run import processes
from pinsmith.commands.run.processes import MARK as MARK

# Launchers tell each rank how many there are, and which launch it belongs to.
_RANK_COUNTS = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_RANKS = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_LAUNCH = ("TORCHELASTIC_RUN_ID", "MASTER_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")


def is_one_rank_of_many() -> bool:
    """Whether a launcher started this process beside others."""
    counts = (os.environ.get(name, "") for name in _RANK_COUNTS)
    has_rank = any(name in os.environ for name in _RANKS)
    return has_rank and any(count.isdecimal() and int(count) > 1 for count in counts)


def mark(site: str) -> str:
    """The mark for the command that this process starts in the image with this site folder."""
    return f"{os.getpid()}:{_launch()}:{site}"


def any_running() -> bool:
    """Whether `run` has started any job on this machine that is still there."""
    return any(map(processes.mark_of, processes.all_ids()))


def why_image_is_busy(site: str) -> str | None:
    """Return which other jobs use the image, or None if there is none."""
    others = _others_running(site)
    if others:
        return f"another job is running in this image (process {listed(map(str, others), 3)})"
    return None


def _others_running(site: str) -> list[int]:
    """The process ids of other jobs that `run` started in this image.

    A job that started this process is no other job, and neither is another rank of the same launch.
    """
    own = (mark(site), os.environ.get(MARK))
    others = []
    for process in processes.all_ids():
        found = processes.mark_of(process)
        if found is None or found in own or found.count(":") < 2:
            continue
        starter, launch, its_site = found.split(":", 2)
        # What a job left behind has its mark too, but is neither `run` itself nor a child of `run --fix`.
        is_command = starter in (str(process), processes.status_of(process, "PPid"))
        is_same_launch = bool(launch) and launch == _launch()
        if is_command and its_site == site and not is_same_launch:
            others.append(process)
    return others


def _launch() -> str:
    if not is_one_rank_of_many():
        return ""
    return "-".join(os.environ.get(name, "") for name in _LAUNCH).replace(":", "_")
