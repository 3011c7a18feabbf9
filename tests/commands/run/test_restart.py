"""A restart repeats one stage, and leaves the world as one clean run would have."""

import os
import random
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.images import PINSMITH

AT_USE = "import asker\nasker.work()\n"


def run_fix(image, *command, flags=(), **more):
    line = [*PINSMITH, "run", "--fix", "--python", str(image.python), *flags, "--", *command]
    return subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, **more)


def test_only_the_failed_stage_starts_again_with_its_first_folder_variables_and_input(image, fight, write):
    write("sub/input", "line\n")
    write(
        "sub/job.py",
        "import os, sys\n"
        "class Lock:\n"
        "    def __del__(self, note=open('../ends.log', 'a', buffering=1).write): note('end\\n')\n"
        "lock = Lock()\n"
        "state = (os.path.basename(os.getcwd()), os.environ.pop('A'), input(), os.umask(0o77))\n"
        f"os.chdir('/')\nsys.stdout = os.fdopen(1, 'w', 1)\n{AT_USE}print(*state)",
    )
    script = (
        "python -c 'import absent' 2>/dev/null || echo probed >> once; umask 22; cd sub\n"
        "A=a PYTHONPATH=own python job.py < input; echo code $?"
    )
    result = run_fix(image, "sh", "-c", script)
    assert result.stdout == "sub a line 18\ncode 0\n", result.stderr
    assert (Path("once").read_text(), Path("ends.log").read_text()) == ("probed\n", "end\nend\n")
    assert not list(image.site.glob("*observer*"))


def test_a_launcher_starts_again_with_its_workers(image, fight, write):
    write("worker.py", AT_USE + "print('worked')")
    write("launch.py", "import subprocess, sys\nsubprocess.run([sys.executable, 'worker.py'], check=True)")
    result = run_fix(image, "python", "-I", "launch.py")
    assert (result.returncode, result.stdout, image.versions()["base"]) == (0, "worked\n", "1.2"), (
        result.stderr
    )


def test_restart_always_repeats_a_job_that_changed_a_file(image, fight, write):
    write("rows", "")
    write("job.py", "print(1, file=open('rows', 'a'), flush=True)\n" + AT_USE)
    result = run_fix(image, "python", "job.py", flags=("--restart", "always"))
    assert (result.returncode, Path("rows").read_text()) == (0, "1\n1\n"), result.stderr


@pytest.mark.parametrize(
    "second_start",
    ["os.abort()", "sys.exit(0)", "raise KeyError('early')", "os.kill(0, signal.SIGINT); time.sleep(60)"],
)
def test_a_start_that_does_not_get_past_the_line_keeps_and_saves_nothing(job, image, fight, second_start):
    code = (
        "import os, signal, sys, time\n"
        f"if open('starts.log').read() != 'x\\n':\n    {second_start}\n"
        f"print('half', file=open('result', 'w'), flush=True)\n{AT_USE}"
    )
    job.start(code, "--save", "--max-restarts", "1").wait()
    assert (Path("result").read_text(), Path("requirements.txt").exists()) == ("half\n", False)
    assert image.versions()["base"] != "1.2"


def test_a_warning_at_an_import_names_the_jobs_line_in_a_restart_too(job, image, fight):
    image.add("noisy", "1", files={"noisy.py": "import warnings\nwarnings.warn('old', stacklevel=2)"})
    result = job.run("import noisy\nimport asker.early")
    assert (result.returncode, result.stderr.count("job.py:2: UserWarning: old")) == (0, 2), result.stderr


def test_a_line_that_never_ends_is_proven_by_the_line_below_it(job, image, fight):
    source = "import base, time\ndef serve():\n    base.helper(old=1)\n    time.sleep(100)\n"
    (image.site / "asker" / "__init__.py").write_text(source)
    child = job.start("import asker\nasker.serve()", "--save")
    assert "base<=1.2" in job.wait_for_text("requirements.txt") and child.poll() is None


