"""Note what a process does to the world, from Python's audit events (PEP 578).

An event comes just before its deed. So this notes how a file was, and pinsmith looks later at how it is.
Nothing is judged here. Native code raises no events.
"""

from __future__ import annotations

from os import get_exec_path
from posix import O_APPEND, O_CREAT, O_RDWR, O_TRUNC, O_WRONLY, fspath, fstat, getcwd, lstat, readlink, stat
from sys import _getframe, getfilesystemencoding
from time import monotonic

from .exceptions import is_users

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .channel import Channel

_MOST_NOTES = 50_000
_KIND, _FILE, _PIPE = 0o170000, 0o100000, 0o010000  # bits of st_mode
_STREAM, _UNIX = 1, 1  # SOCK_STREAM, AF_UNIX
_LISTENS = "0A"  # in /proc/net/tcp


class Effects:
    """`handlers` has a method for each audit event that matters. They note nothing after `seconds`."""

    def __init__(self, channel: Channel, seconds: float, first_pid: int) -> None:
        self._channel, self._first_pid = channel, first_pid  # of the stage
        self.deadline = monotonic() + seconds
        self._own_folder = channel.folder + "/"  # a LineWatch writes there from the job's code
        self._count = 0
        self._was_read: set[str] = set()
        self._written: set[tuple[str, str]] = set()
        self.handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.truncate": lambda path, _: self._write(_absolute(path), "replace"),
            "sqlite3.connect": self._open_database,
            "os.chmod": self._alter,
            "os.chown": self._alter,
            "os.utime": self._alter,
            "os.link": lambda _, path, _from, folder: self._create(path, folder),
            "os.symlink": lambda _, path, folder: self._create(path, folder),
            "os.mkdir": lambda path, _, folder: self._create(path, folder),
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "os.rename": self._rename,
            "tempfile.mkstemp": self._make_temporary,
            "tempfile.mkdtemp": self._make_temporary,
            "subprocess.Popen": self._start_program,
            "os.posix_spawn": self._spawn,
            "os.exec": lambda _, words, __: self._run(words),
            "os.system": lambda line: self._run(["sh", "-c", line]),
            "os.kill": self._signal,
            "socket.__new__": self._accept,
            "socket.bind": self._bind,
            "socket.getaddrinfo": self._look_up,
            "socket.connect": self._connect,
            "socket.sendto": self._reach,
            "socket.sendmsg": self._reach,
        }

    def _note(self, kind: str, *facts: object) -> None:
        self._count += 1
        if self._count < _MOST_NOTES:
            self._channel.note(kind, *facts)
        elif self._count == _MOST_NOTES:
            self._channel.confess()

    def _note_file(self, kind: str, path: str, *facts: object) -> None:
        if _is_by_user():
            self._note("by user", path)
        self._note(kind, path, *facts)

    def _open(self, path: Any, _mode: object, flags: int) -> None:
        if isinstance(path, int):
            return
        if not flags & (O_WRONLY | O_RDWR | O_CREAT):
            self._read(_text(path))
        elif flags & O_TRUNC:
            self._write(_absolute(path), "rewrite" if _absolute(path) in self._was_read else "replace")
        else:
            self._write(_absolute(path), "append" if flags & O_APPEND else "update")

    def _read(self, path: str) -> None:
        if path.endswith((".py", ".pyc")):
            return
        kind = _kind_of(path)
        if kind == _PIPE:
            self._note("pipe", path)
        elif kind == _FILE and len(self._was_read) < _MOST_NOTES:
            self._was_read.add(_absolute(path))
            if path.endswith("config.json"):  # it may say which release has saved a model
                self._note("config", _absolute(path))

    def _open_database(self, path: Any) -> None:
        name = _text(path)
        if name.startswith("file:"):
            name = name[len("file:") :].partition("?")[0]
        if name not in ("", ":memory:"):
            for suffix in ("", "-wal", "-shm", "-journal"):
                self._write(_absolute(name) + suffix, "update")

    def _write(self, path: str, how: str) -> None:
        if _is_no_data(path) or path.startswith(self._own_folder) or (path, how) in self._written:
            return
        self._written.add((path, how))
        kind = _kind_of(path)
        if kind is None:
            self._note_file("write", path, how, None, _callers())
        elif kind == _FILE:
            before = stat(path)
            self._note_file("write", path, how, (before.st_size, before.st_mtime_ns), _callers())
        elif kind == _PIPE:
            self._note("pipe", path)

    def _alter(self, path: Any, *rest: Any) -> None:
        if not isinstance(path, int):
            self._note_if_there("alter", _absolute(path, rest[-1]))

    def _remove(self, path: Any, folder: int | None) -> None:
        self._note_if_there("remove", _absolute(path, folder))

    def _note_if_there(self, kind: str, path: str) -> None:
        if not _is_no_data(path) and _exists(path):
            self._note_file(kind, path)

    def _create(self, path: Any, folder: int | None) -> None:
        path = _absolute(path, folder)
        if not _is_no_data(path):
            self._note_file("create", path, _exists(path))

    def _rename(self, old: Any, new: Any, old_folder: int | None, new_folder: int | None) -> None:
        old, new = _absolute(old, old_folder), _absolute(new, new_folder)
        if not _is_no_data(new) and _exists(old):
            self._note_file("rename", old, new, _exists(new))

    def _make_temporary(self, path: Any) -> None:
        self._note("temporary", _absolute(path))

    def _start_program(self, program: Any, words: Any, _folder: object, env: Any) -> None:
        """Libraries try many tools that are not there, and those do nothing."""
        name = _text(program)
        if "/" in name or any(_exists(f"{folder}/{name}") for folder in get_exec_path(env)):
            self._run(words)

    def _run(self, words: Any) -> None:
        if not isinstance(words, (list, tuple)):
            words = [words]
        self._note("run", [_text(word) for word in words], _callers())

    def _spawn(self, _program: object, words: Any, _env: object) -> None:
        if _callers()[:1] != ["subprocess"]:  # that has raised an event of its own
            self._run(words)

    def _signal(self, pid: int, number: int) -> None:
        if number and pid > 0 and _is_stranger(pid, self._first_pid):
            self._note("signal", pid)

    def _accept(self, _socket: object, family: int, *_: object) -> None:
        """Python has no event for this, but `socket.accept` makes a new socket."""
        is_accept = any(frame.f_code.co_name == "accept" for frame in _frames()[:6])
        if is_accept and not _is_between_workers(family):
            self._note("accept")

    def _bind(self, socket: Any, address: Any) -> None:
        self._note("bind", fstat(socket.fileno()).st_ino, _address(address))

    def _look_up(self, host: Any, port: Any, *_: object) -> None:
        if host:
            self._note("look up", _text(host), port if isinstance(port, int) else None)

    def _connect(self, socket: Any, address: Any) -> None:
        if socket.type == _STREAM:  # for datagrams this sends nothing
            self._reach(socket, address)

    def _reach(self, socket: Any, address: Any) -> None:
        if address is None or _is_between_workers(socket.family):
            return
        host, port = _address(address)
        listeners = _listeners(port) if port and socket.type == _STREAM else None
        self._note("reach", (host, port), listeners, _callers())


