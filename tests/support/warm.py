"""Run pinsmith in a new process that is forked from one which has done the imports.

Most of a short command's time is Python's start and its imports. A test of the start itself, or of how the
streams and signals are connected, uses `PINSMITH` for a process of its own.
"""

import gc
import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from functools import cache

_READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_")  # variables that a running Python cannot take in
_STAND_ALONE = ("__main__", "child", "collector", "sitecustomize")  # modules that run as scripts
_in_use = threading.Lock()


def _start_variables(env):
    return tuple(sorted(pair for pair in env.items() if pair[0].startswith(_READ_AT_START)))


@cache
def _server():
    command = [sys.executable, __file__]
    child = subprocess.Popen(command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return child, _start_variables(os.environ)


def prepare():
    """Start the server, before a test has changed any variable that Python reads."""
    _server()


def run(arguments, env):
    """The exit code and both outputs. None if this command needs a process of its own."""
    server, start_variables = _server()
    if _start_variables(env) != start_variables or not _in_use.acquire(blocking=False):
        return None
    with ExitStack() as stack:
        stack.callback(_in_use.release)
        outputs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2)]
        paths = [f"/proc/{os.getpid()}/fd/{output.fileno()}" for output in outputs]
        umask = os.umask(0)
        os.umask(umask)
        print(json.dumps([arguments, env, os.getcwd(), umask, paths]), file=server.stdin, flush=True)
        return int(server.stdout.readline()), *(output.read() for output in outputs)


def _load():
    import pinsmith

    for module in pkgutil.walk_packages(pinsmith.__path__, "pinsmith."):
        if not module.name.endswith(_STAND_ALONE):
            importlib.import_module(module.name)
    from pinsmith.knowledge import goal, profiles

    for name in ("tomllib" if sys.version_info >= (3, 11) else "tomli", "netrc", "encodings.idna", "uv"):
        importlib.import_module(name)
    profiles.shipped()
    goal.load_knowledge()
    gc.freeze()


def _become(arguments, env, folder, umask, paths):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(paths, 1):
        opened = os.open(path, os.O_WRONLY | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    from pinsmith.cli.main import main

    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    del sys.path[0]
    _load()
    for line in sys.stdin:
        process = os.fork()
        if not process:
            _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), flush=True)