def test_a_fight_that_the_job_survives_is_told_while_it_runs_and_changes_nothing(job, image, fight):
    code = (
        "import asker, logging, sys\n"
        "for _ in range(3):\n    try: asker.work()\n    except Exception: logging.exception('handler')\n"
        "sys.stdin.read(); sys.exit(3)"
    )
    with open("output", "w") as output:
        child = job.start(code, stdin=subprocess.PIPE, stderr=output)
    job.wait_until(lambda: "base<=1.2" in Path("output").read_text())
    child.stdin.close()
    assert (child.wait(), job.starts, image.tree()) == (3, 1, fight)
    assert Path("output").read_text().count("went on after a version fight") == 1


def test_a_crash_and_a_warning_about_versions_name_their_package(job, image):
    source = (
        "import ctypes, warnings\nwarnings.warn('This file was saved with version 2.0')\nctypes.string_at(0)"
    )
    image.add("loader", "1.0", files={"loader/__init__.py": source})
    result = job.run("import loader")
    assert "crashed in loader 1.0" in result.stderr and "loader 1.0 warns" in result.stderr
    assert result.returncode == -11


def test_a_crash_outside_any_package_names_only_installed_packages_as_suspects(job, image):
    image.add("fast-reader", "1.0", files={"reader/__init__.py": ""})
    code = (  # Python takes each name in `sys.modules` that leads to a compiled module
        "import ctypes, sys\n"
        "sys.modules['reader._core'] = sys.modules['_cyutility'] = sys.modules['_ctypes']\n"
        "ctypes.string_at(0)"
    )
    said = " ".join(job.run(code).stderr.rpartition("pinsmith: Python crashed")[2].split())
    assert said.startswith(", with compiled code of fast-reader loaded.")


def test_a_config_of_a_newer_major_release_is_told_once(image, write):
    source = "def from_pretrained(folder):\n    open(folder + '/config.json').close()"
    image.add("transformers", "4.57.6", files={"transformers/__init__.py": source})
    write("tuned/config.json", '{"transformers_version": "5.2.0"}')
    write("job.py", "import transformers\ntransformers.from_pretrained('tuned')")
    result = run_fix(image, "python", "job.py", flags=["--no-rules", "--no-verify"])
    assert (result.returncode, " ".join(result.stderr.split()).count("was saved by transformers 5.2.0")) == (
        0,
        1,
    )


EFFECTS = [
    "print('row', file=open('new.csv', 'a'), flush=True)",
    "os.makedirs('out/deep'); open('out/deep/args', 'x').close()",
    "tempfile.mkstemp(); print('step', file=open('train.log', 'a'))",
    'subprocess.run([sys.executable, \'-c\', \'open("by-child", "a").write("x")\'])',
    "db = sqlite3.connect('new.db'); db.execute('create table t(x)'); db.close()",
    "subprocess.run(['uname'], capture_output=True)",
    "print('row', file=open('ledger', 'a'), flush=True)",
    "os.remove(sorted(glob.glob('inbox/*'))[0])",
    "os.rename(sorted(glob.glob('inbox/*'))[0], 'done')",
    "socket.create_connection(('127.0.0.1', int(sys.argv[1]))).close()",
    "os.system('echo x >> by-shell')",
    "libc = ctypes.CDLL(None); libc.write(libc.open(b'ledger', os.O_WRONLY | os.O_APPEND), b'x', 1)",
    "print('result', flush=True)",
]
HARMLESS = 6  # how many of the first allow a restart


