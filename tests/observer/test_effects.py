"""Which deeds of a failed start allow a second one."""

import os
import socket
from pathlib import Path

import pytest

from pinsmith.commands.run.restart import CannotSetAside, SetAside
from pinsmith.observer.streams import StreamWatch

IMPORTS = "import ctypes, logging, multiprocessing, os, shutil, socket, sqlite3, subprocess, sys, tempfile\n"
# As torch.save does: no audit event tells of it.
NATIVE = """
def write_natively(path):
    libc = ctypes.CDLL(None)
    libc.write(libc.creat(os.fsencode(path), 0o644), b'x', 1)
"""


@pytest.fixture
def after(observe, tmp_path):
    """Call it with what the job does before it fails."""
    for path in ("data.csv", "inbox/1.txt", "train.log", "../volume/model.bin"):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text("old\n")
    Path("empty.lock").touch()
    Path("linked").symlink_to(tmp_path / "volume")
    return lambda code, *more: observe(f"{IMPORTS}{NATIVE}{code}\nraise ImportError('x')", *more)


@pytest.mark.parametrize(
    ("code", "new"),
    [
        ("open('data.csv').read(); open('data.csv', 'a'); open('empty.lock', 'w')", []),
        ("os.makedirs('inbox', exist_ok=True); open('/dev/null', 'w').write('x')", []),
        ("print(1, file=open('train.log', 'a'))", []),
        ("logging.basicConfig(filename='inbox/1.txt'); logging.error('x')", []),
        ("os.rename(tempfile.mkstemp(dir='.')[1], 'shard')", ["shard"]),
        ("os.makedirs('wandb/run'); open('wandb/run/config', 'w')", []),
        ("home = os.path.expanduser('~/.cache/x'); os.makedirs(home); write_natively(home + '/a.pt')", []),
        ("write_natively(tempfile.mkdtemp() + '/model.pt')", []),
        ("os.mkdir('work'); open('work/a', 'w'); shutil.rmtree('work')", []),
        (
            "subprocess.run('echo a | grep b 2>/dev/null', shell=True); subprocess.run(['uname'], stdout=-3)",
            [],
        ),
        ("try: subprocess.run(['no-such-tool'])\nexcept OSError: pass", []),
        (
            "server = socket.create_server(('127.0.0.1', 0))\n"
            "socket.create_connection(server.getsockname()); server.accept()",
            [],
        ),
        ("subprocess.Popen(['sleep', '9']).kill()", []),
        ("open('out.csv', 'w').write('x')", ["out.csv"]),
        ("os.makedirs('out/a'); open('out/a/args.json', 'w')", ["out"]),
        ("open('draft', 'w'); os.rename('draft', 'inbox/2.txt')", ["inbox/2.txt"]),
        ("db = sqlite3.connect('new.db'); db.execute('create table t(x)')", ["new.db"]),
        ("subprocess.run([sys.executable, '-c', 'open(\"child\", \"w\")'])", ["child"]),
        (
            "p = multiprocessing.get_context('fork').Process(target=open, args=('w', 'w'))\n"
            "p.start(); p.join()",
            ["w"],
        ),
    ],
)
def test_these_allow_a_restart(after, code, new):
    seen = after(code)
    assert (seen.obstacle, seen.new) == (None, new)


