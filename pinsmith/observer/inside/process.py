"""Follow one Python process of the job, from its start to its end.

A *stage* is a Python process that no other Python process of the job started, with all that it starts.

1. Note the start. The first process of a stage waits until pinsmith watches its pipes.
2. Note its effects, each exception that it shows, and its warnings.
3. Note its exit code, and the exception that led to it.
4. If it is the first of a stage and has failed, ask pinsmith whether it may be started again.
   `Repairer._meet_failure` answers.
5. If so, let Python shut down as usual. At the last moment, become `channel.py`, which starts it again.
"""

from __future__ import annotations

import _thread
import atexit
import faulthandler
import gc
import os
import sys
import time
from posix import execve

from . import exceptions
from .channel import WARNING_SIGNALS, Channel, signal
from .effects import Effects
from .line_watch import LineWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

_FOLDER, _SECONDS, _STAGE = "PINSMITH_OBSERVER", "_PINSMITH_OBSERVER_SECONDS", "_PINSMITH_STAGE"
_MOST_SHOWN = 100  # different exceptions and warnings; a server may show the same one all day
_CRASH_DESCRIPTOR = 250  # far from those that the job will open
_LONGEST_ARGUMENT = 100_000  # Linux refuses one of 128 kB


def start() -> None:
    """Called once, as the interpreter starts."""
    if os.access(os.environ[_FOLDER] + "/notes", os.W_OK):
        _Process(os.environ[_FOLDER]).begin()