@pytest.mark.parametrize("seed", range(int(os.environ.get("PINSMITH_TEST_JOBS", 6))))
def test_a_random_job_leaves_the_world_as_one_clean_run_or_one_failed_start(image, fight, tmp_path, seed):
    chance = random.Random(seed)
    lines = chance.sample(EFFECTS[:HARMLESS], 3) + chance.sample(EFFECTS[HARMLESS:], chance.randint(0, 2))
    chance.shuffle(lines)
    place = chance.randint(0, len(lines))

    def world_after(name, middle, *front):
        folder = tmp_path / name
        (folder / "inbox").mkdir(parents=True)
        for path in ("ledger", "inbox/1", "inbox/2", "inbox/3", "inbox/4"):
            (folder / path).write_text(path)
        imports = "import ctypes, glob, os, socket, sqlite3, subprocess, sys, tempfile"
        (tmp_path / "job.py").write_text("\n".join([imports, *lines[:place], middle, *lines[place:]]))
        with socket.create_server(("127.0.0.1", 0)) as service, open(folder / "stdout", "w") as stdout:
            command = [*front, image.python, "../job.py", str(service.getsockname()[1])]
            code = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout).returncode
            calls = count_connections(service)
        files = {
            str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()
        }
        users = {
            path: data for path, data in files.items() if not path.startswith((".pinsmith", "train.log"))
        }
        return code, calls, users

    clean, failed = world_after("clean", "pass"), world_after("failed", AT_USE)
    got = world_after("fixed", AT_USE, *PINSMITH, "run", "--fix", "--python", image.python, "--")
    assert got == (clean if set(lines[:place]) <= set(EFFECTS[:HARMLESS]) else failed)


def count_connections(service):
    service.setblocking(False)
    for count in range(100):
        try:
            service.accept()[0].close()
        except BlockingIOError:
            return count
    raise AssertionError("too many connections")


def test_stages_that_fail_side_by_side_share_one_repair(image, fight, write):
    write("job.py", AT_USE + "print('worked')")
    result = run_fix(image, "sh", "-c", "python job.py & python job.py; wait")
    assert (result.stdout, result.stderr.count("The repair stays")) == ("worked\nworked\n", 1), result.stderr


def test_a_child_whose_exit_code_is_dropped_is_told_and_a_probe_is_not(job, image, fight, write):
    write("app.py", AT_USE)
    code = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import asker.early'])\n"
    result = job.run(code + "subprocess.run([sys.executable, 'app.py'])")
    assert (result.returncode, image.tree()) == (0, fight)
    assert result.stderr.count("went on after") == 1 and "fight: asker 1.0 calls helper" in result.stderr


@pytest.mark.parametrize(
    ("in_second_start", "call"),
    [
        ("1 / 0", "try: asker.work()\nexcept ZeroDivisionError: pass"),
        ("1 / 0", "try: asker.work()\nexcept ZeroDivisionError: print(undefined)"),
        ("os.kill(os.getpid(), 15)", "signal.signal(15, lambda *_: sys.exit(0))\nasker.work()"),
        ("1 / item", "for item in (1, 0):\n    if item and is_first: continue\n    asker.work()"),
    ],
    ids=["swallowed", "fails in the handler", "stopped", "a later item"],
)
def test_a_line_that_is_reached_but_fails_proves_nothing(job, image, fight, in_second_start, call):
    code = (
        "import asker, base, os, signal, sys\nis_first = open('starts.log').read() == 'x\\n'\n"
        f"if not is_first: base.helper = lambda old: {in_second_start}\n{call}"
    )
    result = job.run(code, "--save", "--max-restarts", "1")
    assert "did not complete with base 1.2" in result.stderr and not Path("requirements.txt").exists()


def test_a_native_write_at_shutdown_forbids_the_restart(job, fight, write):
    write("rows", "old")
    code = (
        "import ctypes\nlibc = ctypes.CDLL(None)\nlibc.fopen.restype = ctypes.c_void_p\n"
        f"libc.fputs(b' new', ctypes.c_void_p(libc.fopen(b'rows', b'a')))\n{AT_USE}"
    )
    assert (job.run(code).returncode, job.starts, Path("rows").read_text()) == (1, 1, "old new")
