"""Whatever happens to its streams, pinsmith does its work and exits with a documented code."""

import os
import subprocess
import sys

import pytest

from tests.support.images import PINSMITH, Result, pinsmith, run

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
BOTH = [">/dev/full 2>/dev/full", "<&- >&- 2>&-"]


def redirected(redirect, *words):
    done = run("sh", "-c", f'exec "$@" {redirect}', "sh", *PINSMITH, *words)
    assert "Traceback" not in done.err and "Exception ignored" not in done.err, done.err
    return done


def into_a_closed_pipe(*words, stream="stdout"):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    done = subprocess.run([*PINSMITH, *map(str, words)], stdin=subprocess.DEVNULL, text=True, **streams)
    os.close(writer)
    return Result(done.returncode, done.stdout or "", done.stderr or "")


@pytest.mark.parametrize("redirect", [">/dev/full", ">&-"])
@pytest.mark.parametrize("words", ["--version", "check --help", "profiles", "check --json --from empty"])
def test_a_result_that_cannot_be_written_is_exit_3(redirect, words):
    done = redirected(redirect, *words.split())
    assert done.code == 3 and "cannot write to standard output" in done.err


@pytest.mark.parametrize("redirect", BOTH)
def test_check_keeps_its_verdict_and_a_refusal_its_code(redirect, image):
    assert redirected(redirect, "check", "--python", image.python).code == 0
    image.add("trl", "1", ["absent"])
    assert redirected(redirect, "check", "--python", image.python).code == 1
    assert redirected(redirect, "check", "--no-such-flag", "--json").code == 2


@pytest.mark.parametrize("redirect", BOTH)
def test_install_and_undo_finish(redirect, image, index):
    image.add("aa", "1"), index.add("aa", "2")
    assert redirected(redirect, "install", "--python", image.python, "aa==2").code == 0
    assert image.versions() == {"aa": "2"}
    assert redirected(redirect, "undo", "--python", image.python).code == 0
    assert image.versions() == {"aa": "1"}


@pytest.mark.parametrize("redirect", [*BOTH, "2>&-"])
def test_run_repairs_and_starts_its_command(redirect, image, index):
    index.add("aa", "1")
    command = ("--", "python", "-c", "import aa, os; os._exit(7)")
    done = redirected(redirect, "run", "--python", image.python, "--install", "aa", *command)
    assert (done.code, done.out) == (7, "")


def test_a_reader_that_has_left_stops_nothing(image, index):
    index.add("aa", "1")
    assert into_a_closed_pipe("install", "--python", image.python, "aa").code == 0
    assert image.versions() == {"aa": "1"}
    gate = ("run", "--python", image.python, "--")
    assert into_a_closed_pipe(*gate, "echo", "started", stream="stderr").out == "started\n"
    assert into_a_closed_pipe(*gate, "no-such-program", stream="stderr").code == 127
    assert into_a_closed_pipe("profiles") == Result(141, "", "")


def test_explain_refuses_a_closed_standard_input():
    done = redirected("<&-", "explain", "--from", "empty")
    assert done.code == 2 and "standard input" in done.err


def test_require_installs_though_its_callers_stream_is_full(image, index):
    index.add("aa", "1")
    code = f"import os, pinsmith; pinsmith.require(None, ['aa'], install=True, python='{image.python}')"
    done = run("sh", "-c", 'exec "$@" 2>/dev/full', "sh", sys.executable, "-c", f"{code}; os._exit(7)")
    assert (done.code, image.versions()) == (7, {"aa": "1"})


def test_an_ascii_stream_gets_escapes_in_prose_and_exact_bytes_in_a_script(image, write):
    profile = write("p.toml", 'format = 1\n[env]\nCITY = "Zürich"\n')
    env = {"PYTHONIOENCODING": "ascii"}
    checked = image.pinsmith("check", "--profile", profile, env=env)
    assert checked.code == 0 and "Z\\xfcrich" in checked.out
    printed = pinsmith("env", "--python", image.python, "--profile", profile, env=env, encoding="utf-8")
    assert printed.out == "export CITY='Zürich'\n"
