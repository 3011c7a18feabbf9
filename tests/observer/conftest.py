import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from pinsmith.commands.run import restart
from pinsmith.commands.run.policy import Policy
from pinsmith.commands.run.supervisor import Supervisor
from pinsmith.observer import endings, processes
from pinsmith.observer.files import FileChanges
from pinsmith.observer.observation import new_observation
from pinsmith.session.options import InstallOptions


@dataclass
class Seen:
    """What pinsmith makes of a job's first failed stage."""

    death: object = None
    is_expected: bool = False
    obstacle: str = None
    new: list = None
    stages: list = None
    code: int = None


@pytest.fixture
def observe(image, tmp_path, monkeypatch):
    """Run `python job.py`, or another command, in a project folder and under the observer."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("PATH", str(image.python.parent), prepend=os.pathsep)
    policy = Policy(InstallOptions(), False, False, False, 300, 10, 1800)

    def run(code, command=("python", "job.py")):
        Path("job.py").write_text(textwrap.dedent(code) + "\n")
        seen = Seen()
        with new_observation() as observation:
            env = observation.environment({**os.environ, processes.MARK: processes.mark("site")}, 300)
            with Supervisor(command, env, observation) as supervisor:
                if supervisor.wait(supervisor.failed_stage):
                    stage = supervisor.failed_stage()
                    seen.death, seen.is_expected = endings.death_of(stage), endings.is_expected(stage.first)
                    seen.obstacle = restart.obstacle(stage, supervisor, policy)
                    seen.obstacle = seen.obstacle or restart.unseen_change(stage, supervisor, set())
                    files = FileChanges(stage)
                    seen.new = [files.shown(path) for path in files.new]
            seen.stages, seen.code = list(observation.stages.values()), supervisor.code
        return seen

    return run