@pytest.mark.parametrize(
    ("code", "obstacle"),
    [
        ("open('data.csv', 'w')", "changed data.csv"),
        ("print(1, file=open('data.csv', 'a'), flush=True)", "changed data.csv"),
        ("open('new', 'w'); os.replace('new', 'data.csv')", "changed data.csv"),
        ("os.remove('data.csv'); open('data.csv', 'w')", "removed data.csv"),
        ("shutil.rmtree('inbox')", "removed inbox/1.txt"),
        ("shutil.move('inbox/1.txt', 'done')", "moved inbox/1.txt"),
        ("open('train.log').read(); open('train.log', 'w')", "read train.log, and wrote it anew"),
        ("logging.basicConfig(filename='data.csv'); logging.error('x')", "changed data.csv"),
        ("os.setsid()", "session"),
        ("os.remove('train.log')", "removed train.log"),
        ("os.chdir('inbox'); os.truncate('1.txt', 0)", "changed inbox/1.txt"),
        ("subprocess.run([sys.executable, '-c', 'import os; os.remove(\"data.csv\")'])", "removed data.csv"),
        ("open('checkpoint.pth.tar', 'w')", "checkpoint"),
        ("os.makedirs('wandb/run'); write_natively('wandb/run/best.ckpt')", "checkpoint"),
        ("write_natively('rows.parquet')", "rows.parquet changed"),
        ("os.mkdir('out'); write_natively('out/rows.parquet')", "out/rows.parquet changed"),
        ("write_natively('linked/model.bin')", "volume/model.bin changed"),
        ("ctypes.CDLL(None).unlink(b'inbox/1.txt')", "inbox changed"),
        ("os.system('touch x')", "ran touch"),
        ("os.system('echo a > x')", "ran sh"),
        ("subprocess.run([sys.executable, '-I', '-c', 'pass'])", "ran python"),
        ("os.mkfifo('fifo'); os.open('fifo', os.O_RDONLY | os.O_NONBLOCK)", "pipe"),
        ("print('header', flush=True)", "wrote a result"),
        ("os.kill(os.getppid(), 28)", "sent a signal"),
        ("os.dup2(2, 1)", "replaced its standard output"),
        ("sys.modules['psycopg2'] = sys", "psycopg2"),
    ],
)
def test_these_forbid_a_restart(after, code, obstacle):
    assert obstacle in after(code).obstacle