class _Process:
    def __init__(self, folder: str) -> None:
        self._channel = Channel(folder, _new_id())
        self._first, self._first_env = _first_state(), dict(os.environ)
        self._identity = _identity()
        self._stage = _stage_of_parent() or self._channel.process
        self._first_pid = int(self._stage.partition("-")[0])
        self._effects = Effects(self._channel, float(os.environ[_SECONDS]), self._first_pid)
        self._busy: set[int] = set()  # the threads that are in the observer, whose own deeds do not count
        self._shown: set[object] = set()
        self._main_thread = _thread.get_ident()
        self._code = 0
        self._failure: list[dict[str, Any]] = []
        self._paths: list[str] = []
        self._last_line: tuple[str, int] | None = None
        self._waiter: list[str] = []  # its command line, once a restart is coming

    def begin(self) -> None:
        """Step 1."""
        self._note_start(is_fork=False)
        os.environ[_STAGE] = self._stage
        if self._stage == self._channel.process:
            self._channel.ask("begin")
        self._watch_exit_code()
        _StandIn(os, "_exit", lambda *code: self._safely(self._on_sudden_exit, *code))
        self._watch_threads()
        self._watch_warnings()
        self._watch_crashes()
        os.register_at_fork(after_in_child=lambda: self._safely(self._begin_fork))
        atexit.register(self._safely, self._end)  # the first to register is the last to run
        self._start_proof()
        self._add_audit_hook()

    def _note_start(self, is_fork: bool) -> None:
        paths = {name: value for name, value in os.environ.items() if value.startswith(("/", "~", "."))}
        facts = {"stage": self._stage, "prefix": sys.prefix, "variables": paths, "is_fork": is_fork}
        self._channel.note("start", {**self._first, **facts, "reads_program": sys.argv[0] in ("", "-")})

    def _begin_fork(self) -> None:
        self._channel.process = _new_id()
        self._note_start(is_fork=True)

    def _start_proof(self) -> None:
        path = f"{self._channel.folder}/prove.{self._first_pid}"
        if os.path.exists(path):
            with open(path, encoding="ascii") as file:
                LineWatch(self._channel, *eval(file.read(), {}))

    def _safely(self, work: Callable[..., None], *arguments: Any) -> None:
        """A fault in the observer never reaches the job. pinsmith is told, and restarts nothing."""
        thread = _thread.get_ident()
        if thread in self._busy:
            return
        self._busy.add(thread)
        try:
            work(*arguments)
        except Exception as error:
            self._channel.confess()
            if exceptions.is_from_signal_handler(error):
                raise
        finally:
            self._busy.discard(thread)

    def _add_audit_hook(self) -> None:
        """Step 2. Python calls the hook for every `id()`, so its first lines must be quick."""
        effects, safely, monotonic = self._effects, self._safely, time.monotonic
        handlers = effects.handlers
        events = {*handlers, "object.__getattr__", "sys.excepthook", "cpython.PyInterpreterState_Clear"}

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in events:
                return
            if event == "object.__getattr__":
                if arguments[1] == "tb_frame":  # whoever formats a traceback reads this
                    safely(self._on_traceback, arguments[0])
            elif event == "sys.excepthook":
                safely(self._on_uncaught, arguments[2], sys._getframe().f_back)
            elif event in handlers:
                if monotonic() < effects.deadline:
                    safely(handlers[event], *arguments)
            elif self._waiter:
                effects.deadline = 0
                execve(self._waiter[0], self._waiter, self._first_env)  # step 5

        sys.addaudithook(hook)

    def _on_traceback(self, traceback: TracebackType) -> None:
        """The exception is the one being handled, or an argument of the code that formats it."""
        candidates: list[Any] = [sys.exc_info()[1]]
        frame: FrameType | None = sys._getframe(3)
        if frame is traceback.tb_frame:
            return  # code that looks at its own frame, as the module `types` does
        while frame and frame.f_globals.get("__name__") == "traceback":
            candidates += frame.f_locals.values()
            frame = frame.f_back
        for error in candidates:
            if issubclass(type(error), Exception) and error.__traceback__ is traceback:
                self._show(error)
                return

    def _show(self, error: BaseException) -> None:
        if self._is_new((type(error).__name__, str(error)[:200])):
            self._channel.note("shown", exceptions.describe(error), time.time())
            self._channel.ring()

    def _is_new(self, key: object) -> bool:
        if key in self._shown or len(self._shown) >= _MOST_SHOWN:
            return False
        self._shown.add(key)
        return True

    def _on_uncaught(self, error: BaseException, caller: FrameType | None) -> None:
        if caller or hasattr(sys, "ps1"):  # native code prints it, or the prompt does, and Python goes on
            self._show(error)
        elif isinstance(error, KeyboardInterrupt):
            self._code = -signal.SIGINT
        else:
            self._code = 1
            self._note_failure(error)

    def _on_exit(self, error: SystemExit, code: object) -> None:
        self._code = code % 256 if isinstance(code, int) else int(code is not None)
        if self._code and not self._failure:
            self._note_failure(error)

    def _note_failure(self, error: BaseException) -> None:
        self._failure = exceptions.describe(error)
        self._paths = exceptions.paths_in(error)
        self._last_line = exceptions.last_line_of(error) or self._last_line

    def _watch_exit_code(self) -> None:
        """Python has no event for an exit. But it reads `code` of the SystemExit that ends it.

        A wrapper around `sys.exit` alone would miss `raise SystemExit`.
        """
        attributes = gc.get_referents(vars(SystemExit))[0]
        real = attributes["code"]

        def read_code(error: SystemExit) -> object:
            code = real.__get__(error)
            if sys._getframe().f_back is None:  # Python itself asks
                self._safely(self._on_exit, error, code)
            return code

        attributes["code"] = property(read_code, real.__set__, real.__delete__)
        if sys.version_info < (3, 12):
            _StandIn(sys, "exit", self._on_call_of_exit)

    def _on_call_of_exit(self, *_: object) -> None:
        """Before Python 3.12, the SystemExit that ends a process has no traceback."""
        caller = sys._getframe(1).f_back
        self._last_line = (caller.f_code.co_filename, caller.f_lineno) if caller else None

    def _on_sudden_exit(self, code: int) -> None:
        """`os._exit` skips the shutdown, and with it `_end`. It matters only in an exception's handler."""
        error = sys.exc_info()[1]
        if code and error:
            self._code = code % 256
            self._note_failure(error)
            self._end()
        if self._waiter:
            execve(self._waiter[0], self._waiter, self._first_env)

    def _watch_threads(self) -> None:
        """Python prints a thread's exception in native code, which raises no event."""
        owner, name = _thread, "_excepthook"
        if "threading" in sys.modules:
            owner, name = sys.modules["threading"], "excepthook"
        real = getattr(owner, name)

        def show(arguments: Any) -> None:
            if isinstance(arguments.exc_value, Exception):
                self._safely(self._show, arguments.exc_value)
            real(arguments)

        setattr(owner, name, show)

    def _watch_warnings(self) -> None:
        warnings: Any = __import__("warnings")
        real = warnings._showwarnmsg

        def note(warning: Any) -> None:
            text = str(warning.message)[:1000]
            if self._is_new((warning.category.__name__, text)):
                self._channel.note("warning", warning.category.__name__, text, str(warning.filename))
                self._channel.ring()

        def show(warning: Any) -> None:
            self._safely(note, warning)
            real(warning)

        warnings._showwarnmsg = show

    def _watch_crashes(self) -> None:
        if faulthandler.is_enabled() or _CRASH_DESCRIPTOR in self._first["streams"]:
            return
        log = os.open(f"{self._channel.folder}/crashes", os.O_WRONLY | os.O_APPEND)
        if os.sysconf("SC_OPEN_MAX") > _CRASH_DESCRIPTOR:
            faulthandler.enable(os.dup2(log, _CRASH_DESCRIPTOR, inheritable=False), all_threads=False)
        os.close(log)

    def _end(self) -> None:
        """Steps 3 and 4."""
        facts = {"code": self._code, "failure": self._failure, "at": time.time()}
        if self._code > 0:
            modules = {name.partition(".")[0] for name in list(sys.modules)}
            facts.update(paths=self._paths, modules=sorted(modules), is_itself=self._identity == _identity())
            facts.update(last_line=self._last_line)
        self._channel.note("end", facts)
        if self._code <= 0 or self._stage != self._channel.process:
            return
        for number in WARNING_SIGNALS if _thread.get_ident() == self._main_thread else ():
            signal.signal(number, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            may_start_again = self._channel.ask("repair")
        except (KeyboardInterrupt, SystemExit):  # from a signal's handler
            return
        if may_start_again:
            if "ctypes" in sys.modules:  # `exec` would drop what native code has printed
                sys.modules["ctypes"].CDLL(None).fflush(None)
            copies = {number: os.dup(number) for number in self._first["streams"]}  # a shutdown may close one
            for copy in copies.values():
                os.set_inheritable(copy, True)
            text = ascii((self._channel.folder, self._channel.process, self._code, self._first, copies))
            parts = [text[at : at + _LONGEST_ARGUMENT] for at in range(0, len(text), _LONGEST_ARGUMENT)]
            script = os.path.join(os.path.dirname(__file__), "channel.py")
            self._waiter = [self._first["python"], "-I", "-S", "-B", script, *parts]


class _StandIn:
    """Takes the place of a built-in function. Like that, it is pickled by name and never becomes a method."""

    def __init__(self, module: Any, name: str, before: Callable[..., None]) -> None:
        self._real, self._before = getattr(module, name), before
        self.__module__, self.__name__, self.__doc__ = module.__name__, name, self._real.__doc__
        setattr(module, name, self)

    def __call__(self, *arguments: object, **keywords: object) -> None:
        self._before(*arguments, *keywords.values())
        try:
            self._real(*arguments, **keywords)
        except SystemExit:  # before Python 3.12, `sys.exit` makes no object unless something catches it
            raise

    def __reduce__(self) -> str:
        return str(self.__name__)


def _identity() -> tuple[int, int, int]:
    """What a process cannot get back once it has changed it."""
    return os.getsid(0), os.getuid(), os.getgid()


def _new_id() -> str:
    return f"{os.getpid()}-{time.time_ns()}"


def _stage_of_parent() -> str | None:
    """The stage that this process inherits. None if its first process has become another program."""
    stage = os.environ.get(_STAGE, "")
    pid = stage.partition("-")[0]
    if not stage or pid == str(os.getpid()):
        return None
    program = os.path.basename(os.path.realpath(f"/proc/{pid}/exe"))
    return stage if program.startswith("python") or not os.path.isdir("/proc") else None


def _first_state() -> dict[str, Any]:
    """All that a second start must find as the first one did, but for the variables."""
    streams, positions = {}, {}
    for number in map(int, os.listdir("/dev/fd")):
        try:
            status = os.fstat(number)
        except OSError:
            continue  # the listing's own descriptor
        if not os.get_inheritable(number):
            continue  # Python has opened it, to read a .pth file
        streams[number] = (status.st_dev, status.st_ino, status.st_size)
        is_input = os.path.isfile(f"/dev/fd/{number}") and _is_read_only(number)
        if is_input:
            positions[number] = os.lseek(number, 0, os.SEEK_CUR)
    umask = os.umask(0)
    os.umask(umask)
    return {
        "python": sys.executable,
        "argv": _command_line(),
        "folder": os.getcwd(),
        "umask": umask,
        "streams": streams,
        "positions": positions,
        "ignored": [
            number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN
        ],
        "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
    }


def _is_read_only(descriptor: int) -> bool:
    try:
        os.write(descriptor, b"")
    except OSError:
        return True
    return False


def _command_line() -> list[str]:
    if hasattr(sys, "orig_argv"):
        return list(sys.orig_argv)
    with open("/proc/self/cmdline", "rb") as file:  # before Python 3.10
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
