"""Under `run --fix` the command behaves as if pinsmith were not there."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from pinsmith.observer.processes import status_of

COUNT_SIGNALS = """
import os, signal, time
got = []
for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
    signal.signal(number, lambda number, _: got.append(number))
open('pid', 'w').write(str(os.getpid()))
while not got:
    time.sleep(0.01)
time.sleep(0.3)
raise SystemExit(40 + len(got))
"""


def is_alive(process):
    return status_of(int(process), "State")[:1] not in ("", "Z")


def take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def test_bytes_input_and_the_exit_code_are_the_commands_own(job):
    code = (
        "import os, sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); os.write(2, b'\\xfe\\r'); exit(7)"
    )
    data = bytes(range(256)) * 2000
    result = subprocess.run(job.command(code, "-q"), input=data, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr, job.starts) == (7, data, b"\xfe\r", 1)


def test_two_streams_to_one_place_keep_their_order(job):
    code = "import os\nfor n in range(500): os.write(1 + n % 2, b'%d\\n' % n)"
    result = subprocess.run(job.command(code, "-q"), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.stdout.split() == [b"%d" % n for n in range(500)]


def test_half_a_line_arrives_at_once(job):
    child = job.start(
        "import os; os.write(1, b'ask: '); input()", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert child.stdout.read(5) == b"ask: "
    assert (child.communicate(b"yes\n")[0], child.returncode) == (b"", 0)


def test_a_terminal_stays_a_terminal_with_its_size_and_its_ctrl_c(job):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 91, 0, 0))
    code = "import os; print([os.isatty(n) for n in range(3)], os.get_terminal_size().columns, input())"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    child = job.start(code + COUNT_SIGNALS, "-q", preexec_fn=take_the_terminal, **streams)
    os.close(theirs)
    os.write(ours, b"typed\n")
    shown = b""
    while b"] 91 typed" not in shown or not shown.endswith(b"\n"):
        shown += os.read(ours, 4096)
    assert shown.endswith(b"[True, True, True] 91 typed\r\n")
    job.wait_for_text("pid")
    os.write(ours, b"\x03")
    assert child.wait() == 41


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_command_exactly_once(job, send, number):
    child = job.start(COUNT_SIGNALS)
    job.wait_for_text("pid")
    send(child.pid, number)
    assert (child.wait(), job.starts) == (41, 1)


def test_a_command_that_dies_of_a_signal_ends_pinsmith_alike(job):
    assert job.run("import os; os.kill(os.getpid(), 9)").returncode == -9


def test_a_reader_that_leaves_gives_the_command_its_broken_pipe(job):
    code = "import os, signal; signal.signal(13, signal.SIG_DFL)\nwhile True: os.write(1, b'y' * 999)"
    child = job.start(code, stdout=subprocess.PIPE)
    child.stdout.read(10)
    child.stdout.close()
    assert child.wait() == -signal.SIGPIPE


def test_memory_stays_flat_over_much_output(job):
    code = (
        "import os\nfor _ in range(400): os.write(1, bytes(1 << 20))\nopen('done', 'w').write('1'); input()"
    )
    child = job.start(code, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    job.wait_for_text("done")
    assert int(status_of(child.pid, "VmHWM").split()[0]) < 100_000


def test_the_command_does_not_outlive_pinsmith_but_what_it_detached_does(job):
    code = (
        "import os, subprocess, time\n"
        "worker = subprocess.Popen(['sleep', '100'])\n"
        "daemon = subprocess.Popen(['sleep', '100'], start_new_session=True)\n"
        "open('pids', 'w').write(f'{os.getpid()} {worker.pid} {daemon.pid}'); time.sleep(100)"
    )
    child = job.start(code)
    command, worker, daemon = job.wait_for_text("pids").split()
    try:
        child.kill()
        job.wait_until(lambda: not is_alive(command) and not is_alive(worker))
        assert is_alive(daemon)
    finally:
        with suppress(OSError):
            os.kill(int(daemon), signal.SIGKILL)


def test_a_background_process_can_still_print_after_pinsmith_has_gone(job):
    later = "while [ ! -e go ]; do sleep 0.02; done; echo later"
    with open("log", "w") as log:
        child = job.start(f"import subprocess; subprocess.Popen(['sh', '-c', {later!r}])", stdout=log)
    assert child.wait() == 0
    Path("go").touch()
    assert job.wait_for_text("log") == "later\n"


def test_a_command_that_does_not_exist_gives_127(image):
    assert image.pinsmith("run", "--fix", "--", "no-such-program").code == 127