def test_native_code_is_found_in_a_folder_that_only_a_variable_of_the_job_names(after, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    code = f"config = {{'train': {{'out': {str(tmp_path)!r} + chr(47) + 'elsewhere'}}}}\n"
    assert "checkpoint" in after(code + "write_natively(config['train']['out'] + '/a.pt')").obstacle


def test_a_service_on_this_machine_forbids_a_restart_unless_it_refused(after, dead_url):
    connect = "socket.socket().connect_ex(('127.0.0.1', {}))"
    with socket.create_server(("127.0.0.1", 0)) as service:
        assert "reached a service" in after(connect.format(service.getsockname()[1])).obstacle
    assert after(connect.format(dead_url.split(":")[2].split("/")[0])).obstacle is None


@pytest.mark.parametrize(
    ("host", "obstacle"),
    [
        ("cdn.huggingface.co", None),
        ("api.github.com", "it reached api.github.com"),
        ("nothf.co", "it reached nothf.co"),
    ],
)
def test_only_hosts_of_the_table_may_be_reached(after, host, obstacle):
    # The events are raised by hand, so nothing is sent.
    code = f"sys.audit('socket.getaddrinfo', {host!r}, 443, 0, 0, 0)\n"
    code += "sys.audit('socket.connect', socket.socket(), ('192.0.2.1', 443))"
    assert after(code).obstacle == obstacle


def test_a_request_from_outside_the_stage_forbids_a_restart(after):
    Path("call.sh").write_text("python job.py & while [ ! -e ../port ]; do sleep 0.02; done\n")
    with open("call.sh", "a") as script:
        script.write(
            'python -c "import socket as s\n'
            "s.create_connection(('127.0.0.1', int(open('../port').read())))\"\nwait"
        )
    code = "server = socket.create_server(('127.0.0.1', 0))\n"
    code += "print(server.getsockname()[1], file=open('../draft', 'w'), flush=True)\n"
    code += "os.rename('../draft', '../port')\n"
    assert after(code + "server.accept()", ("sh", "call.sh")).obstacle == "it served a request"


@pytest.mark.parametrize(
    ("line", "code", "obstacle"),
    [
        ("python job.py | cat", "pass", None),
        ("python job.py | cat", "os.write(1, b'row')", "it wrote a result to its standard output"),
        ("x=$(python job.py)", "print(1, flush=True)", "it wrote a result to its standard output"),
        ("python job.py 2>&1 | tee both.txt", "print(1, flush=True)", None),
        ("python job.py 2>&1 | cat | tee both.txt", "print(1, flush=True)", None),
        ("python job.py > both.txt 2>&1", "print(1, flush=True)", None),
        ("python job.py > /dev/null", "print(1, flush=True)", None),
        ("python job.py < data.csv", "input()", None),
        ("echo a | python job.py", "pass", None),
        ("echo a | python job.py", "input()", "it read piped input, which a second start would not get"),
        ("python job.py 3> rows", "os.write(3, b'x')", "it wrote a result to its descriptor 3"),
        ("python - < job.py", "pass", "its program came from standard input"),
        (
            "RANK=1 WORLD_SIZE=2 python job.py",
            "pass",
            "it is one rank of many, which only its launcher can start again",
        ),
    ],
)
def test_streams(after, line, code, obstacle):
    assert after(code, ("sh", "-c", line)).obstacle == obstacle


@pytest.mark.parametrize(
    ("line", "stream"), [("python job.py | cat", "output"), ("echo a | python job.py", "input")]
)
def test_a_pipe_that_cannot_be_watched_is_not_said_to_have_been_used(after, monkeypatch, line, stream):
    monkeypatch.setattr(StreamWatch, "_watch", lambda *_: None)
    obstacle = after("pass", ("sh", "-c", line)).obstacle
    assert obstacle == f"its standard {stream} is a pipe that cannot be watched, so it may have been used"


def test_a_file_of_another_process_in_a_new_folder_is_never_moved(after):
    line = "python job.py & while [ ! -d out ]; do sleep 0.02; done; echo x > out/other; wait"
    code = "os.mkdir('out')\nwhile not os.path.exists('out/other'): pass"
    assert "out/other changed" in after(code, ("sh", "-c", line)).obstacle


def test_an_earlier_stage_does_not_count(after):
    seen = after("pass", ("sh", "-c", "python -c \"open('data.csv', 'w')\" && python job.py"))
    assert (seen.obstacle, len(seen.stages)) == (None, 2)


def test_the_job_sees_no_module_path_thread_or_low_descriptor_of_the_observer(observe, tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("IS_THE_IMAGES = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "own"))
    for name in ("json", "signal", "socket", "typing", "ast", "re", "threading"):
        Path(f"{name}.py").write_text("IS_THE_USERS = True")
    code = """
        import os, sys, sitecustomize, json, signal, socket, typing, ast, re, threading
        assert sitecustomize.IS_THE_IMAGES and type('A', (), {'quit': sys.exit})().quit is sys.exit
        assert all(module.IS_THE_USERS for module in (json, signal, socket, typing, ast, re, threading))
        assert not [name for name in (*sys.modules, *sys.path) if '/boot' in name or '_pinsmith' in name]
        assert len(os.listdir('/proc/self/task')) == 1 and os.open('.', 0) == 3
    """
    assert observe(code).code == 0


def test_a_fault_in_the_observer_does_not_stop_the_job_but_forbids_a_restart(after):
    seen = after("sys.audit('os.rename', None); open('made', 'w')")
    assert (os.path.exists("made"), seen.obstacle) == (True, "not all that it did could be observed")


def test_a_file_that_comes_into_a_new_folder_during_the_search_stops_the_move(after):
    stage = after("os.mkdir('out'); open('out/own', 'w')").stages[0]
    Path("out/other").touch()
    with pytest.raises(CannotSetAside, match="out/other"):
        SetAside(stage).move()
    assert sorted(os.listdir("out")) == ["other", "own"]


def test_a_volume_that_a_cache_variable_names_is_a_cache_only_for_libraries(
    after, image, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "volume"))
    image.add("hub", "1", files={"hub.py": "def fetch(): open('linked/model.bin', 'w')"})
    assert after("import hub; hub.fetch()").obstacle is None
    assert "removed" in after("os.remove('linked/model.bin')").obstacle