def _text(value: Any) -> str:
    value = fspath(value)
    if isinstance(value, bytes):
        return value.decode(getfilesystemencoding(), "surrogateescape")
    return str(value)


def _absolute(path: Any, folder: int | None = None) -> str:
    """`folder` is the descriptor that a relative path starts from, as in `shutil.rmtree`."""
    if isinstance(path, int):
        return readlink(f"/proc/self/fd/{path}")
    text = _text(path)
    if text.startswith("/"):
        return text
    if folder is None or folder < 0:
        return getcwd() + "/" + text
    return readlink(f"/proc/self/fd/{folder}") + "/" + text


def _is_no_data(path: str) -> bool:
    """Bytecode, and devices. pinsmith watches /dev/stdout and its like by their descriptors."""
    is_device = path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")
    return is_device or "/__pycache__" in path


def _kind_of(path: str) -> int | None:
    try:
        return stat(path).st_mode & _KIND
    except (OSError, ValueError):
        return None


def _exists(path: str) -> bool:
    try:
        lstat(path)
    except (OSError, ValueError):
        return False
    return True


def _frames() -> list[FrameType]:
    frames = []
    frame: FrameType | None = _getframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _is_by_user() -> bool:
    """Whether the user's own code does this deed, and no library."""
    for frame in _frames():
        file = frame.f_code.co_filename
        if frame.f_globals.get("__package__") != __package__ and (is_users(file) or "-packages/" in file):
            return is_users(file)
    return False


def _callers() -> list[str]:
    """The top-level modules on the stack, innermost first."""
    names = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in _frames()]
    return [name for name in dict.fromkeys(names) if name != __package__][:12]


def _is_between_workers(family: int) -> bool:
    """A data loader's processes connect to each other for every batch."""
    return family == _UNIX and "multiprocessing" in _callers()[:2]


def _is_stranger(pid: int, first_pid: int) -> bool:
    """Whether a process is there, and does not descend from the first of the stage."""
    while pid not in (0, first_pid):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
        except OSError:
            return False
    return pid == 0


def _address(address: Any) -> tuple[str, int | None]:
    if isinstance(address, tuple):
        return str(address[0]), int(address[1]) if isinstance(address[1], int) else None
    return _text(address), None


def _listeners(port: int) -> list[int] | None:
    """The inodes of this machine's sockets that listen on a port, or None if that cannot be known."""
    rows: list[list[str]] = []
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        if _exists(table):
            with open(table, encoding="ascii") as file:
                rows += [line.split() for line in file]
    if not rows:
        return None
    return [int(row[9]) for row in rows if row[3] == _LISTENS and row[1].endswith(f":{port:04X}")]
