"""`run --fix` repairs a version fight and starts the command again, and does nothing else."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.commands.run.test_supervisor import is_alive

AT_USE, AT_IMPORT = "import asker\nasker.work()\n", "import asker.early\n"
SERVE = "import time\nopen('up', 'w').write('1')\ntime.sleep(100)"


@pytest.mark.parametrize("failing", [AT_USE, AT_IMPORT])
def test_the_job_finishes_once_and_one_undo_takes_back_the_install_too(job, image, index, fight, failing):
    index.add("extra", "1")
    result = job.run(failing + "print('trained')", "--no-verify", "extra")
    assert (result.returncode, result.stdout, job.starts) == (0, "trained\n", 2), result.stderr
    assert image.versions() == {"asker": "1.0", "base": "1.2", "extra": "1"}
    assert "base" in result.stderr.rpartition("Starting the command again")[2]
    assert image.pinsmith("undo", "--json").changes == {"base": ("1.2", "2.1"), "extra": ("1", None)}
    assert image.tree() == fight


def test_a_second_fight_right_behind_the_first_gets_its_own_restart(job, image, index, fight):
    index.add("other", "1", date="2025-01-01", files={"other.py": "def old(): pass"})
    index.add("other", "2", files={"other.py": ""})
    image.add("other", "2", files={"other.py": ""})
    image.add("second", "1", ["other"], files={"second.py": "import other\ndef work():\n    other.old()\n"})
    result = job.run(AT_USE + "import second\nsecond.work()\nprint('trained')")
    assert (result.returncode, result.stdout, job.starts) == (0, "trained\n", 3), result.stderr
    assert image.versions().items() >= {"base": "1.2", "other": "1"}.items()


def test_a_server_comes_up_and_stops_on_sigterm_and_the_repair_stays(job, image, fight):
    child = job.start(AT_USE + SERVE)
    job.wait_for_text("up")
    assert image.pinsmith("check").code == 0  # no journal is open while it serves
    child.terminate()
    assert (child.wait(), job.starts, image.versions()["base"]) == (-signal.SIGTERM, 2, "1.2")


def test_one_undo_takes_everything_back_after_a_kill(job, image, index, fight):
    index.add("extra", "1")
    child = job.start(AT_USE + SERVE, "extra")
    job.wait_for_text("up")
    os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    assert (image.pinsmith("undo").code, image.tree()) == (0, fight)


@pytest.mark.parametrize(
    "code",
    [
        "import base\nundefined_name",
        "import base\ngetattr(base, 'helpre')()",
        "raise MemoryError",
        "raise ConnectionRefusedError(111, 'Connection refused')",
        "raise SystemExit(1)",
    ],
)
def test_any_other_failure_gets_one_run_and_no_change(job, image, fight, code):
    assert (job.run(code).returncode, job.starts, image.tree()) == (1, 1, fight)


def test_the_users_own_error_behind_the_fight_is_the_real_run(job, image, fight):
    result = job.run(AT_USE + "1 / 0")
    assert (result.returncode, job.starts, image.versions()["base"]) == (1, 2, "1.2")


@pytest.mark.parametrize(
    ("before", "flags", "given", "reason"),
    [
        ("import time; time.sleep(1.1)", ["--restart-within", "1"], {}, "--restart-within"),
        ("input()", [], {"input": "a\nb\n"}, "piped input"),
        ("import os; os.makedirs('out/checkpoint-5')", [], {}, "checkpoint-5"),
    ],
)
def test_a_job_that_must_not_start_again_gets_a_proven_repair_for_the_next_time(
    job, image, fight, before, flags, given, reason
):
    result = job.run(f"{before}\n{AT_IMPORT}", "--save", *flags, **given)
    assert (result.returncode, job.starts, image.versions()["base"]) == (1, 1, "1.2")
    assert reason in result.stderr and not Path("requirements.txt").exists()


@pytest.mark.parametrize("is_pipe", [True, False])
def test_unread_input_and_a_file_reach_the_second_start(job, fight, write, is_pipe):
    with write("data", "line\n").open() as file:
        given = {"input": "line\n"} if is_pipe else {"stdin": file}
        code = AT_USE + "print(input())" if is_pipe else "line = input()\n" + AT_USE + "print(line)"
        assert job.run(code, **given).stdout == "line\n"


def test_input_that_is_written_and_read_after_the_start_counts_as_consumed(job, fight):
    child = job.start("open('up', 'w').write('1'); input()\n" + AT_USE, stdin=subprocess.PIPE)
    job.wait_for_text("up")
    child.stdin.write(b"late\n"), child.stdin.flush()
    assert (child.wait(), job.starts) == (1, 1)


def test_if_nothing_works_the_image_and_the_older_backup_are_as_before(job, image, index, fight):
    index.add("extra", "1")
    assert image.pinsmith("install", "extra").code == 0
    before = image.tree()
    hopeless = "import asker, base\nbase.helper = lambda: None\nasker.work()"
    result = job.run(hopeless, "--max-restarts", "2")
    assert (result.returncode, image.tree()) == (1, before), result.stderr
    assert job.starts <= 3
    assert (image.pinsmith("undo").code, image.tree()) == (0, fight)


def test_the_users_pin_is_not_overruled(job, image, fight):
    result = job.run(AT_IMPORT, "base==2.1")
    assert (result.returncode, job.starts, image.tree()) == (1, 1, fight)
    assert "base==2.1" in result.stderr.rpartition("No repair was made")[2]


def test_workers_of_the_failed_start_end_before_the_next(job, fight):
    code = (
        "import subprocess\n"
        "worker = subprocess.Popen(['sleep', '100'], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)\n"
        f"open('workers.log', 'a').write(f'{{worker.pid}} ')\n{AT_USE}worker.kill()"
    )
    assert job.run(code).returncode == 0
    assert not is_alive(Path("workers.log").read_text().split()[0])


def test_no_image_changes_under_another_job(job, image, index, fight):
    index.add("extra", "1")
    command = job.command(SERVE, script="other.py")
    command.remove("--fix")
    command[-2:-1] = ["env", "-i", str(image.python)]  # it has no mark among its variables
    job.children.append(subprocess.Popen(command))
    job.wait_for_text("up")
    result = job.run(AT_IMPORT)
    assert (result.returncode, image.tree(), "another job" in result.stderr) == (1, fight, True)
    assert (job.run("", "extra").returncode, image.tree()) == (125, fight)


def test_ranks_repair_once_and_exit_for_the_launcher(job, image, fight):
    def launch():
        ranks = ({**os.environ, "WORLD_SIZE": "3", "RANK": str(n), "MASTER_PORT": "29500"} for n in range(3))
        children = [job.start(AT_IMPORT, script=f"rank{n}.py", env=env) for n, env in enumerate(ranks)]
        return [child.wait() for child in children]

    assert (1 in launch(), job.starts, image.versions()["base"]) == (True, 3, "1.2")
    assert launch() == [0, 0, 0]
    assert (image.pinsmith("undo").code, image.tree()) == (0, fight)


@pytest.mark.parametrize(("given", "imports"), [({}, 1), ({"input": ""}, 2)])
def test_the_jobs_own_start_verifies_the_install_if_it_can_be_repeated(
    job, image, index, tmp_path, given, imports
):
    counter = tmp_path / "imports"
    index.add("app", "1", files={"app.py": f"open({str(counter)!r}, 'a').write('x')", "unused.py": ""})
    assert job.run("import app", "app", **given).returncode == 0
    assert len(counter.read_text()) == imports
